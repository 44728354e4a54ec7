"""Whether a comparison's verdict holds: its level, its terms, and what it refuses to judge."""

import zlib
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import czsl
from czsl.hpo.space import Range
from czsl.methods import ClassNorm, Config, Icgzsl, IcgzslConfig, Learner, option
from czsl.request import CompareRequest
from czsl.workflows.experiment.cells import plan_experiment
from czsl.workflows.experiment.from_request import comparison_spec
from tests.builders import write_xlsa

SMALL = {"classes": 18, "tasks": 3, "in_process": True, "no_mlflow": True}


@dataclass(frozen=True)
class RuggedConfig(Config):
    x: float = option(0.5, "its accuracy is an arbitrary function of this")
    landscape: int = option(0, "which function")
    bonus: float = option(0.0, "added to its accuracy")


class Rugged(Learner):
    """Every landscape is as good as any other, but what a short search finds in one is random."""

    config_class = RuggedConfig
    search_space = {"x": {"low": 0, "high": 1}}  # noqa: RUF012

    def learn(self, task):
        pass

    def scores(self, features, attributes):
        config = self.config
        height = np.random.RandomState(zlib.crc32(f"{config.landscape} {config.x}".encode())).rand()
        accuracy = config.bonus + (0.1 if config.x == 0.5 else 0.4 + 0.2 * height)
        return features @ attributes.T * torch.where(torch.rand(len(features), 1) < accuracy, 1, -1)


@pytest.fixture(scope="module")
def separable():
    labels = np.arange(4000) % 4
    noise = np.random.RandomState(0).rand(4000, 4) / 100  # equal rows would count as one
    return czsl.Dataset.from_arrays(np.eye(4)[labels] + noise, labels, np.eye(4))


@dataclass(frozen=True)
class NoisyConfig(Config):
    landscape: int = option(0, "which function of an image its errors are")


class Noisy(Learner):
    """It draws nothing and has nothing to tune. It favours the seen classes, so its score hangs on its offset."""

    config_class = NoisyConfig
    search_space = {}  # noqa: RUF012

    def learn(self, task):
        self.seen = len(task.attributes)

    def scores(self, features, attributes):
        phases = np.random.RandomState(self.config.landscape).rand(features.shape[1], len(attributes))
        noise = torch.special.ndtri((features.double() @ torch.tensor(1e6 * phases)).frac().clamp(1e-6, 1 - 1e-6))
        return features @ attributes.T + 0.5 * noise + 3 * (torch.arange(len(attributes)) < self.seen)


@pytest.fixture(scope="module")
def few_labelled():
    """Twelve classes with 20 images to learn and validate on, and 400 to test on."""
    labels = np.repeat(np.arange(12), 420)
    parts = np.tile(["train"] * 20 + ["test"] * 400, 12)
    noise = np.random.RandomState(0).rand(len(labels), 12) / 100
    return czsl.Dataset.from_arrays(np.eye(12)[labels] + noise, labels, np.eye(12), split=parts)


def compared(data, method, number, out, bonus=None, **options):
    """Compares two landscapes, and returns the second row. All but `options` is at czsl's defaults."""
    rows = [{"method": method, "set": {"landscape": 2 * number + side}} for side in (0, 1)]
    if bonus:
        rows[1]["set"]["bonus"] = bonus
    flags = {"tasks": 2, "seed": number, "split_seed": number, "in_process": True, "no_mlflow": True}
    return czsl.compare(data, rows, out=out / str(number), **flags, **options).to_dict()["rows"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "data", "options", "count", "most"),  # at the 5% level, more than `most` has a chance of under 5%
    [
        # The best of four trials varies more than the best of the default eight, so a shared search shows sooner.
        (Rugged, "separable", {"trials": 4}, 40, 4),
        (Noisy, "few_labelled", {}, 80, 7),
    ],
    ids=["the noise of a search", "the noise of an offset"],
)
def test_equal_methods_are_told_apart_in_at_most_one_comparison_in_twenty(
    request, tmp_path, method, data, options, count, most
):
    """Where repeats share one search, or one set of validation images, many of these comparisons claim a difference."""
    dataset = request.getfixturevalue(data)
    found = [compared(dataset, method, number, tmp_path, **options) for number in range(count)]
    assert sum(row["difference"]["low"] is not None for row in found) > 0.9 * count  # not by withholding verdicts
    assert sum(row["distinguishable"] for row in found) <= most


@pytest.mark.slow
def test_a_real_gap_is_found(separable, tmp_path):
    found = [compared(separable, Rugged, number, tmp_path, bonus=0.15) for number in range(4)]
    assert [row["verdict"] for row in found].count("better") >= 3


def slots(*methods, **flags):
    request = CompareRequest.of({"dataset": "demo", "method": methods, **flags})
    return plan_experiment(comparison_spec(request)).cells


def test_each_repeat_has_its_own_search_and_the_defaults_cost_what_one_search_does():
    first, _ = slots("icgzsl", "eszsl")
    assert len({spec.seed for spec in first.study_specs}) == 5
    assert [spec.seed for spec in first.study_specs] == [recipe.seed for recipe in first.recipes]
    assert first.study_specs[0].space_name == "icgzsl-focused"
    assert first.cell.selection == "best val mHA of 8 trials, on stream"


def test_a_variant_and_its_base_search_the_same_inherited_fields():
    @dataclass(frozen=True)
    class SmallConfig(IcgzslConfig):
        buffer_size: int = 200
        own: float = 1.0

    class Same(Icgzsl):
        search_space = {"lr_d": {"low": 1e-3, "high": 2e-3}, "R": {"low": 0, "high": 3}}  # noqa: RUF012

    class Small(Icgzsl):
        config_class, search_space = SmallConfig, {"own": {"low": 0, "high": 2}}

    base, same, small, other = (planned.study_specs[0].space for planned in slots("icgzsl", Same, Small, "class-norm"))
    assert [*base.items()] == [*same.items()]
    assert base["lr_d"] == Range(1e-3, 2e-3)
    assert "R" in base
    assert {*small} ^ {*base} == {"own", "buffer_size"}
    assert "R" not in other
    assert "R" not in slots("icgzsl R=2", Same)[0].study_specs[0].space


def test_an_unchanged_subclass_ties_with_its_base(tmp_path):
    class Same(ClassNorm):
        search_space = {"batch_size": {"low": 8, "high": 64}}  # noqa: RUF012

    found = czsl.compare("demo", ["class-norm", Same], quick=True, seeds=3, set={"epochs": 1}, out=tmp_path, **SMALL)
    assert found.to_dict()["rows"][1]["verdict"] == "identical"
    assert "not fit for a paper" in str(found)
    assert "covers which configuration a search finds" in str(found)
    assert "holds fixed the classes, which images are test images and the class order" in str(found)
    assert czsl.load(tmp_path).study(method="class-norm").best.params in found.to_dict()["rows"][0]["picks"]


def test_a_method_with_nothing_to_tune_takes_part_as_it_is():
    class Plain(Learner):
        learn, scores = Rugged.learn, Rugged.scores

    for planned in slots(Plain, "eszsl alpha=1 lambda_a=1"):
        assert planned.study_specs == ()
        assert len(planned.recipes) == 5
        assert planned.cell.selection.endswith("nothing to tune")


def experiment(work, text, *flags):
    (work.folder / "e.yaml").write_text(f"datasets: [demo]\nclasses: 18\ntasks: 3\nseeds: 3\n{text}")
    return work.call("experiment", "e.yaml", "--in-process", "--json", *flags)


def test_a_file_calibrates_its_rows_alike_and_a_mix_gets_no_verdict(work):
    rows = "rows: [eszsl, {method: class-norm, set: {epochs: 2}}, {method: gp-lda, set: {seen_offset: 0}}]"
    found = experiment(work, rows)
    _, alike, mixed = found.json["rows"]
    assert "offset" in alike["selection"]
    assert alike["difference"]["level"] == 0.95
    assert mixed["verdict"] == "no verdict: calibrated differently"
    assert mixed["difference"]["low"] is None
    assert " *" not in found.err


def test_only_the_contrasts_that_were_asked_for_are_made_and_corrected_for(work, dataset):
    rows = "rows: [eszsl, gp-lda, {method: gp-lda, label: wide, set: {width: 0.29}, against: GP-LDA}]"
    first, second, third = experiment(work, rows).json["rows"]
    assert first["difference"] is None
    assert second["difference"] is None
    assert third["difference"]["baseline"] == "gp-lda"
    assert third["difference"]["level"] == 0.95

    write_xlsa(work.folder / "twin", dataset)
    found = experiment(work, rows, "--against", "eszsl", "--margin", 5, "--dataset", "demo,./twin").json
    assert [(row["difference"] or {}).get("baseline") for row in found["rows"]] == [None, "eszsl", "gp-lda"] * 2
    assert found["rows"][2]["no_worse"]
    assert found["rows"][2]["difference"]["level"] == 1 - 0.05 / 4
    assert experiment(work, rows, "--against", "gp-lda", "--margin", 2).json["rows"][0]["no_worse"] is False
    # The same images twice are no more evidence than once.
    single = experiment(work, rows, "--against", "eszsl", "--margin", 5).json["rows"][1]["difference"]
    assert found["overall"][0]["difference"] == pytest.approx(single)


def test_two_repeats_of_a_random_method_give_no_interval(work):
    found = work.call(
        "sweep",
        "--dataset=demo",
        "--method=scripted:Scripted",
        "--vary=x=0.5,0.51",
        "--seeds=2",
        "--in-process",
        "--json",
    )
    assert found.json["rows"][1]["difference"]["low"] is None
    assert found.json["on"] == "val"
    assert "Give --seeds 5 or more" in found.err


def test_a_sweep_on_test_images_marks_no_best_row(tmp_path):
    for on, marked in (("val", True), ("test", False)):
        found = czsl.sweep("demo", "eszsl", vary={"alpha": [1, 1000]}, on=on, seeds=2, out=tmp_path, **SMALL)
        assert (" *" in str(found)) == marked
