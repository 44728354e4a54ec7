"""Real raylets, a real Ray Jobs server and a real Slurm."""

import os
import re
import secrets
import shutil
import signal
import tempfile
import time

import psutil
import pytest

from tests.cluster.test_launch_files import AWKWARD
from tests.commands import ROOT, SCRIPTED, free_port, kill, listens, wait_for

needs_isolation = pytest.mark.skipif(
    [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"],
    reason="a cluster listens and probes beyond this machine, so it needs a network of loopback alone",
)
pytestmark = [pytest.mark.slow, needs_isolation]


@pytest.fixture
def node(work, monkeypatch):
    """Starts a Ray node in an empty folder, where neither the user's method nor the data is."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    scratch, port = tempfile.mkdtemp(dir="/tmp"), free_port()
    work.address = f"127.0.0.2:{port}"

    def node(ip, *options):
        role = ["--head", "--port", port, "--temp-dir", scratch, "--ray-client-server-port", free_port()]
        ports = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        role = role if ip == "127.0.0.2" else ["--address", work.address]
        process = work.spawn("ray", "start", "--block", "--node-ip-address", ip, *role, *ports, *options, cwd=scratch)
        wait_for(lambda: "Ray runtime started" in process.logs[0].read_text() or process.poll(), "a Ray node")
        assert process.poll() is None, process.logs[1].read_text()
        return psutil.Process(process.pid)

    yield node
    work.__exit__()
    shutil.rmtree(scratch, ignore_errors=True)


def test_a_search_outlives_a_node_and_then_a_ray_job_extends_it(work, node):
    dashboard = free_port()
    assert "No Ray cluster answers" in work.call("search", "--dataset", "demo", "--address", work.address, code=2).err
    node("127.0.0.2", "--num-cpus=1", "--num-gpus=1", f"--dashboard-port={dashboard}")
    worker = node("127.0.0.3", "--num-cpus=1", "--num-gpus=1")
    (work.folder / "mine").mkdir()
    shutil.move(work.folder / "scripted.py", work.folder / "mine")
    search = [
        *(word.replace("scripted:", "mine/scripted.py:") for word in SCRIPTED),
        "--set",
        f"control={work.control}",
        "--set",
        f"text={AWKWARD}",
    ]
    joined = ["search", *search, "--address", work.address]
    assert re.search("Node 127.0.0.. has no NVIDIA GPU", work.call(*joined, code=2).err)
    found = work.call("doctor", "--address", work.address, "--json", code=1).json
    assert sorted(machine["name"] for machine in found["machines"]) == ["Node 127.0.0.2", "Node 127.0.0.3"]
    assert len(found["problems"]) == 2
    for words in (search, joined):
        words += ["--gpus-per-trial", 0.25]  # which declares them logical
    assert "--wait-for-nodes" in work.call(*joined, "--cpus-per-trial", 2, code=2).err
    assert "token" in work.run(*joined, code=2, env={"RAY_AUTH_TOKEN": "wrong"}).err

    work.hold_after(4)
    driver = work.start(*joined, "--trials", 8, "--checkpoints", "shared", "--checkpoint-every", 0, "--json")
    held, doomed = work.held(2), [worker, *worker.children(recursive=True)]
    assert len(set(held) & {process.pid for process in doomed}) == 1
    before = [trial for trial in work.trials() if trial.state == "complete"]
    kill(doomed)
    work.release()
    assert work.finish(driver).json["trials"] == {"complete": 8, "pruned": 0, "failed": 0}
    assert len(before) >= 3
    assert all(trial in work.trials() for trial in before)
    assert [task for _, _, task in work.events()].count(0) == 8  # the lost trial went on from its checkpoint

    wait_for(lambda: listens(dashboard), "the Jobs server")
    launch = ["launch", "ray-job", "--address", f"http://127.0.0.1:{dashboard}", "--"]
    said = work.run(*launch, *search, "--trials", 10).err
    assert "Resuming, with 8 of 10" in said
    assert "Without --checkpoints" in said
    assert work.call("export", "--json").json["config"]["params"]["text"] == AWKWARD
    assert "not a folder" in work.run(*launch, "--dataset", "sun", "--data-root", "/nowhere", code=2).err
    token = os.environ["RAY_AUTH_TOKEN"].encode()
    assert not [path for path in work.folder.rglob("*") if path.is_file() and token in path.read_bytes()]


@pytest.mark.skipif(not (shutil.which("slurmctld") and os.geteuid() == 0), reason="it needs Slurm's daemons, and root")
@pytest.mark.xdist_group("slurm")  # its ports are fixed, so two cannot run at once
@pytest.mark.parametrize("nodes", [1, 2])
def test_a_slurm_job_resumes_after_the_time_limit_signal(work, nodes):
    cluster = work.spawn(ROOT / "scripts" / "throwaway-slurm", "bash", "-c", 'echo "$SLURM_CONF"; read -r _', stdin=-1)
    try:
        wait_for(lambda: cluster.logs[0].read_text() or cluster.poll(), "Slurm")
        assert cluster.poll() is None, cluster.logs[1].read_text()
        work.environment["SLURM_CONF"] = cluster.logs[0].read_text().strip()

        def slurm(*words):
            return work.finish(work.spawn(*words)).out

        work.hold_after(2)
        options = ["--nodes", nodes, "--cpus", 1, "--gpus", 0, "--partition", "main", "--time", "30"]
        search = [*SCRIPTED, "--trials", 5, "--set", f"text={AWKWARD}", *(["--no-mlflow"] if nodes > 1 else [])]
        said = work.run("launch", "slurm", *options, "--", *search).out
        job = re.search(r"batch job (\d+)", said)[1]
        work.held(nodes)
        slurm("scancel", "--batch", f"--signal={signal.SIGUSR1.value}", job)
        wait_for(lambda: "JobState=PENDING" in slurm("scontrol", "show", "job", job), "the job to queue again")
        work.release()
        time.sleep(1)  # Slurm kills a job that starts again within the second in which it ended
        slurm("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm holds a requeued job for two minutes
        wait_for(lambda: not slurm("squeue", "--noheader"), "the job to end")
        (log,) = (path.read_text() for path in work.folder.glob("runs/launch/*/slurm-*.log"))
        assert re.search("JobState=COMPLETED.*Restarts=1.*ExitCode=0:0", slurm("scontrol", "show", "job", job), re.S), (
            log
        )
        assert work.studies()[0].counts() == {"complete": 5, "pruned": 0, "failed": 0}
        assert work.studies()[0].spec.fixed["text"] == AWKWARD
        assert "Resuming" in log
    finally:
        cluster.communicate(b"\n", timeout=120)
