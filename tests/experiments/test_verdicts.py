"""Whether a comparison's verdict holds: its level, its terms, and what it refuses to judge."""

import zlib
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import czsl
from czsl.api.arguments import Arguments
from czsl.api.comparing import ExperimentRequest
from czsl.api.keywords import COMPARE
from czsl.hpo.space import Range
from czsl.methods import ClassNorm, Config, Icgzsl, IcgzslConfig, Learner, option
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


def rugged(data, out, landscapes, bonus=0.0, **flags):
    rows = [{"method": Rugged, "set": {"landscape": n, "bonus": bonus * (n % 2)}} for n in landscapes]
    options = {"trials": 3, "tasks": 2, "set": {"seen_offset": 0}, "in_process": True, "out": out, **flags}
    return czsl.compare(data, rows, no_mlflow=True, **options).to_dict()["rows"]


@pytest.mark.slow
def test_equal_methods_are_told_apart_in_at_most_one_comparison_in_twenty(separable, tmp_path):
    """With one search a method, whose selected config all seeds share, most of these comparisons claim a difference."""
    count = 100
    found = [rugged(separable, tmp_path / str(n), (2 * n, 2 * n + 1), seed=n)[1] for n in range(count)]
    assert sum(row["difference"]["low"] is not None for row in found) > 0.9 * count  # not by withholding verdicts
    assert sum(czsl.load(tmp_path / str(n)).studies.pruned.sum() for n in range(3)) > 5
    assert sum(row["distinguishable"] for row in found) <= 9  # at the 5% level, more has a chance of 3%


@pytest.mark.slow
def test_a_real_gap_is_found(separable, tmp_path):
    found = [rugged(separable, tmp_path / str(n), (2 * n, 2 * n + 1), bonus=0.15, seed=n)[1] for n in range(6)]
    assert [row["verdict"] for row in found].count("better") >= 4


def slots(*methods, **flags):
    return ExperimentRequest.of("compare", Arguments(COMPARE, {"dataset": "demo", "method": methods, **flags})).plan


def test_each_repeat_has_its_own_search_and_the_defaults_cost_what_one_search_does():
    first, _ = slots("icgzsl", "eszsl")
    assert len({spec.seed for spec in first.study_specs}) == 5
    assert [spec.seed for spec in first.study_specs] == [recipe.seed for recipe in first.recipes]
    assert (first.study_specs[0].space_name, first.cell.selection) == (
        "icgzsl-focused",
        "best val mHA of 16 trials with pruning, on stream",
    )


@pytest.mark.parametrize(
    ("flags", "trials"), [({"tasks": 8}, 24), ({"setting": "offline"}, 8), ({"pruner": "none"}, 8)]
)
def test_what_pruning_saves_is_spent_on_trials(flags, trials):
    assert f" of {trials} trials" in slots("icgzsl", "eszsl", **flags)[1].cell.selection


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
    assert (base["lr_d"], "R" in base) == (Range(1e-3, 2e-3), True)
    assert ({*small} ^ {*base}, "R" in other) == ({"own", "buffer_size"}, False)
    assert "R" not in slots("icgzsl R=2", Same)[0].study_specs[0].space


def test_an_unchanged_subclass_ties_with_its_base(tmp_path):
    class Same(ClassNorm):
        search_space = {"batch_size": {"low": 8, "high": 64}}  # noqa: RUF012

    found = czsl.compare("demo", ["class-norm", Same], quick=True, seeds=3, set={"epochs": 1}, out=tmp_path, **SMALL)
    assert found.to_dict()["rows"][1]["verdict"] == "identical"
    assert "not fit for a paper" in str(found)
    assert "covers which configuration a search finds" in str(found)
    assert "holds fixed the classes, the split of their images and the class order" in str(found)
    assert czsl.load(tmp_path).study(method="class-norm").best.params == found.record.cells[0].best_params


def test_a_method_with_nothing_to_tune_takes_part_as_it_is():
    class Plain(Learner):
        learn, scores = Rugged.learn, Rugged.scores

    for planned in slots(Plain, "eszsl alpha=1 lambda_a=1"):
        assert (planned.study_specs, len(planned.recipes), planned.cell.selection.endswith("nothing to tune")) == (
            (),
            5,
            True,
        )


def experiment(work, text, *flags):
    (work.folder / "e.yaml").write_text(f"datasets: [demo]\nclasses: 18\ntasks: 3\nseeds: 3\n{text}")
    return work.call("experiment", "e.yaml", "--in-process", "--json", *flags)


def test_a_file_calibrates_its_rows_alike_and_a_mix_gets_no_verdict(work):
    rows = "rows: [eszsl, {method: class-norm, set: {epochs: 2}}, {method: gp-lda, set: {seen_offset: 0}}]"
    found = experiment(work, rows)
    _, alike, mixed = found.json["rows"]
    assert (alike["set"]["seen_offset"], alike["difference"]["level"]) == ("past", 0.95)
    assert (mixed["verdict"], mixed["difference"]["low"]) == ("no verdict: calibrated differently", None)
    assert " *" not in found.err


def test_only_the_contrasts_that_were_asked_for_are_made_and_corrected_for(work, dataset):
    rows = "rows: [eszsl, gp-lda, {method: gp-lda, label: wide, set: {width: 0.29}, against: GP-LDA}]"
    first, second, third = experiment(work, rows).json["rows"]
    assert (first["difference"], second["difference"]) == (None, None)
    assert (third["difference"]["baseline"], third["difference"]["level"]) == ("gp-lda", 0.95)

    write_xlsa(work.folder / "twin", dataset)
    found = experiment(work, rows, "--against", "eszsl", "--margin", 2, "--dataset", "demo,./twin").json
    assert [(row["difference"] or {}).get("baseline") for row in found["rows"]] == [None, "eszsl", "gp-lda"] * 2
    assert (found["rows"][2]["no_worse"], found["rows"][2]["difference"]["level"]) == (True, 1 - 0.05 / 4)
    assert experiment(work, rows, "--against", "gp-lda", "--margin", 2).json["rows"][0]["no_worse"] is False
    # The same images twice are no more evidence than once.
    single = experiment(work, rows, "--against", "eszsl", "--margin", 2).json["rows"][1]["difference"]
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
    assert (found.json["rows"][1]["difference"]["low"], found.json["on"]) == (None, "val")
    assert "too few repeats for a useful interval" in found.err


def test_a_sweep_on_test_images_marks_no_best_row(tmp_path):
    for on, marked in (("val", True), ("test", False)):
        found = czsl.sweep("demo", "eszsl", vary={"alpha": [1, 1000]}, on=on, seeds=2, out=tmp_path, **SMALL)
        assert (" *" in str(found)) == marked
