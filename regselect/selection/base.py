"""What every selector shares."""

from dataclasses import MISSING, dataclass, fields
from typing import Any

from regselect._threads import with_serial_blas
from regselect.models.base import Model
from regselect.results.results import Results


@dataclass(frozen=True, kw_only=True, repr=False)
class Selector:
    """A way to choose variables. It holds options and no data, and so can be used again."""

    @with_serial_blas
    def fit(
        self, model: Model, cov_type: str = "nonrobust", cov_kwds: dict[str, Any] | None = None
    ) -> Results:
        """Choose the variables of a model, and fit those.

        Parameters
        ----------
        model : Model
            Any model of this package. Its columns are the candidates.
        cov_type, cov_kwds
            The standard errors of an unpenalized refit, as in `Model.fit`.

        Returns
        -------
        Results
        """
        if not isinstance(model, Model):
            raise TypeError(
                f"fit takes a regselect model, such as rs.OLS(y, X), not {type(model).__name__}."
            )
        return self._select(model).with_covariance(cov_type, cov_kwds)

    def _select(self, model: Model) -> Results:
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = []
        for option in fields(self):
            value = getattr(self, option.name)
            if option.default is MISSING or repr(value) != repr(option.default):
                shown.append(f"{option.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"
