"""The methods for images and names in one space, and the data that they need."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

import czsl
from czsl.data import demo
from czsl.ingest import texts
from czsl.methods import Problem, Task
from czsl.methods.prior_lda import PriorLda, PriorLdaConfig
from tests.builders import write_xlsa
from tests.methods.test_equations import fitted


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def squared_distances(left, right):
    return ((left[:, None] - right) ** 2).sum(axis=2)


def test_zero_shot_is_the_cosine(dataset):
    scores, _, _, stream = fitted(dataset, "zero-shot")
    np.testing.assert_allclose(scores, unit(stream.held_out.features) @ unit(stream.attributes).T, atol=1e-6)


def test_rail_equals_its_equations(dataset):
    scores, x, labels, stream = fitted(dataset, "rail", gamma=0.4, ridge=0.01, beta=0.7)
    x, images = unit(x), unit(stream.held_out.features)
    weights = np.linalg.inv(np.exp(-0.4 * squared_distances(x, x)) + 0.01 * np.eye(len(x))) @ np.eye(18)[labels]
    zero_shot = softmax(100 * images @ stream.attributes.T, axis=1)
    blended = 0.3 * zero_shot + 0.7 * np.exp(-0.4 * squared_distances(images, x)) @ weights
    seen = zero_shot.argmax(axis=1, keepdims=True) < 12
    assert 0 < seen.mean() < 1
    np.testing.assert_allclose(scores, np.where(seen, blended, zero_shot), atol=1e-4)


def literal_prior_lda(x, labels, names, images):
    x, images, seen = unit(x), unit(images), labels.max() + 1
    means = np.array([x[labels == c].mean(axis=0) for c in range(seen)])
    covariance, centre = np.cov((x - means[labels]).T), means.mean(axis=0)
    whiten = np.linalg.cholesky(np.linalg.inv(0.15 * covariance + 0.85 * np.trace(covariance) / 64 * np.eye(64)))
    prior, distances = 0.3 * (names - names[:seen].mean(axis=0)), squared_distances(names, names[:seen])
    kernel = np.exp(-0.5 * distances / distances[:seen][~np.eye(seen, dtype=bool)].mean())
    inverse = np.linalg.inv(kernel[:seen] + np.diag(3 / np.bincount(labels)))
    prototypes = prior + kernel @ inverse @ (means - centre - prior[:seen])
    variances = 1 - np.diag(kernel @ inverse @ kernel.T)
    return unit((images - centre) @ whiten) @ unit(prototypes @ whiten).T + 6 * images @ names.T + 0.35 * variances


def test_prior_lda_equals_one_fit_on_all_data(dataset):
    scores, x, labels, stream = fitted(dataset, "prior-lda")
    np.testing.assert_allclose(
        scores, literal_prior_lda(x, labels, stream.attributes, stream.held_out.features), atol=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_prior_lda_takes_a_classes_images_in_any_instalments(dataset, seed):
    random, data = np.random.RandomState(seed), demo.in_one_space(dataset)
    x, labels, names = data.features[:800], data.labels[:800], data.attributes[:14]
    first = (labels < 6) & (random.rand(800) < 0.3)
    learner = PriorLda(PriorLdaConfig(), Problem(64, 64, 14, 2))
    for number, (rows, seen) in enumerate(((first, 6), (~first, 10))):
        learner.learn(Task(number, *map(torch.tensor, (x[rows], labels[rows], names[:seen]))))
    scores = learner.scores(torch.tensor(x[::9]), torch.tensor(names))
    np.testing.assert_allclose(scores, literal_prior_lda(x.astype(float), labels, names, x[::9]), atol=1e-4)


@pytest.mark.parametrize("command", ["train", "search", "compare --method gp-lda"])
def test_other_data_is_refused_before_anything_runs(work, command):
    said = work.call(*command.split(), "--dataset", "demo", "--method", "rail", code=2).err
    assert all(words in said for words in ("64 wide", "descriptions 16", "czsl data extract"))
    assert not [*work.folder.glob("runs/studies/*")]


@pytest.fixture
def imported(work, dataset):
    names = [f"bird {chr(97 + number)}" for number in range(12)]
    np.save(work.folder / "x.npy", dataset.features[:960])
    (work.folder / "labels.txt").write_text("\n".join(np.array(names)[dataset.labels[:960]]))
    for file, data in (("names.csv", demo.in_one_space(dataset)), ("att.csv", dataset)):
        rows = zip(names, data.attributes, strict=False)
        (work.folder / file).write_text("\n".join(",".join([name, *map(str, row)]) for name, row in rows))
    return lambda *words, code=0: work.call(
        "data", "import", "--features=x.npy", "--labels=labels.txt", *words, code=code
    )


def compared_rows(work, methods):
    flags = ["--tasks=3", "--trials=0", "--seeds=1", "--in-process", "--json"]
    return work.call("compare", "--dataset=./birds", f"--method={methods}", *flags).json["rows"]


@pytest.fixture
def birds(imported):
    """The outcome of importing ./birds as data in one space."""
    return imported("--attributes=names.csv", "--one-space", "--to=birds")


def test_descriptions_of_another_width_cannot_be_declared_in_one_space(imported):
    assert "not in one space" in imported("--attributes=att.csv", "--one-space", "--to=wrong", code=2).err


def test_data_is_not_taken_to_be_in_one_space_unless_that_is_declared(work, imported):
    assert "prior-lda" not in imported("--attributes=names.csv", "--to=birds").out
    assert [row["label"] for row in compared_rows(work, "eszsl,gp-lda")] == ["eszsl", "gp-lda"]


def test_prior_lda_is_suggested_for_data_in_one_space(birds):
    assert "--method prior-lda" in birds.out


def test_a_single_method_in_one_space_is_compared_with_zero_shot(work, birds):
    assert [row["label"] for row in compared_rows(work, "prior-lda")] == ["zero-shot", "prior-lda"]


def test_a_comparison_in_one_space_gets_a_row_for_zero_shot_and_marks_every_row(work, birds):
    rows = compared_rows(work, "eszsl,gp-lda")
    assert [row["label"] for row in rows] == ["eszsl", "gp-lda", "zero-shot"]
    assert all("backbone has met these classes" in row["marks"] for row in rows)


def test_a_method_that_needs_one_space_refuses_scaled_features(work, birds):
    assert "--scale none" in work.call("train", "--dataset=./birds", "--method=rail", "--scale=standard", code=2).err


@pytest.fixture
def read(monkeypatch):
    """The texts that a stand-in for the text model has been given."""
    read = []

    def embed(given, model, device, whole=False):
        read.extend(given)
        return np.array([np.random.RandomState(sum(text.encode())).randn(64) for text in given])

    monkeypatch.setattr(texts, "embed", embed)
    return read


def test_a_prompt_without_a_place_for_the_name_is_refused(imported, read):
    assert "no place for a class's name" in imported("--prompt=a map", "--to=birds", code=2).err


def test_a_users_prompts_describe_the_classes_and_any_further_one(work, imported, read):
    imported("--prompt=a map of {}, from above.", "--prompt=the song of NAME", "--one-space", "--to=birds")
    assert read[0] == "a map of bird a, from above.\n\nthe song of bird a"
    work.call("train", "--dataset=./birds", "--method=prior-lda", "--tasks=3", "--save=m.pt")
    work.call("predict", "--model=m.pt", "--features=x.npy", "--class=Barn_Owl")
    assert read[-1] == "a map of barn owl, from above.\n\nthe song of barn owl"


def test_a_later_description_has_its_own_prompt_and_is_not_in_one_space(work, imported, read):
    imported("--prompt=a map of {}, from above.", "--one-space", "--to=birds")
    work.call("data", "describe", "./birds", "--as=rays", "--prompt=an X-ray of {}")
    assert read[-1] == "an X-ray of bird l"
    assert not czsl.load_dataset(work.folder / "birds", attributes="rays").about.one_space


def test_descriptions_from_another_model_are_refused_though_as_wide(tmp_path, dataset):
    from czsl.data.about import About
    from czsl.data.xlsa import about_variable

    about = About(text_model="words", only_text=True, features="res101", extractor="words")
    for name, noted in (("same", about), ("other", replace(about, extractor="pictures"))):
        write_xlsa(tmp_path / name, demo.in_one_space(dataset), **about_variable(noted))
    assert "backbone has met these classes" in czsl.train(tmp_path / "same", "eszsl", out=tmp_path).marks
    with pytest.raises(czsl.InputError, match="pictures embedded the images, and words the classes"):
        czsl.train(tmp_path / "other", "zero-shot", out=tmp_path)


@pytest.mark.parametrize(("name", "reference"), [("cub", 88.6), ("sun", 78.9)])
def test_zero_shot_has_the_reference_figure(tmp_path, real_data, name, reference):
    flags = {"data_root": real_data / "mini-siglip", "attributes": "names", "tasks": 5, "out": tmp_path}
    run = czsl.train(name, "zero-shot", **flags)
    assert run.metrics["mHA"] == pytest.approx(reference, abs=1)
    assert "backbone has met these classes" in run.marks
