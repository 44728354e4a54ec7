"""What the Ray executor and the Tune driver send each other. The driver asks, and the executor answers."""

from dataclasses import dataclass
from typing import Any

from czsl.execution.machines import Machine
from czsl.execution.resources import Node, Resources

WORN_OUT = "this worker is to be replaced"  # in the cause of a Died


@dataclass(frozen=True)
class Note:
    """A message for the user."""

    text: str


@dataclass(frozen=True)
class Survey:
    """What a cluster's nodes offer."""

    machines: list[Machine]
    with_gpus: list[str]  # the names of those that offer Ray a GPU
    failures: list[str]  # of those that could not answer


@dataclass(frozen=True)
class Started:
    resources: Resources  # with the share of a GPU decided
    nodes: list[Node]
    survey: Survey


@dataclass(frozen=True)
class TrialRequest:
    """Tune could start a trial. The answer is any PutObjects and an Assignment, or None."""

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
    order: bytes
    gpu_share: float
    stream: object  # the keys of two PutObjects
    learner: object


@dataclass(frozen=True)
class Began:
    """The trial has a worker."""

    trial: str


@dataclass(frozen=True)
class TaskResult:
    """The answer is whether the trial has ended."""

    trial: str
    report: bytes


@dataclass(frozen=True)
class Died:
    trial: str
    cause: str
