"""`czsl.launch`: validates a command's options here, and rewrites their paths for a cluster."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Unpack, cast

from czsl.api import keywords
from czsl.api.arguments import Arguments, as_list, as_path
from czsl.api.calls import public_call
from czsl.api.comparing import ExperimentRequest
from czsl.api.keywords import LaunchKeywords, PathLike
from czsl.api.registering import found_config
from czsl.api.searching import SearchRequest
from czsl.api.specs import method_entry
from czsl.cluster.launchers import LAUNCHERS, LaunchFolder, Work
from czsl.cluster.options import Cluster, KubeRay, Slurm
from czsl.data.source import BENCHMARK_TASKS, DEMO
from czsl.errors import InputError, canonical, choose
from czsl.fields import truth
from czsl.files import safe_name, to_csv
from czsl.hashing import digest
from czsl.hpo.space_file import SPACES, WrittenSpace
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import shipped_files
from czsl.methods.loader.versions import Versions
from czsl.options import Output
from czsl.protocol.predictions import OwnMetric
from czsl.training.recipe import class_order_of
from czsl.workflows.experiment.spec_file import BUNDLED, beside, experiment_path
from czsl.workflows.warm_start import earlier_bests
from czsl.yaml_files import read_yaml, to_yaml

_KNOWN = *BENCHMARK_TASKS, DEMO
IMAGE_FOLDER = "/opt/czsl/"  # where the Dockerfile puts the bundle
COMMANDS = {
    "search": keywords.SEARCH,
    "compare": keywords.COMPARE,
    "sweep": keywords.SWEEP,
    "experiment": keywords.EXPERIMENT,
}


@public_call()
def launch(
    cluster: Cluster,
    command: Literal["search", "compare", "sweep", "experiment"] = "search",
    *,
    json: bool = False,
    force: bool = False,
    site: PathLike | None = None,
    **options: Unpack[LaunchKeywords],
) -> LaunchFolder:
    """Writes the files that run a command on a cluster. Nothing is submitted until the result's `submit()`.

    `cluster` is a `czsl.Slurm`, `RayJob`, `KubeRay` or `RayUp`. The options are the command's, with names and files in
    place of objects. With `json`, the job prints JSON. `site` is a file of defaults for `cluster`. Data is checked only
    for Slurm, which shares this machine's files. For the others, data paths are the head node's.
    """
    command, force = cast(Any, choose("command", command, COMMANDS)), truth("force", force)
    file = options.pop("file", None) if command == "experiment" else None
    arguments, shares_files = Arguments(COMMANDS[command], options), isinstance(cluster, Slurm)
    given = {"file": file, **arguments.values, "json": truth("json", json)}
    flags = {name: _as_text(name, value) for name, value in given.items() if value is not None and value is not False}
    if taken := [name for name in ("address", "cpus", "gpus") if name in flags]:
        raise InputError(f"The launcher sets the search's --{taken[0]}. Give its own options before `--`.")
    if "dry_run" in flags:
        raise InputError(f"That would launch nothing. Run it here, as `czsl {command}`, or give --dry-run before `--`.")
    if flags.get("in_process") and not (isinstance(cluster, Slurm) and cluster.nodes == 1):
        raise InputError("--in-process uses one process, and this launch has several nodes. Leave it out.")
    request = (
        SearchRequest.of(arguments, not shares_files)
        if command == "search"
        else ExperimentRequest.of(command, arguments, file, not shares_files)
    )
    out, cluster = arguments.build(Output).out, cluster.at_site(None if site is None else as_path(site, "site"))
    if shares_files:
        if request.resources.include:
            raise InputError("A Slurm job finds your method's other files where they are. Leave out --include.")
        request.check_data()  # a download happens now: compute nodes are often offline
    places = _places(request.methods)
    packer = _Packer(out, places, IMAGE_FOLDER if isinstance(cluster, KubeRay) else "", shares_files)
    moved = {name: packer.flag(name, value) for name, value in flags.items()}
    code = _code_files(places, out, request.resources.include)
    if not shares_files and (data := [name for name in code if not name.endswith(".py") or "include" in flags]):
        moved["include"] = [packer.top + name for name in data]  # for the head node to pass on to the workers
    homes = [(place, method.sources.folder) for method, place in places.items() if method.sources]
    neighbours = [*homes, ("", Path.cwd())]
    work = Work(
        command, moved, out.resolve(), request.resources, force, code, packer.files, packer.datasets, neighbours
    )
    return LAUNCHERS[cluster.launcher](work, asdict(cluster))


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
    if value is None or isinstance(value, str | int | float | os.PathLike):
        return "null" if value is None else value if isinstance(value, bool) else str(value)
    raise InputError(f"A launch takes a name or a file for {name}, not a {type(value).__name__}.")


class _Packer:
    """Rewrites options for the job's folder, which holds the user's code and YAML files under their bare names."""

    def __init__(self, out: Path, places: Mapping[Method, str], top: str, shares_files: bool) -> None:
        self.out, self.places, self.top, self.shares_files = out, places, top, shares_files
        self.datasets: list[str] = []
        self.files: dict[str, str] = {}

    def flag(self, name: str, value: Any) -> Any:
        match name:
            case "dataset" | "datasets" | "tune_on":
                return [*map(self._dataset, value)] if isinstance(value, list | tuple) else self._dataset(value)
            case "data_root" | "checkpoints" if "://" not in str(value):
                return _absolute(value)
            case "method":
                return [*map(self._method, as_list(value))]
            case "start_from" if self.shares_files:
                return [_absolute(each) if Path(each).expanduser().exists() else each for each in value]
            case "start_from":
                return [*map(self._start, value)]
            case "space":
                return self._space(value)
            case "class_order" if Path(value).expanduser().is_file():
                return self._packed(Path(value), to_csv([["class"], *([name] for name in class_order_of(value))]))
            case "metrics":
                return [self._metric(each) for given in as_list(value) for each in given.split(",")]
            case "config":
                found = found_config(value, self.out)
                if not isinstance(found, Path):
                    return self._packed(Path("config.yaml"), to_yaml(found))
                return self._packed(found, to_yaml(read_yaml(found)))
            case "file" if (path := experiment_path(value)).resolve().parent != BUNDLED.resolve():
                return self._packed(path, to_yaml(self._entry(read_yaml(path), path, "method")))
            case "file":
                return Path(value).stem
        return value

    def _method(self, given: str) -> str:
        entry = method_entry(given)
        own = {
            **entry.get("set", {}),
            **{key: self.flag(key, entry[key]) for key in ("space", "label") if key in entry},
        }
        name = (method := Method.of(entry["method"])).name
        if place := self.places.get(method):
            name = f"{self.top}{place}{name.replace(':', '.py:')}"
        return shlex.join([name, *(f"{key}={value}" for key, value in own.items())])

    def _dataset(self, name: str) -> str:
        if "/" not in name and not (self.shares_files and canonical(name) not in _KNOWN and Path(name).is_dir()):
            return name
        self.datasets.append(_absolute(name))
        return self.datasets[-1]

    def _metric(self, given: str) -> str:
        place, _, name = given.rpartition(":")
        if not place.endswith(".py"):
            return given
        for neighbour, text in OwnMetric.of(given).neighbours().items():
            if self.files.setdefault(neighbour, text) != text:
                raise InputError(f"Two of the files that must travel are called {neighbour}. Rename one.")
        path = Path(place).expanduser()
        return f"{self._packed(path, path.read_text(encoding='utf-8'))}:{name}"

    def _start(self, given: str) -> str:
        """Packs a study's best config as a file.

        A study that is not on this machine is left for the cluster to find.
        """
        try:
            config = earlier_bests(given, self.out)[0]
        except InputError:
            if Path(given).suffix in (".yaml", ".yml"):
                raise
            return given
        return self._packed(Path(f"start-{digest(config)[:8]}.yaml"), to_yaml(config))

    def _entry(self, entry: Any, file: Path, kind: str) -> Any:
        """Rewrites one part of an experiment's file. `kind` says what a bare word means there."""
        if isinstance(entry, list):
            return [self._entry(each, file, kind) for each in entry]
        if not isinstance(entry, dict):
            moved = self.flag(kind, beside(file, str(entry)))
            return ",".join(moved) if kind in ("method", "metrics") else moved
        kinds = {
            "rows": "method",
            "method": "method",
            "datasets": "dataset",
            "dataset": "dataset",
            "tune_on": "dataset",
            "metrics": "metrics",
        }
        texts = {canonical(key) for key, value in entry.items() if isinstance(value, str)}
        kinds |= {name: name for name in ("space", "class_order") if name in texts}
        return {
            key: self._entry(value, file, kinds[canonical(key)]) if canonical(key) in kinds and value else value
            for key, value in entry.items()
        }

    def _space(self, given: str) -> str:
        """Packs a space's file and the files that it extends, and returns its name."""
        if not (path := Path(given).expanduser()).is_file():
            return given
        below = None
        for layer in WrittenSpace(path.stem, read_yaml(path), path).layers():
            assert layer.path
            if layer.path.resolve().parent != SPACES.resolve() or layer.path == path:
                lines = {key: value for key, value in layer.document.items() if key.lower() != "extends"}
                below = self._packed(layer.path, to_yaml({"extends": below, **lines}) if below else _text_of(layer))
        return path.name

    def _packed(self, path: Path, text: str) -> str:
        if self.files.setdefault(path.name, text) != text:
            raise InputError(f"Two of the files that must travel are called {path.name}. Rename one.")
        return path.name


def _places(methods: Sequence[Method]) -> dict[Method, str]:
    """Each method's folder in the bundle. That is its top, unless two methods' files have one name."""
    places = dict.fromkeys(methods, "")
    for method in places:
        files = {each.file for each in places if each.file and Path(each.file).name == Path(method.file or "").name}
        if method.file and len(files) > 1:
            places[method] = f"{safe_name(Path(method.file).parent.name)}/"
    return places


def _code_files(methods: Mapping[Method, str], out: Path, include: Sequence[str]) -> dict[str, bytes]:
    """Returns the user's files by their paths in the bundle."""
    bundle: dict[str, bytes] = {}
    if include and not any(method.sources for method in methods):
        raise InputError("--include sends files with a method of your own, and there is none.")
    for method, home in methods.items():
        if not (sources := method.sources):
            continue
        modules = {
            place.file: name.replace(".", "/") + ("/__init__.py" if place.folders else ".py")
            for name, place in sources.places.items()
        }
        for path, content in shipped_files(method, Versions(out), include).items():
            name = modules.get(path) or sources.key(path)
            if name.startswith("../"):
                raise InputError(f"{path} is outside the folder of {method.label}. Copy it there, or link it there.")
            if bundle.setdefault(name[2:] if name.startswith("./") else home + name, content) != content:
                raise InputError(f"Two of the files that must travel are called {name}. Rename one.")
    return bundle


def _text_of(space: WrittenSpace) -> str:
    assert space.path
    try:
        return space.path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:  # YAML may be in UTF-16 too
        return to_yaml(space.document)


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())
