"""What `czsl list` prints. A comparison's searches are counted in the comparison's row, and not listed one by one."""

from collections.abc import Sequence
from pathlib import Path

from czsl.api.explaining import remarkable
from czsl.labels import MISSING, counted
from czsl.report.tables.table import Table
from czsl.storage.experiment import stored_experiments
from czsl.storage.removal import searches_of
from czsl.storage.study import StoredStudy, stored_studies
from czsl.storage.trained import trained_runs

_SEARCH_HEADER = ["id", "name", "trials", "best on validation", "tested", "marks", "search"]
_COMPARISON_HEADER = ["id", "name", "searches", "scored runs", "comparison"]


def folder_summary(out: Path, running: Sequence[str]) -> list[Table | str]:
    """`running` has the folder names of the experiments and studies that a command is working on."""
    studies = stored_studies(out)
    folded = set()
    comparisons = []
    for experiment in stored_experiments(out):
        own = searches_of(experiment, studies)
        folded.update(own)
        scored_runs = sum(len(cell.repeats) for cell in experiment.cells)
        comparisons.append([experiment.id, experiment.name, str(len(own)), str(scored_runs), experiment.title])
    searches = [_search_row(study, running) for study in studies if study not in folded]

    parts: list[Table | str] = []
    if searches:
        parts.append(Table("studies", "Searches:", _SEARCH_HEADER, searches))
    if comparisons:
        parts.append(Table("experiments", "Comparisons:", _COMPARISON_HEADER, comparisons))
    search_count = "1 search" if len(searches) == 1 else f"{len(searches):,} searches"
    trained = counted(len(list(trained_runs(out))), "run")
    parts.append(
        f"{out} holds {search_count}, {counted(len(comparisons), 'comparison')} and {trained} of `czsl train`."
    )
    if running:
        parts.append(f"Running now: {', '.join(running)}.")
    return parts


def _search_row(study: StoredStudy, running: Sequence[str]) -> list[str]:
    best = study.best()
    trials = str(sum(study.counts().values()))
    if study.folder.name in running:
        trials += ", running"
    score = f"{study.spec.objective} {best.value:.1f}" if best else MISSING
    tested = "no"
    if best and best.confirmation:
        tested = "out of date" if best.caveat else "yes"
    marks = remarkable(best.result.marks) if best else []
    return [study.id, study.name or "", trials, score, tested, ", ".join(marks), study.spec.describe()]
