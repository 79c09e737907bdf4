"""Progress, which shows only on long work: a bar on a screen, and one line in a log."""

import sys
import time
from typing import Any, Self

from tqdm import tqdm

from regselect._options import options
from regselect._threads import in_worker


class Progress:
    """Counts work, and makes a bar only once one is due.

    The wait starts at the first update, and so leaves out any compilation.
    """

    def __init__(self, description: str, total: float | None, **style: Any) -> None:
        self.description, self.n = description, 0.0
        self.style = {"total": total, "leave": False, **style}
        self.waiting = options.progress and not in_worker() and sys.stderr is not None
        self.started: float | None = None
        self.bar: tqdm | None = None

    def update(self, amount: float = 1) -> None:
        self.n += amount
        if self.bar is not None:
            self.bar.update(amount)
        elif self.waiting:
            self.started = self.started or time.monotonic()
            if time.monotonic() - self.started >= options.progress_delay:
                self._show()

    def _show(self) -> None:
        self.waiting = False
        # A notebook's stream redraws a line as a terminal does, but is none.
        if sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"):
            self.bar = tqdm(desc=self.description, initial=self.n, **self.style)
        else:
            print(f"{self.description}: running.", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.waiting = False
        if self.bar is not None:
            self.bar.close()
