import csv
import shutil
import subprocess

import pytest
import requests

from tests.builders import write_xlsa
from tests.commands import Workspace, free_port, listens, wait_for

NAME = "=a_b & 100% <img src=x> $x^$ #{λ}|"


@pytest.fixture(scope="module")
def with_a_report(searched, dataset, tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("reported")) as work:
        shutil.copytree(searched.folder / "runs", work.folder / "runs")
        train = ["train", "--dataset", folder := write_xlsa(work.folder / NAME, dataset), "--method", "eszsl"]
        for setting in ("static", "dynamic", "offline"):
            for seed in (1, 2):
                work.call(*train, "--setting", setting, "--seed", seed, "--set", "seen_offset=0")
        work.call(*train, "--set", "alpha=1")
        work.call(*train, "--tasks", 4)
        shutil.rmtree(folder)
        work.call("report", "--to", "report")
    return work.folder


@pytest.fixture
def reported(with_a_report, work):
    shutil.copytree(with_a_report, work.folder, dirs_exist_ok=True)
    return work.folder / "report"


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_only_runs_that_differ_in_their_seed_are_pooled(reported, work):
    scores = [row for row in rows(reported / "scores.csv") if (row["metric"], row["setting"]) == ("mHA", "static")]
    assert sorted(int(row["n"]) for row in scores) == [1, 1, 2, 3, 3]
    (tuned,) = (row for row in scores if row["selection"].startswith("tuned"))
    assert float(tuned["mean"]) == work.studies()[0].confirmation().test["mHA"].mean
    assert all(row["data"].startswith(f"'{NAME}") for row in scores if row["method"].startswith("eszsl"))
    for row in rows(reported / "static.csv"):
        assert (row["demo (synthetic), 3 tasks, first 18 classes: mHA"] == "") == row["Method"].startswith("eszsl")
    (beside,) = rows(reported / "dynamic-and-offline.csv")
    assert beside["dynamic, last step: H"] == beside["offline: H"] != ""  # ESZSL forgets nothing


def test_an_unconfirmed_search_is_marked_and_shown_apart_from_test_scores(copied):
    (copied.studies()[0].folder / "confirmation.json").unlink()
    copied.call("report")
    (row,) = rows(copied.folder / "runs" / "report" / "static.csv")
    assert row["Scored on"] == "val"
    assert row["Marks"] == "inductive, not tested"


def test_the_latex_compiles(reported):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    latex = subprocess.run(
        ["pdflatex", "-halt-on-error", "tables"], cwd=reported, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert latex.returncode == 0, latex.stdout.decode(errors="replace")


def test_the_page_stands_alone_and_names_stay_text(reported, page):
    page.goto(shutil.copy(reported / "index.html", reported.parent / "alone.html").as_uri())
    assert NAME in page.inner_text("body")
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(reported.glob("figures/*.svg"))) >= 6
    assert min(widths) > 100
    page.set_viewport_size({"width": 390, "height": 800})
    assert (
        page.eval_on_selector_all("html, td", "all => Math.max(...all.map(e => e.getBoundingClientRect().right))")
        <= 390
    )


def test_a_narrower_report_spares_the_tables_that_a_paper_may_include(reported, work):
    (reported / "notes.tex").write_text("mine")
    (reported / "offline.tex").write_text("edited")
    dynamic = (reported / "dynamic.tex").read_text()
    work.call("report", "--to", "report", "--dataset", "demo")
    assert (reported / "dynamic.tex").read_text() == dynamic
    assert (reported / "offline.tex").read_text() == "edited"
    assert (reported / "notes.tex").read_text() == "mine"


def test_the_whole_report_takes_the_old_ones_place_and_spares_the_users_files(reported, work):
    folder = reported.rename(work.folder / "runs" / "report")
    (folder / "notes.tex").write_text("mine")
    shutil.rmtree(work.folder / "runs" / "train")
    work.call("report")
    assert not [*folder.glob("dynamic*"), *folder.glob("figures/*offline*")]
    assert (folder / "notes.tex").read_text() == "mine"


def test_a_report_does_not_replace_a_page_of_the_users(copied):
    (copied.folder / "index.html").write_text("mine")
    assert "give --force" in copied.call("report", "--to", ".", code=2).err


def test_the_mlflow_ui_shows_the_trials_to_whoever_has_its_token(copied, page, monkeypatch):
    port = free_port()
    _, (parent,), children = copied.mlflow()
    ui = copied.start("ui", "--port", port)
    wait_for(lambda: listens(port), "the UI")
    runs = f"http://127.0.0.1:{port}/#/experiments/{parent.info.experiment_id}/runs"
    home = f"http://127.0.0.1:{port}"
    api = f"{home}/api/2.0/mlflow/runs/delete"
    token = ui.logs[0].read_text().partition("MLFLOW_TRACKING_TOKEN=")[2].split()[0]
    for sent in (
        {},
        {"Authorization": "Bearer wrong"},
        {"Cookie": f"czsl-token-{port}={token}", "Origin": "http://127.0.0.1:1"},
    ):
        assert requests.post(api, json={"run_id": parent.info.run_id}, headers=sent).status_code == 401
    assert requests.get(f"{home}/?token=wrong").status_code == 401
    assert not any(token in " ".join(process.cmdline()) for process in copied.processes())
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token)
    assert copied.mlflow(uri=home)[1][0].info.run_id == parent.info.run_id
    page.set_default_timeout(120_000)
    wait_for(lambda: "MLflow has all the results" in ui.logs[0].read_text(), "the links")
    page.goto(ui.logs[0].read_text().partition("demo (synthetic): ")[2].split()[0])
    page.get_by_text(parent.info.run_name).first.wait_for()
    page.goto(f"{home}/#/")
    page.reload()  # or the page before might still show that name
    page.get_by_text("demo (synthetic)", exact=True).first.click()
    page.get_by_text(parent.info.run_name).first.click()
    page.goto(page.get_by_text("Parallel coordinates of its trials").evaluate("link => link.href"))
    for axis in ("val_mHA", *copied.studies()[0].spec.space):
        page.locator("svg text", has_text=axis).first.wait_for()
    page.goto(f"{runs}/{children[0].info.run_id}")
    page.get_by_text("val_mHA").first.wait_for()
    assert all(words in page.inner_text("body") for words in ("trial 0 (default)", "lambda_c", "Finished"))
    page.goto(f"{runs}/{parent.info.run_id}/artifacts/best/config.yaml")
    page.get_by_text("fingerprint").first.wait_for()
    assert "is taken" in copied.call("ui", "--port", port, code=2).err


def test_diagnostics_draw_three_figures_and_change_no_score(work):
    words = [
        "train",
        "--dataset",
        "demo",
        "--classes",
        15,
        "--tasks",
        3,
        "--quick",
        "--set",
        "buffer_size=30",
        "--json",
    ]
    plain = work.call(*words).json
    watched = work.call(*words, "--diagnostics").json
    assert plain["curves"] == watched["curves"]
    assert watched["diagnostics"]["buffer_counts"] == [[6] * 5 + [0] * 10, [3] * 10 + [0] * 5, [2] * 15]
    assert all(point["L_GRW"] >= 0 for point in watched["diagnostics"]["distances"])
    assert {path.stem for path in work.folder.glob("runs/train/*/*.svg")} == {"distance", "tsne", "buffer"}
