import re

import pandas
import pytest
from huggingface_hub import try_to_load_from_cache

from czsl.ingest.texts import DEFAULT_MODEL
from scripts import api_reference, fields_table
from tests.commands import ROOT
from tests.manual import follow, python_blocks


@pytest.mark.slow
def test_from_an_idea_to_a_confirmed_result(work):
    follow(work, "own-method.md")
    studies = {study.name: study for study in work.studies()}
    assert studies["nearest"].counts()["complete"] == 6
    assert studies["nearest"].best().value > 15
    assert studies["spread"].confirmation().test["mHA"].mean > 15
    assert "lambda_spread" in studies["spread"].spec.space


@pytest.mark.slow
def test_the_python_example_runs_in_a_notebook_and_shows_tables(work):
    import nbformat

    again = "czsl.search(data, method=Nearest, space=space, trials=8, harmless_edit=True).id == study.id"
    cells = [*python_blocks("python.md"), "study", "run", "study.confirmation", python_blocks("python.md")[0], again]
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)]), work.folder / "n.ipynb")
    work.finish(work.spawn("jupyter", "execute", "--inplace", "n.ipynb", env={"IPYTHONDIR": str(work.control)}))
    shown = [
        output["data"]
        for cell in nbformat.read(work.folder / "n.ipynb", 4).cells
        for output in cell["outputs"]
        if output["output_type"] == "execute_result"
    ]
    assert all("<table" in data["text/html"] for data in shown[-4:-1])
    assert shown[-1]["text/plain"] == "True"


@pytest.mark.slow
def test_from_photographs_to_a_report(work, real_data):
    if not try_to_load_from_cache(DEFAULT_MODEL, "model.safetensors"):
        pytest.skip("the model has not been downloaded")
    (work.folder / "photos").symlink_to(real_data / "photos")
    follow(work, "own-data.md")
    record = work.studies()[0].confirmation()
    assert record.test["mHA"].mean > 15
    assert record.verdict[:30] in (work.folder / "birds-report" / "index.html").read_text()
    assert "described by a text model" in (work.folder / "birds-report" / "index.html").read_text()
    found = pandas.read_csv(work.folder / "tanagers.csv")["class"]
    assert (found == "scarlet tanager").mean() > 0.75  # chance is 0.05


@pytest.mark.slow
def test_from_a_comparison_to_an_experiment_in_a_file(work):
    assert follow(work, "experiments.md").out.count("Paired differences") == 3


@pytest.mark.slow
def test_a_stream_and_a_metric_of_ones_own(work, real_data):
    work.environment["CZSL_DATA"] = str(real_data / "mini")
    said = follow(work, "reviewer.md").out
    assert said.count("classes_recognised") == 3
    assert (work.folder / "confusion.png").stat().st_size > 20_000


@pytest.mark.parametrize("script", [fields_table, api_reference])
def test_the_generated_pages_are_todays(script):
    assert script.PAGE.read_text() == script.page()


def test_every_link_leads_to_a_file():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
