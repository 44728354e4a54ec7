"""What MLflow shows of a stored experiment."""

import tarfile
import time
from dataclasses import replace

import pytest

from czsl.storage.experiment import Experiment
from tests.commands import ROOT


@pytest.fixture
def experiment(work):
    with tarfile.open(ROOT / "tests" / "stored" / "format-3.tar.xz") as archive:
        archive.extractall(work.folder, filter="data")
    return Experiment.load(work.folder / "runs" / "experiments" / "compared-b83e9bf1")


def with_last_cell(experiment, **changes):
    return replace(experiment, cells=[*experiment.cells[:-1], replace(experiment.cells[-1], **changes)])


def test_the_stamp_changes_with_a_note(experiment):
    assert replace(experiment, notes=["Another note."]).stamp() != experiment.stamp()


def test_the_stamp_changes_with_an_interval(experiment):
    wider = replace(experiment.cells[-1].contrast, low=-99.0)
    assert with_last_cell(experiment, contrast=wider).stamp() != experiment.stamp()


def test_the_stamp_ignores_the_time_and_a_metric_without_a_score(experiment):
    scores = experiment.cells[-1].metrics
    changed = {**scores, "seconds": replace(scores["seconds"], mean=1e6), "new": None}
    assert with_last_cell(experiment, metrics=changed).stamp() == experiment.stamp()


def test_a_copy_that_an_earlier_release_made_is_kept_until_the_experiment_runs_again(experiment, work):
    from czsl.tracking.experiments import copy_experiment
    from czsl.tracking.records import NOTE, Records

    records = Records(experiment.out, progress=lambda: None)

    def descriptions():
        runs = records.tagged("experiment", experiment.folder.name)
        return {run.info.run_id: run.data.tags[NOTE] for run in runs if run.info.lifecycle_stage == "active"}

    before = descriptions()
    assert before
    copy_experiment(records, experiment)
    assert descriptions() == before
    copy_experiment(records, replace(experiment, notes=["Another note."], made=time.time()))
    (description,) = descriptions().values()
    assert "Another note." in description


def test_each_row_of_the_description_is_a_line_that_names_its_score(experiment):
    from czsl.tracking.experiments import _description

    cell = experiment.cells[0]
    lines = _description(experiment, cell.column, [cell]).splitlines()
    assert any(line.startswith(f"- **{cell.label}**: test mHA {cell.metrics['mHA']}") for line in lines)


def test_a_row_shows_one_value_only_if_all_its_repeats_selected_that_value(experiment):
    from czsl.tracking.experiments import copy_experiment
    from czsl.tracking.records import Records

    cell = experiment.cells[0]
    picks = [{"lr": 0.1, "epochs": 3, "margin": 2}, {"lr": 0.5, "epochs": 3}]
    cell = replace(cell, label="mine", set={}, repeats=[replace(cell.repeats[0], picked=picked) for picked in picks])
    records = Records(experiment.out, progress=lambda: None)
    copy_experiment(records, replace(experiment, cells=[cell]))
    (run,) = records.tagged("row", "mine")
    assert run.data.params == {"lr": "by repeat: 0.1, 0.5", "epochs": "3", "margin": "by repeat: 2, unused"}


@pytest.mark.parametrize("other", ["CUB2", "CUB 2", "CUB (dynamic)"])
def test_a_column_gets_its_own_notes_and_the_general_notes(experiment, other):
    from czsl.tracking.experiments import _description

    cells = [replace(experiment.cells[0], column=column) for column in ("CUB", other)]
    notes = ["First on CUB: a note.", f"Second on {other}: a note.", "Third, for all."]
    experiment = replace(experiment, cells=cells, notes=notes)

    def notes_of(cell):
        description = _description(experiment, cell.column, [cell])
        return [note for note in notes if note in description]

    assert notes_of(cells[0]) == [notes[0], notes[2]]
    assert notes_of(cells[1]) == [notes[1], notes[2]]
