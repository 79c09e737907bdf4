"""The raw rows, kept as JSON, and the table that is drawn from them."""

import json
from pathlib import Path
from typing import Any

from benchmarks.speed import rst
from benchmarks.speed.contest import Job
from benchmarks.speed.jobs import JOBS, LEAPS_ROW, LEAPS_SECONDS

Row = dict[str, Any]

HEADER = (
    "Job (n x p, k)",
    "Peer",
    "Peer's time",
    "Our time",
    "Ratio",
    "Target",
    "Met",
    "Peer's residual",
    "Our residual",
    "Peak memory / data",
    "Notes and other peers",
)


class Table:
    def __init__(self, path: Path, update: bool) -> None:
        self.path, self.raw = path, path.with_suffix(".json")
        self.rows: dict[str, Row] = {}
        if update and self.raw.exists():
            self.rows = json.loads(self.raw.read_text())

    def add(self, job: Job, row: Row) -> None:
        """Put a row in its place, and rewrite both files."""
        rows = self.rows | {job.title: row | {"hardware": rst.hardware()}}
        jobs = [job for job in JOBS if job.title in rows]
        self.rows = {job.title: rows[job.title] for job in jobs}
        self.raw.write_text(json.dumps(self.rows, indent=1) + "\n")
        machines = dict.fromkeys(row["hardware"] for row in self.rows.values())
        head = "".join(f"Measured on {machine}.\n\n" for machine in machines)
        self.path.write_text(head + rst.table(HEADER, map(self.cells, jobs)))

    def cells(self, job: Job) -> list[str]:
        row = self.rows[job.title]
        if "error" in row:
            return [job.title, *[""] * 4, _target(job), "**no**", *[""] * 3, "failed to run"]
        peers = sorted(map(self._scaled, row["peers"]), key=lambda p: (p["aside"], p["seconds"]))
        others = [f"{peer['name']}: {rst.duration(peer['seconds'])}" for peer in peers[1:]]
        against, ratio = ["", ""], None
        if peers:
            against = [peers[0]["name"], rst.duration(peers[0]["seconds"])]
            ratio = peers[0]["seconds"] / row["seconds"]
        return [
            job.title,
            *against,
            rst.duration(row["seconds"]),
            _times(ratio),
            _target(job),
            _verdict(job, row, ratio),
            _residual(peers[0] if peers else {}),
            _residual(row),
            _times(row["memory"]),
            "; ".join([*row["notes"], *others]),
        ]

    def _scaled(self, peer: Row) -> Row:
        if not peer["stated"]:
            return peer
        leaps = self.rows.get(LEAPS_ROW, {}).get("peers")
        if not leaps:
            return peer | {"name": f"{peer['name']} (stated, not scaled)"}
        seconds = peer["seconds"] * leaps[0]["seconds"] / LEAPS_SECONDS
        return peer | {"name": f"{peer['name']} (stated)", "seconds": seconds}


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{rst.figure(ratio)}x"


def _residual(side: Row) -> str:
    return "" if side.get("residual") is None else f"{side['residual']:.0e}"


def _target(job: Job) -> str:
    return rst.duration(job.seconds) if job.seconds else _times(job.ratio)


def _verdict(job: Job, row: Row, ratio: float | None) -> str:
    late = job.seconds and row["seconds"] > job.seconds
    if row["missed"] or late or (job.ratio and ratio < job.ratio):
        return "**no**"
    return "yes" if job.ratio or job.seconds else ""
