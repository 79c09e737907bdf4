"""The raw rows, kept as JSON, and the tables that are drawn from them."""

import json
import re
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.speed import rst
from benchmarks.speed.contest import Job
from benchmarks.speed.jobs import FURTHER, JOBS, SECTIONS

Row = dict[str, Any]

HEADER = ("Job", "Peer", "Its time", "Ours", "Ratio", "Residuals", "Memory")
_VERSION = re.compile(r" \d+\.[\d.-]*\d")


class Table:
    def __init__(self, path: Path, update: bool) -> None:
        self.path, self.raw = path, path.with_suffix(".json")
        self.rows: dict[str, Row] = {}
        if update and self.raw.exists():
            self.rows = json.loads(self.raw.read_text())

    def add(self, job: Job, row: Row) -> None:
        """Put a row in its place, and rewrite both files."""
        rows = self.rows | {job.title: row | {"hardware": rst.hardware()}}
        self.rows = {job.title: rows[job.title] for job in JOBS if job.title in rows}
        self.raw.write_text(json.dumps(self.rows, indent=1) + "\n")
        parts = [self._setting(), *(self._section(*section) for section in SECTIONS.items())]
        self.path.write_text("\n".join(filter(None, [*parts, self._further()])))

    def report(self, job: Job) -> str:
        """A line for the terminal: the row, its remarks, and whether it meets its target."""
        row = self.rows[job.title]
        target = rst.duration(job.seconds) if job.seconds else _times(job.ratio)
        verdict = f"target {target}: {'met' if _meets(job, row) else 'MISSED'}" * bool(target)
        return " | ".join(filter(None, [*self._cells(job), *row.get("notes", []), verdict]))

    def _setting(self) -> str:
        machines = dict.fromkeys(row["hardware"] for row in self.rows.values())
        names = (peer["name"] for row in self.rows.values() for peer in row.get("peers", []))
        peers = {name[: found.end()] for name in names if (found := _VERSION.search(name))}
        listing = ", ".join(sorted(peers, key=str.lower))
        return f"Measured on {', and on '.join(machines)}.\nPeers: {listing}.\n"

    def _section(self, title: str, jobs: list[Job], remark: str = "") -> str:
        rows = [self._cells(job) for job in jobs if job.title in self.rows]
        used = [k for k in range(len(HEADER)) if any(row[k] for row in rows)]
        header, *rows = ([line[k] for k in used] for line in (HEADER, *rows))
        body = "\n".join(filter(None, [remark, rows and rst.table(header, rows)]))
        return body and f"{title}\n{'~' * len(title)}\n\n{body}"

    def _further(self) -> str:
        ratios = {job: _ratio(self.rows[job.title]) for job in FURTHER if job.title in self.rows}
        if not (known := sorted(filter(None, ratios.values()))):
            return ""
        slower = [job for job, ratio in ratios.items() if ratio and ratio < 1]
        low, middle, high = map(rst.figure, (known[0], median(known), known[-1]))
        remark = (
            f"Another {len(known)} jobs vary the penalty, the columns and the interface. Their "
            f"ratios run from {low} to\n{high}, and the median is {middle}. "
            f"``docs/{self.raw.name}`` has them all.{' These are slower:' * bool(slower)}\n"
        )
        return self._section("Further jobs", slower, remark)

    def _cells(self, job: Job) -> list[str]:
        row = self.rows[job.title]
        if "error" in row:
            return [job.title, "", "", "failed", "", "", ""]
        peer = _fastest(row)
        against = (
            [_VERSION.sub("", peer["name"]), rst.duration(peer["seconds"])] if peer else [""] * 2
        )
        residuals = [side.get("residual") for side in (peer, row)]
        return [
            job.title,
            *against,
            rst.duration(row["seconds"]) + " (not matched)" * row["missed"],
            _times(_ratio(row)),
            "" if None in residuals else "{:.0e}, {:.0e}".format(*residuals),
            _times(row["memory"]),
        ]


def _fastest(row: Row) -> Row:
    return min(row.get("peers", []), key=lambda peer: peer["seconds"], default={})


def _ratio(row: Row) -> float | None:
    return peer["seconds"] / row["seconds"] if (peer := _fastest(row)) else None


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{rst.figure(ratio)}x"


def _meets(job: Job, row: Row) -> bool:
    if "error" in row or row["missed"]:
        return False
    return row["seconds"] <= job.seconds if job.seconds else (_ratio(row) or 0) >= (job.ratio or 0)
