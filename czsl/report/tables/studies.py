"""The report's tables of searches and of single runs."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace

from czsl.hpo.space import Dimension, Range
from czsl.labels import MISSING, shown
from czsl.protocol.gain import LEVEL, statistic
from czsl.protocol.metrics import METRICS
from czsl.report.entries import Entry, column_titles
from czsl.report.tables.experiments import offsets_cell
from czsl.report.tables.numbers import cell_text, duration_cell, exact, interval_cell, numbers
from czsl.report.tables.table import Table
from czsl.storage.study import StoredStudy, mark_in_words

ROW_HEADER = ["Method", "Selection", "Scored on", "Marks"]
SHOWN = {"static": ("mSA", "mUA", "mHA"), "dynamic": ("mSA", "mUA", "mHA"), "offline": ("top1", "mHA", "mAUC")}


def all_tables(
    entries: Sequence[Entry], studies: Sequence[StoredStudy], metrics: Sequence[str] | None = None
) -> list[Table]:
    tables = [
        *_by_setting(entries, metrics),
        _last_step(entries),
        _gains(studies),
        _hyperparameters(studies),
        _compute(studies),
    ]
    return [table for table in tables if table.rows]


def long_form(entries: Sequence[Entry]) -> list[list[object]]:
    """Returns a header, and a row of unrounded numbers for each entry and metric, for further analysis."""
    rows: list[list[object]] = [
        ["setting", "data", "method", "selection", "scored_on", "marks", "metric", "mean", "sd", "n"]
    ]
    titles = column_titles(entries)
    for entry in entries:
        description = [entry.protocol.setting, titles[entry.comparability_key], *entry.row]
        for metric in METRICS:
            if score := entry.statistic(metric):
                rows.append([*description, metric, *astuple(exact(score))])
    return rows


def _by_setting(entries: Sequence[Entry], asked_metrics: Sequence[str] | None) -> Iterator[Table]:
    """Yields a table of scores for each setting. Comparable entries share a group of columns."""
    for setting, usual_metrics in SHOWN.items():
        metrics = asked_metrics or usual_metrics
        chosen = [entry for entry in entries if entry.protocol.setting == setting]
        titles = column_titles(chosen)
        entry_at = {(entry.row, entry.comparability_key): entry for entry in chosen}
        rows = []
        for row_key in dict.fromkeys(entry.row for entry in chosen):
            row = list(row_key)
            for column_key in titles:
                row += _score_cells(entry_at.get((row_key, column_key)), metrics)
            rows.append(row)
        caption = f"The {setting} setting: mean ± sample standard deviation over n seeds, in percent."
        if any(entry.stage == "val" for entry in chosen):
            caption += (
                " A row that was scored on val is the best trial of a search, on validation images. Its score is too "
                "optimistic, so it cannot be compared with scores on test images."
            )
        groups = [("", len(ROW_HEADER))]
        groups += [(title, len(metrics) + 1) for title in titles.values()]
        header = ROW_HEADER + [*metrics, "n"] * len(titles)
        yield Table(
            setting, caption, header, rows, groups=groups, title=f"Scores, {setting} setting", foldable=ROW_HEADER[1:]
        )


def _score_cells(entry: Entry | None, metrics: Sequence[str]) -> list[str]:
    """Returns a cell for each metric, and a last cell with the number of runs."""
    if entry is None:
        return [MISSING] * (len(metrics) + 1)
    cells: list[str] = [cell_text(metric, entry.statistic(metric)) for metric in metrics]
    cells.append(str(len(entry.runs)))
    return cells


def _last_step(entries: Sequence[Entry]) -> Table:
    offline = {(entry.row, entry.comparability_key): entry for entry in entries if entry.protocol.setting == "offline"}
    titles = column_titles(entries)
    rows = []
    for entry in entries:
        fingerprint, protocol = entry.comparability_key
        if protocol.setting != "dynamic":
            continue
        offline_key = (fingerprint, replace(protocol, setting="offline", tasks=1))
        offline_entry = offline.get((entry.row, offline_key))
        title = titles[entry.comparability_key]
        rows.append([*entry.row, title, *_last_step_cells(entry), *_last_step_cells(offline_entry)])
    header = [*ROW_HEADER, "Data"] + ["S", "U", "H", "n"] * 2
    groups = [("", len(ROW_HEADER) + 1), ("dynamic, last step", 4), ("offline", 4)]
    caption = (
        "Seen accuracy (S), unseen accuracy (U) and their harmonic mean (H) after the last task of the dynamic "
        "setting, beside offline training on the same classes and images."
    )
    return Table("dynamic-and-offline", caption, header, rows, groups=groups)


def _last_step_cells(entry: Entry | None) -> list[str]:
    """Returns the seen accuracy, the unseen accuracy and their harmonic mean, and then the number of runs."""
    if entry is None or not entry.runs[0].curves["seen"]:
        return [MISSING] * 4
    cells: list[str] = []
    for curve in ("seen", "unseen", "harmonic"):
        last_values = [run.curves[curve][-1] for run in entry.runs]
        cells.append(cell_text("mHA", statistic(last_values)))
    cells.append(str(len(entry.runs)))
    return cells


def _gains(studies: Sequence[StoredStudy]) -> Table:
    rows = []
    titles_by_coverage: dict[str, list[str]] = {}
    for study in studies:
        best = study.best()
        if not best or not best.confirmation:
            continue
        record = best.confirmation
        title = _title(study)
        gains = {"default": record.gain}
        if record.calibration:
            gains["calibrated default"] = record.calibration.gain_from_tuning
        for baseline, gain in gains.items():
            difference = numbers(f"{gain.mean:+z.1f}", {"": gain.mean})
            remarks = ["the default won"] if record.picked == record.candidates[0].label else []
            if not record.gain_from_tuning:
                remarks.append("includes calibration")
            if best.standing != "confirmed":
                remarks.append(best.standing)
            interval = interval_cell(gain.low, gain.high)
            rows.append([title, baseline, record.objective, difference, interval, ", ".join(remarks)])
        titles_by_coverage.setdefault(record.coverage, []).append(title)
    notes = list(titles_by_coverage)
    if len(notes) > 1:
        notes = [f"{'; '.join(titles)}: {coverage}" for coverage, titles in titles_by_coverage.items()]
    caption = (
        "The gain of the selected hyperparameters over the default hyperparameters, on test images, with "
        f"{LEVEL:.0%} confidence intervals."
    )
    header = ["Study", "Baseline", "Metric", "Gain", "Interval", "Notes"]
    return Table("gains", caption, header, rows, notes=notes, foldable=["Notes"])


def _hyperparameters(studies: Sequence[StoredStudy]) -> Table:
    rows = []
    for study in studies:
        spec = study.spec
        best = study.best()
        assert best
        title = _title(study)
        for name, value in best.params.items():
            notes = []
            if value == spec.defaults[name]:
                notes.append("the default")
            if spec.space[name].at_edge(value):
                notes.append("at the edge")
            if best.standing != "confirmed":
                notes.append(mark_in_words(best.standing))
            values = [_value_cell(value), _value_cell(spec.defaults[name]), _range_cell(spec.space[name])]
            rows.append([title, name, *values, ", ".join(notes)])
        if "seen_offset" not in best.params:
            recipe = best.result.recipe
            values = [offsets_cell(recipe.applied_offset), _value_cell(spec.default.seen_offset), MISSING]
            rows.append([title, "seen_offset", *values, "calibrated" if recipe.solved else "fixed"])
    header = ["Study", "Hyperparameter", "Chosen", "Default", "Range", "Notes"]
    caption = "The hyperparameters that were chosen on validation images, and the ranges that were searched."
    return Table("hyperparameters", caption, header, rows, foldable=["Study"])


def _value_cell(value: object) -> str:
    return numbers(shown(value), {"": value})


def _range_cell(dimension: Dimension) -> str:
    if isinstance(dimension, Range):
        return numbers(str(dimension), {"low": dimension.low, "high": dimension.high, "log": int(dimension.log)})
    return numbers(str(dimension), {"choices": ", ".join(map(str, dimension.choices))})


def _compute(studies: Sequence[StoredStudy]) -> Table:
    rows = []
    for study in studies:
        results = [trial.result for trial in study.journal.trials() if trial.result]
        counts = [str(count) for count in study.counts().values()]
        search_time = duration_cell(sum(result.seconds for result in results))
        devices = ", ".join(sorted({result.device for result in results}))
        rows.append([_title(study), *counts, search_time, _confirmation_time(study), devices])
    header = ["Study", "Complete", "Pruned", "Failed", "Tuning time", "Testing time", "Device"]
    return Table("compute", "The trials of each search, and the time of the runs that returned a score.", header, rows)


def _confirmation_time(study: StoredStudy) -> str:
    record = study.confirmation()
    if not record:
        return MISSING
    seconds_by_run = {}  # a run that several sides share counts once
    for side, runs in record.runs.items():
        results = study.confirmation_runs(record, side)  # empty if a run is lost
        for run, result in zip(runs, results, strict=False):
            seconds_by_run[run] = result.seconds
    return duration_cell(sum(seconds_by_run.values())) if seconds_by_run else MISSING


def _title(study: StoredStudy) -> str:
    return f"{study.spec.label} on {study.spec.source.label} ({study.name or study.id})"
