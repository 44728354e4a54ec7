import json
import re

import pytest
import requests
from huggingface_hub import try_to_load_from_cache

import czsl
from czsl.ingest.texts import DEFAULT_MODEL
from scripts import api_reference, fields_table
from tests.commands import ROOT, free_port, listens, wait_for
from tests.manual import follow, python_blocks


@pytest.mark.slow
def test_from_an_idea_to_a_confirmed_result_and_a_served_model(work, dataset):
    follow(work, "own-method.md")
    studies = {study.name: study for study in work.studies()}
    assert studies["nearest"].counts()["complete"] == 6
    assert studies["nearest"].best().value > 15
    assert studies["spread"].confirmation().test["mHA"].mean > 15
    assert "lambda_spread" in studies["spread"].spec.space
    port, store = free_port(), {"MLFLOW_TRACKING_URI": f"sqlite:///{work.folder}/runs/mlflow.db"}
    serve = ["mlflow", "models", "serve", "-m", "models:/demo-head_Head@trained", "--env-manager=local"]
    server = work.spawn(*serve, f"--port={port}", env=store)
    wait_for(lambda: listens(port) or server.poll() is not None, "the server")
    features = dataset.features[::100]
    records = [{f"f{number}": float(value) for number, value in enumerate(row)} for row in features]
    request = json.dumps({"dataframe_records": records}, sort_keys=True)
    answer = requests.post(
        f"http://127.0.0.1:{port}/invocations", request, headers={"Content-Type": "application/json"}
    )
    expected = czsl.load(work.folder / "head.pt").predict(features).tolist()
    assert [row["class"] for row in answer.json()["predictions"]] == expected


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
def test_from_photographs_to_a_model_that_is_taught_and_served(work, real_data):
    if not try_to_load_from_cache(DEFAULT_MODEL, "model.safetensors"):
        pytest.skip("the model has not been downloaded")
    held_back = re.findall(r"\b[A-Z][a-z]+_[A-Z][a-z]+\b", (ROOT / "docs" / "own-data.md").read_text())
    for bird in (real_data / "photos" / "images").iterdir():
        (folder := work.folder / "photos" / "images" / bird.name).mkdir(parents=True)
        for photo in sorted(bird.iterdir())[: None if bird.name in held_back else 6]:  # embedding them is slow
            (folder / photo.name).symlink_to(photo)
    said = follow(work, "own-data.md").out
    assert "backbone has met these classes" in (work.folder / "birds-report" / "index.html").read_text()
    unseen = float(re.findall(r"^– +([\d.]+) +–$", said, re.M)[-1])
    plain = czsl.train(work.folder / "datasets" / "birds", "zero-shot", tasks=4, out=work.folder / "runs").model
    names = ["pied kingfisher", "prairie warbler", "scarlet tanager"]
    floor = plain.evaluate_files(images=work.folder / "never", classes=names)
    assert unseen >= round(floor.unseen, 1) > 50

    said = follow(work, "models.md").out
    assert "has learnt 17 classes in 5 tasks, and chooses among 20" in said
    port, (serve,) = free_port(), re.findall(r"```bash\n(.*?)```", (ROOT / "docs" / "models.md").read_text(), re.S)
    server = work.spawn("bash", "-c", serve.replace("5001", str(port)))
    wait_for(lambda: listens(port) or server.poll() is not None, "the server")
    (client,) = python_blocks("models.md")
    assert "'class': 'White_Pelican'" in work.finish(work.spawn("python", "-c", client.replace("5001", str(port)))).out


@pytest.mark.slow
def test_from_a_comparison_to_an_experiment_in_a_file(work):
    assert follow(work, "experiments.md").out.count("Next, write the report") == 4


@pytest.mark.slow
def test_a_stream_and_a_metric_of_ones_own(work, real_data):
    work.environment["CZSL_DATA"] = str(real_data / "mini-siglip")  # narrower features than mini's, so far quicker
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
