"""The kernels' tolerances, each with its reason."""

#: Keeps a divisor off zero, and changes no number that has not nearly underflowed.
TINY = 1e-300
#: The least number whose square and reciprocal square are still safe.
ROOT_TINY = 1e-150
#: Far above `TINY`, so that the pivot of a column of zeros counts as weak.
LEAST_DIAGONAL = 1e-280

#: Relative rounding errors: of one block's penalty, and of a loss summed over the rows.
PENALTY_ROUNDING, LOSS_ROUNDING = 1e-15, 1e-13
#: On many rows, each can add this much to the error of their sum.
ROW_ROUNDING = 1e-16
#: A step on a quadratic loss is exact, so a rise of this share comes from cancellation alone.
RSS_ROUNDING = 1e-9
#: Within this of zero, a linear predictor is the logarithm of its mean, however that is clipped.
PLAIN_PREDICTOR = 30.0
#: A coefficient has to beat zero by this share, so that a tie cannot cycle.
TIE_MARGIN = 1e-9

#: A Cholesky pivot below this share of its diagonal entry is rounding error.
PIVOT_FLOOR = 1e-13
#: Below this share, a pivot has lost too many digits for its factor to be reused.
WEAK_PIVOT = 1e-9
#: The least curvature, as a share of its scale. It keeps a step along a flat direction finite.
CURVATURE_FLOOR = 1e-14
#: A direction that meets a bound within this share of itself is flat: its length is rounding.
FLAT_DIRECTION = 1e-5
#: Screening's bounds are multiplied by no less, so that an infinite one does not become NaN.
LEAST_MULTIPLE = 1e-3
#: A diagonal this small is below the rounding of unit cross-products, and so is always valid.
NEGLIGIBLE_DIAGONAL = 1e-16

#: A line search has failed once its step is this short, as it then moves only the last digits.
SHORTEST_STEP = 1e-14
#: A step that gains nothing, yet moves the linear predictor this far, is heading for infinity.
RUNAWAY_STEP = 1e-2
#: Firth's fit has converged at the first squared Newton decrement, which leaves errors of 1e-9
#: standard errors. The second is accepted where collinearity lets rounding hide further gains.
FIRTH_DECREMENT, FIRTH_STALLED_DECREMENT = 1e-18, 1e-8
#: Its objective holds a determinant, and so loses more digits than a likelihood does.
FIRTH_SHORTEST_STEP = 1e-10

#: The variances of random effects have converged at the first gain in deviance, after which one
#: more step leaves errors of 1e-10. The second is accepted where rounding hides further gains.
DEVIANCE_GAIN, STALLED_GAIN = 1e-10, 1e-6
#: Within this of a peak, Newton's method foretells its height.
NEAR_PEAK = 1e-2
#: Below this curvature, the data say nothing of a variance.
FLAT_DEVIANCE = 1e-7
#: Variances, over that of a group's mean error, that are zero and infinite to rounding.
ZERO_VARIANCE, ENDLESS_VARIANCE = 1e-12, 1e16
