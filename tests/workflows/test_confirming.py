import csv
from dataclasses import replace
from statistics import fmean

import pytest

import czsl
from czsl.methods.eszsl import EszslConfig
from czsl.storage.runs import Store, read_run

SPACE = {"alpha": {"low": 1, "high": 200, "log": True}, "seen_offset": {"choices": [0, "past"]}}


@pytest.fixture
def search(tmp_path_factory, monkeypatch):
    """Of ESZSL as it was published, without calibration."""
    monkeypatch.setattr(EszslConfig, "published", classmethod(lambda *_: {"seen_offset": 0.0}))
    out = tmp_path_factory.mktemp("confirming")

    def search(trials, **flags):
        return czsl.search(
            "demo", "eszsl", space=SPACE, trials=trials, in_process=True, no_mlflow=True, out=out, **flags
        )

    return search


def rows(page):
    with (page.parent / "static.csv").open(encoding="utf-8-sig") as file:
        return [(row["Selection"][:7], row["Marks"]) for row in csv.DictReader(file)]


@pytest.mark.slow
def test_a_calibrated_picks_gain_comes_in_two_parts_and_goes_out_of_date_with_more_trials(search, tmp_path, caplog):
    study = search(6, confirm=True, seeds=1, test_seeds=4)
    confirmation = study.confirmation
    parts = confirmation.calibration

    def score(offset, **flags):
        return czsl.train("demo", "eszsl", set={"seen_offset": offset}, out=tmp_path, **flags).metrics["mHA"]

    plain = score(0)
    calibrated = fmean(score("past", validation_seed=seed) for seed in confirmation.record.test_seeds)
    assert parts.gain_from_calibration.mean == pytest.approx(calibrated - plain)
    assert parts.gain_from_tuning.mean == pytest.approx(confirmation.test["mHA"].mean - calibrated)
    assert confirmation.gain.mean == pytest.approx(confirmation.test["mHA"].mean - plain)
    assert calibrated > plain + 10
    assert f"calibrating the default alone gives {parts.gain_from_calibration}" in confirmation.verdict
    assert "default (calibrated)" in str(confirmation)
    assert "default (not calibrated)" in str(study)
    assert "default (calibrated like the best)" in str(study)
    assert rows(study.report(tmp_path)) == [
        ("default", "inductive"),
        ("default", "inductive, calibrated"),
        ("tuned f", "inductive, calibrated, tested"),
    ]
    assert "confirmed" in study.best.marks
    assert confirmation.gain.low > 0
    assert not (parts.gain_from_tuning.low > 0)
    assert study.record.best().outcome == "no gain"  # which is what MLflow shows

    note = search(8).export().config["result"]
    assert note["marks"][-1] == "out of date"
    assert note["trials_confirmed"] == 6
    assert note["trials"] == 8
    assert "covered 6 trials, and the study now has 8" in note["verdict"]
    assert "out of date" in caplog.text
    assert rows(study.report(tmp_path))[-1][1] == "inductive, calibrated, out of date"

    next(study.record.out.glob(f"results/{study.record.confirmation().runs['winner'][0]}.npz")).write_bytes(b"")
    assert len(rows(study.report(tmp_path))) == 2
    assert "confirmed" in study.confirm(seeds=1, test_seeds=4).config["result"]["marks"]
    assert len(rows(study.report(tmp_path))) == 3


def test_the_test_runs_keep_the_validation_images_that_the_user_fixed(tmp_path):
    flags = {"shots": 8, "validation_seed": 7, "out": tmp_path}
    study = czsl.search("demo", "eszsl", trials=1, in_process=True, no_mlflow=True, **flags)
    confirmation = study.confirm(seeds=1, test_seeds=2, in_process=True, no_mlflow=True)
    alone = czsl.train("demo", "eszsl", set={"seen_offset": "past"}, **flags)
    assert confirmation.test["mHA"].mean == pytest.approx(alone.metrics["mHA"])


@pytest.mark.parametrize("validation_seed", [None, 5])
def test_a_test_run_that_an_earlier_rule_stored_is_labelled_with_the_confirmations_rule(search, validation_seed):
    options = {"confirm": True, "top": 1, "seeds": 1, "test_seeds": 2, "validation_seed": validation_seed}
    record = search(1, set={"seen_offset": "past"}, classes=12, tasks=3, **options).record
    confirmation = record.confirmation()
    store = Store(record.out)
    for run in confirmation.runs["winner"]:
        result = read_run(store.path(run))
        store.save(run, replace(result, recipe=replace(result.recipe, pooled_tasks=1)))
    results = record.confirmation_runs(confirmation, "winner")
    assert [result.recipe.pooled_tasks for result in results] == [3, 3]


def test_the_test_seeds_of_a_comparisons_search_draw_their_own_validation_images(tmp_path):
    small = {"classes": 12, "tasks": 3, "in_process": True, "no_mlflow": True, "out": tmp_path}
    czsl.compare("demo", ["eszsl", "gp-lda"], trials=2, seeds=2, **small)
    study = czsl.load(tmp_path).study(method="eszsl")
    study.confirm(top=1, seeds=1, test_seeds=3, in_process=True, no_mlflow=True)
    confirmation = study.record.confirmation()
    runs = [read_run(Store(tmp_path).path(run)) for run in confirmation.runs["winner"]]
    assert [run.recipe.protocol.validation_seed for run in runs] == list(confirmation.test_seeds)
    assert "each seed had its own validation images" in confirmation.coverage
