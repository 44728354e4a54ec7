"""The short tables that a command prints when it ends. A notebook shows the same tables for a result."""

from collections.abc import Mapping

from czsl.labels import MISSING, counted, duration, shown
from czsl.protocol.gain import statistic
from czsl.protocol.metrics import METRICS
from czsl.protocol.settings import TUNED_ON
from czsl.report.tables.table import Table
from czsl.storage.confirmation import StoredConfirmation
from czsl.storage.study import StoredStudy
from czsl.training.result import Result

LEADERS = 5


def leaders_table(study: StoredStudy) -> Table:
    """Lists a search's best trials, or its Pareto front, together with the trial that ran the default."""
    spec = study.spec
    default = study.default_trial()
    trials = study.pareto_front() if spec.pareto else study.leaders()[:LEADERS]
    if default and default not in trials:
        trials.append(default)
    only_some_calibrated = len({trial.outcome.recipe.calibrated for trial in trials}) > 1

    header = ["trial", f"val {spec.objective}"]
    if spec.pareto:
        header.append("memory")
    header.extend(spec.space)
    rows = []
    for trial in trials:
        calibrated = only_some_calibrated and trial.outcome.recipe.calibrated
        label = _marked(str(trial.number), default=trial == default, calibrated=calibrated)
        row = [label, f"{study.score(trial):.2f}"]
        if spec.pareto:
            row.append(str(trial.outcome.capacity))
        row += [shown(trial.params.get(name, MISSING)) for name in spec.space]
        rows.append(row)

    counts = ", ".join(f"{count} {state}" for state, count in study.counts().items())
    caption = f"{spec.describe()}\n{counts}"
    if spec.pareto:
        caption += ". Pareto front:"
    return Table("leaders", caption, header, rows)


def confirmation_tables(record: StoredConfirmation) -> list[Table]:
    """Returns a table of the candidates' validation scores, and a table of the test scores."""
    candidate_rows = []
    for candidate in record.candidates:
        is_selected = candidate.label == record.picked
        label = _marked(candidate.label, calibrated=bool(candidate.calibrated), selected=is_selected)
        search_score = MISSING if candidate.searched is None else f"{candidate.searched:.1f}"
        fresh_score = str(statistic(candidate.fresh)) if candidate.fresh else "failed"
        candidate_rows.append([label, search_score, fresh_score])
    candidate_caption = f"Validation {record.objective}, mean ± sd over {counted(len(record.seeds), 'fresh seed')}:"

    sides = {
        _marked("selected", calibrated=bool(record.rules["winner"])): record.test,
        _marked("default", calibrated=bool(record.rules["default"])): record.default,
    }
    if record.calibration:
        sides["default (calibrated)"] = record.calibration.default
    names = [name for name, metric in METRICS.items() if metric.shown]
    test_rows = []
    for side, scores in sides.items():
        cells = [str(scores[name] or MISSING) for name in names]
        test_rows.append([side, *cells])
    test_caption = f"Test, mean ± sd over {len(record.test_seeds)} further seeds:"
    return [
        Table("candidates", candidate_caption, ["", "in the search", "fresh seeds"], candidate_rows),
        Table("test", test_caption, ["", *names], test_rows, notes=[record.coverage]),
    ]


def run_table(result: Result, metrics: Mapping[str, float | None]) -> Table:
    recipe = result.recipe
    images = f"{result.stage} images"
    if result.stage == "val" and recipe.protocol.select_on != "stream":
        images += f" of {TUNED_ON[recipe.protocol.select_on]}"
    caption = (
        f"{recipe.method.label} on {recipe.data.label}: {recipe.protocol.describe()}, seed {recipe.seed}\n"
        f"Scored on {images} ({', '.join(result.marks)}), in {duration(result.seconds)}:"
    )
    cells = [MISSING if value is None else f"{value:.2f}" for value in metrics.values()]
    return Table("run", caption, list(metrics), [cells])


def _marked(label: str, **marks: bool) -> str:
    """Adds the names of the true keywords to a label, as in "3 (default, calibrated)"."""
    names = [mark for mark, applies in marks.items() if applies]
    return f"{label} ({', '.join(names)})" if names else label
