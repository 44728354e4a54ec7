import json
import shutil
import subprocess
from importlib import metadata
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.commands import ROOT, SCRIPTED, Workspace

AWKWARD = """a b 'c' "d" $HOME `id` $(id) \\ %j; é"""


def written(work, launcher, *options, search=()):
    work.call("launch", launcher, "--dry-run", *options, "--", *SCRIPTED, *search, "--set", f"text={AWKWARD}")
    return max(work.folder.glob(f"runs/launch/{launcher}-*"), key=lambda path: path.stat().st_mtime)


def arguments_passed(work, script):
    """Runs the script with a `python` that only prints its arguments."""
    (work.control / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (work.control / "python").chmod(0o755)
    return work.finish(work.spawn("bash", script, env={"PATH": f"{work.control}:/usr/bin:/bin"})).out.splitlines()


# A launch takes seconds to write. So the tests that only read one share it, and run on the same worker.
shares_a_launch = pytest.mark.xdist_group("launch files")


@pytest.fixture(
    scope="module",
    params=["slurm", "slurm --nodes 3 --partition gpu --account a --sbatch=--mem=9G", "ray-job", "kuberay", "ray-up"],
)
def each_launch(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, Workspace(tmp_path_factory.mktemp("launch")) as work:
        patch.setenv("MLFLOW_TRACKING_URI", "http://me:hunter2@127.0.0.1:1")
        patch.setenv("RAY_AUTH_TOKEN", "hunter2")
        return written(work, *request.param.split())


@pytest.fixture(scope="module")
def kuberay(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("kuberay")) as work:
        return written(work, "kuberay", "--namespace", "no")


@shares_a_launch
def test_no_file_of_a_launch_holds_a_secret(each_launch):
    assert not [path for path in each_launch.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
@shares_a_launch
def test_scripts_pass_shellcheck(each_launch):
    scripts = [*each_launch.rglob("*.sh"), *each_launch.glob("*.sbatch")]
    assert subprocess.run(["shellcheck", *scripts]).returncode == 0


def test_the_ray_up_file_passes_rays_schema(work):
    folder = written(work, "ray-up", "--max-workers", 3)
    config = YAML(typ="safe").load(folder / "cluster.yaml")
    jsonschema.validate(config, json.loads(files("ray").joinpath("autoscaler/ray-schema.json").read_text()))
    assert config["available_node_types"]["worker"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_the_bundle_of_ray_up_holds_the_search(work):
    folder = written(work, "ray-up", "--max-workers", 3)
    passed = arguments_passed(work, folder / "bundle" / "search.sh")
    assert f"text={AWKWARD}" in passed
    assert passed[passed.index("--max-concurrent") + 1] == "12"
    assert {"czsl", "scripted.py", "space.yaml", "requirements.txt"} <= {
        path.name for path in (folder / "bundle").iterdir()
    }


@pytest.fixture
def rayjob(kuberay):
    """The documents of rayjob.yaml: the volume's claim, the scripts and the job."""
    return list(YAML(typ="safe").load_all(kuberay / "rayjob.yaml"))


@shares_a_launch
def test_the_rayjob_asks_for_its_namespace_a_token_and_a_gpu(rayjob):
    _, _, job = rayjob
    cluster = job["spec"]["rayClusterSpec"]
    worker = cluster["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]
    assert job["apiVersion"] == "ray.io/v1"
    assert job["metadata"]["namespace"] == "no"
    assert cluster["authOptions"] == {"mode": "token"}
    assert worker["resources"]["limits"]["nvidia.com/gpu"] == "1"


@shares_a_launch
def test_the_rayjob_mounts_its_results_and_its_scripts(rayjob):
    claim, scripts, job = rayjob
    results, mounted, _ = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["volumes"]
    assert results["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert mounted["configMap"]["name"] == scripts["metadata"]["name"]


@shares_a_launch
def test_the_rayjobs_scripts_hold_the_search(work, rayjob):
    _, scripts, _ = rayjob
    assert scripts["data"]["space.yaml"] == (work.folder / "space.yaml").read_text()
    (work.folder / "search.sh").write_text(scripts["data"]["search.sh"])
    assert {f"text={AWKWARD}", "/results/runs"} <= set(arguments_passed(work, "search.sh"))


def test_kuberay_says_what_is_missing_before_it_submits(work):
    outcome = work.call("launch", "kuberay", "--", *SCRIPTED, code=2)
    assert "--image" in outcome.err
    assert "KubeRay operator" in outcome.out


def test_kuberay_runs_the_named_image_on_gpus(work):
    folder = written(work, "kuberay", "--image", "example.org/lab/czsl:3")
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in (folder / "Dockerfile").read_text()
    assert "example.org/lab/czsl:3-" in (folder / "rayjob.yaml").read_text()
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
    indexes = [line for line in lines if line.startswith("--extra-index-url")]
    assert indexes == ([f"--extra-index-url https://download.pytorch.org/whl/{there[1:]}"] if there else [])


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


def pods(folder):
    *_, job = YAML(typ="safe").load_all(folder / "rayjob.yaml")
    cluster, fetch = job["spec"]["rayClusterSpec"], YAML(typ="safe").load(folder / "fetch.yaml")
    return (
        cluster["headGroupSpec"]["template"]["spec"],
        cluster["workerGroupSpecs"][0]["template"]["spec"],
        job["spec"]["submitterPodTemplate"]["spec"],
        fetch["spec"],
    )


def launched(work, launcher, *words, code=0):
    outcome = work.call("launch", launcher, "--dry-run", *words, code=code)
    return outcome.err if code else Path(outcome.out.removeprefix("Wrote ").partition(": ")[0])


@pytest.fixture
def site(work, monkeypatch):
    (work.folder / "site.yaml").write_text(
        "Slurm: {setup: [module load cuda/12.6], memory: 64G, partition: gpu, nodes: 2}\n"
        "kuberay:\n  pull-secret: lab\n  storage_class: fast\n"
        "  tolerations: ['nvidia.com/gpu:NoSchedule', {key: team, operator: Equal, value: '1'}]\n"
    )
    monkeypatch.setenv("CZSL_SITE", str(work.folder / "site.yaml"))


def test_slurm_takes_a_sites_settings_unless_a_flag_overrides_them(work, site):
    script = (written(work, "slurm", "--nodes=1") / "job.sbatch").read_text()
    for line in ("module load cuda/12.6", "#SBATCH --mem=64G", "#SBATCH --nodes=1"):
        assert line in script.splitlines()


def test_kuberay_takes_a_sites_settings(work, site):
    folder = written(work, "kuberay")
    assert next(YAML(typ="safe").load_all(folder / "rayjob.yaml"))["spec"]["storageClassName"] == "fast"
    for pod in pods(folder):
        assert pod["imagePullSecrets"] == [{"name": "lab"}]
        assert [each["operator"] for each in pod["tolerations"]] == ["Exists", "Equal"]


@shares_a_launch
def test_rays_pods_have_shared_memory(kuberay):
    head, worker, *_ = pods(kuberay)
    for pod in (head, worker):
        assert {"name": "shared-memory", "mountPath": "/dev/shm"} in pod["containers"][0]["volumeMounts"]


@shares_a_launch
def test_the_submitter_pod_has_what_kuberay_does_not_fill_in(kuberay):
    head, _, submitter, _ = pods(kuberay)
    (container,) = submitter["containers"]
    assert submitter["restartPolicy"] == "Never"  # Kubernetes refuses a Job whose pod has the default, Always
    assert container["image"] == head["containers"][0]["image"]
    assert "command" not in container  # a command would replace KubeRay's `ray job submit`


@shares_a_launch
def test_nothing_on_kubernetes_runs_as_root(kuberay):
    for pod in pods(kuberay):
        assert pod["securityContext"]["runAsNonRoot"]
    assert "USER 1000" in (kuberay / "Dockerfile").read_text()


def test_a_misspelt_setting_of_a_site_is_refused(work, site):
    (work.folder / "site.yaml").write_text("slurm: {partiton: gpu}")
    assert "partition" in launched(work, "slurm", "--", *SCRIPTED, code=2)


def test_a_data_root_is_mounted_or_refused(work):
    search = ["--", "--dataset=sun", "--data-root=/data/xlsa17"]
    assert "--data-claim" in launched(work, "kuberay", *search, code=2)
    head, *_ = pods(launched(work, "kuberay", "--data-claim=benchmarks", *search))
    assert {"name": "data", "mountPath": "/data/xlsa17", "readOnly": True} in head["containers"][0]["volumeMounts"]
    assert head["volumes"][-1]["persistentVolumeClaim"]["claimName"] == "benchmarks"


def test_other_code_or_another_command_gets_another_image_and_name(work):
    words = ["--dataset=demo", "--method=eszsl", "--method=learners.py:Hoarder"]
    search, compare = (launched(work, "kuberay", "--", command, *words) for command in ("search", "compare"))
    with (work.folder / "learners.py").open("a") as file:
        file.write("EDITED = 1\n")
    edited = launched(work, "kuberay", "--", "search", *words)
    assert len({search, compare, edited}) == 3
    assert len({pods(folder)[0]["containers"][0]["image"] for folder in (search, edited)}) == 2


def with_kubectl(work, state):
    """Returns an environment whose `kubectl` reports the job's state, and otherwise only prints its arguments."""
    kubectl = work.control / "kubectl"
    kubectl.write_text(f'#!/bin/sh\n[ "$1" = get ] && printf "{state}" || echo "$@"\n')
    kubectl.chmod(0o755)
    return {"PATH": f"{work.control}:/usr/bin:/bin"}


@pytest.mark.parametrize(("state", "code"), [("Running", 1), ("Complete", 0), ("", 0)])
@shares_a_launch
def test_a_running_job_is_not_deleted(work, kuberay, state, code):
    said = work.finish(work.spawn(kuberay / "submit.sh", env=with_kubectl(work, state)), code).out
    assert ("delete rayjob" in said) == (not code)


@pytest.mark.parametrize("state", ["Running", "Complete", ""])
@shares_a_launch
def test_a_jobs_results_can_be_fetched(work, kuberay, state):
    said = work.finish(work.spawn(kuberay / "fetch.sh", "here", env=with_kubectl(work, state))).out
    assert "-fetch:/results/runs here" in said


def test_two_files_of_one_name_both_travel(work):
    for version in ("v1", "v2"):
        (work.folder / version).mkdir()
        (work.folder / version / "mine.py").write_text((work.folder / "learners.py").read_text() + f"{version} = 1\n")
    methods = ["--method=v1/mine.py:Hoarder", "--method=v2/mine.py:Hoarder"]
    bundle = launched(work, "ray-job", "--", "compare", "--dataset=demo", *methods) / "bundle"
    assert all((bundle / x / "mine.py").read_text().endswith(f"{x} = 1\n") for x in ("v1", "v2"))
    assert {"v1/mine.py:Hoarder", "v2/mine.py:Hoarder"} <= {*arguments_passed(work, bundle / "search.sh")}


def test_a_slurm_job_has_the_cpus_for_its_gpus(work):
    assert "--cpus-per-task=16\n" in (written(work, "slurm", "--gpus=4") / "job.sbatch").read_text()
    assert "takes 16" in work.call("launch", "slurm", "--gpus=4", "--cpus=8", "--dry-run", "--", *SCRIPTED).err


@pytest.mark.slow
def test_a_requeued_slurm_job_runs_the_code_of_its_launch_on_what_is_left_of_its_budget(work):
    search = [*SCRIPTED, "--in-process", "--no-mlflow", "--trials=9000", "--time-budget=2"]
    folder = launched(work, "slurm", "--gpus=0", "--cpus=1", "--", *search)
    work.finish(work.spawn("bash", folder / "job.sbatch", env={"SLURM_JOB_ID": "7"}))
    trials = len(work.trials())
    assert len(work.events()) >= trials > 0  # it found the folder `control` beside it
    for name in ("scripted.py", "space.yaml"):
        (work.folder / name).write_text("edited")
    work.finish(work.spawn("bash", folder / "job.sbatch", env={"SLURM_JOB_ID": "7"}))
    assert len(work.trials()) == trials
