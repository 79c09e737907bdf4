"""adelie's paths, run in its own environment. workers.py describes the protocol."""

import json
import sys
from pathlib import Path
from typing import Any

import adelie
import numpy as np

from benchmarks.speed.measure import clock
from benchmarks.speed.standardize import standardize


def fit_path(data: dict[str, Any], alphas: list[float], size: int, threads: int) -> Any:
    z, restore = standardize(data["x"], data.get("weights"), size)
    state = adelie.grpnet(
        np.asfortranarray(z),
        getattr(adelie.glm, data["family"])(data["y"], weights=data.get("weights")),
        groups=np.arange(0, z.shape[1], size),
        lmda_path=np.array(alphas),
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
    )
    return state, restore


def answer(request: dict[str, Any], data: dict[str, Any], folder: Path) -> dict[str, Any]:
    if request["job"] == "load":
        data.clear()
        data |= {name: np.fromfile(folder / name) for name in request["names"]}
        data |= {"x": data["x"].reshape(request["shape"], order="F"), "family": request["family"]}
        return {}
    seconds, (state, restore) = clock(lambda: fit_path(data, **request["options"]))
    coefs = restore(state.intercepts, state.betas.toarray())
    coefs.tofile(folder / "answer")
    return {"seconds": seconds, "shape": coefs.shape}


def main() -> None:
    data: dict[str, Any] = {}
    print(json.dumps({"adelie": adelie.__version__}), flush=True)
    for line in sys.stdin:
        try:
            reply = answer(json.loads(line), data, Path(sys.argv[1]))
        except Exception as error:
            reply = {"error": repr(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
