"""What belongs to a study or an experiment, and so is deleted when that study or experiment is removed.

A search belongs to the comparisons that asked for it, until the user runs or tests that search by itself. From then on
the search is the user's own, and no comparison takes it away. A search or a run that several records share is deleted
with the last of them.
"""

import logging
from pathlib import Path

from czsl.labels import counted
from czsl.storage.experiment import Experiment, noted_studies, stored_experiments
from czsl.storage.study import StoredStudy, stored_studies
from czsl.storage.trained import trained_runs

log = logging.getLogger(__name__)

Record = StoredStudy | Experiment


def searches_of(experiment: Experiment, studies: list[StoredStudy]) -> list[StoredStudy]:
    """Returns those of `studies` that belong to the experiment. Other experiments may share them."""
    names = experiment.studies()
    return [study for study in studies if study.repeat and study.folder.name in names]


def searches_of_only(out: Path, record: Record) -> list[StoredStudy]:
    """Returns the searches that belong to `record` and to no other experiment, whether finished or not.

    While another experiment is damaged the result is empty, since that experiment may need any of the searches.
    """
    if isinstance(record, StoredStudy):
        return []
    readable = {experiment.folder: experiment for experiment in stored_experiments(out)}
    used_elsewhere: set[str] = set()
    for folder in out.glob("experiments/*/"):
        if folder == record.folder:
            continue
        if folder in readable:
            used_elsewhere |= readable[folder].studies()
        elif any(folder.glob("*.json")):
            log.warning("The searches are kept, because %s cannot be read and may share them.", folder)
            return []
        else:
            used_elsewhere |= noted_studies(folder)
    own = searches_of(record, stored_studies(out))
    return [study for study in own if study.folder.name not in used_elsewhere]


def describe_removal(out: Path, record: Record) -> str:
    """Says what would be deleted with `record`."""
    if isinstance(record, StoredStudy) or not record.studies():
        return record.contents()
    deleted = len(searches_of_only(out, record))
    kept = sum(study.folder.name in record.studies() for study in stored_studies(out)) - deleted
    text = f"{counted(len(record.runs()), 'run')} and {_searches(deleted)}: {record.title}"
    if kept:
        text += f". czsl keeps {_searches(kept)} that you ran yourself, or that another comparison may use."
    return text


def _searches(count: int) -> str:
    return "1 search" if count == 1 else f"{count:,} searches"


def runs_of_only(out: Path, *removed: Record) -> set[str]:
    """Returns the runs that the `removed` records use and no other record uses.

    While another record is damaged the result is empty, since the damaged record may need any of the runs.
    """
    studies = stored_studies(out)
    experiments = stored_experiments(out)
    trained = list(trained_runs(out))
    removed_folders = {record.folder for record in removed}

    readable = set(removed_folders)
    readable |= {study.folder for study in studies if study.intact}
    readable |= {experiment.folder for experiment in experiments}
    readable |= {each.path for each in trained}
    stored = {path.parent for path in out.glob("studies/*/*.*")}
    stored |= {path.parent for path in out.glob("experiments/*/*.json")}
    stored |= set(out.glob("train/[!.]*.json"))
    unreadable = stored - readable
    if unreadable:
        log.warning("The runs are kept, because %s cannot be read and may share them.", min(unreadable))
        return set()

    records: list[Record] = [*studies, *experiments]
    used_elsewhere: set[str] = set()
    for other in records:
        if other.folder not in removed_folders:
            used_elsewhere.update(other.runs())
    for each in trained:
        used_elsewhere.update(each.runs)
    used = {run for record in removed for run in record.runs()}
    return used - used_elsewhere
