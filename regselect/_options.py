"""The package's settings."""

from dataclasses import dataclass


@dataclass
class Options:
    """Settings for the whole package, changed through ``regselect.options``.

    Attributes
    ----------
    progress : bool
        Whether long work shows its progress.
    progress_delay : float
        The seconds that pass before it does.
    """

    progress: bool = True
    progress_delay: float = 2.0


options = Options()
