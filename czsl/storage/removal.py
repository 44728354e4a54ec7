"""Which stored runs can go when a study or an experiment is removed."""

import logging
from pathlib import Path

from czsl.storage.experiment import Experiment, stored_experiments
from czsl.storage.study import StoredStudy, stored_studies
from czsl.storage.trained import trained_runs

log = logging.getLogger(__name__)


def runs_of_only(out: Path, record: StoredStudy | Experiment) -> set[str]:
    """The runs that no other record uses. There are none while another is damaged, since it may need any."""
    studies, experiments, trained = stored_studies(out), stored_experiments(out), [*trained_runs(out)]
    read = {
        record.folder,
        *(each.folder for each in studies if each.intact),
        *(each.folder for each in experiments),
    }
    stored = {path.parent for kind in ("studies/*/*.*", "experiments/*/*.json") for path in out.glob(kind)}
    if unread := (stored - read) | ({*out.glob("train/[!.]*.json")} - {each.path for each in trained}):
        log.warning("Its runs are kept, since %s cannot be read, and may share them.", min(unread))
        return set()
    others: list[StoredStudy | Experiment] = [*studies, *experiments]
    kept = {run for other in others if other.folder != record.folder for run in other.runs()}
    return record.runs() - kept - {run for each in trained for run in each.runs}
