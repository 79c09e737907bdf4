"""Bruteforce against plain enumeration, and Stepwise against a naive loop."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import regselect as rs

FAMILIES = ["OLS", "Logit", "Poisson", "probit", "gamma", "NegativeBinomial", "MNLogit", "PHReg"]
FAMILIES += ["skewed", "tweedie"]
CRITERIA = ["aic", "bic", "aicc", "ebic", "cp", "r2", "r2_adj", "llf"]
HIGHEST_WINS = ("r2", "r2_adj", "llf")


class Problem:
    """Random data, whose every subset of terms can be fitted from scratch."""

    def __init__(self, family, seed, terms="a b c d g a:b a:g", rows=90):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=(rows, 14)) + rng.uniform(0, 1.5) * rng.normal(size=(rows, 1))
        data = pd.DataFrame(z / z.std(), columns=list("abcdefhijklmno"))
        data["g"], data["sum"] = rng.choice(list("uvw"), rows), data["a"] + data["c"]
        parts = [*z.T[:4] / z.std(), data["g"] == "v", data["a"] * data["b"]]
        signal = (rng.normal(size=6) * rng.choice([0, 0.2, 0.5], 6)) @ np.array(parts, dtype=float)
        noisy = signal + rng.normal(size=rows)
        data["y"] = {
            "OLS": noisy,
            "Poisson": rng.poisson(np.exp(1 + signal / 2)),
            "gamma": rng.gamma(3, np.exp(signal / 2)),
            "NegativeBinomial": rng.poisson(rng.gamma(2, np.exp(1 + signal / 2))),
            "MNLogit": np.digitize(noisy, np.quantile(noisy, [0.3, 0.7])),
            "PHReg": np.ceil(20 * rng.exponential(np.exp(-signal))),
        }.get(family, noisy > 0)
        if family in ("skewed", "tweedie"):  # Pearson's scale is far from the likeliest.
            data["y"] = np.exp(noisy + signal) * ((family == "skewed") | (z[:, -1] > -1))
        links = sm.families.links
        options = {
            "probit": {"family": sm.families.Binomial(links.Probit())},
            "gamma": {"family": sm.families.Gamma(links.Log())},
            "skewed": {"family": sm.families.Gamma(links.Log())},
            "tweedie": {"family": sm.families.Tweedie(var_power=1.5)},
            "PHReg": {"status": rng.random(rows) < 0.8},
        }.get(family, {})
        self.family, self.terms = family, terms.split()
        formula = "y ~ " + " + ".join(self.terms)
        self.model = getattr(rs, family, rs.GLM).from_formula(formula, data, **options)
        self.rows, self.size = rows, np.sum(options.get("status", rows))
        self.columns = self.model.exog_names[self.model.k_constant :]
        self.fit = cache(self._fit)

    def _fit(self, subset):
        """The log-likelihood and the number of parameters. Names are terms or columns."""
        names = [c for c in self.columns if c in subset or c.split("[")[0] in subset]
        if self.family != "OLS":
            fit = self.model.restrict(names).fit()
            return fit.llf, fit.k_params
        exog = self.model.exog[:, [0, *map(self.model.exog_names.index, names)]]
        coef, _, rank, _ = np.linalg.lstsq(exog, self.model.endog, rcond=1e-10)
        ssr = ((self.model.endog - exog @ coef) ** 2).sum()
        return -self.rows / 2 * (np.log(2 * np.pi * ssr / self.rows) + 1), rank

    def ssr(self, subset):
        return self.rows * np.exp(-2 * self.fit(subset)[0] / self.rows - 1) / (2 * np.pi)

    def value(self, subset, criterion):
        (llf, k), (null, base), n = self.fit(subset), self.fit(frozenset()), self.size
        if criterion == "cp":
            full = frozenset(self.terms)
            return self.ssr(subset) / self.ssr(full) * (n - self.fit(full)[1]) + 2 * k - n
        if criterion in ("r2", "r2_adj"):
            adjust = criterion == "r2_adj"
            if self.family != "OLS":
                return 1 - (llf - adjust * (k - base)) / null
            return 1 - self.ssr(subset) / self.ssr(frozenset()) * ((n - 1) / (n - k)) ** adjust
        ways = special.comb(len(self.columns), (k - base) / (1 + (self.family == "MNLogit")))
        counted = k + (self.family in ("OLS", "gamma", "skewed", "tweedie"))
        return {
            "aic": 2 * k - 2 * llf,
            "aicc": 2 * k + 2 * counted * (counted + 1) / (n - counted - 1) - 2 * llf,
            "bic": k * np.log(n) - 2 * llf,
            "ebic": k * np.log(n) - 2 * llf + 2 * np.log(ways),
            "llf": llf,
        }[criterion]

    def cost(self, subset, criterion):
        return self.value(subset, criterion) * (-1 if criterion in HIGHEST_WINS else 1)

    def candidates(self, by="term", hierarchy=True, keep=(), min_size=0, max_size=None):
        units = self.terms if by == "term" else self.columns
        sizes = range(min_size, (len(units) if max_size is None else max_size) + 1)
        subsets = (frozenset(s) for size in sizes for s in itertools.combinations(units, size))
        return [
            subset
            for subset in subsets
            if subset >= set(keep)
            and (by != "term" or not hierarchy or all(subset >= set(t.split(":")) for t in subset))
        ]

    def pvalue(self, small, large):
        (low, few), (high, many) = self.fit(small), self.fit(large)
        if self.family != "OLS":
            return stats.chi2.sf(2 * (high - low), many - few)
        ratio = (self.ssr(small) / self.ssr(large) - 1) * (self.rows - many) / (many - few)
        return stats.f.sf(ratio, many - few, self.rows - many)


problem_of = cache(Problem)


def assert_equals_enumeration(problem, criterion, **options):
    fit = rs.Bruteforce(criterion, top=6, **options).fit(problem.model)
    costs = {subset: problem.cost(subset, criterion) for subset in problem.candidates(**options)}
    sign = -1 if criterion in HIGHEST_WINS else 1
    by_size = pd.Series(costs.values()).groupby(np.array([len(s) for s in costs])).min()
    assert fit.exact
    assert fit.by_size["size"].tolist() == by_size.index.tolist()
    for table, expected in [(fit.models, sorted(costs.values())[:6]), (fit.by_size, by_size)]:
        assert table["terms"].is_unique
        assert_allclose(sign * table[criterion], expected, atol=1e-6)
        assert_allclose([costs[frozenset(terms)] for terms in table["terms"]], expected, atol=1e-6)
    assert fit.llf == pytest.approx(problem.fit(frozenset(fit.models["terms"].iloc[0]))[0])


OPTIONS = [
    {},
    {"hierarchy": False},
    {"by": "column"},
    {"keep": ["d", "g"]},
    {"min_size": 2, "max_size": 4},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_least_squares_equals_enumeration(criterion, options):
    for seed in range(2):
        assert_equals_enumeration(problem_of("OLS", seed), criterion, **options)


@pytest.mark.parametrize("seed", range(8))
def test_many_correlated_columns(seed):
    problem = Problem("OLS", seed, "a b c d e f h i j k", rows=30)
    assert_equals_enumeration(problem, CRITERIA[seed])


@pytest.mark.parametrize("options", [{}, {"keep": ["a", "c"]}, {"min_size": 4}], ids=str)
@pytest.mark.parametrize("family", ["OLS", "Logit", "Poisson"])
def test_collinear_columns(family, options):
    for criterion in ("aic", "llf"):
        assert_equals_enumeration(problem_of(family, 4, "a b c sum g"), criterion, **options)


@pytest.mark.parametrize("criterion", ["aic", "ebic", "r2_adj"])
def test_more_columns_than_rows(criterion):
    problem = problem_of("OLS", 0, "a b c d e f h i j k l m n o sum g", rows=12)
    assert_equals_enumeration(problem, criterion, max_size=3)


@pytest.mark.parametrize("seed", range(3))
def test_separated_candidates(seed):
    assert_equals_enumeration(Problem("Logit", seed, "a b c d e g", rows=12), "aic", max_size=5)


@pytest.mark.parametrize("criterion", [name for name in CRITERIA if name != "cp"])
@pytest.mark.parametrize("family", FAMILIES[1:])
def test_likelihoods_equal_enumeration(family, criterion):
    options = [{}, {"keep": ["d"], "max_size": 4}][CRITERIA.index(criterion) % 2]
    assert_equals_enumeration(problem_of(family, 1), criterion, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", ["Logit", "Poisson", "probit", "gamma", "PHReg"])
def test_likelihoods_of_few_rows(family, seed):
    """Many of the binary models are separated, and the quadratic model of any is poor."""
    problem = Problem(family, seed, "a b c d e g a:b", rows=[20, 28, 40, 60][seed])
    for criterion, options in zip(["aic", "bic"], [OPTIONS[seed % 2], {"max_size": 2 + seed}]):
        assert_equals_enumeration(problem, criterion, **options)


@pytest.mark.parametrize("family", ["OLS", "Logit"])
def test_a_function_as_the_criterion(family):
    problem = problem_of(family, 1)
    fit = rs.Bruteforce(lambda fit: 1.1 * fit.k_params - 2 * fit.llf).fit(problem.model)
    best = min(problem.candidates(), key=lambda s: np.dot(problem.fit(s), [-2, 1.1]))
    assert set(fit.selected_terms) == best


def test_a_search_that_runs_out_of_time_says_so():
    rng = np.random.default_rng(0)
    model = rs.OLS(rng.normal(size=300), rng.normal(size=(300, 150)))
    fit = rs.Bruteforce(time_limit=0.01).fit(model)
    assert not fit.exact
    assert "not proved" in str(fit.summary())


def naive_walk(problem, criterion, direction, **options):
    """The subsets visited when every neighbour is fitted at every step."""
    allowed = problem.candidates(**options)
    walk = [(max if direction == "backward" else min)(allowed, key=len)]
    while True:
        here = walk[-1]
        near = [subset for subset in allowed if len(subset ^ here) == 1 and subset not in walk]
        drops = [subset for subset in near if subset < here and direction != "forward"]
        adds = [subset for subset in near if subset > here and direction != "backward"]
        if criterion == "pvalue":
            leaving = {s: -p for s in drops if (p := problem.pvalue(s, here)) > 0.2}
            moves = leaving or {s: p for s in adds if (p := problem.pvalue(here, s)) < 0.15}
        else:
            costs = {subset: problem.cost(subset, criterion) for subset in drops + adds}
            moves = {s: cost for s, cost in costs.items() if cost < problem.cost(here, criterion)}
        if not moves:
            return walk
        walk.append(min(moves, key=moves.get))


def assert_equals_naive_walk(problem, criterion, direction, **options):
    search = rs.Stepwise(criterion, direction=direction, p_enter=0.15, p_remove=0.2, **options)
    fit, walk = search.fit(problem.model), naive_walk(problem, criterion, direction, **options)
    assert fit.history["term"][1:].tolist() == [min(a ^ b) for a, b in itertools.pairwise(walk)]
    assert_allclose(fit.history["aic"], [problem.value(subset, "aic") for subset in walk])
    assert fit.llf == pytest.approx(problem.fit(walk[-1])[0])


@pytest.mark.parametrize("direction", ["both", "forward", "backward"])
@pytest.mark.parametrize("criterion", ["aic", "bic", "pvalue"])
@pytest.mark.parametrize("family", FAMILIES)
def test_stepwise_equals_a_naive_loop(family, criterion, direction):
    if (family, criterion) == ("skewed", "pvalue"):
        criterion = "aicc"  # Several of its p-values tie at 1, and leave the order open.
    assert_equals_naive_walk(problem_of(family, 1), criterion, direction)


@pytest.mark.parametrize("options", OPTIONS[:4], ids=str)
@pytest.mark.parametrize("direction", ["both", "backward"])
def test_stepwise_options(direction, options):
    for seed, criterion in enumerate(["aicc", "ebic", "cp", "r2_adj", "pvalue", "aic"]):
        assert_equals_naive_walk(problem_of("OLS", seed), criterion, direction, **options)


def test_stepwise_stops_at_max_size():
    assert_equals_naive_walk(problem_of("OLS", 0), "r2", "forward", max_size=3)


@pytest.mark.parametrize(
    ("search", "options", "message"),
    [
        (rs.Bruteforce, {"criterion": "aci"}, "aci"),
        (rs.Bruteforce, {"keep": "absent"}, "absent"),
        (rs.Bruteforce, {"keep": "a:b", "max_size": 2}, "max_size"),
        (rs.Bruteforce, {"min_size": 20}, "min_size"),
        (rs.Bruteforce, {"top": 0}, "top"),
        (rs.Stepwise, {"direction": "up"}, "direction"),
        (rs.Stepwise, {"start": ["absent"]}, "absent"),
        (rs.Stepwise, {"criterion": "pvalue", "p_enter": 0.5}, "p_remove"),
    ],
)
def test_bad_options_are_named(search, options, message):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(problem_of("OLS", 0).model)
