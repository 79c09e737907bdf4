"""A peer that lives in another process, which is started once for all jobs.

Requests and replies are lines of JSON. Arrays go through files of doubles, by column.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.speed.data import Data

ROOT = Path(__file__).parents[2]


class Worker:
    def __init__(self, command: list[str], folder: Path) -> None:
        self.folder, self.loaded = folder, None
        folder.mkdir()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*command, str(folder)], text=True, cwd=ROOT, **pipes)
        self.versions = self._reply()

    def run(self, job: str, data: Data, **options: Any) -> tuple[float, Any]:
        """Run a job once. Returns the seconds that it took there, and its answer."""
        if data is not self.loaded:
            self._load(data)
        reply = self._ask(job=job, options=options)
        answer = np.fromfile(self.folder / "answer").reshape(reply["shape"])
        return reply["seconds"], answer

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def _load(self, data: Data) -> None:
        arrays = {"y": data.y, "weights": data.weights, "status": data.status, "folds": data.folds}
        if sparse.issparse(data.x):
            arrays |= {"values": data.x.data, "rows": data.x.indices, "starts": data.x.indptr}
        else:
            arrays["x"] = data.x
        arrays = {name: values for name, values in arrays.items() if values is not None}
        for name, values in arrays.items():
            np.ascontiguousarray(values.T, dtype=float).tofile(self.folder / name)
        self._ask(job="load", names=list(arrays), shape=data.x.shape, family=data.family)
        self.loaded = data

    def _ask(self, **request: Any) -> dict[str, Any]:
        print(json.dumps(request, default=np.ndarray.tolist), file=self.process.stdin, flush=True)
        return self._reply()

    def _reply(self) -> dict[str, Any]:
        for line in self.process.stdout:
            if line.startswith("{"):
                reply = json.loads(line)
                if "error" in reply:
                    raise RuntimeError(f"The peer failed: {reply['error']}")
                return reply
        raise RuntimeError(f"The peer's process ended: {self.process.args[0]}")
