"""How time and peak memory grow with the data. Run as ``python -m benchmarks.scaling``."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import regselect as rs
from benchmarks.speed import measure, rst
from benchmarks.speed.data import Data, synthetic
from benchmarks.speed.workers import ROOT

HEADER = ("Job", "n x p", "Time", "Growth", "Peak memory", "Peak memory / data")


def path(data: Data) -> Any:
    return data.model().fit_path()


def lasso_cv(data: Data) -> Any:
    return rs.LassoCV().fit(data.model())


def stepwise(data: Data) -> Any:
    return rs.Stepwise("bic").fit(data.model())


def discriminant(name: str, data: Data) -> Any:
    return getattr(rs, name)(data.y, data.x).fit(cv=10)


#: The title, the fit, the family, and two shapes: that of the speed table, and ten times that.
JOBS = [
    ("Lasso path", path, "gaussian", [(20000, 200), (200000, 200)]),
    ("Logistic path", path, "binomial", [(10000, 200), (100000, 200)]),
    ("Lasso CV", lasso_cv, "gaussian", [(20000, 200), (200000, 200)]),
    ("Logistic CV", lasso_cv, "binomial", [(10000, 200), (100000, 200)]),
    ("Stepwise", stepwise, "gaussian", [(5000, 100), (50000, 100)]),
    ("Lasso path", path, "gaussian", [(200, 10000), (200, 100000)]),
    ("Logistic path", path, "binomial", [(100, 6000), (100, 60000)]),
    ("Lasso CV", lasso_cv, "gaussian", [(200, 10000), (200, 100000)]),
]


def problem(shape: tuple[int, int], family: str, shrink: int) -> Data:
    return synthetic(max(shape[0] // shrink, 60), max(shape[1] // shrink, 10), 10, family)


def cells(title: str, data: Data, seconds: float, growth: str, peak: int) -> list[str]:
    memory = [f"{rst.figure(peak / 1e6)} MB", f"{rst.figure(peak / data.nbytes)}x"]
    return [title, "{} x {}".format(*data.x.shape), rst.duration(seconds), growth, *memory]


def growth_rows(shrink: int) -> Iterator[list[str]]:
    for title, fit, family, shapes in JOBS:
        fit(problem(shapes[0], family, 100))
        before = None
        for shape in shapes:
            data = problem(shape, family, shrink)
            seconds = measure.timed(partial(fit, data))[0]
            growth, before = f"{rst.figure(seconds / before)}x" if before else "", seconds
            yield cells(title, data, seconds, growth, measure.peak_bytes(partial(fit, data)))


def large_rows(shrink: int) -> Iterator[list[str]]:
    """Each of these runs once, and is timed while its memory is traced."""
    small, data = (problem((7000, 5000), "binomial", by) for by in (100, shrink))
    for name in ("RFDA", "RRDA", "LaDA"):
        discriminant(name, small)
        seconds, peak = measure.clock(
            partial(measure.peak_bytes, partial(discriminant, name, data))
        )
        yield cells(f"{name} CV", data, seconds, "", peak)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    add = parser.add_argument
    add("--large", action="store_true", help="add the discriminants on 7000 x 5000")
    add("--output", type=Path, help="default: docs/scaling_table.rst, or no file with --smoke")
    add("--smoke", action="store_true", help="shrink the inputs, to check that every row runs")
    arguments = parser.parse_args()
    output = arguments.output or (None if arguments.smoke else ROOT / "docs" / "scaling_table.rst")
    rs.options.progress = False
    rows = []
    for source in [growth_rows, large_rows] if arguments.large else [growth_rows]:
        for row in source(100 if arguments.smoke else 1):
            print(" | ".join(row), flush=True)
            rows.append(row)
            if output:
                output.write_text(f"Measured on {rst.hardware()}.\n\n{rst.table(HEADER, rows)}")


if __name__ == "__main__":
    main()
