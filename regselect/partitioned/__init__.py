"""Models of Dask frames. Dask itself is imported only once such a frame has been passed."""

from regselect.partitioned import models as models  # It tells `Model` which classes read them.
