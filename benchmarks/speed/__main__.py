"""Time regselect beside its fastest peers, and write the table of the docs."""

import argparse
import gc
import re
import shutil
import sys
import time
import traceback
import warnings
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.exceptions import ConvergenceWarning

import regselect as rs
from benchmarks.speed import measure, rst
from benchmarks.speed.contest import Bench, Contest, Job, Missed
from benchmarks.speed.data import Inputs
from benchmarks.speed.jobs import JOBS
from benchmarks.speed.table import Row, Table
from benchmarks.speed.workers import ROOT, Worker


def program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"there is no program {name!r}")
    return str(Path(path).absolute())


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of the real data sets")
    add("--rscript", type=program, default="Rscript", help="an Rscript that has glmnet and leaps")
    add("--adelie", type=program, help="a Python that has adelie")
    add("--only", type=re.compile, help="replace only the rows whose job matches this pattern")
    add("--output", type=Path, help="default: docs/speed_table.rst, or no file with --smoke")
    add("--all-peers", action="store_true", help="also run the peers that are far slower")
    add("--smoke", action="store_true", help="shrink the inputs, to check that every row runs")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    only = arguments.only or re.compile("")
    arguments.jobs = [job for job in JOBS if only.search(job.title)]
    if not arguments.jobs:
        parser.error(f"no job matches {only.pattern!r}")
    return arguments


def warm_up(job: Job, bench: Bench) -> None:
    """Run the job on small inputs, so that a call that is timed once compiles nothing."""
    small = job.build(replace(bench, inputs=replace(bench.inputs, smoke=True)))
    if small.warm:
        small.ours()


def run(contest: Contest) -> Row:
    residual = contest.residual or (lambda answer: None)
    sides = [partial(measure.timed, contest.ours), *(peer.measure for peer in contest.peers)]
    (seconds, ours), *theirs = measure.in_turn(sides)
    row = {"seconds": seconds, "residual": residual(ours), "memory": None, "missed": False}
    if contest.data and not (contest.search and seconds > measure.LONG):
        row["memory"] = measure.peak_bytes(contest.ours) / contest.data.nbytes
    peers, answers, remark = [], [], ""
    for peer, (seconds, answer) in zip(contest.peers, theirs):
        peers.append({"name": peer.name, "seconds": seconds, "residual": residual(answer)})
        answers.append(answer)
    try:
        remark = contest.check(ours, answers[0] if answers else None) if contest.check else ""
    except Missed as missed:
        remark, row["missed"] = str(missed), True
    return row | {"peers": peers, "notes": [note for note in (contest.note, remark) if note]}


def run_all(jobs: list[Job], bench: Bench, table: Table) -> int:
    """Returns the number of jobs that failed to run. One failure does not stop the rest."""
    start, failures = time.perf_counter(), 0
    for job in jobs:
        try:
            warm_up(job, bench)
            row = run(job.build(bench))
        except Exception as error:
            traceback.print_exc()
            row, failures = {"error": type(error).__name__}, failures + 1
        table.add(job, row)
        print(f"[{time.perf_counter() - start:3.0f} s]", table.report(job), flush=True)
    return failures


def main() -> int:
    arguments = read_arguments()
    rs.options.progress = False
    warnings.simplefilter("ignore", ConvergenceWarning)  # The peer's residual shows it.
    gc.freeze()  # Collections between the timings then skip the imported modules.
    if arguments.smoke:
        measure.RUNS = measure.TURNS = 1
    print(rst.hardware())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))

        def start(name: str, *command: str) -> Worker:
            return stack.enter_context(closing(Worker(list(command), folder / name)))

        r = start("r", arguments.rscript, str(Path(__file__).with_name("peers.R")))
        adelie = arguments.adelie and start(
            "adelie", arguments.adelie, "-m", "benchmarks.speed.adelie_worker"
        )
        bench = Bench(Inputs(arguments.data, arguments.smoke), r, adelie, arguments.all_peers)
        default = (folder if arguments.smoke else ROOT / "docs") / "speed_table.rst"
        table = Table(arguments.output or default, update=arguments.only is not None)
        return int(run_all(arguments.jobs, bench, table) > 0)


if __name__ == "__main__":
    sys.exit(main())
