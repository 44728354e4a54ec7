"""A saved model: the order of its candidates, its file, what it gives away, and what may replace it."""

import zipfile

import numpy as np
import pandas
import pytest
import torch
from torch import nn
from torch.nn.functional import normalize

import czsl
from czsl.errors import CzslError
from czsl.methods import Learner
from czsl.methods.eszsl import Eszsl
from czsl.training.model import TrainedModel
from czsl.training.sharing import for_sharing
from tests.builders import new_run
from tests.training.test_teaching import described, images_of

SMALL = {"classes": 12, "tasks": 3}


class Head(Learner):
    """It has one output for each learnt class, and cannot score any other class."""

    def learn(self, task):
        means = [task.features[task.labels == label].mean(dim=0) for label in task.labels.unique()]
        self.means = [*getattr(self, "means", []), *means]

    def scores(self, features, attributes):
        scores = torch.full((len(features), len(attributes)), -torch.inf)
        scores[:, : len(self.means)] = -torch.cdist(features, torch.stack(self.means))
        return scores


@pytest.mark.parametrize("candidates", [range(11, -1, -1), [13, 7, 2, 12]], ids=["reversed", "some"])
def test_a_head_predicts_alike_in_whatever_order_the_candidates_come(dataset, tmp_path, candidates):
    model = czsl.train("demo", Head, out=tmp_path, **SMALL).model
    learnt = [label for label in candidates if label < 12]
    features, _ = images_of(dataset, learnt)
    in_order = model.scores(features)[:, learnt]
    asked = model.scores(features, described(dataset, candidates))
    np.testing.assert_array_equal(asked[:, np.array(candidates) < 12], in_order)


@pytest.mark.parametrize("offset", [0, "past", "auto"])
def test_a_class_that_scores_minus_infinity_is_never_right(tmp_path, offset):
    run = czsl.train("demo", Head, set={"seen_offset": offset}, out=tmp_path, **SMALL)
    assert run.metrics["mSA"] > 50
    assert run.metrics["mUA"] == 0
    assert run.metrics["top1"] == 0


def test_a_bundled_method_that_keeps_a_list_predicts_alike_from_its_file(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(Eszsl, "learn", Head.learn)
    monkeypatch.setattr(Eszsl, "scores", Head.scores)
    run = czsl.train("demo", "eszsl", set={"seen_offset": 0}, save=tmp_path / "m.pt", out=tmp_path, **SMALL)
    from_file = czsl.load(tmp_path / "m.pt").scores(dataset.features)
    np.testing.assert_array_equal(from_file, run.model.scores(dataset.features))


def test_a_bundled_method_is_not_saved_without_state_that_its_scores_need(tmp_path, monkeypatch):
    def learn(self, task):
        self.scale = lambda scores: 2 * scores

    monkeypatch.setattr(Eszsl, "learn", learn)
    monkeypatch.setattr(Eszsl, "scores", lambda self, features, rows: self.scale(features[:, : len(rows)]))
    run = new_run(czsl.data.demo.generate(), "eszsl", seen_offset=0)
    run.finish()
    with pytest.raises(CzslError, match="cannot keep scale"):
        TrainedModel.of(run).save(tmp_path / "m.pt")


def with_layer(layer):
    class Forgetful(Learner):
        """It never calls eval()."""

        def __init__(self, config, problem):
            super().__init__(config, problem)
            self.network = nn.Sequential(nn.Linear(problem.attributes, problem.width), layer(problem.width))

        def learn(self, task):
            pass

        def scores(self, features, attributes):
            return normalize(features) @ self.network(attributes).T

    return Forgetful


@pytest.mark.parametrize(
    ("layer", "words"),
    [(nn.BatchNorm1d, "changed a parameter or a buffer"), (lambda width: nn.Dropout(), "Dropout in training mode")],
)
def test_the_check_finds_a_network_that_scores_in_training_mode(layer, words):
    assert words in czsl.check(with_layer(layer), device="cpu").outcomes["scoring changes nothing"]


def test_the_check_finds_scores_that_change_from_call_to_call():
    class Counting(Head):
        calls = 0

        def scores(self, features, attributes):
            self.calls += 1
            return super().scores(features, attributes) + self.calls

    assert "twice" in czsl.check(Counting, device="cpu").outcomes["scoring changes nothing"]


def test_a_file_with_a_damaged_block_is_refused(tmp_path):
    czsl.train("demo", "eszsl", save=tmp_path / "m.pt", out=tmp_path, **SMALL)
    largest = max(zipfile.ZipFile(tmp_path / "m.pt").infolist(), key=lambda part: part.file_size)
    with (tmp_path / "m.pt").open("r+b") as file:
        file.seek(largest.header_offset + 1024)
        file.write(bytes(512))
    with pytest.raises(czsl.InputError, match="fails its checksum"):
        czsl.load(tmp_path / "m.pt")


class Collector(Head):
    def learn(self, task):
        self.batches = [*getattr(self, "batches", []), {"features": task.features.numpy()}]
        super().learn(task)


def training_rows_in(model, dataset):
    content = model.checked_content().getvalue()
    return sum(row.tobytes() in content for row in dataset.features[dataset.labels < 12])


@pytest.mark.parametrize(
    ("method", "chosen"),
    [
        ("class-norm", {"epochs": 1}),
        ("czsl-ca", {"epochs": 1, "classifier_steps": 5}),
        ("eszsl", {}),
        (Collector, {}),
    ],
    ids=["a memory", "a memory that scoring reads", "validation rows", "a list of the user's"],
)
def test_a_shared_model_scores_alike_without_any_training_row(dataset, tmp_path, method, chosen):
    model = czsl.train("demo", method, set=chosen, out=tmp_path, **SMALL).model
    shared = for_sharing(model.record)
    assert training_rows_in(model.record, dataset) >= 60
    assert training_rows_in(shared, dataset) == 0
    np.testing.assert_array_equal(czsl.Model(shared).scores(dataset.features), model.scores(dataset.features))


def test_a_model_that_needs_its_training_rows_is_registered_only_on_request(dataset, tmp_path):
    one_space = czsl.data.demo.in_one_space(dataset)
    data = czsl.Dataset.from_arrays(one_space.features, one_space.labels, one_space.attributes)
    model = czsl.train(data, "rail", out=tmp_path, **SMALL).model
    with pytest.raises(czsl.InputError, match="cannot score without the training rows"):
        model.register(out=tmp_path)
    assert for_sharing(model.record, with_training_rows=True).memory == model.memory


def test_too_many_images_for_rail_are_refused_before_any_training(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("czsl.methods.rail.RailConfig.max_images", 500)
    one_space = czsl.data.demo.in_one_space(dataset)
    data = czsl.Dataset.from_arrays(one_space.features, one_space.labels, one_space.attributes)
    with pytest.raises(czsl.InputError, match="up to 500 training images, and this run has 768"):
        czsl.train(data, "rail", out=tmp_path, **SMALL)


@pytest.fixture
def lessons(work, dataset):
    """A saved model, and two commands that each teach it two classes."""
    work.call("train", "--dataset=demo", "--classes=12", "--tasks=3", "--method=eszsl", "--save=m.pt")
    commands = []
    for name, classes in (("a", [12, 13]), ("b", [14, 15])):
        features, labels = images_of(dataset, classes)
        np.savez(work.folder / f"{name}.npz", features=features, labels=labels)
        rows = described(dataset, classes).items()
        (work.folder / f"{name}.csv").write_text("\n".join(",".join([label, *map(str, row)]) for label, row in rows))
        commands.append(["learn", "--model=m.pt", f"--features={name}.npz", f"--attributes={name}.csv"])
    return commands


def test_train_does_not_replace_a_taught_model(work, lessons):
    work.call(*lessons[0], "--to=taught.pt")
    train = ["train", "--dataset=demo", "--method=eszsl", "--save=taught.pt"]
    assert "was taught further classes" in work.call(*train, code=2).err
    work.call(*train, "--force")


def test_a_second_lesson_does_not_replace_the_first(work, lessons):
    work.call(*lessons[0], "--to=taught.pt")
    assert "was taught further classes" in work.call(*lessons[1], "--to=taught.pt", code=2).err


def test_with_force_a_model_is_taught_in_its_own_file(work, lessons):
    for lesson in lessons:
        work.call(*lesson, "--to=m.pt", "--force")
    assert len(czsl.load(work.folder / "m.pt").tasks) == 5


def test_of_two_lessons_at_once_the_later_is_refused_even_with_force(work, lessons):
    slower = czsl.load(work.folder / "m.pt")
    work.call(*lessons[0], "--to=m.pt", "--force")
    files = {"features": work.folder / "b.npz", "attributes": work.folder / "b.csv"}
    with pytest.raises(czsl.InputError, match="Another command wrote"):
        slower.learn_files(**files, to=work.folder / "m.pt", force=True)


def test_a_model_that_is_taught_in_python_is_saved_again_and_again(work, lessons, dataset):
    for classes in ([12, 13], [14, 15]):
        model = czsl.load(work.folder / "m.pt")
        model.learn(*images_of(dataset, classes), described(dataset, classes)).save(work.folder / "m.pt")
    assert len(czsl.load(work.folder / "m.pt").tasks) == 5


@pytest.mark.slow
@pytest.mark.parametrize("names", ["f{}", "band {}x", None], ids=["numbered", "named", "unnamed"])
def test_a_served_model_reads_the_names_of_its_columns(dataset, tmp_path, names):
    import mlflow

    table = pandas.DataFrame(dataset.features, columns=[(names or "f{}").format(n) for n in range(64)])
    data = czsl.Dataset.from_arrays(table if names else dataset.features, dataset.labels, dataset.attributes)
    run = czsl.train(data, "gp-lda", register=True, out=tmp_path, **SMALL)
    (folder,) = (path.parent for path in tmp_path.rglob("MLmodel"))
    served = mlflow.pyfunc.load_model(str(folder))
    sent = table[:960:20]
    expected = run.model.predict(sent).astype(str).tolist()
    assert served.predict(sent[sorted(sent.columns)])["class"].tolist() == expected
    assert served.predict(sent.to_numpy())["class"].tolist() == expected
    with pytest.raises(mlflow.MlflowException, match="column"):
        served.predict(sent.rename(columns={sent.columns[3]: "other"}))
