"""What the Ray executor and its tuner say to each other. The tuner asks, and the executor answers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """For the user."""

    text: str


@dataclass(frozen=True)
class Vacancy:
    """Tune could start a trial. The answer is any shipments and an assignment, or None."""

    trial: str
    slots: int


@dataclass(frozen=True)
class Shipment:
    """For Ray's object store, where a node's trials share one copy."""

    key: object
    content: object


@dataclass(frozen=True)
class Assignment:
    order: bytes
    stream: object  # the keys of two shipments
    learner: object


@dataclass(frozen=True)
class Stepped:
    """The answer is whether the trial has ended."""

    trial: str
    report: bytes


@dataclass(frozen=True)
class Died:
    trial: str
    cause: str
