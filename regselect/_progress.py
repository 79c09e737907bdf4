"""Progress bars, which appear only on long work."""

from dataclasses import dataclass
from typing import Any

from regselect._threads import in_worker


@dataclass
class Options:
    """Settings for the whole package, changed through ``regselect.options``.

    Attributes
    ----------
    progress : bool
        Whether long work shows a progress bar.
    progress_delay : float
        The seconds that pass before a bar appears.
    """

    progress: bool = True
    progress_delay: float = 2.0


options = Options()


def progress_bar(description: str, total: float | None, **style: Any) -> Any:
    """A text bar, which terminals and notebooks both draw without a widget package."""
    from tqdm import tqdm

    hidden = in_worker() or not options.progress
    delay = options.progress_delay
    return tqdm(desc=description, total=total, delay=delay, leave=False, disable=hidden, **style)
