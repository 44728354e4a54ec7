"""Which trials a search makes: conditions, no repeats, pruning, and Optuna's own parts."""

import importlib
import shutil

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

import czsl
from czsl.execution.worker import Worker
from czsl.hpo.space import Choices, Range
from tests.commands import ROOT

SCRIPTED, RANGE = f"{ROOT}/tests/scripted.py:Scripted", {"x": {"low": 0, "high": 1}}
PENALTY = {
    "penalty": {"choices": [1, 10], "when": {"Retention": ["ewc", "MAS"]}},
    "retention": {"choices": ["replay", "ewc", "mas"]},
    "epochs": 1,
}


@pytest.fixture
def search(tmp_path):
    def search(method=SCRIPTED, space=RANGE, out="runs", **options):
        small = {"classes": 12, "tasks": 4, "in_process": True, "no_mlflow": True}
        return czsl.search("demo", method, space=space, out=tmp_path / out, **small, **options)

    return search


def outcomes(study):
    trials = study.record.journal.trials()
    return [(trial.params, trial.state, trial.by_task) for trial in trials if trial.state != "interrupted"]


def test_a_space_of_three_points_takes_three_trials(work, case):
    case("repeated-trials")
    work.call("data", "import", "--features=features.npz", "--attributes=attributes.csv", "--to=ds")
    flags = ["--tasks=3", "--method=eszsl", "--space=space.yaml", "--trials=10", "--in-process", "--json"]
    found = work.call("search", "--dataset=./ds", *flags)
    assert found.json["trials"]["complete"] == 3
    assert "only 3 points" in found.err


@pytest.mark.parametrize("sampler", ["tpe", "random", optuna.samplers.TPESampler(seed=0, n_startup_trials=2)])
def test_no_point_is_tried_twice(search, sampler):
    space = {"x": {"choices": [0.5, 0.1]}, "kept": {"low": 0, "high": 4}}
    for trials in (4, 12):
        study = search(space=space, sampler=sampler, trials=trials)
    assert sorted((each["x"], each["kept"]) for each, *_ in outcomes(study)) == [
        (x, kept) for x in (0.1, 0.5) for kept in range(5)
    ]
    assert study.trials.trial.tolist() == [*range(10)]


@pytest.mark.parametrize("sampler", ["grid", "tpe"])
def test_a_conditional_space_has_each_distinct_configuration_once(search, sampler):
    study = search("class-norm", PENALTY, sampler=sampler, trials=12)
    found = [tuple(params.values()) for params, *_ in outcomes(study)]
    assert found[0] == ("replay",)
    assert sorted(found) == [("ewc", 1), ("ewc", 10), ("mas", 1), ("mas", 10), ("replay",)]
    assert study.best.params == study.record.leaders()[0].params
    assert czsl.load(study.record.out).study().record.spec.space == study.record.spec.space
    if sampler == "grid":
        assert "if retention is ewc or mas" in str(study.record.spec.space["penalty"])
        assert "replay" in str(study)


def test_a_condition_on_a_fixed_hyperparameter_is_settled_at_once(search):
    space = {**PENALTY, "lr": [0.001, 0.002, 0.003]}
    for retention, searched in (("ewc", ["penalty", "lr"]), ("none", ["lr"])):
        assert [*search("class-norm", space, set={"retention": retention}, trials=1).record.spec.space] == searched


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"retention": {"choices": ["none", "replay"]}}, "never be searched"),
        ({"retention": {"choices": ["ewc", "mas"], "when": {"penalty": 1}}}, "depend on each other"),
        ({"lr": {"low": 0.1, "high": 1}, "penalty": {"choices": [1, 2], "when": {"lr": 1}}}, "is a range"),
        ({"penalty": {"choices": [1, 2], "when": {"retention": "ewk"}}}, "Did you mean 'ewc'"),
        ({"penalty": {"choices": [1, 2], "when": "ewc"}}, "'when' of penalty"),
    ],
)
def test_a_wrong_condition_names_the_cause(search, change, message):
    with pytest.raises(czsl.InputError, match=message):
        search("class-norm", {**PENALTY, **change})


@pytest.mark.parametrize(
    "parts",
    [{"asha": True}, {"sampler": optuna.samplers.TPESampler(seed=1, n_startup_trials=3), "pruner": "asha"}],
    ids=["named", "object"],
)
def test_the_trials_are_the_same_however_often_a_search_is_stopped(search, monkeypatch, parts):
    undisturbed, steps, step = outcomes(search(trials=9, out="other", **parts)), iter(range(1, 999)), Worker.step

    def interrupted(worker):
        if next(steps) % 6 == 0:
            raise KeyboardInterrupt
        return step(worker)

    monkeypatch.setattr(Worker, "step", interrupted)
    for stops in range(99):  # noqa: B007
        try:
            study = search(trials=9, checkpoint_every=0, **parts)
            break
        except KeyboardInterrupt:
            pass
    assert stops > 2
    assert outcomes(study) == undisturbed
    assert {state for _, state, _ in undisturbed} == {"complete", "pruned"}


def test_stored_runs_are_pruned_as_fresh_ones_are_and_a_plain_search_prunes_none(search):
    whole = search(trials=8, sampler="random")
    assert {*whole.trials.state} == {"complete"}
    shutil.rmtree(whole.folder)
    stored, fresh = (search(trials=8, sampler="random", asha=True, out=out) for out in ("runs", "other"))
    assert outcomes(stored) == outcomes(fresh)
    assert [trial.outcome.curves for trial in stored.record.journal.trials()] == [
        trial.outcome.curves for trial in fresh.record.journal.trials()
    ]


def test_optunas_distributions_samplers_and_pruners_serve(search):
    space = {
        "x": FloatDistribution(0.01, 1, log=True),
        "kept": IntDistribution(0, 9),
        "text": CategoricalDistribution(["a", "b"]),
    }
    grid = optuna.samplers.GridSampler({"x": [0.1, 1.0], "kept": [3], "text": ["b"]})
    study = search(space=space, sampler=grid, pruner=optuna.pruners.ThresholdPruner(lower=15), trials=9)
    assert [*study.record.spec.space.values()] == [Range(0.01, 1.0, True), Range(0, 9), Choices(("a", "b"))]
    assert sorted((params["x"], state) for params, state, _ in outcomes(study)) == [
        (0.1, "complete"),
        (0.5, "complete"),
        (1.0, "pruned"),
    ]


def test_a_pruners_class_is_refused_in_place_of_an_instance(search):
    with pytest.raises(czsl.InputError, match="instance of Optuna's BasePruner"):
        search(pruner=optuna.pruners.MedianPruner)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_the_copy_for_optuna_has_each_trials_values_by_task(search):
    study = search(trials=6, pruner=optuna.pruners.HyperbandPruner(1, 4))
    copy, before = study.optuna, study.record.journal.path.read_bytes()
    assert copy.best_value == study.best.value
    assert copy.best_params == study.best.params
    assert [*copy.best_trial.intermediate_values] == [1, 2, 3, 4]
    assert copy.best_trial.intermediate_values[4] == pytest.approx(study.best.value)
    assert len(importlib.import_module("optuna.visualization.matplotlib").plot_intermediate_values(copy).lines) == 6
    copy.enqueue_trial({"x": 0.3})
    assert study.record.journal.path.read_bytes() == before


def opened_by_optuna(study):
    storage = JournalStorage(JournalFileBackend(str(study.record.journal.path)))
    return optuna.create_study(storage=storage, study_name=study.folder.name, load_if_exists=True)


def test_a_trial_that_optuna_queued_in_the_journal_is_run_or_refused(search, caplog):
    theirs = opened_by_optuna(search(trials=2))
    for params in ({"x": 7}, {"y": 1}, {"x": 0.125}):
        theirs.enqueue_trial(params)
    study = search(trials=3)
    assert study.trials.state.tolist() == ["complete", "complete", "failed", "failed", "complete"]
    assert study.trials.x.iloc[-1] == 0.125
    assert "x=7 is outside the space" in caplog.text
    assert "damaged" not in caplog.text


def test_a_score_that_optuna_wrote_in_the_journal_is_ignored(search, caplog):
    opened_by_optuna(search(trials=2)).optimize(lambda trial: 99, n_trials=1)
    assert search(trials=2).best.value < 99
    assert "nothing from Optuna but `enqueue_trial`" in caplog.text
    assert "is damaged" not in caplog.text


def compare(out, **options):
    small = {"classes": 12, "tasks": 4, "in_process": True, "no_mlflow": True, "seeds": 1}
    return czsl.compare("demo", ["eszsl", "gp-lda"], out=out, **small, **options)


def test_a_time_budget_gives_every_row_the_same_number_of_trials(tmp_path):
    found = compare(tmp_path, time_budget="0.001s", trials=6)
    assert czsl.load(tmp_path).studies.trials.tolist() == [1, 1]
    assert "among its first 1 trial" in str(found)


def test_a_comparison_prunes_every_row_on_request(tmp_path):
    found = compare(tmp_path, trials=6, asha=True, set={"seen_offset": "past"})
    studies = czsl.load(tmp_path).studies
    assert set(found.rows.selection) == {"best val mHA of 6 trials with pruning, on stream"}
    assert studies.trials.tolist() == [6, 6]
    assert all(studies.pruned)


def test_a_plain_comparison_prunes_nothing(tmp_path):
    compare(tmp_path, trials=6)
    assert czsl.load(tmp_path).studies.pruned.tolist() == [0, 0]


def test_a_dry_run_counts_the_trials_that_are_left_and_writes_nothing(work):
    flags = ["search", "--dataset=demo", "--tasks=2", "--method=eszsl", "--in-process", "--json"]
    found = work.call(*flags, "--dry-run").json
    assert found["runs"] == 40
    assert found["seconds"] > 0
    assert not (work.folder / "runs").exists()
    work.call(*flags, "--trials=2")
    assert work.call(*flags, "--dry-run").json["runs"] == 38


def test_the_methods_are_listed(work):
    assert {"icgzsl", "eszsl"} < {row["name"] for row in work.call("methods", "--json").json["methods"]}


def test_a_methods_hyperparameters_are_listed(work):
    rows = {row["name"]: row for row in work.call("methods", "ICGZSL", "--json").json["hyperparameters"]}
    assert rows["gamma"]["default"] == 0.7
    assert rows["gamma"]["searched"] == "0.3 to 1"
    assert rows["epochs"]["searched"] is None


def test_the_hyperparameters_of_a_users_method_are_listed_with_their_help(work):
    assert "the score falls as it grows" in work.call("methods", "scripted.py:Scripted").out
