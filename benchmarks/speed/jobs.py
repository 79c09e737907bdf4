"""The rows of the table, in order, with their targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import regselect as rs
from benchmarks.speed import (
    classes,
    interface,
    large,
    matched,
    mixed,
    ordinal,
    penalized,
    searches,
    tweedie,
    validation,
)
from benchmarks.speed.contest import Contest, Job
from benchmarks.speed.data import Data, Inputs
from benchmarks.speed.penalized import cross_validation, lasso_path
from benchmarks.speed.searches import best_subset, stepwise


@dataclass(frozen=True)
class Source:
    label: str
    make: Callable[[Inputs], Data]


def made(n: int, p: int, k: int, family: str = "gaussian", pattern: str = "equal") -> Source:
    return Source(f"{n} x {p}, {k}", lambda inputs: inputs.synthetic(n, p, k, family, pattern))


def real(name: str, formula: bool = False) -> Source:
    return Source(name, lambda inputs: inputs.real(name, formula))


def factors(n: int, count: int, k: int, levels: int) -> Source:
    label = f"{n} x {count} factors of {levels} levels"
    return Source(label, lambda inputs: inputs.factors(n, count, k, levels))


def job(
    title: str,
    source: Source,
    contest: Callable[..., Contest],
    ratio: float | None = 3,
    seconds: float | None = None,
    **options: Any,
) -> Job:
    def build(bench: Any) -> Contest:
        return contest(bench, source.make(bench.inputs), **options)

    return Job(f"{title}, {source.label}", build, None if seconds else ratio, seconds)


TALL, WIDE, CLASSES = made(20000, 200, 20), made(200, 10000, 20), made(10000, 200, 20, "binomial")
PROSTATE, STEPS = real("prostate_singh"), made(5000, 100, 20)

PATHS = [
    job("Lasso path", TALL, lasso_path),
    job("Lasso path", WIDE, lasso_path),
    job("Lasso path", made(1000, 1000, 30), lasso_path),
    job("Logistic path", CLASSES, lasso_path),
    job("Logistic path", PROSTATE, lasso_path),
    job("Multinomial path", real("srbct"), lasso_path),
    job("Cox path", made(10000, 200, 20, "cox"), lasso_path),
    job("MCP logistic path", PROSTATE, penalized.concave_path, 1 / 3, method="mcp"),
    job("SCAD logistic path", PROSTATE, penalized.concave_path, 1 / 3, method="scad"),
    job("L1/2 logistic path", PROSTATE, penalized.concave_path, 1 / 3, method="l1_half"),
]
CROSS_VALIDATIONS = [
    job("Lasso CV", TALL, cross_validation, 20),
    job("Lasso CV", WIDE, cross_validation, 5),
    job("Logistic CV", CLASSES, cross_validation, 4),
    job("Logistic CV", PROSTATE, cross_validation, 4),
    job("Post-lasso CV", TALL, cross_validation, 300, refit=True),
    job("Post-lasso CV", WIDE, cross_validation, 30, refit=True),
    job(
        "Post-lasso logistic CV", made(100, 6000, 10, "binomial"), cross_validation, 10, refit=True
    ),
]
by_aic = partial(best_subset, criterion="aic", time_limit=20)
by_bic = partial(best_subset, criterion="bic", time_limit=20)
SEARCHES = [
    job("Best subset of every size", made(1000, 40, 10), searches.every_size, 600),
    job("Best subset by AIC", made(1000, 80, 20), by_aic, seconds=0.84),
    job("Best subset by BIC", real("diabetes64"), by_bic, seconds=15.75, time_limit=40),
    Job("Logistic best subset by AIC, 1000 x 14, 5", partial(searches.logistic_subset, p=14), 500),
    Job("Logistic best subset by AIC, 1000 x 30, 5", partial(searches.logistic_subset, p=30), 1),
    *(
        Job(
            f"Logistic best subset by {rule.upper()}, {name}",
            partial(searches.real_logistic_subset, name=name, criterion=rule, least=least),
            1,
        )
        for name, rule, least in [
            ("wdbc", "bic", 110.18),
            ("ionosphere", "bic", 217.624),
            ("spectf", "aic", 168.33),
        ]
    ),
    job("Stepwise both ways", STEPS, stepwise, 300, direction="both"),
    job("Stepwise forward", STEPS, stepwise, direction="forward"),
    job("Logistic backward", made(2000, 40, 10, "binomial"), stepwise, 100, direction="backward"),
]
INTERFACE = [
    *(
        Job(
            f"{type(selector).__name__} on Hitters, formula to summary",
            partial(interface.formula_to_summary, selector=selector),
            1 / 2,
        )
        for selector in (rs.Bruteforce(), rs.Stepwise())
    ),
    job("Formula y ~ .", made(100, 7000, 10, pattern="formula"), interface.wide_formula, 300),
    Job("Import and first fit, warm cache", partial(interface.first_fit, cold=False), 1 / 1.5),
    Job("Import and first fit, cold cache", partial(interface.first_fit, cold=True), 1 / 6),
]
MIXES = (0.1, 0.5, 0.7, 0.9, 1.0)
OTHER_METHODS = [
    job("Best subset by BIC", made(1000, 120, 20), by_bic, seconds=2),
    job(
        "Sparse lasso path (0.1%)",
        made(100000, 20000, 100, pattern="sparse"),
        penalized.sparse_path,
    ),
    job("Ridge CV", made(5000, 200, 20), cross_validation, L1_wt=0.0),
    job("Ridge CV", real("riboflavin"), cross_validation, L1_wt=0.0),
    job("Ridge leave-one-out, scaled once", made(300, 50, 10), penalized.ridge_loo, rescaled=False),
    job(
        "Ridge leave-one-out, scaled in each fold",
        made(300, 50, 10),
        penalized.ridge_loo,
        rescaled=True,
    ),
    job("Elastic-net CV, 5 ratios", made(5000, 100, 20), cross_validation, L1_wt=MIXES),
    job("Elastic-net CV, ratio 0.5", WIDE, cross_validation, L1_wt=0.5),
    *(
        job(
            f"Elastic-net CV, ratio {ratio}",
            real("leukemia_3571"),
            cross_validation,
            3,
            L1_wt=ratio,
        )
        for ratio in (0.1, 0.05)
    ),
    job("Group lasso path", factors(2000, 100, 20, 5), penalized.group_path),
    *(
        job(f"{name} CV", PROSTATE, penalized.discriminant_cv, name=name)
        for name in ("RFDA", "RRDA", "LaDA")
    ),
    job("Stability selection of 20 half-samples", PROSTATE, penalized.stability, 4),
    job("Stability selection, n_jobs=2", PROSTATE, penalized.stability_jobs, 1.6),
    *(
        job("L1/2 CV from a formula", real(name, formula=True), penalized.l1_half_cv, seconds=1)
        for name in ("colon", "leukemia_raw", "prostate_singh", "dlbcl")
    ),
    Job("Predict 1 row, Hitters", partial(interface.predict, rows=1), 3),
    Job("Predict 100000 rows, Hitters", partial(interface.predict, rows=100000), 3),
    Job("Summary, Hitters", interface.summary, 3),
]
OTHER_INPUTS = [
    *(
        job(f"Lasso path, {kind}", source, lasso_path)
        for kind, source in {
            "autocorrelated": made(300, 2000, 20, pattern="autocorrelated"),
            "block-correlated": made(300, 2000, 20, pattern="blocks"),
            "unscaled": made(300, 2000, 20, pattern="unscaled"),
            "no signal": made(300, 2000, 0),
            "weights": made(300, 2000, 20, pattern="weighted"),
            "Fortran order": made(20000, 200, 20, pattern="fortran"),
            "formula": made(20000, 200, 20, pattern="formula"),
            "small": made(100, 10, 3),
            "real": real("riboflavin"),
        }.items()
    ),
    job(
        "Best subset with all interactions and hierarchy",
        factors(1000, 7, 6, 3),
        searches.hierarchical_subset,
        None,
    ),
]
CLAIMS, FLIGHTS = Source("Claims", large.claims), Source("nycflights13", large.flights)
PANEL = Source("Panel", large.panel)
LARGE_DATA = [
    *(job("Fit with factors", source, large.factor_fit, 2) for source in (CLAIMS, FLIGHTS)),
    *(job("Lasso path with factors", source, lasso_path) for source in (CLAIMS, FLIGHTS)),
    job("Lasso CV with factors", CLAIMS, cross_validation, 4),
    *(
        job("Absorbed effects", source, large.absorbed_fit, 2)
        for source in (
            PANEL,
            Source("Panel, few movers", partial(large.panel, moving=0.01)),
            Source("Panel, Poisson", partial(large.panel, family="poisson")),
            Source("nycflights13", large.aircraft),
        )
    ),
    *(
        job(f"Absorbed effects, {selector!r}", PANEL, large.absorbed_search, 1, selector=selector)
        for selector in (rs.Bruteforce(), rs.Stepwise())
    ),
]
MATCHED = [
    job("Conditional logit", Source("infert", matched.infertility), matched.fit, 2),
    job("Conditional logit", Source("wagepan", matched.union_years), matched.fit, 2),
    job("Conditional logit", Source("Sets of 20", matched.sets_of_twenty), matched.fit, 2),
]
#: The tables of the manual.
SECTIONS = {
    "Penalized paths": PATHS,
    "Cross-validation": [*CROSS_VALIDATIONS, *classes.JOBS],
    "Searches": SEARCHES,
    "Large factors and absorbed effects": LARGE_DATA,
    "Other models, and validation": [
        *MATCHED[:2],
        tweedie.JOBS[0],
        *ordinal.JOBS[1:],
        *mixed.JOBS[1::2],
        *validation.JOBS,
    ],
    "Formulas, summaries and start-up": INTERFACE,
}
LISTED = [job for jobs in SECTIONS.values() for job in jobs]
_VARIANTS = [*OTHER_METHODS, *OTHER_INPUTS, *MATCHED, *tweedie.JOBS, *ordinal.JOBS, *mixed.JOBS]
#: The manual lists these only where a peer is faster.
FURTHER = [job for job in _VARIANTS if job not in LISTED]
JOBS = [*LISTED, *FURTHER]
