"""What an advisor, a paper and a spreadsheet get from a report. The comparisons are variations of a stored one."""

import csv
import html
import re
import shutil
import tarfile
from dataclasses import replace

import pytest
from matplotlib.text import Text

import czsl
from czsl.protocol.gain import Statistic
from czsl.report.figures.drawing import styled
from czsl.report.figures.experiments import experiment_pictures
from czsl.report.page import pictures_of
from czsl.report.tables import formats, latex
from czsl.report.tables.experiments import experiment_tables
from czsl.report.tables.table import Table
from czsl.storage.experiment import Contrast, Experiment
from czsl.storage.study import StoredStudy
from tests.commands import ROOT
from tests.report.typesetting import compiled


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(ROOT / "tests" / "stored" / "format-3.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "runs"


@pytest.fixture
def main(stored):
    """Four tuned rows: the baseline, a better row, a row that is not significant, and an untested row."""
    experiment = Experiment.load(stored / "experiments" / "compared-b83e9bf1")
    eszsl, gp_lda = experiment.cells
    ours = replace(
        gp_lda,
        label="Ours",
        metrics={**gp_lda.metrics, "mHA": Statistic(40.0, 1.0, 3)},
        contrast=Contrast("eszsl", 10.3, 5.0, 15.6, level=0.975),
    )
    untested = replace(gp_lda, label="Other", contrast=Contrast("eszsl", 1.8, untested="too few repeats"))
    return replace(
        experiment,
        name="main",
        title="gp-lda, Ours, Other against eszsl",
        cells=[eszsl, gp_lda, ours, untested],
        notes=["Give --seeds 5 or more.", "Ours lost 1 of its 9 trials."],
        provenance={"command": "czsl compare --method eszsl --method gp-lda --method 'ours.py label=Ours'"},
    )


@pytest.fixture
def report(stored, tmp_path, monkeypatch):
    """Reports the given experiments, as if they were made in that order, and returns the report's folder."""
    monkeypatch.setattr("czsl.report.figures.drawing.Picture.content", lambda *_: b"")  # saving figures takes long
    out = tmp_path / "runs"
    shutil.copytree(stored / "results", out / "results")
    for study in stored.glob("studies/*"):
        if StoredStudy(study).repeat:
            shutil.copytree(study, out / "studies" / study.name)

    def write(*experiments, **filters):
        for number, experiment in enumerate(experiments):
            replace(experiment, folder=out / "experiments" / f"{experiment.name}-0000000{number}", made=number).save()
        return czsl.load(out).report(**filters).parent

    return write


def page_text(folder):
    body = (folder / "index.html").read_text().partition("</style>")[2]
    return html.unescape(re.sub(r"<[^>]*>", "", body))


def top_of_page(folder):
    return page_text(folder).partition("Seen-class accuracy")[0]


def with_cells(experiment, **changes):
    return replace(experiment, cells=[replace(cell, **changes) for cell in experiment.cells])


def quick(experiment):
    return with_cells(experiment, marks=["inductive", "quick"])


def on_datasets(experiment, count):
    cells = [replace(cell, column=f"data {number}") for number in range(count) for cell in experiment.cells]
    return replace(experiment, cells=cells)


def main_tex(experiment):
    return latex.floats(experiment_tables(experiment)[0])


def test_the_top_of_the_page_defines_the_metrics_and_judges_every_row(main, report):
    failed = replace(main.cells[1], label="Broken", error="It crashed.", metrics={}, repeats=[], contrast=None)
    top = top_of_page(report(replace(main, cells=[*main.cells, failed])))
    assert "The harmonic mean of the seen and the unseen accuracy" in top
    assert "The baseline is eszsl." in top
    assert "Ours is significantly better than eszsl" in top
    assert re.search("gp-lda scores .* not significant", top)
    assert re.search("Other scores .* not tested", top)
    assert "Broken failed" in top
    assert "--quick" not in top


def test_a_quick_run_is_announced_on_the_page_and_in_the_caption(main, report):
    folder = report(quick(main))
    assert "was run with --quick" in top_of_page(folder)
    assert "(reduced training budget)" in (folder / "main.tex").read_text()


def test_the_page_links_the_files_of_every_table_and_figure(main, report):
    folder = report(main)
    linked = set(re.findall(r'<a href="([^#"]+)"', (folder / "index.html").read_text()))
    written = {str(path.relative_to(folder)) for path in folder.rglob("[!.]*.*")}
    assert linked == written - {"index.html", "experiments.csv"}


@pytest.mark.parametrize(
    ("name", "change", "shown"),
    [
        ("main", lambda earlier: replace(earlier, cells=earlier.cells[:2]), 1),
        ("compare", lambda earlier: replace(earlier, seeds=5), 1),
        ("compare", lambda earlier: replace(earlier, cells=earlier.cells[:2]), 2),
        ("main", lambda earlier: with_cells(earlier, column="other data"), 2),
        ("main", lambda earlier: replace(earlier, stage="val"), 2),
        ("main", quick, 2),
    ],
    ids=["named", "more seeds", "unnamed with other rows", "other data", "on validation", "quick"],
)
def test_only_a_superseded_version_is_left_out(main, report, monkeypatch, name, change, shown):
    monkeypatch.setattr("czsl.report.page.experiment_pictures", lambda _: iter(()))
    earlier = replace(main, name=name)
    text = page_text(report(earlier, change(earlier)))
    assert text.count("The baseline is") == shown
    assert ("replaces 1 earlier version" in text) == (shown == 1)


def test_a_narrowed_report_names_no_row_that_it_left_out(main, report):
    folder = report(main, method="eszsl")
    for path in folder.rglob("*.*"):
        assert not re.search("Ours|Other|gp-lda", path.read_text()), path.name
    assert "Give --seeds 5" in page_text(folder)


def test_a_narrowed_report_without_the_baseline_has_no_verdict_and_no_best_row(main, report):
    folder = report(main, method="gp-lda")
    assert "There is no verdict on gp-lda, Ours and Other" in top_of_page(folder)
    assert not re.search(r"eszsl|has the best|†", page_text(folder))
    assert r"\textbf" not in (folder / "main.tex").read_text()


def test_selected_defaults_are_marked(main):
    eszsl = main.cells[0]
    picks = [{"alpha": 100.0, "lambda_a": 1.0}, {"alpha": 100.0, "lambda_a": 2.0}, {"alpha": 5.0, "lambda_a": 2.0}]
    repeats = [replace(repeat, picked=picked) for repeat, picked in zip(eszsl.repeats, picks, strict=True)]
    tables = experiment_tables(replace(main, cells=[replace(eszsl, repeats=repeats)]))
    (table,) = (table for table in tables if table.name == "main-picks")
    assert [row[table.header.index("Selected")] for row in table.rows] == [
        "alpha=100, lambda_a=1 (all defaults)",
        "alpha=100 (default), lambda_a=2",
        "alpha=5, lambda_a=2",
    ]


def test_an_untested_difference_has_a_marker_of_its_own(main):
    (picture,) = (each for each in experiment_pictures(main) if each.name == "differences-main")
    dots = [line for line in picture.figure.axes[0].lines if line.get_marker() != "None"]
    assert [(dot.get_label(), dot.get_marker()) for dot in dots] == [
        ("not significant", "o"),
        ("significant", "o"),
        ("not tested", "x"),
    ]


def test_figures_are_legible_at_the_width_of_a_column(main, stored):
    cells = [replace(cell, label=f"{cell.label} memory=mean-of-features memory_per_class=15") for cell in main.cells]
    study = StoredStudy(stored / "studies" / "demo-icgzsl-28fcfd94")
    with styled():
        for picture in [*experiment_pictures(on_datasets(replace(main, cells=cells), 2)), *pictures_of(study)]:
            points = re.search(rb'width="([\d.]+)pt"', picture.content("svg"))
            scale = 3.3 * 72 / float(points[1])
            smallest = min(text.get_fontsize() for text in picture.figure.findobj(Text) if text.get_text())
            assert smallest * scale >= 6.9, picture.name


def test_csv_files_hold_plain_numbers(main, report):
    published = replace(main.cells[0], published={"mHA": "27.80 ± 0.53"})
    folder = report(replace(main, cells=[published, *main.cells[1:]]))
    texts = {"Method", "Baseline", "Verdict", "Search"}
    for path in folder.glob("main*.csv"):
        for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()):
            assert row["Method"] in ("eszsl", "gp-lda", "Ours", "Other")
            assert all(re.fullmatch(r"[-+.e\d]*", row[name]) for name in row.keys() - texts), row
    first = next(csv.DictReader((folder / "main.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert float(first["demo (synthetic): mHA sd"]) == published.metrics["mHA"].std
    assert float(first["demo (synthetic): mHA published"]) == 27.8


@pytest.mark.parametrize(
    ("score", "text"),
    [
        (Statistic(86.0, 1.74e-14, 3), "86.0"),
        (Statistic(0.8612, 3e-8, 3), "0.861"),  # the rounding error of single precision
        (Statistic(-1e-17, 2e-17, 3), "0.00"),
        (Statistic(0.8612, 0.0134, 3), "0.861 ± 0.013"),
        (Statistic(1000.24, 0.31, 3), "1000.2 ± 0.3"),
        (Statistic(2e-5, 1e-6, 3), "0.0000200 ± 0.0000010"),
    ],
)
def test_a_users_metric_shows_its_deviation_but_no_rounding_error(main, score, text):
    table = experiment_tables(with_cells(main, metrics={"own": score}), ["own"])[0]
    assert table.rows[0][1] == text


def test_a_csv_file_keeps_the_names_of_datasets_and_metrics(main):
    table = experiment_tables(with_cells(main, column="cub"), ["top1"])[0]
    assert table.flat_header == ["Method", "CUB: Top-1"]
    assert formats.csv(table).splitlines()[0] == "\ufeffMethod,cub: top1,cub: top1 sd"


def test_no_file_holds_a_rounding_error(main, report):
    noise = Contrast("eszsl", 1.4e-14, -2.1e-14, 4.9e-14)
    metrics = {**main.cells[1].metrics, "own": Statistic(86.0, 1.74e-14, 3)}
    cell = replace(main.cells[1], metrics=metrics, own_contrasts={"own": noise})
    folder = report(replace(main, metrics=["mHA", "own"], cells=[main.cells[0], cell]))
    for path in folder.rglob("*.*"):
        assert not re.search(r"\de-1[3-9]", path.read_text()), path.name


def test_the_caption_is_for_a_reader_and_the_advice_is_in_comments(main):
    lines = main_tex(main).splitlines()
    (caption,) = (line for line in lines if line.startswith(r"\caption"))
    assert len(re.findall(r"\.[ }]", caption)) == 3
    assert not re.search(r"--|=|_|offset|repeat|stream|\bval\b|\brow\b|inductive|czsl", caption)
    assert "significance was not tested for Other" in caption
    assert "% Give --seeds 5 or more." in lines
    assert not [line for line in lines if "--" in line and not line.startswith("%")]
    assert any(line.startswith("{Method} &") for line in lines)


def test_the_table_says_which_rows_ran_on_other_terms(main):
    transductive = replace(main.cells[1], marks=["transductive"])
    table = experiment_tables(replace(main, cells=[main.cells[0], transductive]))[0]
    assert [row[-1] for row in table.rows] == ["", "transductive"]


def test_four_rows_on_five_datasets_are_one_float(main, tmp_path):
    text = main_tex(on_datasets(main, 5))
    assert text.count(r"\begin{table") == 1
    (tmp_path / "main.tex").write_text(text)
    paper = compiled(tmp_path)
    assert "Overfull" not in paper.log
    assert paper.text.count("40.0") == 5


def test_a_table_that_continues_repeats_the_columns_that_identify_its_rows(tmp_path):
    scores = [[f"{row}.{column} ± 1.0" for column in range(10, 25)] for row in range(64)]
    rows = [[f"method{row // 2}", f"data{row % 2}", *scores[row]] for row in range(64)]
    groups = [("", 2), *((f"group {number}", 3) for number in range(5))]
    text = latex.floats(Table("main", "A caption. " * 40, ["Method", "Dataset", *["mHA"] * 15], rows, groups))
    assert text.count("{method31} & {data") == text.count("{method31}") > 2
    (tmp_path / "main.tex").write_text(text)
    paper = compiled(tmp_path)
    assert "Overfull" not in paper.log
    assert "too large" not in paper.log
    assert len(set(re.findall(r"\d+\.\d\d", paper.text))) == 64 * 15


def test_a_cyrillic_label_is_set_in_cyrillic_letters(main, tmp_path):
    baseline = replace(main.cells[0], label="Наш метод")
    other = replace(main.cells[1], label="Їжак-2", contrast=Contrast("Наш метод", 9.0, 5.0, 13.0))
    (tmp_path / "main.tex").write_text(main_tex(replace(main, cells=[baseline, other])))
    paper = compiled(tmp_path)
    assert "WNCYR10" in paper.fonts
    assert "Type 3" not in paper.fonts
    assert "U+" not in paper.text
    assert "Missing character" not in paper.log


def test_no_character_stops_pdflatex_or_vanishes(tmp_path):
    codes = [*range(0x21, 0x7F), *range(0xA1, 0x530), *range(0x2010, 0x2300), ord("中")]
    characters = "".join(map(chr, codes))
    rows = [[characters[start : start + 8]] for start in range(0, len(characters), 8)]
    text = latex.floats(Table("main", "A caption.", ["Method"], rows))
    (tmp_path / "main.tex").write_text(text)
    paper = compiled(tmp_path)
    assert "Missing character" not in paper.log
    assert "[U+4E2D]" in paper.text
    assert "中 as [U+4E2D]" in text.splitlines()[0]
