"""What a search knows of its own result, where it starts, and its validation folds."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import sem, t

import czsl
from czsl.hpo.samplers import importances
from czsl.hpo.space import Choices, Range
from czsl.storage import study as study_module
from czsl.training.folds import FoldedRun, fold_streams
from tests.builders import new_run, through_a_file, write_xlsa

SMALL = ["--dataset", "demo", "--classes", 12, "--tasks", 3, "--in-process"]


def test_importances_find_the_field_that_matters():
    space, random = (
        {"x": Range(0.0, 1.0), "idle": Range(0.1, 10.0, log=True), "kind": Choices(("a", "b"))},
        np.random.RandomState(0),
    )
    tried = [{"x": random.rand(), "idle": 10 ** random.uniform(-1, 1), "kind": "ab"[n % 2]} for n in range(200)]
    scored = [(each, 40 - 40 * (each["x"] - 0.6) ** 2) for each in tried]
    assert next(iter(importances(space, scored))) == "x"
    assert importances(space, scored[:199]) is None


SCRIPTED = ["search", *SMALL, "--method", "scripted:Scripted", "--space", "space.yaml", "--json"]


def test_only_a_confirmation_says_what_to_expect(work):
    unconfirmed = work.call(*SCRIPTED, "--trials", 8).json
    assert unconfirmed["best"]["expected"] is None
    assert unconfirmed["mattered"] is None
    found = work.call(*SCRIPTED, "--trials", 8, "--confirm", "--top", 1, "--test-seeds", 2).json
    fresh = max((each["fresh"] for each in found["confirmation"]["candidates"]), key=sum)
    low, high = t.interval(0.95, 2, np.mean(fresh), sem(fresh))
    assert found["best"]["expected"] == pytest.approx({"mean": np.mean(fresh), "low": low, "high": high})


def test_a_search_starts_from_the_best_of_another(work):
    confirm = ["--confirm", "--top", 1, "--test-seeds", 2]
    best = work.call(*SCRIPTED, "--trials", 8, "--name", "first", *confirm).json["best"]
    warm = work.call(*SCRIPTED, "--trials", 2, "--seed", 1, "--start-from", "first", "--name", "second")
    default, carried = czsl.load(work.folder / "runs").study("second").record.journal.trials()[:2]
    assert default.params == {"x": 0.5}
    assert carried.params == {"x": best["config"]["params"]["x"]}
    assert carried.result.recipe.seed == 1
    assert "from a stored run" not in warm.err


def test_a_search_cannot_start_from_one_with_other_hyperparameters(work):
    work.call(*SCRIPTED, "--trials", 1, "--name", "first")
    refused = work.call("search", *SMALL, "--method", "eszsl", "--start-from", "first", code=2)
    assert "none of the hyperparameters" in refused.err


def test_the_score_of_a_search_on_folds_is_that_of_its_config(work):
    best = work.call("search", *SMALL, "--method", "gp-lda", "--trials", 8, "--folds", 3, "--json").json["best"]
    assert best["expected"] is None
    assert czsl.train(config=best["config"], on="val", out=work.folder / "other").metrics["mHA"] == best["value"]


@pytest.mark.parametrize("protocol", [{"tasks": 3, "classes": 12}, {"setting": "dynamic", "tasks": 2}])
def test_folds_score_each_image_once_by_a_learner_that_never_met_it(dataset, protocol):
    plain = new_run(dataset, "gp-lda", protocol)

    def rows(*parts):
        return sorted(row.tobytes() for images in parts for row in images.features)

    folds = fold_streams(plain.stream, 4, 0)
    assert rows(*(fold.held_out for fold in folds)) == rows(plain.stream.train, plain.stream.held_out)
    assert not any({*rows(fold.train)} & {*rows(fold.held_out)} for fold in folds)
    assert all(set(fold.train.labels) == set(plain.stream.train.labels) for fold in folds)

    def start():
        return FoldedRun(replace(plain.recipe, folds=4), plain.stream, torch.device("cpu"), {})

    whole, broken, resumed = start(), start(), start()
    broken.step()
    resumed.restore(through_a_file(broken.snapshot().state))
    assert whole.finish().metrics == resumed.finish().metrics
    assert whole.evaluation.leads.sum() == sum(
        type(plain)(plain.recipe, fold, plain.device).finish().evaluation.leads.sum() for fold in folds
    )


def test_a_quick_search_leaves_its_start_up_early():
    from czsl.hpo.samplers import start_up_trials

    assert [start_up_trials(budget) for budget in (5, 10, 20, 40, 400)] == [3, 4, 8, 10, 10]


def test_a_name_for_several_studies_gets_each_ones_dataset_added(work, dataset):
    write_xlsa(work.folder / "twin", dataset)
    work.call("search", "--dataset=demo,./twin", "--method=eszsl", "--trials=1", "--name=first", "--in-process")
    assert {study.name for study in work.studies()} == {"first-demo", "first-twin"}


def test_repeating_a_comparison_reads_each_study_only_a_few_times(work, monkeypatch):
    compare = ["compare", *SMALL, "--method=eszsl,gp-lda", "--trials=1", "--seeds=10"]
    work.call(*compare)
    reads, read = [], study_module.read_json
    monkeypatch.setattr(study_module, "read_json", lambda path: reads.append(path) or read(path))
    work.call(*compare)
    assert 0 < len(reads) <= 5 * 20


@pytest.mark.parametrize("select_on", ["stream", "next-task"])
def test_a_prefix_search_cannot_start_from_a_search_that_saw_later_tasks(tmp_path, select_on):
    flags = {"setting": "dynamic", "trials": 1, "in_process": True, "no_mlflow": True, "out": tmp_path}
    czsl.search("demo", "eszsl", select_on=select_on, name="first", **flags)
    with pytest.raises(czsl.InputError, match="later tasks"):
        czsl.search("demo", "eszsl", select_on="prefix", start_from="first", **flags)
