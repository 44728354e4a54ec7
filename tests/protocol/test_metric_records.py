"""The records in `METRICS`, and what happens to stored results when a record is added."""

import csv
import math
import shutil
import tarfile
from typing import get_args

import pytest

import czsl
from czsl import options
from czsl.protocol import metrics
from czsl.protocol.metrics import METRICS
from czsl.report.tables.summaries import confirmation_tables
from czsl.storage.experiment import MEASURES, measures
from czsl.storage.runs import Store
from tests.commands import ROOT

STORED = ROOT / "tests" / "stored"


def add_metric(monkeypatch):
    record = metrics.Metric(
        name="firstH",
        meaning="The harmonic mean after the first task.",
        values=lambda evaluation, offset: metrics.curves(evaluation, offset)["harmonic"][:1],
        higher_is_better=True,
        needs_last_task=False,
        changed_by_offset=True,
        shown=True,
        other_names=("H1",),
    )
    monkeypatch.setitem(METRICS, record.name, record)


@pytest.fixture(params=["format-1", "format-1-gradient.tar.xz", "format-2.tar.xz", "format-3.tar.xz"])
def stored(request, work):
    """A copy of what an earlier release stored."""
    source = STORED / request.param
    if source.is_dir():
        shutil.copytree(source, work.folder, dirs_exist_ok=True)
    else:
        with tarfile.open(source) as archive:
            archive.extractall(work.folder, filter="data")
    return work


def test_a_new_metric_changes_no_listing_and_no_export(stored, monkeypatch):
    def printed():
        exports = [stored.call("export", "--study", study.id).out for study in stored.studies() if study.best()]
        return [stored.call("list").out, *exports]

    before = printed()
    add_metric(monkeypatch)
    assert printed() == before


def test_a_new_metric_changes_no_id_of_a_run(stored, monkeypatch):
    def ids():
        runs = Store(stored.folder / "runs").all()
        return {name: result.recipe.digest(result.stage, result.device) for name, result in runs}

    before = ids()
    assert before
    add_metric(monkeypatch)
    assert ids() == before


def test_a_new_metric_is_null_in_stored_trials_and_confirmations(stored, monkeypatch):
    add_metric(monkeypatch)
    assert any(study.leaders() for study in stored.studies())
    for study in stored.studies():
        assert all(trial.outcome.metrics["firstH"] is None for trial in study.leaders())
        if confirmation := study.confirmation():
            assert "firstH" in confirmation_tables(confirmation)[1].header


def test_a_report_of_stored_results_can_show_a_new_metric(stored, monkeypatch):
    add_metric(monkeypatch)
    monkeypatch.setattr("czsl.report.figures.drawing.Picture.content", lambda *_: b"")  # saving figures takes long
    czsl.load(stored.folder / "runs").report(stored.folder / "report", metrics=["mHA", "H1"])
    with (stored.folder / "report" / "static.csv").open(encoding="utf-8-sig") as file:
        header = next(csv.reader(file))
    assert any(title.endswith("firstH") for title in header)


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["format-2.tar.xz"], indirect=True)
def test_mlflow_copies_stored_results_that_lack_a_new_metric(stored, monkeypatch):
    from czsl.tracking import database
    from czsl.tracking.records import Records
    from czsl.tracking.upkeep import catch_up

    out = stored.folder / "runs"
    (out / "mlflow.db").unlink()
    database._create(out / "mlflow.db")
    add_metric(monkeypatch)
    catch_up(Records(out, progress=lambda: None), out)
    _, _, trials = stored.mlflow()
    assert any("val_mHA" in run.data.metrics for run in trials)
    assert all(math.isnan(run.data.metrics.get("val_firstH", math.nan)) for run in trials)


def test_the_objectives_of_a_search_are_the_searchable_metrics():
    searchable = {name for name, record in METRICS.items() if record.searchable}
    assert set(get_args(options.Searchable)) == searchable, "Update `Searchable` in czsl/options.py."


def test_the_objectives_of_an_experiment_are_all_the_metrics():
    assert set(get_args(options.Judged)) == set(METRICS), "Update `Judged` in czsl/options.py."


def test_the_help_names_every_metric():
    help_text = options.MetricOptions.__dataclass_fields__["metrics"].metadata["help"]
    words = {word.strip(",;") for word in help_text.split()}
    assert words >= set(MEASURES)


def test_a_searchable_metric_is_better_when_higher():
    """A search always maximises."""
    assert all(record.higher_is_better for record in METRICS.values() if record.searchable)


def test_no_spelling_stands_for_two_metrics():
    spellings = [*MEASURES, *(name for record in METRICS.values() for name in record.other_names)]
    assert len(set(spellings)) == len(spellings)


def test_other_spellings_are_accepted():
    names, _ = measures("mH,top-1,AUC,time")
    assert names == ["mHA", "top1", "mAUC", "seconds"]
