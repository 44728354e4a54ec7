"""Which stored runs can be deleted when a study or an experiment is removed."""

import logging
from pathlib import Path

from czsl.storage.experiment import Experiment, stored_experiments
from czsl.storage.study import StoredStudy, stored_studies
from czsl.storage.trained import trained_runs

log = logging.getLogger(__name__)


def runs_of_only(out: Path, record: StoredStudy | Experiment) -> set[str]:
    """Returns the runs that `record` uses and no other record uses.

    While another record is damaged the result is empty, since the damaged record may need any of the runs.
    """
    studies = stored_studies(out)
    experiments = stored_experiments(out)
    trained = list(trained_runs(out))

    readable = {record.folder}
    readable |= {study.folder for study in studies if study.intact}
    readable |= {experiment.folder for experiment in experiments}
    readable |= {each.path for each in trained}
    stored = {path.parent for path in out.glob("studies/*/*.*")}
    stored |= {path.parent for path in out.glob("experiments/*/*.json")}
    stored |= set(out.glob("train/[!.]*.json"))
    unreadable = stored - readable
    if unreadable:
        log.warning("Its runs are kept, since %s cannot be read, and may share them.", min(unreadable))
        return set()

    records: list[StoredStudy | Experiment] = [*studies, *experiments]
    used_elsewhere: set[str] = set()
    for other in records:
        if other.folder != record.folder:
            used_elsewhere.update(other.runs())
    for each in trained:
        used_elsewhere.update(each.runs)
    return record.runs() - used_elsewhere
