"""Regression of ordered classes."""

from typing import Self

from regselect._checks import check_choice
from regselect._typing import Data
from regselect.families.base import Family
from regselect.families.ordinal import DISTRIBUTIONS, Ordinal
from regselect.models.base import Model
from regselect.results.interop import counterparts
from regselect.results.ordinal import OrderedResults


class OrderedModel(Model):
    """Ordered probit or logit regression. See `Model` for the other parameters.

    The response is an ordered categorical, or numbers, of which only the order counts.
    The cut points take the place of an intercept. The results have them as ``thresholds``.
    As in statsmodels, an unpenalized fit's ``params`` end with the first cut point and the
    logarithm of each gap to the next.

    Parameters
    ----------
    distr : {"probit", "logit"}
        ``"logit"`` is the model of proportional odds.
    """

    results_class = OrderedResults
    counterpart = staticmethod(counterparts.ordinal)
    _shows_family = True

    def _family(self, distr: str = "probit") -> Family:
        check_choice("distr", distr, DISTRIBUTIONS)
        return Ordinal(distr=distr)

    def take(self, rows: Data) -> Self:
        """The same model on some of its rows. A class that they lack has no cut point."""
        model = super().take(rows)
        assert isinstance(self.family, Ordinal)
        return model.with_data(family=self.family.at_null(model.dataset.obs))
