"""Pictures of results. They need matplotlib, the ``plot`` extra."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from regselect._checks import check_choice
from regselect.plots import (
    calibration,
    canvas,
    diagnostics,
    effects,
    estimates,
    penalized,
    searches,
    validation,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["KINDS", "draw"]


class _Picture(NamedTuple):
    paint: Callable[[Any, Axes], None]
    needs: tuple[str, ...]  # any one of these attributes
    source: str


_PICTURES = {
    "coefficients": _Picture(estimates.coefficients, ("params",), "a fitted model"),
    "path": _Picture(penalized.path, ("path", "slopes"), "fit_path, PenalizedCV or PenalizedIC"),
    "cv": _Picture(penalized.cv, ("cv_table",), "PenalizedCV or one of its presets"),
    "surface": _Picture(penalized.surface, ("cv_table", "ic_table"), "PenalizedCV or PenalizedIC"),
    "ic": _Picture(penalized.ic, ("ic_table",), "PenalizedIC"),
    "sizes": _Picture(searches.sizes, ("by_size",), "Bruteforce"),
    "subsets": _Picture(searches.subsets, ("models",), "Bruteforce"),
    "steps": _Picture(searches.steps, ("history",), "Stepwise"),
    "frequencies": _Picture(
        validation.frequencies, ("frequencies",), "StabilitySelection or cross_validate"
    ),
    "scores": _Picture(estimates.scores, ("confusion",), "a discriminant"),
    "comparison": _Picture(validation.comparison, ("predictions",), "cross_validate"),
    "roc": _Picture(validation.roc, ("predictions",), "cross_validate"),
    "weights": _Picture(searches.weights, ("term_weights",), "average"),
    "ratios": _Picture(estimates.ratios, ("_ratios_within_budget",), "a fitted model"),
    "effects": _Picture(effects.effects, ("_profiles",), "a fitted model"),
    "diagnostics": _Picture(diagnostics.diagnostics, ("_profiles",), "a fitted model"),
    "calibration": _Picture(
        calibration.calibration,
        ("_profiles", "predictions", "calibration"),
        "a fitted model, cross_validate or validate",
    ),
}

#: The names of the pictures.
KINDS = tuple(_PICTURES)


def draw(results: object, kind: str, ax: Axes | None = None) -> Figure:
    """Draw one picture of some results. Their ``plot`` method calls this.

    Parameters
    ----------
    results
        Of a fit, a selector or an assessment.
    kind : str
        ================== ===============================================================
        ``"coefficients"`` the coefficients, with 95% intervals where there are any
        ``"ratios"``       odds, rate or hazard ratios, on a log axis
        ``"effects"``      the predicted mean along each selected term
        ``"diagnostics"``  residuals and leverages
        ``"calibration"``  the observed response against the predicted
        ``"path"``         the coefficients against alpha
        ``"cv"``           each fold's score against alpha, their mean, and the two rules
        ``"surface"``      the score or the criterion over alpha and ``L1_wt``
        ``"ic"``           the information criterion against alpha
        ``"sizes"``        the criterion of the best model of each size
        ``"subsets"``      the terms of the best models
        ``"steps"``        the trace of a stepwise search
        ``"frequencies"``  how often each column was selected
        ``"scores"``       the discriminant scores of the training rows
        ``"comparison"``   the held-out scores of several procedures
        ``"roc"``          their ROC curves
        ``"weights"``      each term's share of the weight of averaged models
        ================== ===============================================================
    ax : matplotlib Axes, optional
        By default those of a new figure. Several panels divide their place among them.

    Returns
    -------
    matplotlib.figure.Figure
    """
    # dir() finds a deferred attribute without computing it.
    present = set(dir(results))
    suitable = [name for name, picture in _PICTURES.items() if present.intersection(picture.needs)]
    if kind not in suitable:
        if "ratios" in suitable and not getattr(getattr(results, "family", None), "ratio_name", ""):
            suitable.remove("ratios")
        if kind not in KINDS:
            check_choice("kind", kind, suitable or KINDS)
        others = f" These results can draw {', '.join(map(repr, suitable))}." if suitable else ""
        raise ValueError(f"kind={kind!r} needs the results of {_PICTURES[kind].source}.{others}")
    with canvas.axes(ax) as target:
        _PICTURES[kind].paint(results, target)
    if ax is None:
        canvas.make_room(target)
    return target.figure.figure  # The whole Figure, even from a subfigure.
