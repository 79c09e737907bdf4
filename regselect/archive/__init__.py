"""What saved files hold. Importing this fills in the tables of `regselect.results.storage`."""

from regselect.archive import format1, format2

__all__ = ["format1", "format2"]
