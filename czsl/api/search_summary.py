"""What a search prints when it ends: its best configuration, beside the default configuration and beside chance.

The scores are those on validation images. Once `czsl confirm` has run, they are those on test images.
"""

from collections.abc import Mapping

from czsl import upgrade
from czsl.api.explaining import define_metrics, explain_marks, heading, remarkable
from czsl.errors import InputError
from czsl.labels import MISSING, assignments, counted
from czsl.protocol.gain import Statistic
from czsl.protocol.metrics import chance
from czsl.report.tables import summaries
from czsl.report.tables.table import Table
from czsl.storage.confirmation import StoredConfirmation
from czsl.storage.runs import Store, read_run
from czsl.storage.study import StoredBest, StoredStudy

Scores = Mapping[str, Statistic | float | None]


def search_summary(study: StoredStudy) -> list[Table | str]:
    best = study.best()
    if not best:
        return [f"{_introduction(study)}\nNo trial has finished."]
    if best.confirmation:
        table = _test_scores(study, best.confirmation)
        conclusion = [best.verdict] if _is_default(study, best) else [best.verdict, best.confirmation.coverage]
    else:
        table = _validation_scores(study, best)
        conclusion = [_untested_conclusion(study, best)]
    parts: list[Table | str] = ["\n".join([_introduction(study), *_configurations(study, best)]), table]
    if study.spec.pareto:
        parts.append(summaries.leaders_table(study))
    return [*parts, "\n".join(conclusion)]


def _is_default(study: StoredStudy, best: StoredBest) -> bool:
    if best.confirmation:
        return best.confirmation.selected_the_default
    default = study.default_trial()
    return default is not None and default.number == best.trial


def _introduction(study: StoredStudy) -> str:
    spec = study.spec
    protocol = spec.protocol
    counts = study.counts()
    conditions = [f"{protocol.setting} setting", protocol.tasks_in_words(), *protocol.departures()]
    if spec.overrides:
        conditions.append(f"with {assignments(spec.overrides)}")
    trials = counted(sum(counts.values()), "trial")
    text = f"The search of {spec.method.label} on {spec.source.label} has {trials} ({', '.join(conditions)})."
    if counts["pruned"]:
        text += f" The pruner stopped {counts['pruned']} of them early."
    if counts["failed"]:
        text += f" {counted(counts['failed'], 'trial')} failed, and `czsl logs --study {study.id}` shows why."
    return text


def _configurations(study: StoredStudy, best: StoredBest) -> list[str]:
    """Names the best configuration and the default configuration."""
    values = assignments(best.params)
    if _is_default(study, best):
        lines = [f"The best configuration is the default: {values}"]
    else:
        lines = [
            f"The best configuration is trial {best.trial}: {values}",
            f"The default configuration is: {assignments(study.spec.default_params)}",
        ]
    if best.confirmation:
        candidates = counted(len(best.confirmation.candidates), "candidate")
        seeds = counted(len(best.confirmation.seeds), "fresh seed")
        lines.append(f"The best configuration was selected from {candidates}, by its validation score on {seeds}.")
    if marks := remarkable(best.result.marks):
        lines.append(f"The best configuration is marked as: {explain_marks(marks)}.")
    return lines


def _validation_scores(study: StoredStudy, best: StoredBest) -> Table:
    default = study.default_trial()
    rows: dict[str, Scores] = {}
    if _is_default(study, best):
        rows["best (the default)"] = best.result.metrics
    else:
        rows["best"] = best.result.metrics
        if default:
            label = _default_label(best=best.result.recipe.calibrated, default=default.outcome.recipe.calibrated)
            rows[label] = default.outcome.metrics
    return _table(study, "Accuracy on validation images, in percent:", rows, study.leaders()[0].run)


def _test_scores(study: StoredStudy, confirmation: StoredConfirmation) -> Table:
    rows: dict[str, Scores] = {}
    if confirmation.selected_the_default:
        rows["best (the default)"] = confirmation.test
    else:
        rows["best"] = confirmation.test
        label = _default_label(best=bool(confirmation.rules["winner"]), default=bool(confirmation.rules["default"]))
        rows[label] = confirmation.default
    if confirmation.calibration:
        rows["default (calibrated like the best)"] = confirmation.calibration.default
    seeds = counted(len(confirmation.test_seeds), "seed")
    caption = f"Accuracy on test images, in percent (mean ± standard deviation over {seeds}):"
    return _table(study, caption, rows, confirmation.runs["winner"][0])


def _default_label(*, best: bool, default: bool) -> str:
    """Labels the default's row. `best` and `default` say whether each configuration is calibrated."""
    if best == default:
        return "default"
    return "default (calibrated)" if default else "default (not calibrated)"


def _table(study: StoredStudy, caption: str, rows: Mapping[str, Scores], run: str | None) -> Table:
    """Returns the table of `rows` and of chance. `run` is any stored run that was scored on the same classes."""
    first = next(iter(rows.values()))
    wanted = dict.fromkeys(["mSA", "mUA", "mHA", study.spec.objective])
    metrics = [name for name in wanted if first.get(name) is not None]
    if guessed := _chance(study, run):
        rows = {**rows, "chance (guessing)": guessed}
    cells = [[label, *(_cell(scores.get(name)) for name in metrics)] for label, scores in rows.items()]
    return Table("best", caption, ["", *map(heading, metrics)], cells, notes=define_metrics(metrics))


def _cell(score: Statistic | float | None) -> str:
    if score is None:
        return MISSING
    return str(score) if isinstance(score, Statistic) else f"{score:.1f}"


def _chance(study: StoredStudy, run: str | None) -> dict[str, float]:
    """Returns the scores of guessing, or nothing if the run is no longer stored."""
    if not run:
        return {}
    try:
        result = read_run(upgrade.run_inside(study.folder, run) or Store(study.out).path(run))
    except InputError:
        return {}
    evaluation, _ = result.scored
    return chance(evaluation)


def _untested_conclusion(study: StoredStudy, best: StoredBest) -> str:
    default = study.default_trial()
    if not default:
        return "The default configuration has no score, because it lies outside the search space or did not finish."
    if _is_default(study, best):
        return "No trial scored higher than the default configuration."
    gain = best.value - study.score(default)
    size = f"{gain:.1f}" if round(gain, 1) else "less than 0.1"
    return (
        f"The best configuration scores {size} points of {study.spec.objective} above the default. That gain is "
        "not tested yet, and part of it may be luck."
    )
