"""The papers' tables."""

import re

import pytest

from czsl.data.source import named
from czsl.request import ExperimentRequest
from czsl.workflows.experiment.cells import plan_experiment
from czsl.workflows.experiment.from_request import file_spec
from czsl.workflows.experiment.spec_file import bundled_experiments, read_spec
from tests.builders import write_xlsa

PAPERS = [
    *(f"icgzsl-table-{number}" for number in (*range(1, 10), 11, 12, 13, 15, 16, 17, 18)),
    *("icgzsl-figure-3", "icgzsl-figure-7"),
    *(f"gczsl-table-{number}" for number in (1, 2, 3)),
    *(f"gczsl-figure-{number}" for number in (2, 3, 4)),
]


def test_every_table_and_figure_is_listed(work):
    assert {each["name"] for each in work.call("experiment", "--list", "--json").json["experiments"]} >= set(PAPERS)


@pytest.mark.parametrize("name", bundled_experiments())
def test_its_rows_are_valid_and_distinct_on_its_own_data_and_on_other(name):
    for flags in ({}, {"dataset": "demo", "quick": True}):
        plan = plan_experiment(file_spec(name, ExperimentRequest.of(flags))).cells
        slots = [planned for planned in plan if planned.recipes]
        assert len({(planned.cell.column, str(planned.recipes[0].to_dict())) for planned in slots}) == len(slots) > 0


@pytest.mark.parametrize("name", [name for name in PAPERS if "table" in name])
def test_the_published_figures_stand_in_that_table_of_the_paper(name, real_data):
    paper, _, number = name.split("-")
    if not (path := real_data.parent / "papers" / {"gczsl": "generalized-czsl.txt"}.get(paper, "icgzsl.txt")).exists():
        pytest.skip("the papers are not here")
    blocks = path.read_text().split("\n\n")
    caption = next(place for place, block in enumerate(blocks) if block.lstrip().startswith(f"Table {number}:"))
    lines = blocks[caption + (-1 if paper == "gczsl" else 1)].splitlines()
    printed = [[float(x) for x in re.findall(r"-?\d+(?:\.\d+)?", re.sub(r"\^\{.*?\}", "", line))] for line in lines]
    cells = [cell for row in read_spec(bundled_experiments()[name], named).rows for cell in row.published.values()]
    for cell in cells:
        numbers = [float(x) / (100 if metric == "BWT" else 1) for metric, text in cell.items() for x in text.split("±")]
        assert any(all(round(x, 6) in line for x in numbers) for line in printed), cell
    assert len(cells) >= 4


def test_what_is_lacking_is_listed_and_other_data_is_called_incomparable(work, dataset):
    write_xlsa(work.folder / "data" / "SUN", dataset)
    tiny = ["--set", "steps=2", "--set", "epochs=1", "--set", "hidden=8", "--set", "classifier_steps=2", "--quick"]
    found = work.call(
        "experiment", "icgzsl-table-2", "--data-root", "data", *tiny, "--seeds", 2, "--in-process", "--json"
    )
    cells = {(row["label"], row["dataset"]): row for row in found.json["rows"]}
    assert cells["DEM", "sun"]["state"] == "not run"
    assert cells["DEM", "sun"]["published"] == {"mHA": "25.6"}
    assert cells["GAZSL", "apy"]["state"] == "not run"
    assert cells["GAZSL", "sun"]["state"] == "complete"
    assert cells["GAZSL + GRW", "sun"]["difference"]["baseline"] == "GAZSL"
    assert re.search(r"\[24.0\] +\d+\.\d ± \d+\.\d \[26.7\]", found.err)
    assert all(words in found.err for words in ("NOT comparable", "official features", "transductive", "awa2, apy"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("datasets: [demo]", "no rows"),
        ("datasets: [demo]\nrow: [icgzsl]", "Did you mean 'rows'"),
        ("datasets: [demo]\nrows: [{method: icgzsl, R: 3}]", "row 1: Unknown key 'R'"),
        ("datasets: [demo]\nrows: [{method: icgzsl, published: {demo: [1]}}]", "for each of mSA"),
        ("rows: [icgzsl]", "--dataset"),
        ("datasets: [demo, {dataset: demo, features: x, label: b}]\nrows: [icgzsl]", "do not apply"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(work, text, words):
    (work.folder / "e.yaml").write_text(text)
    assert words in work.call("experiment", "e.yaml", code=2).err
