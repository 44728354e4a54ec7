"""Writing a launch folder from the templates. Its `submit.sh` starts the search, as written or after editing."""

import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from czsl.errors import InputError
from czsl.execution.cards import WHEELS
from czsl.experiments.design_file import BUNDLED
from czsl.files import write_text
from czsl.hashing import digest
from czsl.studies.space_file import SPACES
from czsl.tracking import database

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("czsl.cluster"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["sh"] = lambda word: shlex.quote(str(word))


@dataclass(frozen=True)
class Launch:
    launcher: str
    command: str  # search, compare, sweep or experiment
    out: Path
    arguments: Sequence[Sequence[str]]  # each flag with its value
    options: Mapping[str, Any]
    sources: Sequence[Path]  # the user's code
    files: Mapping[str, str]  # the user's YAML files that must travel: each one's name and text

    def __post_init__(self) -> None:
        for text in map(str, _flattened([self.arguments, list(self.options.values())])):
            if re.search(r"://[^/@\s]*:[^@\s]*@", text):
                raise InputError("An address holds a password, which would be written to a file. Use the environment.")
            if not text.isprintable():
                raise InputError(f"{text!r} holds a line break or a control character, which a launch file cannot.")

    @property
    def name(self) -> str:
        return f"czsl-{digest([self.launcher, self.arguments, str(self.options)])[:8]}"

    @property
    def on_gpus(self) -> bool:
        return ["--device", "cuda"] in self.arguments

    @property
    def folder(self) -> Path:
        return self.out.resolve() / "launch" / f"{self.launcher}-{self.name.removeprefix('czsl-')}"

    def write(self, places: Mapping[str, str]) -> None:
        """From each template to its place in the folder."""
        uri = database.server_uri()
        context = {
            **self.options,
            "name": self.name,
            "arguments": [shlex.join(words) for words in self.arguments],
            "command": self.command,
            "files": self.files,
            "tracking_uri": uri if uri and uri == database.without_secrets(uri) else None,
            "ray_version": metadata.version("ray"),
            "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
        }
        for template, name in places.items():
            write_text(self.folder / name, _TEMPLATES.get_template(f"{template}.jinja").render(context))
            if name.endswith(".sh"):
                (self.folder / name).chmod(0o755)

    def write_bundle(self) -> None:
        """This very czsl and the user's method, so that the cluster needs only the libraries."""
        bundle = self.folder / "bundle"
        shutil.rmtree(bundle, ignore_errors=True)
        bundle.mkdir(parents=True)
        for path in [Path(__file__).resolve().parents[1], *self.sources]:
            if path.is_dir():
                shutil.copytree(path, bundle / path.name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
            else:
                shutil.copy(path, bundle)
        for name, text in self.files.items():
            write_text(bundle / name, text)
        shutil.copytree(SPACES, bundle / "czsl" / SPACES.name, dirs_exist_ok=True)
        shutil.copytree(BUNDLED, bundle / "czsl" / "papers", dirs_exist_ok=True)
        write_text(bundle / "requirements.txt", "".join(f"{line}\n" for line in _installed_requirements(self.on_gpus)))
        self.write({"search.sh": "bundle/search.sh"})


def torch_build(on_gpus: bool) -> str:
    """This machine's, such as cu126. Empty for PyPI's own, which also stands in for a CPU build on GPUs."""
    build = metadata.version("torch").partition("+")[2]
    return build if re.fullmatch(r"cu\d+" if on_gpus else r"cu\d+|cpu", build) else ""


def _installed_requirements(on_gpus: bool) -> list[str]:
    """At the versions installed here, so that the cluster's numbers can be replayed on this machine."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("czsl") or () if "extra ==" not in line]
    pins = {name: f"{name}=={metadata.version(name).partition('+')[0]}" for name in names}
    pins["ray"] = pins["ray"].replace("ray", "ray[default,tune]")
    if build := torch_build(on_gpus):
        pins["torch"] = f"--extra-index-url {WHEELS}/{build}\n{pins['torch']}+{build}"
    return list(pins.values())


def _flattened(value: Any) -> list[Any]:
    return [leaf for part in value for leaf in _flattened(part)] if isinstance(value, list | tuple) else [value]
