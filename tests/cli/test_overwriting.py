"""czsl replaces only its own unedited files, and sends and writes no secret."""

import csv
import shutil

import numpy as np
import pytest

import czsl
from tests.builders import write_xlsa
from tests.commands import SCRIPTED
from tests.ingest.test_safe_reading import IMPORT, tables

SMALL = ["--dataset=demo", "--classes=12", "--tasks=3"]
TRAIN = ["train", *SMALL, "--method=eszsl"]


@pytest.mark.parametrize(
    ("words", "file"),
    [
        (["export", "--to=mine.py"], "mine.py"),
        (["export", "--all", "--to=all"], "all/demo-icgzsl.yaml"),
        ([*TRAIN, "--save=keep.npy"], "keep.npy"),
        (["predict", "--model=m.pt", "--features=x.npy", "--to=p.csv"], "p.csv"),
        (["report", "--method=eszsl", "--to=paper"], "paper/static.tex"),
    ],
)
def test_only_an_unedited_file_of_czsls_is_replaced_without_force(copied, dataset, words, file):
    copied.call(*TRAIN, "--save=m.pt")
    np.save(copied.folder / "x.npy", dataset.features[:3])
    copied.call(*words), copied.call(*words)
    (copied.folder / file).write_bytes(edited := (copied.folder / file).read_bytes() + b"\n% mine")
    refused = copied.call(*words, code=2)
    assert "--force" in refused.err
    assert "tasks learnt" not in refused.err
    assert (copied.folder / file).read_bytes() == edited
    copied.call(*words, "--force")
    assert (copied.folder / file).read_bytes() != edited


def test_a_file_of_another_kind_is_not_replaced(work):
    czsl.train("demo", "eszsl", out=work.folder / "runs").export(work.folder / "c.yaml")
    assert "--force" in work.call(*TRAIN, "--save=c.yaml", code=2).err


def test_an_input_is_not_replaced_even_with_force(work, dataset):
    czsl.train("demo", "eszsl", save=work.folder / "m.pt", out=work.folder / "runs").export(work.folder / "c.yaml")
    np.savetxt(work.folder / "x.csv", dataset.features[:3], delimiter=",")
    (work.folder / "link.csv").symlink_to("x.csv")
    for words in (
        ["predict", "--model=m.pt", "--features=link.csv", "--to=x.csv"],
        ["predict", "--model=m.pt", "--features=x.csv", "--to=m.pt"],
        ["train", "--config=c.yaml", "--save=c.yaml"],
        ["train", *SMALL, "--method=learners.py:Hoarder", "--save=learners.py"],
    ):
        assert "is an input" in work.call(*words, "--force", code=2).err


def test_an_import_keeps_a_benchmarks_split_but_finishes_its_own(work, dataset):
    tables(work, ["owl", "wren"])
    (write_xlsa(work.folder / "ds", dataset) / "res101.mat").unlink()
    before = (work.folder / "ds" / "att_splits.mat").read_bytes()
    assert "--force" in work.call(*IMPORT, code=2).err
    assert (work.folder / "ds" / "att_splits.mat").read_bytes() == before
    work.call(*IMPORT, "--force")
    (work.folder / "ds" / "features.mat").unlink()  # as if it had been cut off
    work.call(*IMPORT)


def test_a_launch_keeps_an_edited_script(work):
    work.call(*(words := ["launch", "slurm", "--dry-run"]), "--", *SMALL), work.call(*words, "--", *SMALL)
    (script,) = work.folder.glob("runs/launch/*/job.sbatch")
    script.write_text(script.read_text() + "# module load\n")
    assert "--force" in work.call(*words, "--", *SMALL, code=2).err
    assert "module load" in script.read_text()
    work.call(*words, "--force", "--", *SMALL)
    assert "module load" not in script.read_text()


@pytest.mark.parametrize("damaged", ["study.json", "journal.log"])
def test_removing_a_study_keeps_the_runs_that_a_damaged_one_may_share(work, damaged):
    flags = {"in_process": True, "no_mlflow": True, "sampler": "grid", "out": work.folder / "runs"}
    few, _ = (
        czsl.search("demo", "eszsl", space={"alpha": {"choices": x}}, name=f"s{len(x)}", **flags)
        for x in ([1, 100], [1, 10, 100])
    )
    (few.record.folder / damaged).write_text("garbage\n")
    work.call("remove", "s3", "--yes")
    assert len([*work.folder.glob("runs/results/*.npz")]) == 3


def test_a_reports_numbers_are_numbers_and_its_labels_text(work):
    methods = ["--method=gp-lda", "--method=eszsl label=-cmd", "--method=gp-lda ridge=1 label=+1+1"]
    work.call("compare", *SMALL, *methods, "--trials=0", "--seeds=4", "--in-process")
    (path,) = czsl.load(work.folder / "runs").report().parent.glob("*-differences.csv")
    rows = [*csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())][:2]
    assert [row["Method"] for row in rows] == ["'-cmd", "'+1+1"]
    assert all(float(row["Interval low"]) < float(row["Difference"]) < float(row["Interval high"]) for row in rows)


def test_reporting_one_comparison_keeps_the_files_of_another(work):
    for name in ("main", "ablation"):
        work.call("compare", *SMALL, "--method=eszsl,gp-lda", "--trials=0", "--seeds=1", "--in-process", "--name", name)
        work.call("report", "--study", name, "--to=paper")
    assert (work.folder / "paper" / "main.tex").exists()
    assert (work.folder / "paper" / "figures" / "accuracy-main.pdf").exists()
    work.call("report", "--study=main", "--to=paper")  # its files still count as czsl's own


def test_a_launch_ships_and_lists_only_what_the_method_uses(work, tmp_path_factory):
    (package := work.folder / "lab").mkdir()
    outside = tmp_path_factory.mktemp("outside")
    shutil.move(work.folder / "scripted.py", package)
    texts = {
        "credentials.yaml": "hunter2",
        "unused.py": "hunter2",
        "data.txt": "hunter2",
        "settings.txt": "1",
        "extra.txt": "2",
    }
    for name, text in texts.items():
        (package / name).write_text(text)
    (package / "credentials.yaml").chmod(0o600)
    (outside / "linked.txt").write_text("hunter2")
    (package / "link").symlink_to(outside)
    names = "settings.txt", "credentials.yaml", "link/linked.txt"
    reads = f"[Path(__file__).parent.joinpath(name).read_text() for name in {names}]"
    (package / "__init__.py").write_text(f"from pathlib import Path\n{reads}\n")
    search = [*SCRIPTED[:5], "lab.scripted:Scripted", *SCRIPTED[6:]]
    said = work.call("launch", "ray-job", "--dry-run", "--include=lab/extra.txt", "--", *search).err
    (bundle,) = work.folder.glob("runs/launch/*/bundle")
    assert {path.name for path in (bundle / "lab").iterdir()} == {"__init__.py", "scripted.py", "extra.txt"}
    assert all(
        words in said for words in ("travels with: lab/extra.txt, lab/__init__.py", "also reads lab/settings.txt")
    )
    assert "--include lab/extra.txt" in (bundle / "search.sh").read_text()


@pytest.mark.parametrize(
    "uri",
    ["postgresql://127.0.0.1/db?password=hunter2", "https://hunter2@127.0.0.1:1", "http://127.0.0.1:1/?x=hunter2"],
)
def test_no_credential_of_an_address_is_written(work, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert "Set it on the cluster" in work.call("launch", "kuberay", "--dry-run", "--", *SMALL).err
    assert not [path for path in work.folder.glob("runs/**/*") if path.is_file() and b"hunter2" in path.read_bytes()]
    if "?x=" not in uri:
        assert "hunter2" not in work.call("launch", "kuberay", "--", *SMALL, "--checkpoints", uri, code=2).err


def test_a_prefix_search_does_not_start_from_one_that_saw_its_later_tasks(tmp_path):
    flags = {"trials": 1, "tasks": 4, "in_process": True, "no_mlflow": True, "out": tmp_path}
    with pytest.raises(czsl.InputError, match="later tasks"):
        czsl.search("demo", "eszsl", select_on="prefix", start_from=czsl.search("demo", "eszsl", **flags), **flags)
