"""The messages between the Ray executor and the Tune driver.

The executor first sends a `Setup`. After that only the driver starts an exchange. It sends `Started` when Ray is
ready, and then for each trial a `TrialRequest`, a `Began`, and a `TaskResult` after each task. `Died` says that a trial
has lost its worker. The driver may also send a `Note`, or a `CzslError` for the executor to raise.
"""

from dataclasses import dataclass
from typing import Any

from czsl.execution.machines import Machine
from czsl.execution.resources import Node, Resources

# A worker asks to be replaced by raising an error with these words. Tune passes a trial's error on only as text.
WORN_OUT = "this worker is to be replaced"


@dataclass(frozen=True)
class Note:
    """A message for the user."""

    text: str


@dataclass(frozen=True)
class Survey:
    """What a cluster's nodes offer."""

    machines: list[Machine]
    with_gpus: list[str]  # the names of the nodes that offer Ray a GPU
    failures: list[str]  # a message for each node that could not answer


@dataclass(frozen=True)
class Started:
    resources: Resources  # with the share of a GPU decided
    nodes: list[Node]
    survey: Survey


@dataclass(frozen=True)
class TrialRequest:
    """Tune can start a trial. The answer is an Assignment, after any PutObjects that it needs, or None for no job."""

    trial: str
    nodes: list[Node]


@dataclass(frozen=True)
class PutObject:
    """An object for Ray's object store, where a node's trials share one copy."""

    key: object
    content: object


@dataclass(frozen=True)
class Assignment:
    params: dict[str, Any]  # the hyperparameters, for Tune to show
    order: bytes  # a pickled WorkOrder
    gpu_share: float
    stream: object  # the key of the PutObject that holds the data
    learner: object  # the key of the PutObject that holds the method's code


@dataclass(frozen=True)
class Began:
    """The trial has a worker."""

    trial: str


@dataclass(frozen=True)
class TaskResult:
    """A trial has finished a step. The answer is whether the trial has ended."""

    trial: str
    report: bytes  # a pickled Report


@dataclass(frozen=True)
class Died:
    """The trial's worker has died, or has raised an error. `cause` is the text of Tune's error file."""

    trial: str
    cause: str
