"""Writing a launch folder from the templates.

A launch folder holds the scripts and manifests for one kind of cluster, and a subfolder `bundle`. The bundle holds
czsl's code, the user's code and files, and the pinned versions of the libraries. The launch is named by a digest of
its command, options and bundle, so the same launch always gets the same folder. The folder's `submit.sh` starts the
search, either as czsl wrote the files or after the user has edited them.
"""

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
    code: Mapping[str, bytes]  # the content of the user's code files, by their paths in the bundle
    files: Mapping[str, str]  # the text of the user's YAML files that the cluster needs, by their names

    def __post_init__(self) -> None:
        values = _flattened(self.arguments) + _flattened(list(self.options.values()))
        for text in map(str, values):
            if secrets_in(text):
                raise InputError(
                    "An address holds a password or a token, which would be written to a file. Use the environment."
                )
            if not text.isprintable():
                raise InputError(f"{text!r} holds a line break or a control character, which a launch file cannot.")

    @cached_property
    def code_digest(self) -> str:
        """A short digest that changes whenever a file of the bundle changes."""
        file_hashes = {name: hashlib.sha256(content).hexdigest() for name, content in self._bundle().items()}
        return digest(file_hashes)[:8]

    @property
    def name(self) -> str:
        identity = [self.launcher, self.command, self.arguments, str(self.options), self.code_digest]
        return f"czsl-{digest(identity)[:8]}"

    @property
    def on_gpus(self) -> bool:
        return ["--device", "cuda"] in self.arguments

    @property
    def folder(self) -> Path:
        return self.out.resolve() / "launch" / f"{self.launcher}-{self.name.removeprefix('czsl-')}"

    def write(self, places: Mapping[str, str], **more: Any) -> None:
        """Writes the bundle, and renders templates into the folder. A file that the user has edited is not replaced.

        `places` maps each template's name to its file's path in the folder. `more` holds further template variables.
        """
        uri = database.server_uri()
        if uri and (secrets_in(uri) or urlsplit(uri).query):
            uri = None
            if self.launcher != "slurm":  # Slurm passes this environment on to the job, so the user need do nothing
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
            text = _TEMPLATES.get_template(f"{template}.jinja").render(context)
            files[name] = text.encode()
        write_folder(self.folder, "launch", files, force=self.force)
        for name in files:
            if name.endswith(".sh"):
                (self.folder / name).chmod(0o755)

    def _bundle(self) -> dict[str, bytes]:
        """Returns czsl's own files and the user's files, so that the cluster needs only the libraries."""
        bundle = dict(self.code)
        folders = {"czsl": Path(__file__).resolve().parents[1], f"czsl/{SPACES.name}": SPACES, "czsl/papers": BUNDLED}
        for place, folder in folders.items():
            for path in included([str(folder)]):
                bundle[f"{place}/{path.relative_to(folder)}"] = path.read_bytes()
        for name, text in self.files.items():
            bundle[name] = text.encode()
        requirements = "".join(f"{line}\n" for line in _installed_requirements(on_gpus=self.on_gpus))
        bundle["requirements.txt"] = requirements.encode()
        return bundle


def torch_build(on_gpus: bool) -> str:
    """Returns this machine's torch build, such as cu126.

    The result is empty for PyPI's build. It is also empty for a CPU build if the cluster is to use GPUs.
    """
    _, _, build = metadata.version("torch").partition("+")
    usable_builds = r"cu\d+" if on_gpus else r"cu\d+|cpu"
    return build if re.fullmatch(usable_builds, build) else ""


def _installed_requirements(on_gpus: bool) -> list[str]:
    """Pins each dependency at the version installed here, so that this machine can reproduce the cluster's results."""
    pins = {}
    for requirement in metadata.requires("czsl") or ():
        if "extra ==" in requirement:
            continue
        name = re.split(r"[^\w.-]", requirement)[0]
        version, _, _ = metadata.version(name).partition("+")
        pins[name] = f"{name}=={version}"
    pins["ray"] = pins["ray"].replace("ray", "ray[default,tune]")
    build = torch_build(on_gpus=on_gpus)
    if build:
        pins["torch"] = f"--extra-index-url {WHEELS}/{build}\n{pins['torch']}+{build}"
    return list(pins.values())


def _flattened(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [value]
    leaves = []
    for part in value:
        leaves += _flattened(part)
    return leaves
