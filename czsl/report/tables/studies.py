"""The report's tables, as rows of text."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace

from czsl.labels import MISSING, duration, shown
from czsl.protocol.gain import statistic
from czsl.protocol.metrics import METRICS
from czsl.report.entries import Entry, column_titles
from czsl.report.tables.experiments import cell_text
from czsl.report.tables.table import Table
from czsl.storage.study import StoredStudy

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
    """Every metric as numbers, for further analysis."""
    rows: list[list[object]] = [
        ["setting", "data", "method", "selection", "scored_on", "marks", "metric", "mean", "sd", "n"]
    ]
    titles = column_titles(entries)
    for entry in entries:
        found = {metric: entry.statistic(metric) for metric in METRICS}
        start = [entry.protocol.setting, titles[entry.comparability_key], *entry.row]
        rows += [[*start, metric, *astuple(numbers)] for metric, numbers in found.items() if numbers]
    return rows


def _by_setting(entries: Sequence[Entry], asked: Sequence[str] | None) -> Iterator[Table]:
    for setting, usual in SHOWN.items():
        metrics = asked or usual
        chosen = [entry for entry in entries if entry.protocol.setting == setting]
        titles, cells = column_titles(chosen), {(entry.row, entry.comparability_key): entry for entry in chosen}
        rows = [
            [*row, *(cell for column in titles for cell in _cells(cells.get((row, column)), metrics))]
            for row in dict.fromkeys(entry.row for entry in chosen)
        ]
        caption = f"The {setting} setting: mean ± sample standard deviation over n seeds, in percent."
        if any(entry.stage == "val" for entry in chosen):
            caption += (
                " A row scored on val is a search's best trial. It is biased upwards, and not comparable with test."
            )
        groups = [("", len(ROW_HEADER)), *((title, len(metrics) + 1) for title in titles.values())]
        yield Table(setting, caption, ROW_HEADER + [*metrics, "n"] * len(titles), rows, groups, foldable=ROW_HEADER[1:])


def _cells(entry: Entry | None, metrics: Sequence[str]) -> list[str]:
    if entry is None:
        return [MISSING] * (len(metrics) + 1)
    return [*(cell_text(metric, entry.statistic(metric)) for metric in metrics), str(len(entry.runs))]


def _last_step(entries: Sequence[Entry]) -> Table:
    def last(entry: Entry | None) -> list[str]:
        if entry is None or not entry.runs[0].curves["seen"]:
            return [MISSING] * 4
        values = ([run.curves[name][-1] for run in entry.runs] for name in ("seen", "unseen", "harmonic"))
        return [*(str(statistic(each)) for each in values), str(len(entry.runs))]

    offline = {(entry.row, entry.comparability_key): entry for entry in entries if entry.protocol.setting == "offline"}
    titles, rows = column_titles(entries), []
    for entry in entries:
        fingerprint, protocol = entry.comparability_key
        if protocol.setting == "dynamic":
            bound = offline.get((entry.row, (fingerprint, replace(protocol, setting="offline", tasks=1))))
            rows.append([*entry.row, titles[entry.comparability_key], *last(entry), *last(bound)])
    groups = [("", len(ROW_HEADER) + 1), ("dynamic, last step", 4), ("offline", 4)]
    caption = "The last step of the dynamic setting, beside offline training on the same classes and images."
    return Table("dynamic-and-offline", caption, [*ROW_HEADER, "Data", *["S", "U", "H", "n"] * 2], rows, groups)


def _gains(studies: Sequence[StoredStudy]) -> Table:
    bests = [(study, best) for study in studies if (best := study.best()) and best.confirmation]
    rows = [[_title(study), best.config["result"]["verdict"]] for study, best in bests]
    coverages = dict.fromkeys(best.confirmation.coverage for _, best in bests if best.confirmation)
    caption = "Each confirmed search against its default, on test images, paired by seed."
    if len(coverages) == 1:
        caption = " ".join([caption, *coverages])
    else:
        for row, (_, best) in zip(rows, bests, strict=True):
            row[1] += f" {best.confirmation.coverage}" if best.confirmation else ""
    return Table("gains", caption, ["Study", "Verdict"], rows)


def _hyperparameters(studies: Sequence[StoredStudy]) -> Table:
    rows = []
    for study in studies:
        spec, best = study.spec, study.best()
        assert best
        for name, value in best.params.items():
            edge = "at the edge" if spec.space[name].at_edge(value) else ""
            notes = ", ".join(filter(None, [edge, "" if best.standing == "confirmed" else best.standing]))
            rows.append([_title(study), name, shown(value), shown(spec.defaults[name]), str(spec.space[name]), notes])
        if "seen_offset" not in best.params:
            recipe, usual = best.result.recipe, shown(spec.default.seen_offset)
            offset = [*recipe.applied_offset] if isinstance(recipe.applied_offset, tuple) else recipe.applied_offset
            rule = f"solved for by {recipe.offset_rule}" if recipe.solved else "fixed"
            rows.append(
                [_title(study), "seen_offset", shown(offset).strip("[]").replace(",", ", "), usual, MISSING, rule]
            )
    header = ["Study", "Hyperparameter", "Chosen", "Default", "Range", "Notes"]
    return Table(
        "hyperparameters",
        "The hyperparameters that were chosen on validation images, and their ranges.",
        header,
        rows,
        foldable=["Study"],
    )


def _compute(studies: Sequence[StoredStudy]) -> Table:
    rows = []
    for study in studies:
        results, record = [trial.result for trial in study.journal.trials() if trial.result], study.confirmation()
        confirming = {
            run: result.seconds
            for side, runs in (record.runs.items() if record else ())
            for run, result in zip(runs, study.confirmation_runs(record, side), strict=False)  # type: ignore[arg-type]
        }
        rows.append(
            [
                *(study.name or study.id, study.spec.describe(), *map(str, study.counts().values())),
                duration(sum(result.seconds for result in results)),
                duration(sum(confirming.values())) if confirming else MISSING,
                ", ".join(sorted({result.device for result in results})),
            ]
        )
    header = ["Study", "Search", "Complete", "Pruned", "Failed", "Trials", "Confirmation", "Device"]
    return Table("compute", "The compute spent, summed over the runs that returned a score.", header, rows)


def _title(study: StoredStudy) -> str:
    return f"{study.spec.describe()} ({study.name or study.id})"
