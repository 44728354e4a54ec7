"""What a release stored must open in every later one. Each folder here was written by its release: never rewrite it."""

import json
import math
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import czsl
from czsl.methods.registry import METHODS, learner_class
from czsl.protocol.metrics import class_accuracies
from czsl.yaml_files import read_yaml
from tests.builders import new_run
from tests.stored.test_format_2 import VOUCH, check_teaching

HERE = Path(__file__).parent
SMALL = ["--dataset", "demo", "--classes", "12", "--tasks", "3"]
SEARCH = "search --dataset demo --classes 12 --tasks 3 --method gp-lda --trials 3 --set seen_offset=auto"


@pytest.mark.parametrize(
    "folder", [path for path in sorted(HERE.glob("format-*")) if path.is_dir()], ids=lambda path: path.name
)
@pytest.mark.mlflow
def test_a_stored_study_config_and_model_open(work, dataset, folder):
    shutil.copytree(folder, work.folder, dirs_exist_ok=True)
    assert "3 trials already" in work.call(*SEARCH.split(), *VOUCH).err
    assert len(work.mlflow()[2]) == 3
    exported = work.call("export", "--json").json["config"]["result"]
    assert "confirmed" in exported["marks"]
    replayed = work.call("train", "--config", "best.yaml", "--on", "val", "--json").json
    assert replayed["mHA"] == pytest.approx(exported["validation"], abs=0.5)  # another processor rounds otherwise
    work.call("report")
    assert "as given to czsl train" in (work.folder / "runs" / "report" / "tables.md").read_text()

    known = dataset.labels < 12
    np.save(work.folder / "x.npy", dataset.features[known])
    predicted = work.call("predict", "--model", "model.pt", "--features", "x.npy", "--json").json["predictions"]
    assert np.mean(np.array(dataset.class_names)[dataset.labels[known]] == predicted) > 0.7


@pytest.fixture
def gradient(work):
    """A confirmed search of ICGZSL with its export and model, one killed in its third trial, and a user's method."""
    with tarfile.open(HERE / "format-1-gradient.tar.xz") as archive:
        archive.extractall(work.folder, filter="data")
    work.expected = json.loads((work.folder / "expected.json").read_text())
    return work


@pytest.mark.slow
def test_a_search_that_was_cut_off_opens_and_its_command_starts_a_new_one(gradient):
    gradient.call("search", *SMALL, "--set", "epochs=30", "--set", "hidden=16", "--trials", 1, "--in-process")
    trials, expected = (
        czsl.load(gradient.folder / "runs").study("78ed256b").record.leaders(),
        gradient.expected["resumed"],
    )
    assert {trial.number: trial.result.curves for trial in trials} == {n: expected[n]["curves"] for n in (0, 1)}
    assert len(gradient.studies()) == 4


def test_an_export_and_a_model_of_a_gradient_method_give_their_old_scores(gradient, dataset):
    replayed = czsl.train(config=gradient.folder / "best.yaml", out=gradient.folder / "elsewhere")
    assert replayed.metrics["mHA"] == pytest.approx(gradient.expected["test"]["mHA"], abs=1.5)  # as above
    assert replayed.config["params"] == read_yaml(gradient.folder / "best.yaml")["params"]
    scores = czsl.load(gradient.folder / "model.pt").scores(dataset.features[:960:20])
    np.testing.assert_allclose(scores, np.load(gradient.folder / "scores.npy"), atol=1e-5)


def test_backward_transfer_is_worked_out_again_or_else_not_shown(gradient):
    study = czsl.load(gradient.folder / "runs").study("5da1f9d6")
    stored = json.loads((study.record.folder / "confirmation.json").read_text())
    literal = []
    for result in study.record.confirmation_runs(study.record.confirmation(), "winner"):
        matrix = class_accuracies(result.evaluation, 0)
        literal.append(np.mean([np.mean(matrix[2, :seen] - matrix[task, :seen]) for task, seen in enumerate((4, 8))]))
    assert study.confirmation.test["BWT"].mean == pytest.approx(np.mean(literal))
    assert stored["test"]["BWT"]["mean"] > np.mean(literal) + 10
    assert study.confirmation.test["mHA"].mean == stored["test"]["mHA"]["mean"]
    assert study.trials["BWT"].isna().all()
    assert czsl.load(gradient.folder / "runs").study("78ed256b").trials["BWT"][:2].notna().all()  # not calibrated
    assert "tells the two gains apart" in study.confirmation.verdict

    gradient.call("report")
    rows = (gradient.folder / "runs" / "report" / "scores.csv").read_text().splitlines()
    assert {row.split(",")[-4] for row in rows if "as given" in row} == {"mSA", "mUA", "mHA", "top1", "mAUC", "lastH"}


@pytest.mark.slow
@pytest.mark.mlflow
def test_an_old_confirmation_is_completed_and_mlflow_is_corrected(gradient, monkeypatch):
    effort = ["--top", 1, "--seeds", 1, "--test-seeds", 2, "--in-process", "--json"]
    assert "since corrected" in gradient.call("confirm", "--study", "5da1f9d6", *effort, code=2).err
    # The correction of ICGZSL left its defaults for the demo as they were.
    monkeypatch.setitem(METHODS, "icgzsl", replace(METHODS["icgzsl"], revision=1))
    outcome = gradient.call("confirm", "--study", "5da1f9d6", *effort)
    assert outcome.json["calibration"]["gain_from_tuning"]
    client, parents, children = gradient.mlflow()
    (parent,) = (run for run in parents if run.data.tags["study"].endswith("5da1f9d6"))
    assert parent.data.metrics["test_BWT_mean"] == outcome.json["test"]["BWT"]["mean"]
    own = [run for run in children if run.data.tags["study"].endswith("5da1f9d6")]
    assert [math.isnan(run.data.metrics["val_BWT"]) for run in own] == [True] * 3
    assert client.list_artifacts(parent.info.run_id, "best")


@pytest.mark.slow
def test_a_users_method_resumes_and_what_format_1_lost_of_it_is_said(gradient, dataset):
    search = ["search", *SMALL, "--method", "lister:Lister", "--space", "lister.yaml", "--trials", 2]
    assert "2 trials already" in gradient.call(*search, "--harmless-edit").err
    np.save(gradient.folder / "x.npy", dataset.features[:3])
    assert (
        "did not store maps"
        in gradient.call("predict", "--model", "lister.pt", "--features", "x.npy", *search[-6:-4], code=2).err
    )


@pytest.mark.parametrize("method", json.loads((HERE / "format-1-gaps.json").read_text()))
def test_a_method_gives_its_old_scores_with_its_added_fields_at_their_old_values(method, dataset):
    config_class = learner_class(method).config_class
    budget = {"epochs": 1, "steps": 3, "classifier_steps": 3, "generated_per_class": 20}
    budget = {name: value for name, value in budget.items() if hasattr(config_class, name)}
    evaluation = new_run(dataset, method, **budget, **config_class.added_fields).finish().evaluation
    gaps = np.abs(evaluation.gaps[: evaluation.schedule.scored]).mean(axis=1)
    stored = json.loads((HERE / "format-1-gaps.json").read_text())[method]
    assert np.allclose(gaps, stored, rtol=0.005)


def test_a_model_of_format_1_is_taught_or_says_why_not(gradient, dataset):
    check_teaching(czsl.load(gradient.folder / "model.pt"), dataset)
    own = czsl.load(gradient.folder / "lister.pt", method=f"{gradient.folder}/lister.py:Lister", harmless_edit=True)
    with pytest.raises(czsl.InputError, match="did not keep all but its tensors"):
        check_teaching(own, dataset)
