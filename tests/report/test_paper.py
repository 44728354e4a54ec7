"""From a comparison to a paper, and to a co-author."""

import csv
import re
import shutil

import numpy as np
import pytest
from matplotlib.colors import to_hex

import czsl
from tests.builders import write_xlsa
from tests.commands import Workspace
from tests.report.typesetting import compiled

pytestmark = pytest.mark.xdist_group("compared")


@pytest.fixture(scope="module")
def compared(tmp_path_factory, dataset):
    with Workspace(tmp_path_factory.mktemp("compared")) as work:
        write_xlsa(work.folder / "birds", dataset)
        (work.folder / "mine.py").write_text("def right(table):\n    return (table.true == table.predicted).mean()\n")
        methods = ["--method=eszsl,gp-lda", "--method=scripted.py:Scripted space=space.yaml label=Ours text=a"]
        flags = ["--dataset=demo,./birds", "--classes=18", "--tasks=3", "--trials=3", "--seeds=3", "--in-process"]
        work.found = work.call(
            "compare", *methods, *flags, "--name=main", "--metrics=mSA,mHA,mine.py:right", "--json"
        ).json
        work.call("report", "--to=report")
        yield work


def test_the_table_compiles_in_a_conference_style_and_has_every_row(compared):
    paper = compiled(compared.folder / "report", r"\begin{table*}\small\input{main-tabular}\end{table*}")
    assert "undefined" not in paper.log
    assert "Overfull" not in paper.log
    assert "See Table I." in paper.text
    scores = [f"{row['metrics']['mHA']['mean']:.1f}" for row in compared.found["rows"]]
    assert all(paper.text.count(score) >= 2 for score in scores)  # in the float and in the bare table


def test_the_caption_states_the_protocol_and_the_comments_state_the_fixed_values(compared):
    lines = (compared.folder / "report" / "main.tex").read_text().splitlines()
    (caption,) = (line for line in lines if line.startswith(r"\caption"))
    assert all(words in caption for words in ("static setting", "3 tasks", "first 18 classes", "test images"))
    assert [line[0] for line in lines if "text=a" in line] == ["%"]


def test_the_best_is_bold_and_the_second_underlined_and_the_margin_is_said(compared):
    text = (compared.folder / "report" / "tables.md").read_text().partition("Paired")[0]
    assert text.count("**") // 2 == 4
    assert text.count("<ins>") == 4
    assert "± 0.0 " not in text
    for column, finding in compared.found["findings"].items():
        scores = sorted(
            (row["metrics"]["mHA"]["mean"], row["label"]) for row in compared.found["rows"] if row["column"] == column
        )
        assert f"{scores[2][1]} has the best test mHA" in finding
        assert f"{scores[2][0] - scores[1][0]:.1f} ahead of {scores[1][1]}. That lead is" in finding
    judged = [row["verdict"] for row in compared.found["rows"]]
    assert text.partition("| Method")[2].count("†") == judged.count("better")


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_comparison_is_in_the_scores_and_can_be_narrowed(compared):
    assert len([row for row in rows(compared.folder / "report" / "scores.csv") if row["metric"] == "mHA"]) == 6
    assert all(row["Seen offset task 3"] for row in rows(compared.folder / "report" / "main-picks.csv"))
    compared.call("report", "--to=part", "--dataset=birds", "--method=gp-lda,Scripted")
    found = {(row["data"], row["method"]) for row in rows(compared.folder / "part" / "scores.csv")}
    assert found == {("birds", "gp-lda"), ("birds", "Ours")}
    for path in (compared.folder / "part").rglob("*.*"):
        assert b"eszsl" not in path.read_bytes(), path.name


def test_figures_have_their_numbers_their_protocol_and_each_methods_colour(compared):
    comparison = czsl.load(compared.folder / "runs").experiment("main")
    drawn = rows(compared.folder / "report" / "figures" / "accuracy-main.csv")
    drawn = [row for row in drawn if (row["panel"], row["series"]) == ("birds: harmonic mean", "Ours")]
    curves = np.array(comparison.record.cells[-1].harmonic)
    assert [float(row["y"]) for row in drawn] == pytest.approx(curves.mean(axis=0))
    assert [float(row["sd"]) for row in drawn] == pytest.approx(curves.std(axis=0, ddof=1))
    figures = comparison.figures()
    assert {*figures} == {"accuracy", "differences", "budget"}
    assert all("first 18 classes" in each.get_suptitle().replace("\n", "") for each in figures.values())
    lines = [figures[kind].axes[0].lines[1] for kind in ("accuracy", "budget")]
    lines.append(comparison.run("gp-lda", "birds").figures()["accuracy"].axes[0].lines[0])
    assert len({to_hex(line.get_color()) for line in lines}) == 1


def test_the_page_puts_the_result_first_fits_and_ends_with_how_to_reproduce_it(compared, page):
    page.goto((compared.folder / "report" / "index.html").as_uri())
    text = page.inner_text("body")
    assert text.index("The baseline is eszsl.") < text.index("Files:") < text.index("czsl experiment handover/")
    for media, width in (("screen", 1280), ("print", 700), ("screen", 390)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert (
            page.eval_on_selector_all("html, td", "x => Math.max(...x.map(e => e.getBoundingClientRect().right))")
            <= width
        )


def test_an_exported_comparison_is_rebuilt_elsewhere_without_the_users_file(compared, work):
    compared.call("export", "--study=main", "--to", work.folder / "handover")
    shutil.move(compared.folder / "birds", work.folder / "data" / "birds")
    for folder in (compared.folder, work.folder):
        (folder / "scripted.py").unlink()
    rebuild = ["experiment", "handover/experiment.yaml", "--in-process", "--data-root=data", "--json"]
    again = work.call(*rebuild).json
    for row in (*again["rows"], *compared.found["rows"]):
        row["metrics"].pop("seconds")
    assert again["rows"] == compared.found["rows"]
    assert again["findings"] == compared.found["findings"]
    assert len([*work.folder.glob("handover/configs/*.yaml")]) == 18
    assert "torch" in (work.folder / "handover" / "versions.yaml").read_text()
    file = work.folder / "handover" / "experiment.yaml"
    file.write_text(re.sub(r"  birds: \S+", "  birds: other", file.read_text()))
    assert "is not what main ran on" in work.call(*rebuild, code=2).err


def test_an_exported_sweep_is_rebuilt(work):
    flags = ["--dataset=demo", "--method=eszsl", "--vary=alpha=1,100", "--vary=tasks=2,4", "--seeds=1", "--orders=2"]
    found = work.call("sweep", *flags, "--in-process", "--json").json["rows"]
    work.call("export", "--study=sweep", "--to=handover")
    again = work.call("experiment", "handover/experiment.yaml", "--in-process", "--out=other", "--json").json["rows"]
    assert [row["metrics"]["mHA"] for row in again] == [row["metrics"]["mHA"] for row in found]


def test_a_papers_table_claims_only_what_is_known(work, dataset, monkeypatch):
    from czsl.data import source

    write_xlsa(work.folder / "data" / "CUB", dataset)
    monkeypatch.setitem(source.BENCHMARK_IMAGES, "cub", len(dataset.labels))
    (work.folder / "e.yaml").write_text(
        "paper: P\ndatasets: cub\nseeds: 1\ntasks: 2\nrows: [{method: seq-cvae, set: {epochs: 1}}]"
    )
    notes = " ".join(work.call("experiment", "e.yaml", "--data-root=data", "--in-process", "--json").json["notes"])
    assert "cannot tell" in notes
    assert "is a reconstruction" in notes
    assert "are those of P." not in notes.replace("that they are", "")
    said = work.call("experiment", "icgzsl-table-7", "--data-root=data", "--in-process", code=2).err
    assert "official archive does not hold" in said
    assert "Did you mean" not in said


@pytest.mark.slow
@pytest.mark.mlflow
def test_a_comparison_reads_rightly_in_mlflow(work, dataset):
    write_xlsa(work.folder / "birds", dataset)
    flags = ["--dataset=demo,./birds", "--method=gp-lda,class-norm", "--set=epochs=1", "--trials=0", "--seeds=3"]
    found = work.call("compare", *flags, "--classes=12", "--tasks=3", "--in-process", "--json").json
    runs = work.mlflow()[1]
    (parent,) = (run.data.tags for run in runs if run.data.tags.get("column") == "birds")
    note = parent["mlflow.note.content"]
    assert note.startswith(found["findings"]["birds"])
    assert "- **class-norm**: " in note
    assert "on demo" not in note
    cells = [run.data for run in runs if "row" in run.data.tags]
    assert {cell.tags["verdict"] for cell in cells} <= {"the baseline", "worse", "not significant"}
    assert [cell.metrics["difference_mean"] for cell in cells if cell.tags["row"] == "gp-lda"] == [0, 0]
