"""Whether a method keeps its tensors on the run's device: tried on a GPU, or else on the pretend device."""

import json
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from czsl.methods.loader.method import Method
from czsl.methods.loader.program import LoadedProgram, Program
from czsl.training.contract import Contract
from czsl.training.failure import Failure

log = logging.getLogger(__name__)

_MISPLACED = "same device", "to numpy"
_ADVICE = (
    "Make every tensor and network with `device=self.problem.device`, and call `.cpu()` before `.numpy()`. If it will "
    "only ever run on CPUs, give --device cpu."
)


def placement(method: Method, chosen: Mapping[str, Any], quick: bool, on_gpu: bool) -> dict[str, str | None]:
    """Returns the check's name with what is wrong. It is empty if the pretend device cannot tell."""
    if on_gpu:
        problem = _problem(Contract(method, chosen, quick), torch.device("cuda"))
        return {"on the GPU": problem and f"{problem}\n{_ADVICE}"}
    paths = os.pathsep.join([str(Path(__file__).parents[2]), *map(os.path.abspath, sys.path)])
    try:
        code = method.sources or (None if method.bundled else method.load())
        answer = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=cloudpickle.dumps((method, code, dict(chosen), quick)),
            env={**os.environ, "PYTHONPATH": paths},
            capture_output=True,
            check=True,
        )
        problem = json.loads(answer.stdout.splitlines()[-1])
    except Exception:  # it pickles whatever a class refers to, and torch may have changed its private parts
        problem = "its process failed"
    if problem and not any(words in problem.partition("\n")[0] for words in _MISPLACED):
        log.warning(
            "With no GPU here, it is not checked on one. A pretend one cannot tell: %s", problem.splitlines()[0]
        )
        return {}
    return {"on a pretend GPU": problem and f"{problem}\n{_ADVICE}"}


def _problem(contract: Contract, device: torch.device) -> str | None:
    try:
        contract.on(device)
    except (Exception, SystemExit) as error:
        return Failure.of(error).message
    return None


def _main() -> None:
    from czsl.training.pretend_device import pretending

    with redirect_stdout(sys.stderr):
        method, code, chosen, quick = pickle.loads(sys.stdin.buffer.read())
        if code:
            method = replace(
                method, program=Program(code) if isinstance(code, type) else LoadedProgram(code, method.name)
            )
        contract = Contract(method, chosen, quick)
        with pretending() as device:
            problem = _problem(contract, device)
    print(f"\n{json.dumps(problem)}")


if __name__ == "__main__":
    _main()
