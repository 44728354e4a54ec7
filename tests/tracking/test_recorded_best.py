"""Which configuration is exported, and which has the alias `best`."""

import shutil

import pytest

import czsl
from tests.commands import free_port


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """Drawing them costs more than these searches do, and other tests find them in MLflow."""
    monkeypatch.setattr("czsl.api.session.draw_for_mlflow", lambda study: None)


def search(work, *flags, method="eszsl", out="runs"):
    words = ["search", "--dataset=demo", f"--method={method}", "--in-process", f"--out={out}", "--json", *flags]
    return work.call(*words)


def holder(work, name="demo-eszsl", **where):
    return work.mlflow(**where)[0].get_model_version_by_alias(name, "best")


@pytest.mark.slow
@pytest.mark.mlflow
def test_only_a_better_or_a_fuller_search_takes_the_alias_and_is_exported(work):
    search(work, "--classes=12", "--tasks=3", "--trials=2")
    first = search(work, "--quick", "--trials=2", "--classes=20", "--tasks=3")
    assert "moves from" not in first.err  # it has more classes, but a smaller budget
    whole = search(work, "--trials=3")
    assert "moves from" in whole.err
    for flags in (
        ["--tasks=2", "--trials=3"],
        ["--classes=6", "--tasks=2", "--trials=1"],
        ["--objective=mSA", "--trials=3"],
    ):
        search(work, *flags)
    assert holder(work).tags["study"] == whole.json["study"]
    assert work.call("export", "--json").json["config"]["result"]["study"] == whole.json["study"]

    client = work.mlflow()[0]
    mine = client.create_model_version("demo-eszsl", (work.folder / "mine").as_uri())
    client.set_registered_model_alias("demo-eszsl", "best", mine.version)
    search(work, "--trials=3", "--confirm", "--top=1", "--seeds=1", "--test-seeds=2")
    work.call("remove", whole.json["study"], "--yes")
    assert holder(work).version == mine.version


@pytest.mark.slow
@pytest.mark.mlflow
def test_current_code_takes_the_alias_though_the_old_scored_higher(work):
    flags, path = ["--space=space.yaml", "--trials=1"], work.folder / "scripted.py"
    leaky, original = search(work, *flags, method="scripted.py:Scripted"), path.read_text()
    path.write_text(original.replace("self.config.x**2", "9.0"))
    mended = search(work, *flags, method="scripted.py:Scripted")
    assert mended.json["best"]["value"] < leaky.json["best"]["value"]
    assert holder(work, "demo-scripted_Scripted").tags["study"] == mended.json["study"]
    assert "moves from" in mended.err
    path.write_text(original)
    search(work, *flags, method="scripted.py:Scripted")
    assert holder(work, "demo-scripted_Scripted").tags["study"] == leaky.json["study"]


@pytest.mark.slow
@pytest.mark.mlflow
def test_two_folders_on_one_server_touch_only_their_own_records(work, monkeypatch):
    work.serve_mlflow(port := free_port())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
    sweep = ["sweep", "--dataset=demo", "--method=eszsl", "--vary=alpha=1,10", "--seeds=1", "--in-process"]

    def kinds():
        return sorted(run.data.tags["kind"] for run in work.mlflow(uri=uri)[1] if run.data.tags["kind"] != "cell")

    for out in ("first", "second"):
        study = search(work, "--trials=1", out=out).json["study"]
        work.call(*sweep, "--out", out)
    assert kinds() == ["experiment", "experiment", "search", "search"]
    shutil.move(work.folder / "first", work.folder / "moved")
    for name in (study, "sweep"):
        czsl.load(work.folder / "moved").remove(name)
    assert kinds() == ["experiment", "search"]
    assert holder(work, uri=uri).tags["search"] == work.studies("second")[0].token
