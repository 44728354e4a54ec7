"""Comparisons and sweeps, end to end."""

import csv
import shutil
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import czsl
from czsl.protocol.samples import paired_gain
from czsl.protocol.splits import hold_out
from tests.builders import write_xlsa
from tests.commands import Workspace

SMALL = ["--dataset", "demo", "--classes", 18, "--tasks", 3, "--in-process"]
LABEL = "=my_own & 100% <b>"


# One worker runs all the tests that read `compared` or `swept`, so that each experiment runs once.
shares_an_experiment = pytest.mark.xdist_group("experiments")


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """A comparison of two bundled methods, a user's method and a method that fails. Tests read it, or change a copy."""
    methods = ["--method", "eszsl,gp-lda", "--method", f"scripted.py:Scripted label='{LABEL}'", "--space", "space.yaml"]
    failing = ["--method", "learners.py:Faulty fault=typo space=lr.yaml"]
    with Workspace(tmp_path_factory.mktemp("compared"), with_mlflow=True) as work:
        (work.folder / "lr.yaml").write_text("lr: {low: 0.01, high: 0.1}\n")
        work.outcome = work.call("compare", *SMALL, *methods, *failing, "--trials", 3, "--seeds", 3, "--json", code=1)
        work.results = czsl.load(work.folder / "runs")
        yield work


@shares_an_experiment
def test_a_method_that_fails_fails_only_its_own_row(compared):
    rows = compared.outcome.json["rows"]
    assert [row["state"] for row in rows] == ["complete"] * 3 + ["failed"]
    assert "netwrok" in rows[3]["error"]
    assert rows[3]["metrics"] == {}


@shares_an_experiment
def test_every_row_is_calibrated_and_tested_alike(compared):
    for row in compared.outcome.json["rows"][:3]:
        assert "calibrated" in row["marks"]
        assert row["metrics"]["mHA"]["n"] == 3


@shares_an_experiment
def test_a_difference_is_from_the_first_row(compared):
    first, _, own, _ = compared.outcome.json["rows"]
    assert first["difference"] is None
    assert own["difference"]["mean"] == pytest.approx(own["metrics"]["mHA"]["mean"] - first["metrics"]["mHA"]["mean"])


@shares_an_experiment
def test_memory_that_is_not_declared_is_not_called_unequal(compared):
    found = compared.outcome.json
    assert found["rows"][2]["metrics"]["memory"] is None
    assert not any("Memory is unequal" in note for note in found["notes"])


@shares_an_experiment
def test_each_repeat_picks_the_best_trial_of_its_own_search(compared):
    repeats = compared.results.experiment("compare").record.cells[1].repeats
    for repeat, pick in zip(repeats, compared.outcome.json["rows"][1]["picks"], strict=True):
        trials = compared.results.study(repeat.study).trials
        assert len(trials) == 3
        assert pick["ridge"] == trials["ridge"][trials["value"].idxmax()]
    assert len({repeat.study for repeat in repeats}) == 3


@shares_an_experiment
def test_an_interval_rests_on_runs_that_are_paired_by_their_seed(compared):
    record = compared.results.experiment("compare").record
    baseline, other = (record.results(cell) for cell in record.cells[:2])
    assert [run.recipe.seed for run in baseline] == [run.recipe.seed for run in other]
    alone = paired_gain("mHA", [run.scored for run in other], [run.scored for run in baseline])
    assert compared.outcome.json["rows"][1]["difference"]["low"] <= alone.low + 1e-9  # Holm never narrows it


@shares_an_experiment
def test_mlflow_has_the_rows_of_a_comparison(compared):
    assert {run.data.tags.get("row") for run in compared.mlflow()[1]} >= {"eszsl", "gp-lda", LABEL}


@shares_an_experiment
def test_a_comparison_is_reported(compared):
    report = compared.results.report(metrics="mHA,BWT,top-1,time").parent
    table = report / "compare.csv"
    with table.open(encoding="utf-8-sig") as file:
        header, *lines = csv.reader(file)
    assert [title.rpartition(" ")[2] for title in header[1:9:2]] == ["mHA", "BWT", "top1", "seconds"]
    assert lines[2][0] == f"'{LABEL}"
    assert lines[3][1] == ""
    assert "\\textbf" in table.with_suffix(".tex").read_text()
    assert list(report.glob("figures/differences-*.pdf"))
    if shutil.which("pdflatex"):
        latex = subprocess.run(["pdflatex", "-halt-on-error", "tables"], cwd=report, input=b"", capture_output=True)
        assert latex.returncode == 0, latex.stdout


@shares_an_experiment
def test_removing_a_comparison_removes_its_rows_its_searches_and_its_runs(compared, work):
    shutil.copytree(compared.folder / "runs", work.folder / "runs")
    work.call("remove", compared.results.experiment("compare").record.id, "--yes")
    _, parents, trials = work.mlflow()
    assert parents + trials == []
    assert czsl.load(work.folder / "runs").runs.empty


@pytest.mark.slow
def test_other_test_images_change_no_pick_and_tuning_elsewhere_only_calibrates_on_the_target(dataset, tmp_path):
    _, test = hold_out(np.flatnonzero(dataset.labels < 18), dataset.labels, 0, "test")
    noisy = dataset.features.copy()
    noisy[test] = np.random.RandomState(0).rand(*noisy[test].shape)
    folders = [write_xlsa(tmp_path / "a", dataset), write_xlsa(tmp_path / "b", replace(dataset, features=noisy))]
    flags = {"classes": 18, "tasks": 3, "trials": 3, "seeds": 2, "in_process": True, "out": tmp_path / "runs"}
    flags["no_mlflow"] = True
    rows = czsl.compare(folders, ["eszsl", "gp-lda"], **flags).rows
    assert [*rows["set"][:2]] == [*rows["set"][2:]]
    assert rows["mHA"][1] > rows["mHA"][3] + 10

    other = write_xlsa(tmp_path / "c", replace(dataset, features=np.sqrt(np.abs(dataset.features))))
    moved = czsl.compare(other, ["eszsl", "gp-lda"], tune_on=folders[0], **flags).rows
    assert [*moved["set"]] == [*rows["set"][:2]]
    assert moved["selection"][0].startswith("best val mHA of 3 trials, on stream of a;")
    runs = czsl.load(tmp_path / "runs").runs
    assert sorted(runs["on"][runs["dataset"] == "c"]) == ["test"] * 4 + ["val"] * 4
    with pytest.raises(czsl.InputError, match="Name another dataset"):
        czsl.compare(other, ["eszsl", "gp-lda"], tune_on=other, **flags)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    vary = ["--method", "scripted:Scripted", "--vary", "X=0,0.9", "--vary", "split-seed=0,1"]
    with Workspace(tmp_path_factory.mktemp("swept")) as work:
        work.outcome = work.call("sweep", *SMALL, *vary, "--seeds", 2, "--orders", 4, "--on", "val", "--json")
        work.results = czsl.load(work.folder / "runs")
        yield work


@shares_an_experiment
def test_a_sweep_labels_its_rows_by_what_it_varies(swept):
    rows = swept.outcome.json["rows"]
    assert [row["label"] for row in rows] == [f"x={x} split_seed={seed}" for x in (0, 0.9) for seed in (0, 1)]
    assert rows[2]["set"] == {"x": 0.9, "split_seed": 0}


@shares_an_experiment
def test_a_sweep_compares_its_rows_over_every_order_and_seed(swept):
    row = swept.outcome.json["rows"][2]
    assert set(swept.results.runs["order_seed"]) == {1, 2, 3, 4}
    assert row["metrics"]["mHA"]["n"] == 8
    assert row["difference"]["low"] < row["difference"]["mean"] < -10


@shares_an_experiment
def test_a_sweep_on_validation_images_scores_no_others_and_says_so(swept):
    assert set(swept.results.runs["on"]) == {"val"}
    assert "Scored on validation images" in swept.outcome.err


@shares_an_experiment
def test_a_sweep_makes_no_study(swept):
    assert swept.results.studies.empty


@shares_an_experiment
def test_the_report_of_a_sweep_has_its_curves(swept):
    assert list(swept.results.report(method="Scripted").parent.glob("figures/curve-*.svg"))


@pytest.mark.slow
def test_a_sweep_that_is_killed_trains_nothing_twice_on_either_executor(work):
    words = ["sweep", "--dataset", "demo", "--tasks", 3, "--method", "scripted:Scripted", "--vary", "x=0.1,0.2,0.3"]
    words += ["--seeds", 2, "--checkpoint-every", 0, "--json"]
    work.hold_after(3)
    process = work.start(*words, "--in-process")
    work.held()
    process.send_signal(signal.SIGKILL)
    process.wait()
    work.release()
    resumed = work.call(*words).json["rows"]
    assert sorted(task for _, _, task in work.events()) == [0] * 6 + [1] * 7 + [2] * 6  # but the task that was cut off
    undisturbed = work.call(*words, "--in-process", "--out", "other").json["rows"]
    assert [row["metrics"]["mHA"] for row in resumed] == [row["metrics"]["mHA"] for row in undisturbed]


def test_a_dry_run_counts_and_trains_nothing(work):
    found = work.call(
        "compare", *SMALL, "--method", "icgzsl,gp-lda", "--trials", 7, "--orders", 2, "--dry-run", "--json"
    ).json
    assert found["runs"] == 160
    assert [row["runs"] for row in found["rows"]] == [80, 80]
    assert all(row["seconds"] > 0 for row in found["rows"])
    assert not (work.folder / "runs").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare --method gp-lda", "at least two"),
        ("compare --method gp-lda --method GP_LDA", "Two rows are called"),
        ("compare --method gp-lda,eszsl --on val --trials 2", "cannot judge"),
        ("compare --method gp-lda,eszsl --tune-on cub --trials 0", "Give --trials"),
        ("compare --method gp-lda,scripted:Scripted", "no search space"),
        ("sweep", "Say what to vary"),
        ("sweep --vary lamda_i=1,2", "Did you mean 'lambda_i'"),
        ("sweep --vary gamma=0,5,0,7", "at most 1"),
        ("sweep --vary lambda_i=0,5,0,7", "twice"),
        ("sweep --vary seed=1,2", "--seeds"),
        ("sweep --vary R=1,2 --set R=3", "would be ignored"),
        ("sweep --vary tasks=2,4", "would be ignored"),
        ("sweep --vary order_seed=1,2 --orders 2", "Keep one"),
        ("sweep --vary R=1,2 --metrics mHAA", "Did you mean"),
        ("experiment icgzsl-table-33", "Did you mean"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_runs(work, line, words):
    assert words in work.call(*line.split(), *SMALL, code=2).err
    assert not (work.folder / "runs").exists()


def test_a_launch_takes_the_file_its_methods_and_its_spaces_along(work):
    (work.folder / "mine").mkdir()
    for name in ("scripted.py", "space.yaml"):
        shutil.move(work.folder / name, work.folder / "mine")
    rows = "rows: [eszsl, {method: 'scripted.py:Scripted', space: space.yaml}]"
    (work.folder / "mine" / "e.yaml").write_text(f"datasets: demo\ntrials: 2\n{rows}\n")
    commands = [["experiment", "mine/e.yaml"], ["sweep", "--dataset", "demo", "--vary", "R=1,2"]]
    commands.append(
        ["compare", "--dataset=demo", "--method=eszsl", "--method=mine/scripted.py:Scripted space=mine/space.yaml"]
    )
    for number, (command, runs) in enumerate(zip(commands, (30, 10, 90), strict=True)):
        work.call("launch", "ray-job", "--dry-run", "--", *command, "--out", f"out{number}")
        (script,) = work.folder.glob(f"out{number}/launch/*/bundle/search.sh")
        script.write_text(script.read_text().rstrip() + " --dry-run\n")
        assert f"{runs} runs" in work.finish(work.spawn("bash", script)).out


def test_a_repeat_takes_its_pick_from_its_own_budget_though_its_study_has_more_trials(work):
    flags = {"classes": 18, "tasks": 3, "seeds": 1, "in_process": True, "no_mlflow": True, "out": work.folder / "runs"}
    methods = [{"method": f"{work.folder}/scripted.py:Scripted", "space": {"x": {"low": 0, "high": 1}}}, "eszsl"]
    longer, shorter = (czsl.compare("demo", methods, trials=trials, **flags).record for trials in (9, 1))
    assert longer.cells[0].repeats[0].study == shorter.cells[0].repeats[0].study
    assert longer.cells[0].shared_params != shorter.cells[0].shared_params == {"x": 0.5}


def test_unequal_memory_is_noted(work):
    methods = ["--method", "eszsl", "--method", "class-norm epochs=1", "--trials", 0, "--seeds", 1]
    assert any("Memory is unequal" in note for note in work.call("compare", *SMALL, *methods, "--json").json["notes"])
