"""Writes czsl/api/keywords.py from the request classes: `python -m scripts.keywords`.

A type checker cannot work out a call's keywords from its request, so they are written out as TypedDicts.
"""

import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

from czsl import fields, request

FILE = Path(__file__).parents[1] / "czsl" / "api" / "keywords.py"
HEAD = '''"""The keywords of each public call, for type checkers. `python -m scripts.keywords` writes this file."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, Union

if TYPE_CHECKING:
    from optuna.pruners import BasePruner
    from optuna.samplers import BaseSampler

    from czsl.data.dataset import Dataset
    from czsl.methods.learner import Learner


class StudyLike(Protocol):
    @property
    def folder(self) -> Path: ...


PathLike = str | os.PathLike[str]
DatasetLike = Union[PathLike, "Dataset"]
MethodLike = Union[str, type["Learner[Any]"]]  # noqa: UP007
MetricLike = str | Callable[[Any], float]
Sampler = Union[Literal["tpe", "gp", "random", "grid"], "BaseSampler"]
Pruner = Union[Literal["none", "asha"], "BasePruner"]
'''

# Each TypedDict: the requests whose keywords it holds, and those keywords that the call names in its own signature.
CALLS: dict[str, tuple[list[type[request.Request]], list[str]]] = {
    "DataKeywords": ([request.DataRequest], []),
    "SplitKeywords": ([request.SplitRequest], []),
    "FilterKeywords": ([request.FilterRequest], ["study"]),
    "SearchKeywords": ([request.SearchRequest], ["dataset", "method", "dry_run"]),
    "ConfirmKeywords": ([request.ConfirmRequest], []),
    "TrainKeywords": ([request.TrainRequest], ["dataset", "method"]),
    "ExperimentKeywords": ([request.ExperimentRequest], ["dataset", "dry_run"]),
    "CompareKeywords": ([request.CompareRequest], ["dataset", "dry_run"]),
    "SweepKeywords": ([request.SweepRequest], ["dataset", "method", "dry_run"]),
    "CommandKeywords": ([request.CompareRequest, request.SweepRequest, request.SearchRequest], ["dry_run"]),
    "DescribeKeywords": ([request.DescribeRequest], []),
    "ImportKeywords": ([request.ImportRequest], []),
    "EvaluateKeywords": ([request.EvaluateRequest], []),
    "LearnKeywords": ([request.LearnRequest], []),
    "PredictKeywords": ([request.PredictRequest], []),
    "RegisterKeywords": ([request.RegisterRequest], []),
    "DoctorKeywords": ([request.DoctorRequest], []),
}

# The options for which Python takes more than their declared type says.
WIDER_TYPES = {
    "dataset": "DatasetLike | Sequence[DatasetLike]",
    "tune_on": "DatasetLike",
    "method": "MethodLike | Sequence[MethodLike | Mapping[str, Any]]",
    "space": "PathLike | Mapping[str, Any]",
    "config": "PathLike | Mapping[str, Any]",
    "vary": "Mapping[str, Iterable[Any]]",
    "metrics": "Sequence[MetricLike]",
    "start_from": "PathLike | StudyLike | Sequence[PathLike | StudyLike]",
    "class_order": "PathLike | Sequence[str] | Sequence[int]",
    "checkpoints": "PathLike",
    "include": "Sequence[PathLike]",
}


def source() -> str:
    groups: dict[type, None] = {}
    calls = []
    for name, (requests, named) in CALLS.items():
        bases, further = _split([group for each in requests for group in each.groups()], named)
        groups |= dict.fromkeys(bases)
        calls.append(_class(name, [f"_{group.__name__}" for group in bases], further))
    parts = [_class(f"_{group.__name__}", ["TypedDict"], _types(group)) for group in groups]
    return _formatted("\n".join([HEAD, *parts, *calls]))


def _split(groups: Sequence[type], named: Collection[str]) -> tuple[list[type], dict[str, str]]:
    """Returns the groups that a call takes whole, and the types of its other keywords."""
    taken = set(named)
    whole = []
    further: dict[str, str] = {}
    for group in groups:
        types = _types(group)
        if taken.isdisjoint(types):
            whole.append(group)
        else:
            further |= {name: text for name, text in types.items() if name not in taken}
        taken.update(types)
    return whole, further


def _types(group: type) -> dict[str, str]:
    return {name: WIDER_TYPES.get(name) or _type(group, name) for name in fields.names(group)}


def _type(group: type, name: str) -> str:
    kinds = [kind for kind in fields.kinds(group, name) if kind is not type(None)]
    if fields.OptunaObject in kinds:
        return name.capitalize()
    return " | ".join(map(_spelt, kinds))


def _spelt(kind: type) -> str:
    if get_origin(kind) is Literal:
        return f"Literal{list(get_args(kind))}"
    if get_origin(kind) in (list, tuple):
        return f"Sequence[{get_args(kind)[0].__name__}]"
    if get_origin(kind) is dict:
        return "Mapping[str, Any]"
    special: dict[object, str] = {Path: "PathLike", fields.Seconds: "float | str"}
    return special.get(kind, kind.__name__)


def _class(name: str, bases: Sequence[str], types: dict[str, str]) -> str:
    lines = [f"    {keyword}: {text} | None" for keyword, text in types.items()]
    return f"class {name}({', '.join(bases)}, total=False):\n" + "\n".join(lines or ["    pass"])


def _formatted(text: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(FILE)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    FILE.write_text(source())
