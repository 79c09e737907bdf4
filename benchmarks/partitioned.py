"""Selection on a Parquet frame that is four times the workers' memory, and its growth with rows.

Run ``python benchmarks/partitioned.py``. The yardstick is one pass that sums the columns.
"""

import argparse
import math
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import regselect as rs

COLUMNS, PARTITION_ROWS, TARGET = 20, 200_000, 5
PARTITION_BYTES = 8 * (COLUMNS + 1) * PARTITION_ROWS


def write_partitions(folder: Path, count: int) -> list[str]:
    """One file, copied: the time of a pass does not depend on the values."""
    rng, paths = np.random.default_rng(0), [str(folder / f"{k}.parquet") for k in range(count)]
    table = pd.DataFrame(rng.normal(size=(PARTITION_ROWS, COLUMNS))).add_prefix("x")
    table["y"] = table.iloc[:, :5].sum(axis=1) + rng.normal(size=PARTITION_ROWS)
    table.to_parquet(paths[0], use_dictionary=False)
    for path in paths[1:]:
        shutil.copyfile(paths[0], path)
    return paths


def usage() -> tuple[float, float]:
    """This process's CPU seconds, and its peak memory in MB (on Linux)."""
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(client: Client, job: Callable[[dd.DataFrame], object], paths: list[str]) -> dict:
    def spent() -> np.ndarray:
        return np.array([usage(), *client.run(usage).values()])

    before, started = spent(), time.perf_counter()
    job(dd.read_parquet(paths))
    seconds, after = time.perf_counter() - started, spent()
    cpu = (after - before)[:, 0].sum()
    return {
        "seconds": seconds,
        "cpu": cpu,
        "client MB": after[0, 1],
        "worker MB": after[1:, 1].max(),
    }


JOBS = {
    "sum": lambda frame: frame.sum().compute(),
    "Bruteforce()": lambda frame: rs.Bruteforce().fit(rs.OLS.from_formula("y ~ .", frame)),
    "LassoCV()": lambda frame: rs.LassoCV().fit(rs.OLS.from_formula("y ~ .", frame)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--megabytes", type=int, default=800, help="each worker's memory limit")
    parser.add_argument("--times", type=float, default=4, help="the data over that memory")
    options = parser.parse_args()
    limit = options.megabytes * 10**6
    count = math.ceil(options.times * options.workers * limit / PARTITION_BYTES)
    with tempfile.TemporaryDirectory() as folder:
        paths = write_partitions(Path(folder), count)
        cluster = LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
        )
        with cluster, Client(cluster) as client:
            for job in JOBS.values():  # Imports and compilation are not timed.
                measure(client, job, paths[:1])
            rows = {
                (size * PARTITION_ROWS, name): measure(client, job, paths[:size])
                for size in (max(count // 10, 1), count)
                for name, job in JOBS.items()
            }
    table = pd.DataFrame(rows).T.rename_axis(["rows", "job"])
    sums = table.xs("sum", level="job")
    for clock in "seconds", "cpu":
        table[f"{clock} / sum"] = table[clock].div(sums[clock], level="rows")
    print(f"{count * PARTITION_BYTES / 1e9:.1f} GB; the target is at most {TARGET} times the sum.")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
