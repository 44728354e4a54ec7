import hashlib
import json
import re

import numpy as np
import pytest
import requests
from huggingface_hub import try_to_load_from_cache

import czsl
from czsl.ingest import extraction
from czsl.ingest.texts import DEFAULT_MODEL
from czsl.methods.registry import METHODS
from czsl.training.recipe import Recipe
from czsl.yaml_files import read_yaml
from scripts import api_reference, fields_table
from tests.commands import ROOT, free_port, listens, wait_for
from tests.manual import blocks_of, follow, python_blocks, save_files, shows

SHOWN = """\
Study 0c2d5a1e has 4 trials, in 2.7 s.
...
best   58.0   ridge=0.01
Wrote ...
"""
PRINTED = """\
Study 77aa00ff has 4 trials, in 31 s.
[1/4] trial 0

best     58.9   ridge=0.01
Wrote best.yaml.
"""


def test_a_shown_output_may_differ_in_ids_times_and_last_digits():
    assert shows(SHOWN, PRINTED)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("trials", "runs"),
        ("has 4", "has 5"),
        ("58.9", "48.9"),
        ("0.01", "0.1"),
        ("Wrote", "Removed"),
        ("Study", "Warning\nStudy"),
        ("best.yaml.", "best.yaml.\nWarning"),
    ],
)
def test_a_shown_output_may_not_differ_in_anything_else(old, new):
    assert not shows(SHOWN, PRINTED.replace(old, new))


@pytest.mark.slow
def test_from_a_first_search_to_mlflow_and_an_exported_config(work):
    page = "tutorials/1-first-search.md"
    (work.folder / "tune").symlink_to(ROOT / "tune")
    follow(work, page)

    client, searches, trials = work.mlflow()
    (search,) = searches
    assert search.info.run_name == "first (quick)"
    assert "[Table of its trials]" in search.data.tags["mlflow.note.content"]
    assert "[Parallel coordinates of its trials]" in search.data.tags["mlflow.note.content"]
    assert trials[1].info.run_name == "first trial 1"
    assert {"seen", "unseen", "harmonic"} <= set(trials[1].data.metrics)
    assert "best" in client.get_registered_model("demo-icgzsl").aliases

    port = free_port()
    (command,) = blocks_of(page, "bash")
    (shown,) = blocks_of(page, "text server output")
    ui = work.spawn(*command.split(), "--port", port)
    wait_for(lambda: "all the results" in ui.logs[0].read_text() or ui.poll() is not None, "the links")
    assert shows(shown.replace("5000", str(port)), ui.logs[0].read_text())


@pytest.mark.slow
def test_from_an_idea_to_a_tested_result_and_a_served_model(work, dataset):
    follow(work, "tutorials/2-own-method.md")
    studies = {study.name: study for study in work.studies()}
    assert studies["nearest"].counts()["complete"] == 6
    assert studies["nearest"].best().value > 15
    assert studies["spread"].confirmation().test["mHA"].mean > 15
    assert "lambda_spread" in studies["spread"].spec.space
    port = free_port()
    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{work.folder}/runs/mlflow.db"}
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
def test_from_a_comparison_to_a_table_that_a_coauthor_rebuilds(work):
    save_files(work, "tutorials/2-own-method.md")
    said = follow(work, "tutorials/3-comparison.md")
    original, rebuilt = re.findall(r"^ESZSL .*\nGP-LDA .*\nOurs .*", said, re.M)
    assert rebuilt == original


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


@pytest.fixture
def embedding_once(monkeypatch):
    """Several commands read the same photographs. The real model embeds each one once, since embedding is slow."""
    embed = extraction._Backbone.features
    known = {}

    def features(backbone, images):
        keys = [hashlib.sha256(image["pixel_values"].numpy().tobytes()).digest() for image in images]
        new = {key: image for key, image in zip(keys, images, strict=True) if key not in known}
        known.update(zip(new, embed(backbone, list(new.values())), strict=True))
        return np.array([known[key] for key in keys])

    monkeypatch.setattr(extraction._Backbone, "features", features)


@pytest.mark.slow
def test_from_photographs_to_a_model_that_is_taught_and_served(work, real_data, embedding_once):
    if not try_to_load_from_cache(DEFAULT_MODEL, "model.safetensors"):
        pytest.skip("the model has not been downloaded")
    for bird in (real_data / "photos" / "images").iterdir():
        folder = work.folder / "photos" / "images" / bird.name
        folder.mkdir(parents=True)
        is_taught_later = bird.name in ("Painted_Bunting", "Rock_Wren", "White_Pelican")
        count = 8 if is_taught_later else 5  # as the tutorial says
        for photo in sorted(bird.iterdir())[:count]:
            (folder / photo.name).symlink_to(photo)
    said = follow(work, "tutorials/4-own-data.md")
    assert "backbone pretrained on these classes" in (work.folder / "birds-report" / "index.html").read_text()
    unseen = float(re.findall(r"^– +([\d.]+) +–$", said, re.M)[-1])
    plain = czsl.train(work.folder / "datasets" / "birds", "zero-shot", tasks=4, out=work.folder / "runs").model
    names = ["pied kingfisher", "prairie warbler", "scarlet tanager"]
    floor = plain.evaluate_files(images=work.folder / "never", classes=names)
    assert unseen >= round(floor.unseen, 1) > 50

    said = follow(work, "models.md")
    assert "has learnt 17 classes in 5 tasks, and chooses among 20" in said
    port = free_port()
    (serve,) = blocks_of("models.md", "bash")
    server = work.spawn("bash", "-c", serve.replace("5001", str(port)))
    wait_for(lambda: listens(port) or server.poll() is not None, "the server")
    (client,) = python_blocks("models.md")
    assert "'class': 'White_Pelican'" in work.finish(work.spawn("python", "-c", client.replace("5001", str(port)))).out


@pytest.mark.slow
def test_from_a_comparison_to_an_experiment_in_a_file(work):
    assert follow(work, "experiments.md").count("Next, write the report") == 4


@pytest.mark.slow
def test_a_stream_and_a_metric_of_ones_own(work, real_data):
    work.environment["CZSL_DATA"] = str(real_data / "mini-siglip")  # narrower features than mini's, so far quicker
    said = follow(work, "own-metrics.md")
    assert said.count("classes_recognised") == 3
    assert (work.folder / "confusion.png").stat().st_size > 20_000


@pytest.mark.parametrize("script", [fields_table, api_reference])
def test_the_generated_pages_are_todays(script):
    assert script.PAGE.read_text() == script.page()


def without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """Returns the anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)", without_code_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")):
        for link in re.findall(r"\]\((?!http)([^)]+)\)", without_code_blocks(page)):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("name", ["cub-icgzsl.yaml", "cub-icgzsl-five.yaml"])
def test_a_shipped_config_is_complete_and_names_no_folder(name):
    config = read_yaml(ROOT / "configs" / name)
    recipe = Recipe.from_dict(config)
    assert recipe.method.revision == METHODS["icgzsl"].revision
    assert set(recipe.params) == set(vars(recipe.config))
    assert "folder" not in config["data"]
