"""Tables in reStructuredText, and the description of the machine that heads them."""

import os
import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = models[0] if models else platform.processor() or platform.machine()
    packages = [f"{name} {version(name)}" for name in ("regselect", "numpy", "scipy", "numba")]
    settings = [
        f"{name}={value}"
        for name, value in sorted(os.environ.items())
        if name.startswith("OPENBLAS_") or name.endswith("_NUM_THREADS")
    ]
    software = ", ".join([f"Python {platform.python_version()}", *packages, *settings])
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}; {software}"


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1000 * seconds)} ms"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines)]
    rule = ["=" * width for width in widths]
    padded = (map(str.ljust, line, widths) for line in (rule, header, rule, *lines[1:], rule))
    return "".join(" ".join(cells).rstrip() + "\n" for cells in padded)
