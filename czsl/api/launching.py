"""A search's flags, checked here and made fit for a cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from czsl.api.calls import public_call
from czsl.api.keywords import as_list
from czsl.api.searching import SearchRequest
from czsl.cluster.launchers import LAUNCHERS, Work, Written
from czsl.errors import InputError
from czsl.methods.core.method import Method
from czsl.studies.planning import with_data
from czsl.studies.space_file import SPACES, WrittenSpace
from czsl.yaml_files import to_yaml


@public_call()
def write_launch(launcher: str, options: Mapping[str, Any], flags: Mapping[str, Any]) -> Written:
    """Data is checked only where the cluster shares this machine's files. Elsewhere, paths are the head node's."""
    if taken := [name for name in ("address", "cpus", "gpus") if name in flags]:
        raise InputError(f"The launcher sets the search's --{taken[0]}. Give its own options before `--`.")
    shares_files = launcher == "slurm"
    if flags.get("in_process") and not (shares_files and options["nodes"] == 1):
        raise InputError("--in-process uses one process, and this launch has several nodes. Leave it out.")
    request = SearchRequest.of({name: value for name, value in flags.items() if name != "json"}, not shares_files)
    if shares_files:
        with_data(request.plans, request.data_root)  # a download happens now: compute nodes are often offline
        return LAUNCHERS[launcher](Work(flags, request.out.resolve(), request.resources), options)
    methods = [*dict.fromkeys(plan.method for plan in request.plans)]
    spaces = _own_spaces(flags.get("space"), methods[0])
    sources = sorted({path for method in methods for path in method.source_paths()})
    work = Work(_for_elsewhere(flags, methods, spaces), request.out.resolve(), request.resources, sources, spaces)
    return LAUNCHERS[launcher](work, options)


def _for_elsewhere(flags: Mapping[str, Any], methods: Sequence[Method], spaces: Mapping[str, str]) -> dict[str, Any]:
    """The job starts in another folder, where the user's code and spaces lie under their bare names."""
    moved = {**flags, "dataset": [_absolute(name) if "/" in name else name for name in as_list(flags["dataset"])]}
    for name in ("data_root", "checkpoints"):
        if name in flags and "://" not in str(flags[name]):
            moved[name] = _absolute(flags[name])
    if "method" in flags:
        moved["method"] = [method.name for method in methods]
    if spaces:
        moved["space"] = Path(flags["space"]).name
    return moved


def _own_spaces(space: str | None, method: Method) -> dict[str, str]:
    """The user's file and those that it extends, by the names under which they travel."""
    if not space or not Path(space).expanduser().is_file():
        return {}
    texts, below = {}, None
    for layer in WrittenSpace.of(space, method).layers():
        assert layer.path
        if layer.path.resolve().parent == SPACES.resolve() and layer.path != Path(space):
            continue
        if layer.path.name in texts:
            raise InputError(f"Two of the search spaces that must travel are called {layer.path.name}. Rename one.")
        if below:
            lines = {key: value for key, value in layer.document.items() if key.lower() != "extends"}
            texts[layer.path.name] = to_yaml({"extends": below, **lines})
        else:
            texts[layer.path.name] = _text_of(layer)
        below = layer.path.name
    return texts


def _text_of(space: WrittenSpace) -> str:
    assert space.path
    try:
        return space.path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:  # YAML may be in UTF-16 too
        return to_yaml(space.document)


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())
