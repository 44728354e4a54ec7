"""Explains metrics and marks to a reader who has never seen czsl. A search and a comparison share these sentences."""

from collections.abc import Iterable, Sequence

from czsl.protocol.metrics import METRICS
from czsl.spelling import as_flags

_HEADINGS = {"mSA": "seen (mSA)", "mUA": "unseen (mUA)", "mHA": "harmonic (mHA)"}
_SEEN_AND_UNSEEN = (
    "Seen classes are those that the method has learnt so far. Unseen classes are known only by their descriptions."
)
_MHA = "mHA is the harmonic mean of the seen and the unseen accuracy after each task, averaged over the tasks."
_MEMORY = "Memory is the size of the data that a method keeps between tasks, in feature vectors."
_MARKS = {
    "calibrated": "an offset is subtracted from the scores of seen classes, so that unseen classes can win",
    "transductive": "the method trains on the descriptions of unseen classes",
    "quick": as_flags("training was cut short by `--quick`"),
}
# Almost every method is inductive, and the name of a synthetic dataset already says so.
_UNREMARKABLE_MARKS = ("inductive", "synthetic")


def heading(metric: str) -> str:
    return _HEADINGS.get(metric, metric)


def define_metrics(metrics: Sequence[str], *, headings_explain: bool = True) -> list[str]:
    """Returns a line that defines each metric. A user's own metric needs none.

    With `headings_explain`, the table's columns are named by `heading`, so mSA and mUA need no line either.
    """
    lines = [_SEEN_AND_UNSEEN]
    for name in metrics:
        if name == "mHA":
            lines.append(_MHA)
        elif name == "memory":
            lines.append(_MEMORY)
        elif name in METRICS and not (headings_explain and name in _HEADINGS):
            lines.append(f"{name}: {METRICS[name].meaning}")
    return lines


def remarkable(marks: Iterable[str]) -> list[str]:
    return [mark for mark in marks if mark not in _UNREMARKABLE_MARKS]


def explain_marks(marks: Iterable[str]) -> str:
    """Lists marks, with the meaning of each mark that is a term of art."""
    return ", ".join(f"{mark} ({_MARKS[mark]})" if mark in _MARKS else mark for mark in marks)
