"""What an experiment's runs show: each cell's scores, its difference from the baseline, and what a reader must know."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from czsl.options import ADVISED_REPEATS
from czsl.protocol.gain import statistic
from czsl.protocol.predictions import OwnMetric
from czsl.spelling import as_flags
from czsl.storage.experiment import MEASURES, Cell, Experiment, calibrated_alike, measured
from czsl.training.result import Result
from czsl.workflows.experiment.contrasts import contrasts, leads
from czsl.workflows.experiment.paper import against_the_paper
from czsl.workflows.experiment.plan import ExperimentPlan


def conclude(
    plan: ExperimentPlan, cells: Sequence[Cell], runs: Sequence[Sequence[Result]], folder: Path, notes: Sequence[str]
) -> Experiment:
    """`cells` and `runs` have an entry for each cell of the plan."""
    spec = plan.spec
    options = spec.options
    baselines = [planned.against for planned in plan.cells]
    cells = [_scored(cell, results) for cell, results in zip(cells, runs, strict=True)]
    found, overall = contrasts(options, cells, baselines, runs)
    cells = [replace(cell, contrast=found.get(number)) for number, cell in enumerate(cells)]
    for metric in spec.own_metrics:
        cells = [_with_own(cell, results, metric) for cell, results in zip(cells, runs, strict=True)]
        found, _ = contrasts(options, cells, baselines, runs, metric)
        for number, contrast in found.items():
            cells[number] = replace(cells[number], own_contrasts={**cells[number].own_contrasts, metric.name: contrast})

    findings = [*against_the_paper(spec, plan.cells), *notes, *_caveats(plan, cells, runs)]
    remarks = [*spec.notes, *map(as_flags, findings)]
    if spec.run.get("quick"):
        remarks.insert(0, as_flags("This is a `--quick` run, at a reduced budget. It is not fit for a paper."))
    experiment = Experiment(
        folder=folder,
        name=spec.name,
        title=spec.title,
        stage=options.on,
        objective=options.objective,
        seeds=options.seeds,
        orders=options.orders,
        metrics=spec.metrics,
        curve=spec.curve,
        cells=cells,
        notes=list(dict.fromkeys(remarks)),
        overall=overall,
        margin=options.margin,
        ranked=spec.ranked,
    )
    return replace(experiment, leads=leads(experiment, runs))


def _caveats(plan: ExperimentPlan, cells: Sequence[Cell], runs: Sequence[Sequence[Result]]) -> Iterator[str]:
    options = plan.spec.options
    columns: dict[str, list[tuple[Cell, Result]]] = {}
    for planned, cell, results in zip(plan.cells, cells, runs, strict=True):
        if results:
            columns.setdefault(cell.column, []).append((cell, results[0]))
        if planned.against and not cell.contrast and cell.metrics.get(options.objective):
            yield f"{planned.against} has no score on {cell.column}, so the rows there have no verdict."
    for column in columns.values():
        yield from _unlike(column)
    found = [cell.contrast for cell in cells if cell.contrast]
    too_few = any(contrast.untested == "too few repeats" for contrast in found)
    undecided = any(contrast.verdict(options.objective) == "not significant" for contrast in found)
    if too_few or (undecided and options.independent_repeats < ADVISED_REPEATS):
        yield options.advice_on_repeats()
    if not plan.spec.ranked:
        yield "No row is marked as the best, because choosing a row by its test score would be tuning on test images."


def _scored(cell: Cell, results: Sequence[Result]) -> Cell:
    if not results:
        return cell
    marks = dict.fromkeys(mark for result in results for mark in result.marks)
    metrics = {name: statistic([measured(result, name) for result in results]) for name in MEASURES}
    return replace(cell, marks=list(marks), metrics=metrics, harmonic=[result.curves["harmonic"] for result in results])


def _with_own(cell: Cell, results: Sequence[Result], own: OwnMetric) -> Cell:
    if not (scores := [own(*result.scored) for result in results]):
        return cell
    repeats = []
    for repeat, score in zip(cell.repeats, scores, strict=True):
        repeats.append(replace(repeat, own_scores={**repeat.own_scores, own.name: score}))
    return replace(cell, repeats=repeats, metrics={**cell.metrics, own.name: statistic(scores)})


def _unlike(column: Sequence[tuple[Cell, Result]]) -> Iterator[str]:
    """The ways in which the rows of one column did not meet on equal terms."""

    def some(mark: str) -> str | None:
        marked = [cell.label for cell, _ in column if mark in cell.marks]
        return _few(marked) if 0 < len(marked) < len(column) else None

    if labels := some("transductive"):
        yield f"Inductive and transductive methods are compared. These train on unseen classes' attributes: {labels}."
    if not calibrated_alike([cell for cell, _ in column]):
        rules = _few([f"{cell.label} ({cell.offset_rule})" for cell, _ in column])
        yield f"Calibration alone can be worth many points, and these rows are not calibrated alike: {rules}."
    kept = {cell.label: round(memory.mean) for cell, _ in column if (memory := cell.metrics["memory"])}
    if kept and max(kept.values()) > 1.1 * min(kept.values()):
        least = min(kept, key=lambda label: kept[label])
        most = max(kept, key=lambda label: kept[label])
        yield (
            f"Memory is unequal on {column[0][0].column}: {least} keeps data the size of {kept[least]:,} feature "
            f"vectors between tasks, and {most} keeps {kept[most]:,}."
        )
    problems = {(run.recipe.data.fingerprint, run.recipe.protocol.problem()) for _, run in column}
    if len(problems) > 1:
        yield "The rows differ in their data or protocol, so their scores do not compare only the methods."


def _few(labels: Sequence[str], most: int = 6) -> str:
    return ", ".join(labels[:most]) + (f" and {len(labels) - most} more" if len(labels) > most else "")
