"""Checks that a method keeps its tensors on the run's device.

With a GPU, the method simply runs there. Without a GPU, the method runs on the pretend device of
`training/pretend_device.py`, in a child process that executes this module. The child reads the pickled method from its
standard input, and prints what went wrong as JSON on its last line.
"""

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

_MISPLACED = ("same device", "to numpy")  # words in torch's errors about a tensor on the wrong device
_ADVICE = (
    "Make every tensor and network with `device=self.problem.device`, and call `.cpu()` before `.numpy()`. If the "
    "method will only ever run on CPUs, give `--device cpu`."
)


def placement(method: Method, chosen: Mapping[str, Any], quick: bool, on_gpu: bool) -> dict[str, str | None]:
    """Returns a dict from the check's name to what is wrong, which is None if the method passes.

    The dict is empty if the method failed on the pretend device for another reason than a misplaced tensor.
    """
    if on_gpu:
        problem = _problem(Contract(method, chosen, quick), torch.device("cuda"))
        return {"on the GPU": _with_advice(problem)}
    problem = _problem_on_pretend_device(method, chosen, quick)
    if problem:
        headline = problem.partition("\n")[0]
        if not any(words in headline for words in _MISPLACED):
            log.warning(
                "The method is not checked on a GPU. There is none here, and a pretend GPU failed: %s", headline
            )
            return {}
    return {"on a pretend GPU": _with_advice(problem)}


def _with_advice(problem: str | None) -> str | None:
    return f"{problem}\n{_ADVICE}" if problem else problem


def _problem_on_pretend_device(method: Method, chosen: Mapping[str, Any], quick: bool) -> str | None:
    package_parent = str(Path(__file__).parents[2])
    search_path = os.pathsep.join([package_parent, *map(os.path.abspath, sys.path)])
    try:
        code: object = method.sources
        if not code and not method.bundled:
            code = method.load()
        answer = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=cloudpickle.dumps((method, code, dict(chosen), quick)),
            env={**os.environ, "PYTHONPATH": search_path},
            capture_output=True,
            check=True,
        )
        return json.loads(answer.stdout.splitlines()[-1])
    except Exception:  # a class may refer to something that cannot be pickled, and torch's private parts may change
        return "the process of the check ended with an error"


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
            program = Program(code) if isinstance(code, type) else LoadedProgram(code, method.name)
            method = replace(method, program=program)
        contract = Contract(method, chosen, quick)
        with pretending() as device:
            problem = _problem(contract, device)
    print(f"\n{json.dumps(problem)}")


if __name__ == "__main__":
    _main()
