"""The short tables that end a command, and that stand for a result in a notebook."""

from collections.abc import Container, Mapping, Sequence

from czsl.labels import MISSING, assignments, counted, duration, shown
from czsl.protocol.gain import statistic
from czsl.protocol.metrics import SHOWN
from czsl.report.tables.table import Table
from czsl.storage.confirmation import StoredConfirmation
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params
from czsl.training.result import Result

LEADERS = 5


def best_line(marks: Sequence[str], params: Params) -> str:
    return f"Best ({', '.join(marks)}): {assignments(params)}"


def leaders_table(study: StoredStudy) -> Table:
    spec, default = study.spec, study.default_trial()
    trials = study.pareto_front() if spec.pareto else study.leaders()[:LEADERS]
    if default and default not in trials:
        trials.append(default)
    mixed = len({trial.outcome.recipe.calibrated for trial in trials}) > 1
    rows = [
        [
            _marked(str(trial.number), default=trial == default, calibrated=mixed and trial.outcome.recipe.calibrated),
            f"{study.score(trial):.2f}",
            *([str(trial.outcome.capacity)] if spec.pareto else []),
            *(shown(trial.params.get(name, MISSING)) for name in spec.space),
        ]
        for trial in trials
    ]
    counts = ", ".join(f"{count} {state}" for state, count in study.counts().items())
    caption = f"{spec.describe()}\n{counts}" + (". Pareto front:" if spec.pareto else "")
    return Table(
        "leaders", caption, ["trial", f"val {spec.objective}", *(["memory"] if spec.pareto else []), *spec.space], rows
    )


def confirmation_tables(record: StoredConfirmation) -> list[Table]:
    candidates = [
        [
            _marked(each.label, calibrated=bool(each.calibrated), selected=each.label == record.picked),
            MISSING if each.searched is None else f"{each.searched:.1f}",
            str(statistic(each.fresh)) if each.fresh else "failed",
        ]
        for each in record.candidates
    ]
    sides = {
        _marked("selected", calibrated=bool(record.rules["winner"])): record.test,
        _marked("default", calibrated=bool(record.rules["default"])): record.default,
    }
    if record.calibration:
        sides["default (calibrated)"] = record.calibration.default
    tested = [[side, *(str(scores[name] or MISSING) for name in SHOWN)] for side, scores in sides.items()]
    fresh = f"Validation {record.objective}, mean ± sd over {counted(len(record.seeds), 'fresh seed')}:"
    return [
        Table("candidates", fresh, ["", "in the search", "fresh seeds"], candidates),
        Table(
            "test",
            f"Test, mean ± sd over {len(record.test_seeds)} further seeds:",
            ["", *SHOWN],
            tested,
            notes=[record.coverage],
        ),
    ]


def run_table(result: Result, metrics: Mapping[str, float | None]) -> Table:
    recipe = result.recipe
    caption = (
        f"{recipe.method.label} on {recipe.data.label}: {recipe.protocol.describe()}, seed {recipe.seed}\n"
        f"Scored on {result.stage} images ({', '.join(result.marks)}), in {duration(result.seconds)}:"
    )
    cells = [MISSING if value is None else f"{value:.2f}" for value in metrics.values()]
    return Table("run", caption, [*metrics], [cells])


def studies_table(studies: Sequence[StoredStudy], running: Container[str]) -> Table:
    rows = []
    for study in studies:
        best = study.best()
        outcome = [f"{study.spec.objective} {best.value:.2f}", ", ".join(best.marks)] if best else [MISSING, ""]
        trials = f"{sum(study.counts().values())}{', running' if study.folder.name in running else ''}"
        rows.append([study.id, study.name or "", trials, *outcome, study.spec.describe()])
    return Table("studies", "", ["id", "name", "trials", "best on val", "marks", "search"], rows)


def _marked(label: str, **marks: bool) -> str:
    raised = [mark for mark, applies in marks.items() if applies]
    return f"{label} ({', '.join(raised)})" if raised else label
