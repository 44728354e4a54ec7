import json
import shutil
import subprocess
from importlib.resources import files

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.commands import SCRIPTED

AWKWARD = """a b 'c' "d" $HOME `id` $(id) \\ %j; é"""


def written(work, launcher, *options):
    work.call("launch", launcher, "--dry-run", *options, "--", *SCRIPTED, "--set", f"text={AWKWARD}")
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
