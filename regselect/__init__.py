"""Variable selection for regression and classification, in the style of statsmodels."""

from regselect import archive as archive  # It defines the saved format.
from regselect import datasets
from regselect import partitioned as partitioned  # It defines the models of Dask frames.
from regselect._options import options
from regselect.ahead import precompile
from regselect.assessment import (
    ResampleWarning,
    StabilitySelection,
    average,
    cross_validate,
    double_selection,
    split_inference,
    validate,
)
from regselect.assessment.pooling import pool
from regselect.criteria import Candidate
from regselect.discriminant import ENDA, FDA, RDA, RFDA, RRDA, DiscriminantResults, LaDA
from regselect.models.base import Model
from regselect.models.classes import (
    GLM,
    OLS,
    Logit,
    MNLogit,
    NegativeBinomial,
    PHReg,
    Poisson,
    Probit,
)
from regselect.models.matched import ConditionalLogit
from regselect.models.mixed import MixedLM
from regselect.models.ordinal import OrderedModel
from regselect.models.weighted import WLS
from regselect.results.compare import compare
from regselect.results.path import PathResults
from regselect.results.pooled import PooledResults
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.results.storage import load
from regselect.selection.base import Selector
from regselect.selection.bruteforce import Bruteforce, SearchInterrupted
from regselect.selection.folds import Folds
from regselect.selection.penalized_cv import (
    ElasticNetCV,
    L1HalfCV,
    LassoCV,
    PenalizedCV,
    PostLassoCV,
    RidgeCV,
)
from regselect.selection.penalized_ic import PenalizedIC
from regselect.selection.stepwise import Stepwise

__version__ = "0.2.0"

__all__ = [
    "ENDA",
    "FDA",
    "GLM",
    "OLS",
    "RDA",
    "RFDA",
    "RRDA",
    "WLS",
    "Bruteforce",
    "Candidate",
    "ConditionalLogit",
    "DiscriminantResults",
    "ElasticNetCV",
    "Folds",
    "L1HalfCV",
    "LaDA",
    "LassoCV",
    "Logit",
    "MNLogit",
    "MixedLM",
    "Model",
    "NegativeBinomial",
    "OrderedModel",
    "PHReg",
    "PathResults",
    "PenalizedCV",
    "PenalizedIC",
    "Poisson",
    "PooledResults",
    "PostLassoCV",
    "Probit",
    "ResampleWarning",
    "Results",
    "RidgeCV",
    "SearchInterrupted",
    "Selection",
    "Selector",
    "StabilitySelection",
    "Stepwise",
    "average",
    "compare",
    "cross_validate",
    "datasets",
    "double_selection",
    "load",
    "options",
    "pool",
    "precompile",
    "split_inference",
    "validate",
]
