"""What every registered method must do."""

from collections import deque
from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from czsl.hpo.space_file import SPACES, WrittenSpace
from czsl.methods.loader.method import Method
from czsl.methods.registry import METHODS, learner_class
from czsl.training.contract import Contract
from czsl.training.model import TrainedModel
from tests.builders import new_run, same_state, through_a_file

VARIANTS = [
    *("icgzsl hallucination=dictionary", "icgzsl hallucination=unseen", "icgzsl memory=generative"),
    *(
        "icgzsl generator=false",
        "icgzsl lambda_i=0 lambda_c=0",
        "icgzsl walk_centres=4 precision=bf16",
        "icgzsl buffer_size=10",
    ),
    *(f"class-norm retention={kind} buffer_size=50" for kind in ("none", "agem", "ewc", "mas")),
    *("class-norm memory=generative", "czsl-ca memory=ring sampling=textbook", "czsl-ca memory=generative"),
    *("czsl-cv memory=mean-of-features", "gazsl inductive_loss=creativity text=true", "gazsl inductive_loss=grw"),
    *("lsrgan inductive_loss=creativity", "lsrgan inductive_loss=grw"),
]
VARIANT_BUDGETS = {"gazsl": {"steps": 80}, "lsrgan": {"epochs": 4}, "czsl-cv": {"epochs": 5}}
SHORT = {"epochs": 2, "steps": 10, "classifier_steps": 10, "generated_per_class": 20}


def whole_state(value):
    """Returns everything that a learner holds. It shares no code with saving, so it sees what saving leaves out."""
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, torch.nn.Module):
        return value.state_dict()
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple | deque):
        return [whole_state(item) for item in value]
    if isinstance(value, dict):
        return {key: whole_state(item) for key, item in value.items()}
    if hasattr(value, "__dict__"):
        return {name: whole_state(part) for name, part in vars(value).items() if name != "problem"}
    return value


@pytest.mark.parametrize("container", [lambda x: [x], lambda x: {"rows": (x,)}], ids=["list", "dict"])
def test_learners_that_differ_only_inside_a_container_have_different_states(dataset, container):
    first = new_run(dataset, "eszsl").learner
    second = new_run(dataset, "eszsl").learner
    first.kept = container(torch.zeros(2))
    second.kept = container(torch.ones(2))
    assert not same_state(whole_state(first), whole_state(second))


@pytest.fixture(params=[*METHODS, *(pytest.param(variant, marks=pytest.mark.slow) for variant in VARIANTS)])
def start(request, dataset):
    method, *assignments = request.param.split()
    names = {field.name for field in fields(learner_class(method).config_class)}

    def start(data=dataset, **options):
        budget = {name: value for name, value in SHORT.items() if name in names}
        return new_run(data, method, **budget, **dict(text.split("=") for text in assignments), **options)

    return start


@pytest.mark.slow
@pytest.mark.parametrize("line", [*METHODS, *VARIANTS])
def test_it_learns_from_attributes_within_its_memory(line, monkeypatch):
    method, *assignments = line.split()
    chosen = dict(text.split("=") for text in assignments)
    if chosen:  # a variant gets a cheaper check; the methods themselves get the check of `czsl check`
        monkeypatch.setattr("czsl.training.contract.SHUFFLES", 1)
        chosen |= VARIANT_BUDGETS.get(method, {})
    contract = Contract(Method.of(method), chosen)
    contract.shapes()
    assert contract.learns_from_attributes() is None
    assert contract.independent_images() is None
    run = contract.run
    result, config, classes = run.result().at_offset("auto"), run.config, len(run.stream.attributes)
    assert result.metrics["mHA"] > 2 * 100 / classes
    if config.capacity(classes):
        assert 0 < result.memory <= config.capacity(classes)
    else:  # a closed-form method's scatter matrix, or every image
        assert result.memory in (0, 33, len(run.stream.train.labels) * (method in ("lsrgan", "rail")))


def test_the_seed_decides_the_result_even_across_a_checkpoint_or_a_saved_model(start, tmp_path):
    unbroken, broken = start(), start()
    unbroken.finish()
    while not broken.finished:
        broken.step()
        state, broken = through_a_file(broken.snapshot().state), start()
        broken.restore(state)
    assert np.array_equal(broken.evaluation.gaps, unbroken.evaluation.gaps)
    assert same_state(whole_state(broken.learner), whole_state(unbroken.learner))
    assert broken.result().logs == unbroken.result().logs
    assert bool(unbroken.result().logs) == hasattr(unbroken.config, "precision")  # all but the closed-form ones

    TrainedModel.of(unbroken).save(tmp_path / "model.pt")
    stream, result = unbroken.stream, unbroken.result()
    (scores,) = TrainedModel.load(tmp_path / "model.pt").scores(
        stream.held_out.features, stream.class_names, stream.attributes
    )
    hits = result.evaluation.hits(stream.schedule.tasks - 1, result.offset)
    assert np.array_equal(scores.argmax(axis=1) == stream.held_out.labels, hits)


@pytest.mark.slow
@pytest.mark.parametrize("start", METHODS, indirect=True)
def test_the_seed_decides_the_result_on_two_threads(start, dataset):
    wide = replace(dataset, features=np.tile(dataset.features, 16))  # torch shares only large sums between threads
    first, second = start(wide, threads=2), start(wide, threads=2)
    assert np.array_equal(first.finish().evaluation.gaps, second.finish().evaluation.gaps)
    assert same_state(whole_state(first.learner), whole_state(second.learner))


def test_an_inductive_method_learns_nothing_from_unseen_attributes(start):
    plain, scrambled = start(), start()
    attributes = scrambled.stream.attributes.copy()
    unseen = scrambled.stream.schedule.unseen_classes(0)
    attributes[unseen] = np.random.RandomState(0).rand(*attributes[unseen].shape)
    scrambled.stream = replace(scrambled.stream, attributes=attributes)
    plain.step()
    scrambled.step()
    if plain.config.transductive:
        assert len(plain.task(0).unseen_attributes) == unseen.stop - unseen.start
    else:
        assert same_state(whole_state(plain.learner), whole_state(scrambled.learner))
        seen = plain.stream.held_out.rows(plain.stream.schedule.seen_classes(0))
        # RAIL asks zero-shot, among all candidates, whether to use what it has learnt.
        assert plain.recipe.method.name == "rail" or np.array_equal(
            plain.evaluation.leads[0, seen], scrambled.evaluation.leads[0, seen]
        )


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_it_takes_signed_features_of_any_width_in_every_setting(method, dataset):
    features = (dataset.features - dataset.features.mean(axis=0)) @ np.random.RandomState(0).randn(64, 77) / 6
    signed, config = replace(dataset, features=features.astype(np.float32)), learner_class(method).config_class
    protocol = {"setting": "offline"} if config.only_setting else {"setting": "dynamic", "tasks": 2}
    run = new_run(signed, method, {**protocol, "classes": 24}, seen_offset="auto")
    assert run.finish().summary()["mHA"] > 2 * 100 / len(run.stream.attributes)
    budget = {name: value for name, value in SHORT.items() if hasattr(config, name)}
    assert (
        new_run(signed, method, {"setting": "offline"}, "test", seen_offset=0, **budget).finish().summary()["BWT"]
        is None
    )


@pytest.mark.parametrize("path", sorted(SPACES.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_search_space_fits_its_config_and_holds_its_default(path):
    config_class = learner_class(max((name for name in METHODS if path.stem.startswith(name)), key=len)).config_class
    for dataset in ("sun", "cub", "awa1", "awa2", "apy", "demo"):
        space, _ = WrittenSpace.of(path, Method("")).read(config_class, dataset, [])
        for quick in ({}, config_class.quick_start):
            default = config_class(**{**config_class.published(dataset, {}), **quick})
            assert all(
                dimension.nearest(getattr(default, name)) == getattr(default, name) for name, dimension in space.items()
            )
        assert space or path.stem == "zero-shot"


def test_every_method_file_is_registered():
    modules = {path.stem for path in (SPACES.parent / "czsl" / "methods").glob("*.py")} - {
        "__init__",
        "learner",
        "log",
        "registry",
    }
    assert {learner_class(name).__module__.removeprefix("czsl.methods.") for name in METHODS} == modules


def test_every_method_has_a_search_space():
    assert set(METHODS) <= {path.stem for path in SPACES.glob("*.yaml")}


@pytest.mark.parametrize("method", METHODS)
def test_a_record_and_its_config_agree_on_one_space(method):
    assert METHODS[method].needs_one_space == learner_class(method).config_class.needs_one_space


def test_every_method_has_a_colour_of_its_own():
    assert len({method.colour for method in METHODS.values()}) == len(METHODS)


def test_every_strongest_space_is_bundled():
    named = {method.strongest_space.name for method in METHODS.values() if method.strongest_space}
    assert named <= {path.stem for path in SPACES.glob("*.yaml")}


@pytest.mark.parametrize("method", ["czsl-ca", "seq-cada"])
@pytest.mark.parametrize(("name", "gain"), [("cub", 1), ("apy", 1), ("birds", 10)])
def test_the_aligned_vaes_take_a_benchmarks_attributes_as_published(method, name, gain):
    config_class = learner_class(method).config_class
    assert config_class(**config_class.published(name, {})).attribute_gain == gain
