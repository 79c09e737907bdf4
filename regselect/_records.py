"""The classes that a saved file may name."""

from regselect.design import coding, design, encoders, expressions, rows
from regselect.discriminant import ENDA, FDA, RDA, RFDA, RRDA, LaDA, kernel
from regselect.families import (
    base,
    cox,
    discriminant,
    gaussian,
    glm,
    multinomial,
    negative_binomial,
)
from regselect.models import classes
from regselect.results import figures, path, report, storage
from regselect.solvers import estimate


def register() -> None:
    storage.register(
        *(coding.Term, design.Design, design.Intercept, expressions.Expression, rows.Rows),
        *(encoders.ArrayEncoder, encoders.FormulaEncoder, base.Observations),
        *(cox.Cox, discriminant.Discriminant, gaussian.Gaussian, glm.Exponential),
        *(multinomial.Multinomial, negative_binomial.EstimatedDispersion),
        *(estimate.Estimate, path.PathResults, report.Report, figures.Context),
        *(classes.OLS, classes.GLM, classes.Logit, classes.Poisson),
        *(classes.NegativeBinomial, classes.MNLogit, classes.PHReg),
        *(FDA, RFDA, RDA, RRDA, LaDA, ENDA, kernel.KernelRFDA, kernel.Kernel),
    )
