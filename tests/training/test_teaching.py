"""A saved model that goes on learning, is evaluated, and is served."""

import shutil
import sys
from dataclasses import fields

import numpy as np
import pytest
import requests

import czsl
from czsl.methods.parts.classifier import GeneratingLearner
from czsl.methods.registry import METHODS, learner_class
from czsl.training.model import TrainedModel
from tests.builders import new_run
from tests.commands import ROOT, free_port, listens, wait_for

SHORT = {"epochs": 1, "classifier_steps": 5, "generated_per_class": 10, "seen_offset": 0}
CONTINUAL = [name for name in METHODS if not learner_class(name).config_class.only_setting]


def images_of(dataset, classes):
    rows = np.isin(dataset.labels, classes)
    return dataset.features[rows], np.array(dataset.class_names)[dataset.labels[rows]]


def described(dataset, classes):
    return {dataset.class_names[label]: dataset.attributes[label] for label in classes}


@pytest.fixture
def saved(work):
    def saved(method, **options):
        czsl.train("demo", method, classes=12, tasks=3, save=work.folder / "m.pt", out=work.folder / "runs", **options)
        return czsl.load(work.folder / "m.pt")

    return saved


@pytest.mark.parametrize("method", [*CONTINUAL, f"{ROOT}/tests/learners.py:Hoarder"], ids=lambda x: x.split("/")[-1])
def test_task_by_task_through_files_it_predicts_as_the_run_that_trained_straight_through(tmp_path, dataset, method):
    known = {field.name for field in fields(learner_class(method).config_class)} if method in METHODS else ()
    run = new_run(dataset, method, **{name: value for name, value in SHORT.items() if name in known})
    stream, opening = run.stream, {} if method in METHODS else {"method": method}
    run.step()
    TrainedModel.of(run).save(tmp_path / "0.pt")
    for task in (1, 2):
        images = stream.train.of(stream.schedule.new_classes(task))
        model = czsl.load(tmp_path / f"{task - 1}.pt", **opening)
        model.learn(images.features, np.array(stream.class_names)[images.labels]).save(tmp_path / f"{task}.pt")
        run.step()
        model, straight = czsl.load(tmp_path / f"{task}.pt", **opening), czsl.Model(TrainedModel.of(run))
        assert np.array_equal(model.scores(stream.held_out.features), straight.scores(stream.held_out.features))
        assert model.tasks == straight.tasks


@pytest.mark.parametrize(
    ("method", "chosen"),
    [("gp-lda", {}), ("dvgr", {"classifier_steps": 50}), ("class-norm", {"memory": "ring", "buffer_size": 120})],
)
def test_it_grows_past_its_first_dataset(saved, work, dataset, method, chosen):
    model, new = saved(method, set=chosen), images_of(dataset, range(12, 18))
    before = model.evaluate(*new, described(dataset, range(20))).unseen
    model.learn(*new, described(dataset, range(12, 20))).save(work.folder / "taught.pt")
    model = czsl.load(work.folder / "taught.pt")
    assert len(model.classes) == 20
    assert len(model.tasks) == 4
    assert model.tasks[-1]["images"] == 480
    found = model.evaluate(*images_of(dataset, range(20)))
    assert found.seen_classes == [*dataset.class_names[:18]]
    assert model.evaluate(*new).seen > before
    assert model.record.learner.memory <= 120


def test_a_model_that_is_taught_two_classes_at_a_time_keeps_up_with_one_run(real_data, tmp_path):
    flags = {"data_root": real_data / "mini-siglip", "attributes": "names"}
    data = czsl.load_dataset("cub", **flags)
    sizes = [6, *[2] * 12, 10]
    run = czsl.train("cub", "eszsl", classes=40, tasks=sizes, out=tmp_path, **flags)
    split = czsl.load_split("cub", classes=40, tasks=sizes, **flags)
    names = np.array(data.class_names)[data.labels]
    model = czsl.train("cub", "eszsl", classes=6, tasks=2, out=tmp_path, **flags).model
    for classes in split.tasks[1:-1]:
        rows = split.train[np.isin(names[split.train], classes)]
        model.learn(data.features[rows], names[rows], described(data, range(6, 40)))
    found = model.evaluate(data.features[split.scored], names[split.scored])
    assert found.seen == pytest.approx(run.curves.seen[13], abs=8)
    assert found.harmonic == pytest.approx(run.curves.harmonic[13], abs=8)


def test_a_calibrated_model_counts_its_validation_rows_as_memory(saved, dataset):
    plain, calibrated = saved("gp-lda", set={"seen_offset": 0}), saved("gp-lda")
    assert calibrated.memory == plain.memory + 5 * 12
    calibrated.learn(*images_of(dataset, range(12, 14)), described(dataset, range(12, 14)))
    assert calibrated.memory == plain.memory + 5 * 14


def test_a_fixed_offset_stays_when_the_model_is_taught(saved, dataset):
    fixed = saved("gp-lda", set={"seen_offset": 0.25})
    assert fixed.learn(*images_of(dataset, range(12, 21)), described(dataset, range(12, 21))).seen_offset == 0.25


def test_what_it_cannot_learn_is_refused_and_leaves_it_whole(saved, dataset):
    model, probe = saved("gp-lda"), dataset.features[::50]
    scores = model.scores(probe)
    for arguments, words in (
        ((*images_of(dataset, [11, 12]), described(dataset, [12])), "has learnt synthetic 12 already"),
        (images_of(dataset, [12]), "no description of synthetic 13"),
        (
            (*images_of(dataset, [12]), {**described(dataset, [12]), "synthetic 1": -dataset.attributes[0] - 9}),
            "attributes",
        ),
        ((dataset.features[:3, :9], ["a"] * 3, {"a": np.ones(16)}), "64 wide"),
    ):
        with pytest.raises(czsl.InputError, match=words):
            model.learn(*arguments)
    assert np.array_equal(model.scores(probe), scores)


def test_a_model_of_an_offline_method_cannot_be_taught(work, dataset):
    offline = czsl.train("demo", "gazsl", setting="offline", set={"steps": 2}, out=work.folder / "runs").model
    with pytest.raises(czsl.InputError, match="cannot go on"):
        offline.learn(*images_of(dataset, [3]))


def test_a_failure_halfway_leaves_the_model_as_it_was(saved, dataset, monkeypatch):
    model = saved("class-norm")
    scores = model.scores(dataset.features[::50])
    monkeypatch.setattr(learner_class("class-norm"), "_retain", lambda *given: 1 / 0)
    with pytest.raises(czsl.CzslError, match="ZeroDivisionError"):
        model.learn(*images_of(dataset, [12, 13]), described(dataset, [12, 13]))
    assert np.array_equal(model.scores(dataset.features[::50]), scores)
    assert len(model.tasks) == 3


def test_more_images_of_a_class_count_as_if_they_had_come_at_once(saved, dataset):
    (features, labels), plain = images_of(dataset, [12, 13]), {"set": {"seen_offset": 0}}
    once, twice = (saved("eszsl", **plain) for _ in range(2))
    once.learn(features, labels, described(dataset, [12, 13]))
    twice.learn(features[::2], labels[::2], described(dataset, [12, 13])).learn(features[1::2], labels[1::2])
    np.testing.assert_allclose(once.scores(features), twice.scores(features), atol=1e-5)


@pytest.fixture
def learn(saved, work, dataset):
    """The command that teaches m.pt three classes. all.npz has learnt, new and only described classes."""
    saved("gp-lda")
    for name, classes in (("new", range(12, 15)), ("all", range(10, 17))):
        features, labels = images_of(dataset, classes)
        np.savez(work.folder / f"{name}.npz", features=features, labels=labels)
    rows = described(dataset, range(12, 17)).items()
    (work.folder / "a.csv").write_text("\n".join(",".join([name, *map(str, row)]) for name, row in rows))
    return ["learn", "--model=m.pt", "--features=new.npz", "--attributes=a.csv"]


def test_the_command_learn_writes_a_new_model_and_keeps_the_old_one(work, learn):
    old = (work.folder / "m.pt").read_bytes()
    assert "is being taught" in work.call(*learn, "--to=m.pt", code=2).err
    assert "15 classes in 4 tasks, and chooses among 17" in work.call(*learn, "--to=n.pt").out
    assert (work.folder / "m.pt").read_bytes() == old


def test_the_command_evaluate_refuses_labels_that_the_model_does_not_know(work, learn):
    assert "could never give" in work.call("evaluate", "--model=m.pt", "--features=all.npz", code=2).err


def test_the_command_evaluate_reports_the_accuracy_of_the_models_predictions(work, learn, dataset):
    work.call(*learn, "--to=n.pt")
    found = work.call("evaluate", "--model=n.pt", "--features=all.npz", "--json").json
    features, labels = images_of(dataset, range(10, 17))
    right = czsl.load(work.folder / "n.pt").predict(features) == labels
    seen = 100 * right[:400].mean()
    unseen = 100 * right[400:].mean()
    assert found["seen"] == pytest.approx(seen)
    assert found["unseen"] == pytest.approx(unseen)
    assert found["harmonic"] == pytest.approx(2 / (1 / seen + 1 / unseen))
    assert found["per_class"]["synthetic 17"] == pytest.approx(100 * right[-80:].mean())


def test_a_classifier_is_fitted_once_for_a_set_of_candidates(saved, dataset, monkeypatch):
    model, fits, fit = saved("czsl-cv", set={"epochs": 1, "classifier_steps": 5}), [], GeneratingLearner.scorer
    monkeypatch.setattr(GeneratingLearner, "scorer", lambda *given: fits.append(1) or fit(*given))
    first, second = (model.scores(dataset.features[:9]) for _ in range(2))
    assert np.array_equal(first, second)
    assert len(fits) == 1
    model.scores(dataset.features[:9], described(dataset, range(10, 15)))
    assert len(fits) == 2


@pytest.mark.slow
@pytest.mark.mlflow
def test_the_best_config_becomes_a_model_that_mlflow_serves_after_a_move_and_without_the_code(work, dataset):
    flags = ["--dataset=demo", "--classes=12", "--tasks=3", "--method=learners.py:Hoarder", "--tag=team=vision & co"]
    for command in (
        ["init"],
        ["add", "learners.py"],
        ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "x"],
    ):
        work.finish(work.spawn("git", *command))
    work.run("search", *flags, "--trials=2", "--in-process")
    name = "models:/demo-learners_Hoarder"
    assert "demo-learners_Hoarder@best" in work.call("train", "--config=models:/other@best", code=2).err
    trained = work.call(
        "train", f"--config={name}@best", "--register", "--with-training-rows", "--save=m.pt", "--json"
    ).json
    assert trained["registered"] == f"{name}@trained"
    assert trained["config"]["params"]["lr"] == work.studies()[0].best().params["lr"]
    np.save(work.folder / "x.npy", features := dataset.features[:960:40])
    expected = czsl.load(work.folder / "m.pt").predict(features).tolist()

    client, _, (trial, _) = work.mlflow()
    tags, commit = trial.data.tags, work.finish(work.spawn("git", "rev-parse", "HEAD")).out.strip()
    assert tags["team"] == "vision & co"
    assert tags["mlflow.source.git.commit"] == commit
    assert tags["git_dirty"] == "false"
    assert tags["command"].startswith("czsl search --dataset=demo")
    assert trial.info.user_id == tags["mlflow.user"]
    assert client.get_run(trial.info.run_id).inputs.dataset_inputs[0].dataset.digest == dataset.fingerprint
    best = client.get_model_version_by_alias("demo-learners_Hoarder", "best")
    assert all(words in best.description for words in ("lr=", "czsl train --config models:/", "config.yaml"))
    (work.folder / "pasted.yaml").write_text(" ".join(best.tags["config"].split()))
    assert work.call("train", "--config=pasted.yaml", "--json").json["mHA"] == trained["mHA"]

    (work.folder / "learners.py").unlink()
    shutil.move(work.folder / "runs", moved := work.folder / "moved")
    czsl.load(moved).ui(free_port()).prepare()
    (model,) = (path.parent for path in moved.rglob("MLmodel"))
    assert not [*model.rglob("*.pkl")]
    assert all(words in (model / "MLmodel").read_text() for words in ("signature", "input_example"))
    assert "czsl" not in (model / "requirements.txt").read_text()
    port, there = free_port(), {"MLFLOW_TRACKING_URI": f"sqlite:///{moved}/mlflow.db", "PYTHONPATH": ""}
    serve = ["models", "serve", "-m", f"{name}@trained", "--env-manager=local", f"--port={port}"]
    server = work.spawn(sys.executable, "-m", "mlflow", *serve, env=there)
    wait_for(lambda: listens(port) or server.poll() is not None, "the server")
    assert server.poll() is None, server.logs[1].read_text()
    answer = requests.post(f"http://127.0.0.1:{port}/invocations", json={"inputs": features.tolist()}).json()
    assert [row["class"] for row in answer["predictions"]] == expected
    assert all(row["score"] >= row["score_2"] for row in answer["predictions"])


@pytest.mark.parametrize("tag", ["search=1", "mlflow.user=x", "a/b=1"])
def test_a_tag_that_would_spoil_the_records_is_refused(work, tag):
    assert "tag" in work.call("train", "--dataset=demo", "--method=eszsl", f"--tag={tag}", code=2).err
