"""Starting Ray on this machine, or joining a cluster."""

import contextlib
import logging
import math
import os
import secrets
import shutil
import signal
import site
import socket
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import czsl
from czsl.errors import CzslError, InputError
from czsl.methods import source_paths
from czsl.search.resources import Node, Resources

log = logging.getLogger(__name__)

MAX_TEMP_PATH = 25  # Ray's sockets lie some 80 characters below it, and a socket's path holds 107
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Runtime(contextlib.ExitStack):
    """Ray starts when the first job needs it, so a finished search never waits for it."""

    def __init__(self, resources: Resources, methods: Sequence[str]) -> None:
        super().__init__()
        self.resources = resources if resources.address else resources.settled([resources.local_node()])
        if resources.address not in (None, "auto"):
            _check_reachable(str(resources.address))
        self.methods, self.started = methods, False
        self.home: str | None = None  # the user's, if Ray's processes were given another

    def start(self) -> None:
        if self.started:
            return
        self.started = True
        parent = tempfile.gettempdir()
        self.scratch = Path(
            tempfile.mkdtemp(prefix="czsl", dir=parent if len(parent) + 13 <= MAX_TEMP_PATH else "/tmp")
        )
        self.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        if not self.resources.address:
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # before the import: listen on loopback only
        import ray

        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        self.callback(ray.shutdown)
        quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
        if self.resources.address:
            self._join(quiet)
        else:
            self._start_here(quiet)
        for number, handler in handlers.items():  # Ray takes SIGTERM for itself
            signal.signal(number, handler)

    def nodes(self) -> list[Node]:
        import ray

        return [node["Resources"] for node in ray.nodes() if node["Alive"]]

    def _start_here(self, options: dict[str, Any]) -> None:
        import ray

        # Ray asks the clouds' metadata addresses where it runs, unless its home holds this file.
        (self.scratch / "ray_bootstrap_config.yaml").write_text("{}")
        self.home = str(Path.home())
        paths = [os.environ.get("PYTHONPATH"), str(Path(czsl.__file__).parents[1])]
        os.environ.update(
            HOME=str(self.scratch),
            PYTHONUSERBASE=site.getuserbase(),
            PYTHONPATH=os.pathsep.join(filter(None, paths)),
            RAY_AUTH_TOKEN=secrets.token_hex(32),
        )
        node = self.resources.local_node()
        try:
            ray.init(
                "local",
                num_cpus=int(node["CPU"]),
                num_gpus=int(node["GPU"]),
                include_dashboard=False,
                _temp_dir=str(self.scratch),
                **options,
            )
        except Exception as error:
            raise CzslError(f"Ray could not start: {error}") from error
        finally:
            os.environ["HOME"] = self.home

    def _join(self, options: dict[str, Any]) -> None:
        import ray

        address = self.resources.address
        log.info("Joining the Ray cluster at %s.", address)
        try:
            ray.init(address, runtime_env={"py_modules": list(map(str, source_paths(self.methods)))}, **options)
        except ray.exceptions.AuthenticationError as error:
            raise InputError(
                f"The Ray cluster at {address} wants its token. Point RAY_AUTH_TOKEN_PATH at a copy of the head node's "
                "~/.ray/auth_token, or set RAY_AUTH_MODE=disabled if the cluster has none."
            ) from error
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"Cannot join a Ray cluster at {address}: {error}") from error
        self._wait_for_a_node()
        if not self.resources.checkpoints:
            log.info(
                "Without --checkpoints, a lost node's trials start again from their first task. Finished ones are safe."
            )

    def _wait_for_a_node(self) -> None:
        from ray.autoscaler.sdk import request_resources

        resources, deadline = self.resources, time.monotonic() + self.resources.wait_for_nodes
        if resources.wait_for_nodes and not resources.slots(self.nodes()):
            log.info("Waiting for a node that fits a trial.")
            wanted = {"CPU": math.ceil(resources.cpus_per_trial), "GPU": math.ceil(resources.gpus_per_trial or 0)}
            request_resources(bundles=[wanted])  # an autoscaler starts a node only when asked
            while time.monotonic() < deadline and not resources.slots(self.nodes()):
                time.sleep(1)
            request_resources(bundles=[])
        advice = " Or let nodes join, with --wait-for-nodes 10m."
        self.resources = resources.settled(self.nodes(), "the cluster's largest node has", advice)


def _check_reachable(address: str) -> None:
    """Ray would try for minutes."""
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal():
        raise InputError(
            "--address takes the head node's HOST:PORT, or auto. For a dashboard's URL, use `czsl launch ray-job`."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). Is its head node running?") from error
