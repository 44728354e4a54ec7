"""A comparison's defaults are fair to every row, and its captions say what its intervals cover."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import czsl
from czsl.methods import Config, Learner, option

QUIET = {"in_process": True, "no_mlflow": True}
SMALL = {"classes": 18, "tasks": 3, **QUIET}


@pytest.fixture(scope="module")
def one_hot():
    """Eight classes whose features name them, so that a method can be right as often as it likes."""
    labels = np.arange(1600) % 8
    noise = np.random.RandomState(0).rand(1600, 8) / 100
    return czsl.Dataset.from_arrays(np.eye(8)[labels] + noise, labels, np.eye(8))


@dataclass(frozen=True)
class SlowStarterConfig(Config):
    weight: float = option(0.0, "costs a little in the first task, and gains much in the later ones")


class SlowStarter(Learner):
    config_class = SlowStarterConfig
    search_space = {"weight": {"low": 0.0, "high": 1.0}}  # noqa: RUF012

    def learn(self, task):
        self.accuracy = 0.6 - 0.1 * self.config.weight if task.number == 0 else 0.4 + 0.5 * self.config.weight

    def scores(self, features, attributes):
        return features @ attributes.T * torch.where(torch.rand(len(features), 1) < self.accuracy, 1, -1)


def test_a_method_that_starts_slowly_is_not_pruned_into_losing(one_hot, tmp_path):
    rival = {"method": SlowStarter, "set": {"weight": 0.3}}
    found = czsl.compare(one_hot, [rival, SlowStarter], tasks=4, set={"seen_offset": 0}, out=tmp_path, **QUIET)
    assert czsl.load(tmp_path).studies.pruned.sum() == 0
    assert found.to_dict()["rows"][1]["verdict"] == "better"


def test_asha_prunes_a_comparison_that_asks_for_it(one_hot, tmp_path):
    rival = {"method": SlowStarter, "set": {"weight": 0.3}}
    czsl.compare(one_hot, [rival, SlowStarter], tasks=4, seeds=1, asha=True, out=tmp_path, **QUIET)
    assert czsl.load(tmp_path).studies.pruned.sum() > 0


@pytest.mark.parametrize("name", ["cub", "sun"])
@pytest.mark.parametrize("size", [{"classes": 30, "tasks": 3}, {"classes": 100, "tasks": 5}], ids=["30", "100"])
def test_the_default_row_of_zero_shot_keeps_its_uncalibrated_score(real_data, tmp_path, name, size):
    flags = {"data_root": real_data / "mini-siglip", "attributes": "names", "out": tmp_path, **size}
    rows = ["zero-shot", {"method": "zero-shot", "label": "again"}]
    default = czsl.compare(name, rows, **flags, **QUIET).rows.mHA[0]
    assert default == pytest.approx(czsl.train(name, "zero-shot", **flags).metrics["mHA"], abs=1)


def test_each_row_takes_the_offset_that_is_better_for_the_objective(tmp_path):
    flags = {"trials": 0, "seeds": 3, "out": tmp_path, **SMALL}
    for_harmonic = czsl.compare("demo", ["eszsl", "gp-lda"], **flags)
    for_seen = czsl.compare("demo", ["eszsl", "gp-lda"], objective="mSA", **flags)
    assert for_harmonic.to_dict()["rows"][0]["seen_offsets"] == ["past"] * 3
    assert for_seen.to_dict()["rows"][0]["seen_offsets"] == [0.0] * 3
    assert for_harmonic.rows.selection[0] == "defaults; offset past"
    assert for_seen.rows.selection[0] == "defaults; no offset"


def test_an_offset_that_is_given_holds_for_every_row(tmp_path):
    flags = {"trials": 0, "seeds": 2, "objective": "mSA", "set": {"seen_offset": "past"}, "out": tmp_path}
    rows = czsl.compare("demo", ["eszsl", "gp-lda"], **flags, **SMALL).to_dict()["rows"]
    assert [row["seen_offsets"] for row in rows] == [["past", "past"]] * 2


def validation_images(recipe):
    protocol = {name: value for name, value in recipe.protocol.to_dict().items() if value is not None}
    return tuple(czsl.load_split("demo", "val", **protocol).scored)


def test_each_repeat_has_its_own_validation_images_and_its_rows_share_them(tmp_path):
    found = czsl.compare("demo", ["eszsl", "gp-lda"], trials=1, seeds=3, out=tmp_path, **SMALL)
    first, second = ([validation_images(repeat.recipe) for repeat in cell.repeats] for cell in found.record.cells)
    assert first == second
    assert len(set(first)) == 3
    assert found.rows.mHA_std[0] > 0
    assert "covers which configuration a search finds, the solved seen offset" in str(found)


def test_every_repeat_is_tested_on_the_same_images(tmp_path):
    found = czsl.compare("demo", ["eszsl", "gp-lda"], trials=0, seeds=2, out=tmp_path, **SMALL)
    assert len({tuple(run.predictions.image) for run in found.runs}) == 1


def test_each_test_seed_of_a_confirmation_solves_its_offset_on_its_own_images(tmp_path):
    study = czsl.search("demo", "eszsl", trials=1, out=tmp_path, **SMALL)
    record = study.confirm(seeds=1, test_seeds=3).record
    assert len(set(record.offsets["winner"])) == 3
    assert "each seed had its own validation images" in record.coverage


def unseen_classes(comparison):
    return {frozenset(run.predictions.true[~run.predictions.seen]) for run in comparison.runs}


def test_orders_keep_the_unseen_classes_unless_others_are_asked_for(tmp_path):
    flags = {"setting": "dynamic", "tasks": 2, "orders": 3, "seeds": 1, "trials": 0, "out": tmp_path, **QUIET}
    reordered = czsl.compare("demo", ["eszsl", "gp-lda"], **flags)
    redrawn = czsl.compare("demo", ["eszsl", "gp-lda"], draw_roles=True, **flags)
    own = czsl.load_split("demo", setting="dynamic", tasks=2).unseen[-1]
    assert unseen_classes(reordered) == {frozenset(own)}
    assert len(unseen_classes(redrawn)) == 3


def test_a_metric_that_counts_by_image_gets_the_interval_of_one_that_counts_rows(tmp_path):
    def by_row(table):
        return float((table.true == table.predicted).sum())

    def by_image(table):
        right = table[table.true == table.predicted]
        return float(right.groupby("task").image.nunique().sum())

    flags = {"trials": 0, "seeds": 3, "metrics": [by_row, by_image], "out": tmp_path, **SMALL}
    own = czsl.compare("demo", ["eszsl", "gp-lda"], **flags).to_dict()["rows"][1]["own_differences"]
    assert own["by_image"] == own["by_row"]


def test_each_repeat_draws_its_own_shots(tmp_path):
    found = czsl.compare("demo", ["eszsl", "gp-lda"], shots=4, trials=0, seeds=3, out=tmp_path, **SMALL)
    assert len({run.metrics["top1"] for run in found.runs[:3]}) == 3
    assert "which images are the shots" in found.to_dict()["covers"]


@pytest.mark.parametrize("chosen", [{}, {"seen_offset": 0}])
def test_a_comparison_that_needs_no_validation_images_runs_with_one_shot(tmp_path, chosen):
    found = czsl.compare("demo", ["eszsl", "gp-lda"], shots=1, trials=0, seeds=3, set=chosen, out=tmp_path, **SMALL)
    assert [row["seen_offsets"] for row in found.to_dict()["rows"]] == [[0.0] * 3] * 2


def test_a_search_with_one_shot_is_refused_before_it_starts(tmp_path):
    with pytest.raises(czsl.InputError, match="no image is left for validation"):
        czsl.compare("demo", ["eszsl", "gp-lda"], shots=1, out=tmp_path, **SMALL)


def test_a_sweep_varies_the_shots(tmp_path):
    rows = czsl.sweep("demo", "gp-lda", vary={"shots": [1, 16]}, on="test", seeds=3, out=tmp_path, **SMALL).rows
    assert rows.mSA[1] > rows.mSA[0]


def test_a_sweep_of_one_key_at_a_time_has_a_row_for_each_value_and_a_curve_for_each_key(tmp_path):
    vary = {"ridge": [0.01, 0.1, 1], "width": [0.1, 1]}
    found = czsl.sweep("demo", "gp-lda", vary=vary, one_at_a_time=True, seeds=1, out=tmp_path, **SMALL)
    assert list(found.rows.label) == ["unchanged", "ridge=0.01", "ridge=0.1", "ridge=1", "width=0.1", "width=1"]
    assert [axes.get_xlabel() for axes in found.figures()["curve"].axes] == ["ridge", "width"]


EXPORTED = {
    "comparison": (czsl.compare, ["class-norm", "class-norm hidden=16"], {"trials": 0, "tasks": 3}),
    "tuned comparison": (czsl.compare, ["class-norm", "eszsl"], {"trials": 2, "quick": True, "tasks": 3}),
    "one at a time": (czsl.sweep, "class-norm", {"vary": {"hidden": [8, 16], "lr": [0.01]}, "one_at_a_time": True}),
    "sweep on test": (czsl.sweep, "class-norm", {"vary": {"hidden": [8, 16], "tasks": [2, 3]}, "on": "test"}),
}


@pytest.mark.parametrize("kind", EXPORTED)
def test_an_export_gives_its_table_and_its_document_again(tmp_path, kind):
    call, methods, flags = EXPORTED[kind]
    first = call("demo", methods, seeds=2, set={"epochs": 1}, classes=15, out=tmp_path / "first", **flags, **QUIET)
    again = czsl.experiment(first.export(tmp_path / "handover"), out=tmp_path / "again", **QUIET)
    assert again.to_dict()["findings"] == first.to_dict()["findings"]
    assert list(again.rows.label) == list(first.rows.label)
    assert list(again.rows.mHA) == list(first.rows.mHA)
    assert list(again.rows.selection) == list(first.rows.selection)
    assert again.notes == first.notes
    assert again.record.design == first.record.design


def test_an_exported_sweep_that_is_scored_on_test_images_names_no_winner(tmp_path):
    first = czsl.sweep("demo", "eszsl", vary={"alpha": [1, 1000]}, seeds=2, out=tmp_path / "first", **SMALL)
    again = czsl.experiment(first.export(tmp_path / "handover"), on="test", out=tmp_path / "again", **QUIET)
    assert " *" in str(first)
    assert " *" not in str(again)


def test_the_dry_run_and_the_table_advise_the_same_repeats(tmp_path):
    flags = {"trials": 0, "seeds": 2, "out": tmp_path, **SMALL}
    (advice,) = czsl.compare("demo", ["eszsl", "gp-lda"], dry_run=True, **flags).notes
    assert "Give `seeds=5`" in advice
    assert "Give --seeds 5" in " ".join(czsl.compare("demo", ["eszsl", "gp-lda"], **flags).notes)


def test_a_comparison_on_validation_images_runs_without_further_flags(work):
    found = work.call("compare", "--dataset=demo", "--method=eszsl,gp-lda", "--on=val", "--in-process", "--json").json
    assert found["on"] == "val"
    assert set(czsl.load(work.folder / "runs").runs["on"]) == {"val"}


def test_the_versions_of_a_method_that_test_images_have_scored_are_counted(work):
    flags = ["--dataset=demo", "--classes=12", "--tasks=3", "--trials=0", "--seeds=1", "--in-process"]
    compare = ["compare", *flags, "--method=eszsl,scripted.py:Scripted"]

    def edit(number):
        with (work.folder / "scripted.py").open("a") as file:
            file.write(f"VERSION = {number}\n")

    assert "versions of" not in work.call(*compare).out
    edit(2)
    assert "versions of" not in work.call(*compare, "--on=val").out
    edit(3)
    assert "2 versions of scripted:Scripted have now been scored on the test images" in work.call(*compare).out


def test_a_table_says_when_a_row_lost_trials(work):
    (work.folder / "space.yaml").write_text("x: {choices: [0.2, 0.5, 0.9]}\nfail_above: 0.6\n")
    flags = ["--dataset=demo", "--classes=12", "--tasks=3", "--trials=3", "--seeds=2", "--in-process"]
    said = work.call("compare", *flags, "--method=eszsl,scripted.py:Scripted", "--space=space.yaml").out
    assert "lost 2 of its 6 trials" in " ".join(said.split())


@pytest.mark.parametrize("trials", [0, 2])
def test_once_a_repeat_has_failed_the_other_repeats_of_its_row_are_skipped(work, trials):
    (work.folder / "space.yaml").write_text("x: {low: 0.4, high: 0.6}\n")
    flags = ["--dataset=demo", "--classes=12", "--tasks=3", f"--trials={trials}", "--in-process", "--space=space.yaml"]
    work.call("compare", *flags, "--method=eszsl", "--method=scripted.py:Scripted fail_above=0", code=1)
    assert len(work.events()) == max(1, trials)
