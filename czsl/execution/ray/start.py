"""Starts Ray on this machine or joins a cluster, examines the nodes, and cleans up after a local Ray."""

import logging
import math
import os
import secrets
import shutil
import signal
import site
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl.errors import CzslError, InputError
from czsl.execution.machines import Machine
from czsl.execution.ray.messages import Survey
from czsl.execution.resources import Node, Resources

CZSL = Path(__file__).resolve().parents[2]
SURVEY_SECONDS = 120
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}


@dataclass(frozen=True)
class Setup:
    """The executor's first message to the Tune driver."""

    resources: Resources
    local_node: Node
    scratch: Path  # a temporary folder for Ray's own files
    search_path: Sequence[str]  # where this machine's workers find the user's modules
    home: str  # the user's home folder, which workers need because a local Ray starts with `scratch` as its home
    logs: Path  # where Ray's logs are kept if Ray cannot start
    only_examines: bool = False  # whether the driver examines every node and then exits, without running a trial


def driver_environment(resources: Resources, scratch: Path) -> dict[str, str]:
    """Returns the Tune driver's environment.

    Every variable is set before the driver starts, because adding a variable later can crash Ray's threads.
    """
    python_path = str(CZSL.parent)
    if os.environ.get("PYTHONPATH"):
        python_path += os.pathsep + os.environ["PYTHONPATH"]
    environment = {
        **os.environ,
        "PYTHONPATH": python_path,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` Ray would upload the working folder
        "RAY_AIR_NEW_OUTPUT": "0",
        "RAY_CHDIR_TO_TRIAL_DIR": "0",
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the journal is the record, so Tune needs no record of its own
        "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the executor sets the limit
    }
    if resources.address:
        return environment
    # Ray asks the clouds' metadata addresses where it runs, unless its home holds this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    return environment | {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback only
        # Ray would start a worker for each core, and Tune's trials cannot use those workers.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }


def connect(setup: Setup, say: Callable[[str], None], pause: Callable[[], None]) -> Resources:
    """Starts a local Ray or joins the cluster. Returns the resources, with the share of a GPU decided.

    `say` shows a message to the user. `pause` waits for a moment, and raises if the user has given up.
    """
    resources = setup.resources
    if not resources.address:
        _start_locally(setup)
        return resources
    say(f"Joining the Ray cluster at {resources.address}.")
    _join(resources.address)
    if setup.only_examines:
        return resources
    if resources.wait_for_nodes and not resources.slots(nodes()):
        say("Waiting for a node that fits a trial.")
        _wait_for_a_node(resources, pause)
    resources = resources.resolved(
        nodes(), where="the cluster's largest node has", advice=" Or let nodes join, with `--wait-for-nodes 10m`."
    )
    if not resources.checkpoints:
        say(
            "Without `--checkpoints`, a lost node's trials start again from their first task. Finished trials are safe."
        )
    return resources


def _start_locally(setup: Setup) -> None:
    import ray

    cpus = int(setup.local_node["CPU"])
    gpus = int(setup.local_node["GPU"])
    try:
        ray.init("local", num_cpus=cpus, num_gpus=gpus, include_dashboard=False, _temp_dir=str(setup.scratch), **_QUIET)
    except Exception as error:
        raise CzslError(f"Ray could not start: {error}\n{keep_logs(setup.scratch, setup.logs)}") from error


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, runtime_env={"py_modules": [str(CZSL)]}, **_QUIET)
    except ray.exceptions.AuthenticationError as error:
        raise InputError(
            f"The Ray cluster at {address} wants its token. Point RAY_AUTH_TOKEN_PATH at a copy of the head node's "
            "~/.ray/auth_token, or set RAY_AUTH_MODE=disabled if the cluster has none."
        ) from error
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot join a Ray cluster at {address}: {error}") from error


def keep_logs(scratch: Path, folder: Path) -> str:
    """Copies Ray's logs out of its scratch folder, which will be deleted, and returns what to tell the user."""
    advice = "`--in-process` runs without Ray."
    with suppress(OSError):
        candidates = [*scratch.glob("*.log"), *scratch.glob("session_2*/logs/*")]
        logs = [path for path in candidates if path.is_file()]
        if logs:
            folder.mkdir(parents=True, exist_ok=True)
            for path in logs:
                shutil.copyfile(path, folder / path.name)
            return f"Ray's logs are in {folder}. {advice}"
    return advice


def end_session(leader: int) -> None:
    """Kills the other processes of the Tune driver's session, which belong to the Ray that the driver started."""
    for path in Path("/proc").glob("[0-9]*"):
        pid = int(path.name)
        with suppress(OSError):
            if pid != leader and os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)


def nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def survey(step_on: str | None = None) -> Survey:
    """Examines the nodes that offer GPUs. With a device in `step_on`, examines every node and trains a step there."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # The task reserves nothing, so it need not wait for running trials. Ray would hide the GPUs from such a task.
    show_gpus = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
    examine = ray.remote(num_cpus=0, max_calls=1, runtime_env=show_gpus)(lambda: Machine.here(step_on=step_on))
    asked = []
    for node in ray.nodes():
        if node["Alive"] and (step_on or node["Resources"].get("GPU")):
            on_this_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            answer = examine.options(scheduling_strategy=on_this_node).remote()
            asked.append((node, answer))

    found = Survey(machines=[], with_gpus=[], failures=[])
    for node, answer in asked:
        name = f"Node {node['NodeManagerAddress']}"
        try:
            machine = ray.get(answer, timeout=SURVEY_SECONDS)
            found.machines.append(replace(machine, name=name))
        except ray.exceptions.TaskUnschedulableError:  # the node has died, and Ray had not yet noticed
            continue
        except ray.exceptions.RayError as error:
            last_line = str(error).strip().splitlines()[-1]
            found.failures.append(f"{name} cannot run czsl: {last_line}")
        if node["Resources"].get("GPU"):
            found.with_gpus.append(name)
    return found


def check_reachable(address: str) -> None:
    """Refuses an address that does not answer. Ray itself would retry for minutes."""
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal():
        raise InputError(
            "`--address` takes the head node's HOST:PORT, or auto. For a dashboard's URL, use `czsl launch ray-job`."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). Is its head node running?") from error


def _wait_for_a_node(resources: Resources, pause: Callable[[], None]) -> None:
    from ray.autoscaler.sdk import request_resources

    deadline = time.monotonic() + resources.wait_for_nodes
    wanted = {"CPU": math.ceil(resources.cpus_per_trial), "GPU": math.ceil(resources.gpus_per_trial or 0)}
    request_resources(bundles=[wanted])  # an autoscaler starts a node only when asked
    try:
        while time.monotonic() < deadline and not resources.slots(nodes()):
            pause()
    finally:
        request_resources(bundles=[])
