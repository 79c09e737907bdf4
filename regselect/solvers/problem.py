"""The standardized problem that the solvers work on."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from regselect._cached import cached_property
from regselect._kernels.columns import Dense, Sparse
from regselect._kernels.scaling import ROUNDING
from regselect._threads import interruptible
from regselect._typing import Array, Matrix, dense
from regselect.design.compressed import combination
from regselect.design.predictors import Predictors, is_better_sparse
from regselect.design.sampling import Part
from regselect.effects.separation import absorbed_columns
from regselect.effects.sweep import Sweep
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.solvers.linalg import Aliasing
from regselect.solvers.sparse import as_array, centre_full

#: A column with less than this share of its length to itself is aliased, however exact it is.
LEAST_SHARE = 1e-10


@dataclass(frozen=True)
class Dataset:
    """A model's data, as arrays. ``exog`` has no column for the intercept."""

    family: Family
    exog: Predictors
    obs: Observations
    intercept: bool

    @property
    def centred(self) -> bool:
        """Whether shifting a column leaves the model as it is."""
        return self.intercept or not self.family.has_intercept

    @property
    def design_based(self) -> bool:
        """Whether errors and criteria have to allow for clusters or sampling weights."""
        return self.family.design_based and self.obs.sampling.is_complex

    @property
    def stays_sparse(self) -> bool:
        """Whether the columns are sparse, and too large to be better off dense."""
        exog = self.exog
        return exog.compact and is_better_sparse(exog.rows, exog.width, exog.entries)

    @property
    def constants(self) -> int:
        """The parameters of an output that every candidate has: the intercept, or the effects."""
        return self.intercept + self.obs.absorbed

    def select(self, columns: Array) -> "Dataset":
        return replace(self, exog=self.exog.part(columns=columns))

    def take(self, part: Part) -> "Dataset":
        obs = self.obs.take(part)
        obs = replace(obs, sampling=obs.sampling.normalized())
        return replace(self, exog=self.exog.part(part.rows), obs=obs)

    def columns(self) -> Array:
        """The dense matrix in the solvers' order, with the intercept's column."""
        return self.exog.dense().with_constant() if self.intercept else self.exog.dense().values


@dataclass(frozen=True)
class Problem:
    """Columns centred and scaled, after a column of ones if there is an intercept.

    Coefficients here have a row for each of those columns and a column for each output.
    Least-squares problems also have the offset and the mean taken out of the response.
    """

    family: Family
    obs: Observations
    matrix: Matrix  # Dense, Sparse or View; None while it is set aside
    nobs: float
    total_weight: float
    intercept: bool
    centre: Array
    scale: Array
    norm: Array  # the root mean square of each column, with ``between``; zero if of no use
    y_centre: Array
    y_scale: float
    #: Changes of basis: the columns that were combined, the ones that they became, and how.
    bases: list[tuple[Array, Array, Array]] = field(default_factory=list)
    #: If columns were centred within sets of rows: each column's level in each, and the rows' sets.
    between: tuple[Array, Array] | None = None
    #: The parameters of any fixed effects. The columns are free of those.
    absorbed: int = 0

    @property
    def width(self) -> int:
        return len(self.norm)

    @property
    def rows(self) -> int:
        return self.obs.y.shape[1]

    @property
    def height(self) -> int:
        """The rows that the effects were swept out of."""
        return self.rows

    @property
    def centred(self) -> bool:
        return self.intercept or not self.family.has_intercept

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.matrix, Sparse)

    @property
    def entries(self) -> int:
        return int(self.matrix.values.size)

    @cached_property
    def values(self) -> Matrix:
        """The columns, as the rows of a dense or sparse array."""
        return as_array(self.matrix, self.rows)

    def some(self, columns: Array) -> Matrix:
        """A copy of some rows of `values`."""
        return self.values[columns]

    def products(self, vectors: Array) -> Array:
        """Each column's product with each row of ``vectors``."""
        return self.values @ vectors.T

    def written_out(self) -> "Problem":
        """The problem with a matrix of its own, as unpenalized fits need."""
        return self

    def with_matrix(self, matrix: Matrix, kind: "type[Problem] | None" = None) -> "Problem":
        given = {own.name: getattr(self, own.name) for own in fields(self)}
        return (kind or Problem)(**given | {"matrix": matrix})

    def constant(self) -> "Problem":
        """The problem of the intercept alone."""
        ones, none = self.with_matrix(Dense(np.ones((1, self.rows)))), np.empty(0)
        return replace(ones, norm=self.norm[:1], centre=none, scale=none, bases=[])

    @property
    def spread(self) -> Array:
        """What ``norm`` would be, were sparse columns centred as dense ones are."""
        if not (self.is_sparse and self.centred):
            return self.norm
        sums = self.products(self.obs.weights[None])[:, 0]
        return np.sqrt(np.maximum(self.norm**2 - sums**2 / self.total_weight / self.nobs, 0.0))

    def aliasing(self) -> Aliasing:
        """When what is left of each column is rounding error.

        A column far from zero was rounded more, for its spread, before it was centred.
        """
        shift = np.concatenate([np.zeros(self.first), np.abs(self.centre) / self.scale])
        used, length = self.norm > 0, self.norm * np.sqrt(self.nobs)
        rounding = ROUNDING * np.hypot(length, shift * np.sqrt(self.total_weight)) * used
        own = np.where(used, np.maximum(LEAST_SHARE * length, rounding), np.inf)
        coarsest = (rounding[used] / length[used]).max(initial=0.0)
        return Aliasing(own, rounding, np.where(used, max(1e-4, 1e3 * coarsest) * length, np.inf))

    def dense(self, columns: Array) -> Array:
        return dense(self.some(columns))

    @property
    def first(self) -> int:
        """The position here of the dataset's first column."""
        return int(self.intercept)

    @property
    def slopes(self) -> slice:
        return slice(self.first, None)

    def original(self, columns: Array) -> Array:
        """The dataset's positions of some columns here, which begin with any intercept."""
        return columns[self.slopes] - self.first

    def positions(self, columns: Array) -> Array:
        """The positions here of some of the dataset's columns."""
        return columns + self.first

    def with_intercept(self, columns: Array) -> Array:
        """The same, after the intercept's."""
        return np.concatenate([[0], columns + 1]) if self.intercept else np.asarray(columns)

    def predictor(self, coef: Array) -> Array:
        return combination(self.values, coef).T + self.obs.offset

    def restore(self, coefs: Array, columns: Array) -> tuple[Array, Array]:
        """Intercepts and slopes in the user's units, from coefficients of ``columns`` here.

        ``coefs`` may have leading axes. It must hold every column that ``bases`` touches.
        """
        restored = coefs.copy() if self.bases else coefs
        for _, made, _ in self.bases:
            restored[..., np.searchsorted(columns, made), :] = 0.0
        for source, made, weights in self.bases:
            part = coefs[..., np.searchsorted(columns, made), :]
            restored[..., np.searchsorted(columns, source), :] += weights @ part
        own = self.original(columns)
        slopes = restored[..., self.slopes, :] / self.scale[own, None]
        level = restored[..., 0, :] - self.centre[own] @ slopes if self.intercept else 0
        intercepts = self.y_centre + level
        return np.broadcast_to(intercepts, (*coefs.shape[:-2], coefs.shape[-1])), slopes

    def standardized(self, coef: Array) -> Array:
        """The user's coefficients, with the intercept first, in the units of this problem."""
        plain = coef * np.concatenate([np.ones(self.first), self.scale])[:, None]
        if self.intercept:
            plain[0] += self.centre @ coef[1:] - self.y_centre
        for _, made, _ in self.bases:
            plain[made] = 0.0
        return plain * (self.norm > 0)[:, None]

    def centred_within(self, sets: Array) -> "Problem":
        """The problem without what columns share within sets of rows. It takes this one's matrix.

        A column that is constant within every set is of no use. Sparse ones are not centred.
        """
        values, weights, least = self.values, self.obs.weights, self.aliasing().own
        if self.is_sparse:
            spread = values - values[:, np.unique(sets, return_index=True)[1][sets]]
            return replace(self, norm=self.norm * (np.sqrt(spread**2 @ weights) > least))
        totals, step = np.bincount(sets, weights), 100_000 // self.rows + 1
        means, norm = np.empty((self.width, len(totals))), self.norm.copy()
        shares = weights / totals[sets]
        for some in (slice(j, j + step) for j in range(0, self.width, step)):
            cells = sets + len(totals) * np.arange(len(norm[some]))[:, None]
            sums = np.bincount(cells.ravel(), (values[some] * shares).ravel())
            means[some] = sums.reshape(-1, len(totals))
            values[some] -= np.take(means[some], sets, axis=1)
            norm[some] *= np.sqrt(values[some] ** 2 @ weights) > least[some]
        values[norm == 0] = means[norm == 0] = 0.0
        return replace(self, norm=norm, between=(means, sets[None]))

    def swept(self, sweep: Sweep, absorbed: int) -> "Problem":
        """The problem without what some fixed effects explain. It takes this one's matrix.

        Least squares has them swept out of the response too, and is then a plain problem.
        Other losses profile the effects out, and so their sparse columns can stay sparse.
        """
        if self.is_sparse:
            norm = self.norm * ~absorbed_columns(sweep, self.values.T)
            self.values.data[np.repeat(norm == 0, np.diff(self.values.indptr))] = 0.0
            return replace(self, norm=norm, absorbed=absorbed)
        values, obs, y_scale = self.values, self.obs, self.y_scale
        effects = sweep.take_out(values)
        left = np.sqrt([column**2 @ obs.weights for column in values])
        norm = self.norm * (left > self.aliasing().own)
        values[norm == 0] = effects[norm == 0] = 0.0
        if self.family.quadratic:
            y = obs.y - obs.average(obs.y)
            y_scale = float(np.sqrt(obs.average(y[0] ** 2))) or 1.0
            obs = replace(obs, y=sweep.residuals(y), effects=None)
        changes = replace(self, obs=obs, norm=norm, y_scale=y_scale, absorbed=absorbed)
        return replace(changes, between=(effects, sweep.codes))

    def unswept(self, columns: Array) -> Array:
        """Some columns, weighted to mean squares, with what lies ``between`` put back."""
        levels, sets = self.between or (np.zeros((self.width, 0)), ())
        whole = sum((levels[columns][:, own] for own in sets), self.values[columns])
        return whole * np.sqrt(self.obs.weights / self.nobs)


def from_moments(
    dataset: Dataset,
    obs: Observations,
    mean: Array,
    sd: Array,
    unit_scale: bool,
    matrix: Matrix,
    centred: Array | bool = True,
) -> Problem:
    """A problem from the means and deviations of the columns, whichever way they were found.

    Of a sparse matrix, it centres the full columns. The intercept takes up the others' means,
    as it does for those that are not ``centred``.
    """
    centre = mean * dataset.centred * centred
    scale = np.where(sd > 0, sd, 1.0) if unit_scale else np.ones(len(sd))
    if isinstance(matrix, Sparse):
        centre *= centre_full(matrix, len(obs.weights), centre / scale)
    norm = np.hypot(sd, mean - centre) * ((sd > 0) | (not dataset.centred)) / scale
    total = float(obs.weights.sum())
    norm = np.concatenate([np.ones(int(dataset.intercept)), norm]) * np.sqrt(total / obs.nobs)
    family = dataset.family
    y_centre, y_scale = np.zeros(family.outputs), family.response_unit(obs)
    nobs, intercept = obs.nobs, dataset.intercept
    if family.quadratic:
        y_centre = family.start(obs) if intercept else y_centre
        y = obs.y - obs.offset - y_centre[:, None]
        obs = replace(obs, y=y, offset=np.zeros(len(obs.offset)))
        y_scale = float(np.sqrt((y**2 @ obs.weights).mean() / total)) or 1.0
    return Problem(
        family, obs, matrix, nobs, total, intercept, centre, scale, norm, y_centre, y_scale
    )


def standardized(dataset: Dataset, part: Part | None = None, unit_scale: bool = True) -> Problem:
    """The problem on some rows, with all scaling learnt from those rows."""
    obs = dataset.obs if part is None else dataset.obs.take(part)
    exog = dataset.exog.dense() if obs.effects and dataset.family.quadratic else dataset.exog
    rows, shares = part and part.rows, obs.weights / obs.weights.sum()
    matrix, mean, sd = interruptible(
        lambda: exog.scaled(rows, shares, dataset.intercept, dataset.centred, unit_scale),
        exog.entries / 50,
    )
    problem = from_moments(dataset, obs, mean, sd, unit_scale, matrix)
    if obs.effects:
        return problem.swept(obs.sweep, obs.absorbed)
    sets = dataset.family.centred_within(obs)
    return problem if sets is None else problem.centred_within(sets)
