"""Rewrites a command's options for a cluster, and collects the user's files that must travel with the command."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from czsl.data.source import BENCHMARK_TASKS, DEMO
from czsl.errors import InputError, canonical
from czsl.fields import as_list
from czsl.files import safe_name, to_csv
from czsl.hashing import digest
from czsl.hpo.space_file import SPACES, WrittenSpace
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import shipped_files
from czsl.methods.loader.versions import Versions
from czsl.protocol.predictions import OwnMetric
from czsl.training.recipe import class_order_of
from czsl.workflows.experiment.from_request import method_entry
from czsl.workflows.experiment.spec_file import BUNDLED, beside, experiment_path
from czsl.workflows.registering import found_config
from czsl.workflows.warm_start import earlier_bests
from czsl.yaml_files import read_yaml, to_yaml

_KNOWN = *BENCHMARK_TASKS, DEMO


class Bundler:
    """Rewrites options for the job's folder, which holds the user's code and YAML files under their bare names."""

    def __init__(self, out: Path, places: Mapping[Method, str], top: str, shares_files: bool) -> None:
        self.out = out
        self.places = places
        self.top = top  # the bundle's folder, as the cluster sees it
        self.shares_files = shares_files  # whether the cluster sees this machine's files
        self.datasets: list[str] = []
        self.files: dict[str, str] = {}

    def flag(self, name: str, value: Any) -> Any:
        match name:
            case "dataset" | "datasets" | "tune_on":
                if isinstance(value, list | tuple):
                    return [self._dataset(each) for each in value]
                return self._dataset(value)
            case "data_root" | "checkpoints" if "://" not in str(value):
                return _absolute(value)
            case "method":
                return [self._method(each) for each in as_list(value)]
            case "start_from" if self.shares_files:
                return [_absolute(each) if Path(each).expanduser().exists() else each for each in value]
            case "start_from":
                return [self._start(each) for each in value]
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
        own = dict(entry.get("set", {}))
        for key in ("space", "label"):
            if key in entry:
                own[key] = self.flag(key, entry[key])
        method = Method.of(entry["method"])
        name = method.name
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


def places_in_bundle(methods: Sequence[Method]) -> dict[Method, str]:
    """Each method's folder in the bundle. That is its top, unless two methods' files have one name."""
    places = dict.fromkeys(methods, "")
    for method in places:
        files = {each.file for each in places if each.file and Path(each.file).name == Path(method.file or "").name}
        if method.file and len(files) > 1:
            places[method] = f"{safe_name(Path(method.file).parent.name)}/"
    return places


def code_files(methods: Mapping[Method, str], out: Path, include: Sequence[str]) -> dict[str, bytes]:
    """Returns the user's files by their paths in the bundle."""
    bundle: dict[str, bytes] = {}
    if include and not any(method.sources for method in methods):
        raise InputError("`--include` sends files with a method of your own, and this command names no such method.")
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
