"""Writing a launch folder from the templates. Its `submit.sh` starts the search, as written or after editing."""

import hashlib
import logging
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jinja2

from czsl.errors import InputError
from czsl.execution.gpus import WHEELS
from czsl.hashing import digest
from czsl.hpo.space_file import SPACES
from czsl.methods.loader.shipping import included
from czsl.overwriting import write_folder
from czsl.storage.provenance import secrets_in
from czsl.tracking import database
from czsl.workflows.experiment.spec_file import BUNDLED

log = logging.getLogger(__name__)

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
    force: bool
    code: Mapping[str, bytes]  # the user's, by its place in the bundle
    files: Mapping[str, str]  # the user's YAML files that must travel: each one's name and text

    def __post_init__(self) -> None:
        for text in map(str, _flattened([self.arguments, list(self.options.values())])):
            if secrets_in(text):
                raise InputError(
                    "An address holds a password or a token, which would be written to a file. Use the environment."
                )
            if not text.isprintable():
                raise InputError(f"{text!r} holds a line break or a control character, which a launch file cannot.")

    @cached_property
    def code_digest(self) -> str:
        """Changes with anything in the bundle."""
        return digest({name: hashlib.sha256(content).hexdigest() for name, content in self._bundle().items()})[:8]

    @property
    def name(self) -> str:
        return f"czsl-{digest([self.launcher, self.command, self.arguments, str(self.options), self.code_digest])[:8]}"

    @property
    def on_gpus(self) -> bool:
        return ["--device", "cuda"] in self.arguments

    @property
    def folder(self) -> Path:
        return self.out.resolve() / "launch" / f"{self.launcher}-{self.name.removeprefix('czsl-')}"

    def write(self, places: Mapping[str, str], **more: Any) -> None:
        """Renders each template into the folder. A file that the user has edited there is not replaced."""
        uri = database.server_uri()
        if uri and (secrets_in(uri) or urlsplit(uri).query):
            uri = None
            if self.launcher != "slurm":  # which passes on the environment
                log.warning("MLFLOW_TRACKING_URI may hold a secret, so it is not written. Set it on the cluster.")
        context = {
            **self.options,
            **more,
            "name": self.name,
            "arguments": [shlex.join(words) for words in self.arguments],
            "command": self.command,
            "files": self.files,
            "tracking_uri": uri,
            "ray_version": metadata.version("ray"),
            "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
        }
        files = {f"bundle/{name}": content for name, content in self._bundle().items()}
        for template, name in places.items():
            files[name] = _TEMPLATES.get_template(f"{template}.jinja").render(context).encode()
        write_folder(self.folder, "launch", files, self.force)
        for name in files:
            if name.endswith(".sh"):
                (self.folder / name).chmod(0o755)

    def _bundle(self) -> dict[str, bytes]:
        """Returns czsl's own files and the user's method, so that the cluster needs only the libraries."""
        folders = {"czsl": Path(__file__).resolve().parents[1], f"czsl/{SPACES.name}": SPACES, "czsl/papers": BUNDLED}
        own = {
            f"{name}/{path.relative_to(folder)}": path.read_bytes()
            for name, folder in folders.items()
            for path in included([str(folder)])
        }
        requirements = "".join(f"{line}\n" for line in _installed_requirements(self.on_gpus))
        texts = {name: text.encode() for name, text in {**self.files, "requirements.txt": requirements}.items()}
        return {**self.code, **own, **texts}


def torch_build(on_gpus: bool) -> str:
    """Returns this machine's torch build, such as cu126. It is empty for PyPI's build, and for a CPU build on GPUs."""
    build = metadata.version("torch").partition("+")[2]
    return build if re.fullmatch(r"cu\d+" if on_gpus else r"cu\d+|cpu", build) else ""


def _installed_requirements(on_gpus: bool) -> list[str]:
    """Pins each dependency at the version installed here, so that the cluster's numbers replay on this machine."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("czsl") or () if "extra ==" not in line]
    pins = {name: f"{name}=={metadata.version(name).partition('+')[0]}" for name in names}
    pins["ray"] = pins["ray"].replace("ray", "ray[default,tune]")
    if build := torch_build(on_gpus):
        pins["torch"] = f"--extra-index-url {WHEELS}/{build}\n{pins['torch']}+{build}"
    return list(pins.values())


def _flattened(value: Any) -> list[Any]:
    return [leaf for part in value for leaf in _flattened(part)] if isinstance(value, list | tuple) else [value]
