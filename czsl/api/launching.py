"""`czsl.launch`: checks a command's options here, and writes the files that run the command on a cluster."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Unpack

from czsl.api.calls import public_call
from czsl.api.keywords import CommandKeywords, PathLike
from czsl.cluster.bundling import Bundler, code_files, places_in_bundle
from czsl.cluster.launchers import LAUNCHERS, LaunchFolder, Work
from czsl.cluster.options import Cluster, KubeRay, Slurm
from czsl.errors import InputError, choose
from czsl.execution.resources import Resources
from czsl.fields import as_path, truth
from czsl.request import CompareRequest, ExperimentRequest, SearchRequest, SweepRequest
from czsl.workflows.experiment.cells import plan_experiment
from czsl.workflows.experiment.from_request import comparison_spec, file_spec, sweep_spec
from czsl.workflows.plan import Plan
from czsl.workflows.search_plan import plan_search

IMAGE_FOLDER = "/opt/czsl/"  # where the Dockerfile puts the bundle

Launchable = SearchRequest | CompareRequest | SweepRequest | ExperimentRequest
REQUESTS: dict[str, type[Launchable]] = {
    "search": SearchRequest,
    "compare": CompareRequest,
    "sweep": SweepRequest,
    "experiment": ExperimentRequest,
}


@public_call()
def launch(
    cluster: Cluster,
    command: Literal["search", "compare", "sweep", "experiment"] = "search",
    *,
    file: PathLike | None = None,
    json: bool = False,
    force: bool = False,
    site: PathLike | None = None,
    **options: Unpack[CommandKeywords],
) -> LaunchFolder:
    """Writes the files that run a command on a cluster. Nothing is submitted until you call the result's `submit()`.

    The data is checked only for Slurm, whose nodes share this machine's files. For the other clusters, a data path is a
    path on the head node.

    Args:
        cluster: a `czsl.Slurm`, `czsl.RayJob`, `czsl.KubeRay` or `czsl.RayUp`.
        command: the command to run on the cluster.
        file: the experiment file, if the command is `experiment`.
        json: whether the job prints its result as JSON.
        force: whether to replace files that czsl did not write, or that were edited.
        site: a YAML file with default options for `cluster`.
        **options: the options of the command. Give names and files, because Python objects cannot be launched.

    Returns:
        The `LaunchFolder`, which says where the files are.

    Example:
        >>> launch = czsl.launch(czsl.Slurm(gpus=0), "search", dataset="demo", method="eszsl", trials=3)
        >>> (launch.folder / "job.sbatch").exists()
        True
    """
    name = choose("command", command, REQUESTS)
    if file is not None and name != "experiment":
        raise InputError(f"file is for an experiment, and the command is {name}.")
    flags = _flags({"file": file, **REQUESTS[name].parsed(options), "json": truth("json", json)})
    _refuse_what_cannot_be_launched(name, flags, cluster)
    shares_files = isinstance(cluster, Slurm)
    plan, request = _plan(REQUESTS[name].of(options), file, remote=not shares_files)
    out = request.output.out
    resources = Resources(**request.session.resources)
    cluster = cluster.at_site(None if site is None else as_path(site, "site"))
    if shares_files:
        if resources.include:
            raise InputError("A Slurm job finds your method's other files where they are. Leave out `--include`.")
        plan.with_data(request.run.data.data_root)  # a download happens now, since compute nodes are often offline

    places = places_in_bundle(plan.methods)
    bundler = Bundler(out, places, IMAGE_FOLDER if isinstance(cluster, KubeRay) else "", shares_files)
    moved = {flag: bundler.flag(flag, value) for flag, value in flags.items()}
    code = code_files(places, out, resources.include)
    for_workers = [path for path in code if resources.include or not path.endswith(".py")]
    if for_workers and not shares_files:
        moved["include"] = [bundler.top + path for path in for_workers]  # the head node passes these on
    homes = [(place, method.sources.folder) for method, place in places.items() if method.sources]
    work = Work(
        command=name,
        flags=moved,
        out=out.resolve(),
        resources=resources,
        force=truth("force", force),
        code=code,
        files=bundler.files,
        datasets=bundler.datasets,
        neighbours=[*homes, ("", Path.cwd())],
    )
    return LAUNCHERS[cluster.launcher](work, asdict(cluster))


def _plan(request: Launchable, file: PathLike | None, remote: bool) -> tuple[Plan, SearchRequest | ExperimentRequest]:
    match request:
        case SearchRequest():
            return plan_search(request, remote), request
        case CompareRequest():
            return plan_experiment(comparison_spec(request, remote)), request.experiment
        case SweepRequest():
            return plan_experiment(sweep_spec(request, remote)), request.experiment
        case ExperimentRequest():
            return plan_experiment(file_spec(file, request, remote)), request


def _refuse_what_cannot_be_launched(command: str, flags: Mapping[str, Any], cluster: Cluster) -> None:
    taken = [name for name in ("address", "cpus", "gpus") if name in flags]
    if taken:
        raise InputError(
            f"The launcher sets the search's `--{taken[0]}`. Use the launcher's own options instead, before `--`."
        )
    if "dry_run" in flags:
        raise InputError(
            f"That would launch nothing. Run it here, as `czsl {command}`, or give `--dry-run` before `--`."
        )
    is_one_node = isinstance(cluster, Slurm) and cluster.nodes == 1
    if "in_process" in flags and not is_one_node:
        raise InputError(
            "`--in-process` uses one process, and this launch has several nodes. Leave out `--in-process`."
        )


def _flags(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _as_text(name, value) for name, value in keywords.items() if value is not None and value is not False}


def _as_text(name: str, value: Any) -> Any:
    """The value as a command line can hold it."""
    if name == "tasks" and isinstance(value, list):
        return ",".join(map(str, value))
    if name == "class_order" and isinstance(value, list):
        raise InputError("A launch takes a file for class_order, not a list.")
    if isinstance(value, list | tuple):
        return [_as_text(name, each) for each in value]
    if isinstance(value, Mapping) and name in ("set", "vary", "tag"):
        return {key: _as_text(name, each) for key, each in value.items()}
    if value is None:
        return "null"
    if isinstance(value, bool):
        return value
    if isinstance(value, str | int | float | os.PathLike):
        return str(value)
    raise InputError(f"A launch takes a name or a file for {name}, not a {type(value).__name__}.")
