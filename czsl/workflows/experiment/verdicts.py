"""Says in one plain sentence how each row of an experiment did against its baseline.

The terminal and the report both show these sentences, so that the two always give the same verdict.
"""

from czsl.protocol.metrics import METRICS
from czsl.storage.experiment import Cell, Contrast, Experiment

# Completes "The difference was not tested, because ...", for each value of `Contrast.untested`.
_WHY_UNTESTED = {
    "too few repeats": "there are too few repeats",
    "calibrated differently": "the two rows are calibrated differently",
}


def verdict_sentences(experiment: Experiment) -> list[str]:
    """Returns every verdict: those of the cells, then those in the user's own metrics, then those over all datasets."""
    sentences = [sentence for cell in experiment.cells if (sentence := verdict_sentence(experiment, cell))]
    for cell in experiment.cells:
        for metric, contrast in cell.own_contrasts.items():
            sentences.append(_place(experiment, cell) + _sentence(cell.label, contrast, metric))
    for overall in experiment.overall:
        sentence = _sentence(overall.label, overall.contrast, experiment.objective, experiment.margin)
        sentences.append(f"On average over the {len(overall.columns)} datasets, {sentence}")
    return sentences


def verdict_sentence(experiment: Experiment, cell: Cell) -> str | None:
    """Returns a cell's verdict in the experiment's objective.

    An example is "mine is significantly better than eszsl, by 4.2 points of mHA (confidence interval +1.0 to +7.4)."
    The result is None for a baseline, and for any other cell that was not compared with a baseline.
    """
    if not cell.contrast:
        return None
    return _place(experiment, cell) + _sentence(cell.label, cell.contrast, experiment.objective, experiment.margin)


def _place(experiment: Experiment, cell: Cell) -> str:
    return f"On {cell.column}, " if len(experiment.columns) > 1 else ""


def _sentence(label: str, contrast: Contrast, metric: str, margin: float | None = None) -> str:
    baseline = contrast.baseline
    is_percentage = metric in METRICS  # a user's own metric can have any unit
    digits = ".1f" if is_percentage else ".3g"
    unit = "points of" if is_percentage else "in"
    size = f"{abs(contrast.mean):{digits}} {unit} {metric}"
    if contrast.mean:
        side = "above" if contrast.mean > 0 else "below"
        scores = f"{label} scores {size} {side} {baseline}"
    else:
        scores = f"{label} has the same {metric} as {baseline}"

    if contrast.low is None:
        reason = _WHY_UNTESTED.get(str(contrast.untested), contrast.untested)
        return f"{scores}, but the difference was not tested, because {reason}."

    verdict = contrast.verdict(metric)
    interval = f"(confidence interval {contrast.low:+{digits}} to {contrast.high:+{digits}})"
    if verdict == "identical":
        return f"{scores} in every repeat."
    if contrast.distinguishable:
        sentence = f"{label} is significantly {verdict} than {baseline}, by {size} {interval}."
    else:
        sentence = f"{scores}, but the difference is not significant {interval}."
    if margin and verdict != "better":
        rules_out = "rules out" if contrast.no_worse_than(margin, metric) else "does not rule out"
        sentence += f" The interval {rules_out} that {label} is worse by more than the margin of {margin:g}."
    return sentence
