"""How far to trust a selection: nested validation, stability, averaging and valid inference."""

from regselect.assessment.averaging import average
from regselect.assessment.double import double_selection
from regselect.assessment.optimism import validate
from regselect.assessment.resampling import ResampleWarning
from regselect.assessment.splitting import split_inference
from regselect.assessment.stability import StabilitySelection
from regselect.assessment.validation import cross_validate

__all__ = [
    "ResampleWarning",
    "StabilitySelection",
    "average",
    "cross_validate",
    "double_selection",
    "split_inference",
    "validate",
]
