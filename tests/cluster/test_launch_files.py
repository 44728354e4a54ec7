import json
import shutil
import subprocess
from importlib import metadata
from importlib.resources import files

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.commands import ROOT, SCRIPTED

AWKWARD = """a b 'c' "d" $HOME `id` $(id) \\ %j; é"""


def written(work, launcher, *options, search=()):
    work.call("launch", launcher, "--dry-run", *options, "--", *SCRIPTED, *search, "--set", f"text={AWKWARD}")
    return max(work.folder.glob(f"runs/launch/{launcher}-*"), key=lambda path: path.stat().st_mtime)


def arguments_passed(work, script):
    """Runs the script with a `python` that only prints its arguments."""
    (work.control / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (work.control / "python").chmod(0o755)
    return work.finish(work.spawn("bash", script, env={"PATH": f"{work.control}:/usr/bin:/bin"})).out.splitlines()


@pytest.mark.parametrize(
    "words", ["slurm", "slurm --nodes 3 --partition gpu --account a --sbatch=--mem=9G", "ray-job", "kuberay", "ray-up"]
)
def test_scripts_pass_shellcheck_and_hold_no_secret(work, monkeypatch, words):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:hunter2@127.0.0.1:1")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "hunter2")
    folder = written(work, *words.split())
    assert not [path for path in folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not installed")
    assert subprocess.run(["shellcheck", *folder.rglob("*.sh"), *folder.glob("*.sbatch")]).returncode == 0


def test_the_ray_up_file_passes_rays_schema(work):
    folder = written(work, "ray-up", "--max-workers", 3)
    config = YAML(typ="safe").load(folder / "cluster.yaml")
    jsonschema.validate(config, json.loads(files("ray").joinpath("autoscaler/ray-schema.json").read_text()))
    assert config["available_node_types"]["worker"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    passed = arguments_passed(work, folder / "bundle" / "search.sh")
    assert (f"text={AWKWARD}" in passed, passed[passed.index("--max-concurrent") + 1]) == (True, "12")
    assert {"czsl", "scripted.py", "space.yaml", "requirements.txt"} <= {
        path.name for path in (folder / "bundle").iterdir()
    }


def test_the_rayjob_has_gpus_a_volume_and_a_token(work):
    claim, scripts, job = YAML(typ="safe").load_all(written(work, "kuberay", "--namespace", "no") / "rayjob.yaml")
    cluster = job["spec"]["rayClusterSpec"]
    assert (job["apiVersion"], job["metadata"]["namespace"], cluster["authOptions"]) == (
        "ray.io/v1",
        "no",
        {"mode": "token"},
    )
    assert (
        cluster["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
        == "1"
    )
    results, mounted = cluster["headGroupSpec"]["template"]["spec"]["volumes"]
    assert results["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert mounted["configMap"]["name"] == scripts["metadata"]["name"]
    assert scripts["data"]["space.yaml"] == (work.folder / "space.yaml").read_text()
    (work.folder / "search.sh").write_text(scripts["data"]["search.sh"])
    assert {f"text={AWKWARD}", "/results/runs"} <= set(arguments_passed(work, "search.sh"))


def test_kuberay_says_what_is_missing_before_it_submits(work):
    outcome = work.call("launch", "kuberay", "--", *SCRIPTED, code=2)
    assert "--image" in outcome.err
    assert "KubeRay operator" in outcome.out
    folder = written(work, "kuberay", "--image", "example.org/lab/czsl:3")
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in (folder / "Dockerfile").read_text()
    assert "example.org/lab/czsl:3" in (folder / "rayjob.yaml").read_text()
    passed = arguments_passed(work, folder / "bundle" / "search.sh")
    assert passed[passed.index("--device") + 1] == "cuda"


@pytest.mark.parametrize(
    ("here", "gpus", "there"), [("+cu126", 1, "+cu126"), ("+cpu", 0, "+cpu"), ("+cpu", 1, ""), ("", 1, "")]
)
def test_the_cluster_gets_this_build_of_torch_unless_it_cannot_serve(work, monkeypatch, here, gpus, there):
    installed = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: f"2.13.0{here}" if name == "torch" else installed(name))
    lines = (written(work, "ray-up", "--gpus", gpus) / "bundle" / "requirements.txt").read_text().splitlines()
    assert f"torch==2.13.0{there}" in lines
    assert (f"--extra-index-url https://download.pytorch.org/whl/{there[1:]}" in lines) == bool(there)


def test_setup_installs_the_build_that_is_chosen(work):
    shutil.copytree(ROOT / "scripts", work.folder / "scripts")
    shutil.copy(ROOT / "pyproject.toml", work.folder)
    for name in ("pip", "python"):
        (program := work.folder / ".venv" / "bin" / name).parent.mkdir(parents=True, exist_ok=True)
        program.write_text('#!/bin/sh\necho "$@"\n')
        program.chmod(0o755)
    said = work.finish(work.spawn("scripts/setup", "--torch", "cu126", "cluster")).err
    assert said.index("+cu126 --extra-index-url https://download.pytorch.org/whl/cu126") < said.index(".[cluster]")
    assert "--torch takes" in work.finish(work.spawn("scripts/setup", "--torch", "gpu"), 2).err
