"""What every selector shares."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps

from regselect._checks import as_tuple
from regselect._threads import with_serial_blas
from regselect._typing import Data
from regselect.models import fit_options
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.results.selection import Selection


@dataclass(frozen=True, kw_only=True, repr=False)
class Selector:
    """A way to choose variables. It holds options and no data, and so can be used again.

    A subclass writes `select`. If it has an option ``keep``, the terms named there count as
    fixed in advance, and so do those of a selector whose selection it returns.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "select" in vars(cls):
            cls.select = _recording_keep(cls.select)  # type: ignore[method-assign]

    def select(self, model: Model) -> Selection:
        """Choose the variables of a model, without fitting them.

        Parameters
        ----------
        model : Model
            Any model of this package. Its columns are the candidates.

        Returns
        -------
        Selection
        """
        if type(self).fit is Selector.fit:
            raise TypeError(
                f"{type(self).__name__} needs a method select(model), which returns a Selection."
            )
        return self.fit(model).selection

    @with_serial_blas
    def fit(
        self,
        model: Model,
        cov_type: str | None = None,
        cov_kwds: dict[str, Data] | None = None,
        *,
        firth: bool = False,
        **options: Data,
    ) -> Results:
        """Choose the variables of a model, and fit those.

        Parameters
        ----------
        model : Model
        cov_type, cov_kwds
            The standard errors of an unpenalized refit, as in `Model.fit`.
        firth : bool
            Whether that refit gives Firth's estimates. The choice does not depend on it.
        **options
            ``use_t``, ``disp`` and statsmodels' other options, as in `Model.fit`.

        Returns
        -------
        Results
        """
        check_model(model, "fit")
        cov_type, cov_kwds = fit_options.read(model, cov_type, cov_kwds, options)
        model.with_firth(firth)  # A refusal need not wait for the search.
        selection = self.select(model)
        if not isinstance(selection, Selection) or not isinstance(selection.model, Model):
            raise TypeError(
                f"select must return rs.Selection(model, names), or another selector's "
                f"select(model), not {type(selection).__name__}."
            )
        if firth and selection.shrunken:
            raise ValueError("firth=True needs an unpenalized refit. Pass refit=True.")
        selection.model = chosen = selection.model.with_firth(firth)
        return chosen.results_of(selection).with_covariance(cov_type, cov_kwds)

    def __repr__(self) -> str:
        texts = [(option, repr(getattr(self, option.name))) for option in fields(self)]
        shown = [f"{option.name}={text}" for option, text in texts if text != repr(option.default)]
        return f"{type(self).__name__}({', '.join(shown)})"


def _recording_keep(select: Callable[..., Selection]) -> Callable[..., Selection]:
    @wraps(select)
    def recording(self: Selector, model: Model, *arguments: object, **options: object) -> Selection:
        if isinstance(model, Model) and not (arguments or options):
            selection = model.run_selector(self, select)
        else:
            selection = select(self, model, *arguments, **options)
        if isinstance(selection, Selection):
            names = (name for name in as_tuple(getattr(self, "keep", ())) if isinstance(name, str))
            selection.keep = tuple(dict.fromkeys([*as_tuple(selection.keep), *names]))
        return selection

    return recording


def check_model(model: object, caller: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"{caller} takes a regselect model, such as rs.OLS(y, X), not {type(model).__name__}."
        )
    model.check_supports(caller)
