"""Offsets that rest on the past alone, and that stay with the run they were solved for."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import czsl
from czsl.methods.registry import METHODS, learner_class
from czsl.protocol.calibration import past_offsets
from czsl.protocol.stream import Schedule
from czsl.yaml_files import read_yaml, to_yaml
from tests.builders import new_run
from tests.protocol.test_metrics import evaluated

SMALL = {"classes": 24, "tasks": 3}


@given(st.integers(0, 1000))
def test_no_offset_would_have_done_better_in_hindsight(seed):
    random, labels, seen = np.random.RandomState(seed), np.arange(60) % 10, np.array([2, 4, 6, 8, 10])
    scores = [random.randn(60, 10) + 2 * np.eye(10)[labels] for _ in seen]
    schedule = Schedule(seen, np.stack([seen, np.full(5, 10)], axis=1), scored=4)

    def before(task, offset):
        right = (scores[task - 1] - offset * (np.arange(10) < seen[task - 1])).argmax(axis=1) == labels
        arriving, unseen_scores = labels // 2 == task, scores[task - 1][:, seen[task - 1] :]
        taken_for_unseen = unseen_scores.max(axis=1) > scores[task - 1][:, : seen[task - 1]].max(axis=1) - offset
        accuracy = (unseen_scores.argmax(axis=1) + seen[task - 1] == labels)[arriving].mean()
        old = right[labels < seen[task - 1]].mean()
        new = max(accuracy, 0.1) * taken_for_unseen[arriving].mean()
        return 2 * old * new / max(old + new, 1e-9)

    def literal(task, offset):
        return sum(before(each, offset) for each in range(max(1, task - 2), task + 1))

    offsets = past_offsets(evaluated(schedule, labels, *scores), first=0.25)
    assert len(offsets) == 5
    assert offsets[0] == 0.25
    for task in (1, 2, 3, 4):
        assert literal(task, offsets[task]) >= max(literal(task, x) for x in np.linspace(-5, 5, 101)) - 1e-9


@pytest.mark.parametrize("method", ["eszsl", "class-norm"])
@pytest.mark.parametrize("arrived", [1, 2])
def test_images_of_classes_that_have_not_arrived_change_no_past_offset(dataset, method, arrived):
    noisy, later = dataset.features.copy(), dataset.labels >= 8 * arrived
    noisy[later] = np.random.RandomState(0).rand(*noisy[later].shape)
    budget = {"epochs": 3} if method == "class-norm" else {}
    real, other = (
        new_run(data, method, SMALL, seen_offset="past", **budget).finish()
        for data in (dataset, replace(dataset, features=noisy))
    )
    assert real.offset[:arrived] == other.offset[:arrived]
    assert real.offset[0] != 0
    assert real.offset[arrived] != other.offset[arrived]
    assert real.at_offset("auto").offset != other.at_offset("auto").offset


@pytest.mark.parametrize("protocol", [SMALL, {"setting": "dynamic", "tasks": 3}], ids=["static", "dynamic"])
@pytest.mark.parametrize("rule", ["past", "auto"])
def test_only_auto_is_marked_as_resting_on_future_classes(dataset, protocol, rule):
    marks = new_run(dataset, "eszsl", protocol, seen_offset=rule).finish().marks
    assert ("calibrated on future classes" in marks) == (rule == "auto")


@pytest.mark.parametrize("arrived", [1, 2])
def test_in_the_dynamic_setting_no_offset_depends_on_a_later_task(dataset, tmp_path, arrived):
    flags = {"setting": "dynamic", "tasks": 3}
    tasks = czsl.load_split(dataset, **flags).tasks
    is_later = np.isin(dataset.class_names, [name for task in tasks[arrived:] for name in task])
    features, attributes = dataset.features.copy(), dataset.attributes.copy()
    rows = is_later[dataset.labels]
    features[rows] = np.random.RandomState(0).rand(rows.sum(), 64)
    attributes[is_later] = attributes[is_later][::-1]
    real, other = (
        czsl.train(data, "eszsl", out=tmp_path, **flags).config["calibration"]["offset"]
        for data in (dataset, replace(dataset, features=features, attributes=attributes))
    )
    assert real[:arrived] == other[:arrived]
    assert real[arrived] != other[arrived]


@pytest.mark.parametrize(("name", "order"), [("sun", None), ("sun", 1), ("cub", 1), ("cub", 2)])
def test_past_holds_up_where_a_task_has_two_classes(real_data, tmp_path, name, order):
    """The first task cannot be rehearsed, so its offset is 0. No later task may collapse."""
    flags = {"data_root": real_data / "mini-siglip", "attributes": "names", "classes": 10, "tasks": 5}
    harmonic = czsl.train(name, "eszsl", order_seed=order, out=tmp_path, **flags).curves.harmonic
    assert harmonic[1:4].min() > 25


@pytest.mark.parametrize("method", [name for name in METHODS if not learner_class(name).config_class.only_setting])
def test_every_method_gets_through_a_rehearsal_of_one_class_a_task(dataset, method):
    budget = {"epochs": 1, "classifier_steps": 2, "generated_per_class": 5}
    budget = {name: value for name, value in budget.items() if hasattr(learner_class(method).config_class, name)}
    (run := new_run(dataset, method, {"classes": 6, "tasks": 2}, seen_offset="past", **budget)).step()
    assert np.isfinite(run.first_offset)


@pytest.fixture(params=["past", "auto"])
def rule(request):
    return request.param


@pytest.fixture
def exported(tmp_path, rule):
    """A calibrated run, whose config is in e.yaml."""
    run = czsl.train("demo", "eszsl", set={"seen_offset": rule}, out=tmp_path / "first", **SMALL)
    run.export(tmp_path / "e.yaml")
    return run


def assert_same_outcome(run, other):
    assert run.config["calibration"]["offset"] == other.config["calibration"]["offset"]
    assert run.metrics == other.metrics


def test_an_export_replays_its_offset_without_a_validation_run(tmp_path, exported):
    replayed = czsl.train(config=tmp_path / "e.yaml", out=tmp_path / "replay")
    assert_same_outcome(replayed, exported)
    assert set(czsl.load(tmp_path / "replay").runs["on"]) == {"test"}


def test_an_export_that_is_run_with_other_options_solves_its_own_offset(tmp_path, exported, rule):
    for change in ({"set": {"lambda_a": 10}}, {"classes": 30}, {"split_seed": 1}, {"tasks": 4}):
        changed = czsl.train(config=tmp_path / "e.yaml", out=tmp_path / "changed", **change)
        options = {**SMALL, **change, "set": {"seen_offset": rule, **change.get("set", {})}}
        afresh = czsl.train("demo", "eszsl", out=tmp_path / "afresh", **options)
        assert_same_outcome(changed, afresh)


def test_an_edited_export_solves_its_own_offset(tmp_path, exported, rule):
    file = tmp_path / "e.yaml"
    config = read_yaml(file)
    config["params"]["lambda_a"] = 10
    file.write_text(to_yaml(config))
    edited = czsl.train(config=file, out=tmp_path / "edited")
    afresh = czsl.train("demo", "eszsl", set={"seen_offset": rule, "lambda_a": 10}, out=tmp_path / "afresh", **SMALL)
    assert_same_outcome(edited, afresh)


def test_an_export_that_is_given_a_fixed_offset_is_no_longer_calibrated(tmp_path, exported):
    config = read_yaml(tmp_path / "e.yaml")
    config["params"]["seen_offset"] = 0.125
    assert "calibration" not in czsl.train(config=config, out=tmp_path).config


def test_a_model_keeps_its_last_offset(tmp_path, dataset):
    run, plain = (
        czsl.train("demo", "eszsl", set={"seen_offset": offset}, out=tmp_path, save=tmp_path / f"{offset}.pt", **SMALL)
        for offset in ("past", 0)
    )
    apart = plain.model.scores(dataset.features[:3]) - czsl.load(tmp_path / "past.pt").scores(dataset.features[:3])
    np.testing.assert_allclose(apart, run.config["calibration"]["offset"][-1], atol=1e-6)


def test_a_prefix_and_fresh_seeds_solve_their_own_offsets(tmp_path):
    flags = {"classes": 24, "tasks": 4, "out": tmp_path, "set": {"epochs": 3, "seen_offset": "past"}}
    study = czsl.search("demo", "class-norm", select_on="prefix", trials=2, in_process=True, no_mlflow=True, **flags)
    record = study.confirm(top=1, seeds=1, test_seeds=2).record
    runs = study.record.confirmation_runs(record, "winner")
    assert len(runs) == 2
    for run in runs:
        flags |= {"set": {**flags["set"], **study.best.params}, "out": tmp_path / "alone"}
        alone = czsl.train("demo", "class-norm", seed=run.recipe.seed, validation_seed=run.recipe.seed, **flags)
        assert alone.metrics == run.metrics
        assert tuple(alone.config["calibration"]["offset"]) == run.offset
