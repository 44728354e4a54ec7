"""What release 0.3 stored. The archive was written by that release: never rewrite it."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import czsl
from czsl.training.recipe import Recipe
from tests.builders import new_run
from tests.stored.test_format_2 import ROUNDING, SMALL, VOUCH, check_teaching

# The methods that format 3 had. A method that is bundled later has no stored run.
METHODS = [
    *("icgzsl", "bd-cgzsl", "bd-cgzsl-in", "class-norm", "czsl-ca", "czsl-cv", "seq-cada", "seq-cvae", "dvgr"),
    *("a-czsl", "gp-lda", "eszsl", "zero-shot", "rail", "prior-lda", "gazsl", "lsrgan"),
]
ARCHIVE = Path(__file__).with_name("format-3.tar.xz")


@pytest.fixture
def stored(work):
    """Each JSON file in it is what that release's command printed."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(work.folder, filter="data")
    work.printed = {path.stem: json.loads(path.read_text()) for path in work.folder.glob("*.json")}
    work.results = czsl.load(work.folder / "runs")
    return work


@pytest.fixture(scope="module")
def small_runs():
    """For each bundled method: a small run's recipe, its ids, and the mean size of its gaps after each task."""
    with tarfile.open(ARCHIVE) as archive:
        return json.load(archive.extractfile("./ids.json"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("stage", ["val", "test"])
def test_a_stored_recipe_keeps_its_id(small_runs, method, stage):
    recipe = Recipe.from_dict(small_runs[method]["recipe"])
    assert recipe.digest(stage, "cpu") == small_runs[method][stage]


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_recipe_keeps_its_scores(small_runs, dataset, method):
    then = small_runs[method]
    evaluation = new_run(dataset, method, **then["recipe"]["params"]).finish().evaluation
    gaps = np.abs(evaluation.gaps[: evaluation.schedule.scored]).mean(axis=1)
    np.testing.assert_allclose(gaps, then["gaps"], rtol=0.005)


def test_listing_and_reporting_change_no_file(stored):
    before = contents(stored.folder / "runs")
    stored.call("list")
    stored.results.report(stored.folder / "report")
    assert contents(stored.folder / "runs") == before


@pytest.mark.parametrize("name", ["confirmed", "closed-form", "short", "variant"])
def test_a_study_exports_its_best(stored, name):
    exported = stored.call("export", "--study", name, "--json").json["config"]
    printed = stored.printed[name]["best"]
    assert exported["params"] == printed["config"]["params"]
    assert exported["result"]["validation"] == printed["value"]


def test_a_confirmation_keeps_its_gain_and_its_runs(stored):
    study = stored.results.study("confirmed")
    printed = stored.printed["confirmed"]["confirmation"]
    runs = study.record.confirmation_runs(study.record.confirmation(), "winner")
    assert vars(study.confirmation.gain) == printed["gain"]
    assert np.mean([run.metrics["mHA"] for run in runs]) == pytest.approx(printed["test"]["mHA"]["mean"])


@pytest.mark.parametrize("name", ["compared", "dynamic", "swept"])
def test_an_experiment_keeps_its_scores(stored, name):
    comparison = stored.results.experiment(name)
    rows = comparison.to_dict()["rows"]
    for row, old, cell in zip(rows, stored.printed[name]["rows"], comparison.record.cells, strict=True):
        again = [run.metrics["mHA"] for run in comparison.record.results(cell)]
        assert row["metrics"] == old["metrics"]
        assert row["verdict"] == old["verdict"]
        assert np.mean(again) == pytest.approx(old["metrics"]["mHA"]["mean"])


@pytest.mark.parametrize("name", ["trained", "eszsl-trained", "dynamic-trained"])
def test_a_config_replays_with_its_own_offsets(stored, name):
    old = stored.printed[name]
    replayed = czsl.train(config=old["config"], out=stored.folder / "new")
    assert replayed.config["calibration"]["offset"] == old["config"]["calibration"]["offset"]
    assert replayed.metrics["mHA"] == pytest.approx(old["mHA"], abs=ROUNDING)


@pytest.mark.parametrize("name", ["model", "variant", "eszsl", "taught", "czsl-ca"])
def test_a_model_predicts_as_it_did(stored, dataset, name):
    method = f"{stored.folder}/variant.py:Variant" if name == "variant" else None
    model = czsl.load(stored.folder / f"{name}.pt", method=method)
    expected = np.load(stored.folder / "scores.npz")[name]
    np.testing.assert_allclose(model.scores(dataset.features[:960:20]), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["model", "eszsl"])
def test_a_model_can_be_taught(stored, dataset, name):
    check_teaching(czsl.load(stored.folder / f"{name}.pt"), dataset)


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_search_goes_on_by_its_command_and_mlflow_keeps_its_records(stored):
    before = {run.info.run_id for runs in stored.mlflow()[1:] for run in runs}
    method = ["--method=class-norm", "--set=epochs=3", "--set=hidden=16"]
    outcome = stored.call("search", *SMALL, *method, "--trials=4", "--in-process", "--json", *VOUCH)
    after = {run.info.run_id for runs in stored.mlflow()[1:] for run in runs}
    uninterrupted = stored.printed["extended"]
    assert "Resuming, with 2 of 4 trials done" in outcome.err
    assert outcome.json["study"] == uninterrupted["study"]
    assert outcome.json["best"]["config"]["params"] == uninterrupted["best"]["config"]["params"]
    assert before < after


def test_a_calibrated_search_goes_on_under_the_rule_that_it_began_with(stored):
    outcome = stored.call("search", *SMALL, "--method=gp-lda", "--trials=4", "--in-process", *VOUCH)
    trials = stored.results.study("closed-form").record.leaders()
    assert "Resuming, with 3 of 4 trials done" in outcome.err
    assert {trial.outcome.recipe.pooled_tasks for trial in trials} == {1}
    assert "calibrated by an earlier rule" in trials[0].outcome.marks


def test_a_changed_config_solves_its_offsets_by_todays_rule(stored):
    config = stored.printed["eszsl-trained"]["config"]
    assert czsl.train(config=config, set={"alpha": 3}, out=stored.folder / "new").config["pooled_tasks"] == 3


def test_stored_intervals_say_that_they_did_not_cover_the_validation_images(stored):
    assert (
        "does not cover which images are validation images" in stored.results.experiment("compared").to_dict()["covers"]
    )
    assert (
        "does not cover the noise of the seen offset" in stored.results.study("confirmed").confirmation.record.coverage
    )


def test_a_users_study_is_replayed_before_it_is_reused(stored):
    search = ["search", *SMALL, "--set=epochs=2", "--set=hidden=16", "--method=variant.py:Variant", "--trials=2"]
    assert "Training one stored run of variant:Variant again" in stored.call(*search, "--in-process").err
