"""Which method a result came from: its name, and the version of its code."""

import sys
import uuid
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.errors import InputError
from czsl.hashing import digest
from czsl.methods.loader.program import LoadedProgram, Program, searching
from czsl.methods.loader.sources import Place, Sources
from czsl.methods.registry import METHODS, REVISIONS, bundled_name, checked_learner, learner_class, method_name

if TYPE_CHECKING:
    from czsl.methods.learner import Learner


@dataclass(frozen=True)
class Method:
    name: str  # a bundled one's, or module:Class
    revision: int = 1  # of a bundled one
    code: str | None = None  # names the version of a user's own. Format 1 has none.
    file: str | None = None  # of its module, where that is one file
    files: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)  # as in `Sources.record`
    # The fields that a harmless edit has added to that version, with their defaults.
    added_fields: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    program: Program | None = field(default=None, compare=False, repr=False)  # None for one that was only stored

    @classmethod
    def of(cls, given: object) -> "Method":
        """Loads a method from a name, `module:Class`, `path/to/file.py:Class`, or a class."""
        if not isinstance(given, str):
            learner = checked_learner(given, getattr(given, "__name__", repr(given)))
            bundled = bundled_name(learner)
            if bundled:
                return cls.of(bundled)
            # A class's globals can hold anything, so czsl cannot tell whether the class is the same as last time.
            unique_code = uuid.uuid4().hex[:8]
            return cls(f"{learner.__module__}:{learner.__qualname__}", code=unique_code, program=Program(learner))
        name = method_name(given)
        if name in METHODS:
            return cls(name, REVISIONS[name])
        method = cls.named(name)
        return method.loaded(method.read())

    @classmethod
    def named(cls, given: str) -> "Method":
        """Names a user's method without loading it."""
        place, _, name = given.rpartition(":")
        if not place.endswith(".py"):
            return cls(given)
        if not (file := Path(place).expanduser()).is_file():
            raise InputError(f"Cannot load the method '{given}': there is no file {file}.")
        return cls(f"{file.stem}:{name}", file=str(file.resolve()))

    def read(self) -> Sources:
        """Reads its files as they are now, without running any."""
        module, _, name = self.name.rpartition(":")
        if module == "__main__" or "<locals>" in name:
            raise InputError(f"{name} was defined in a script or a notebook. From Python, pass the class as `method`.")
        if self.file and Path(self.file).is_file():
            module = module.replace(".", "_") + ("_" if module in (*sys.stdlib_module_names, "czsl") else "")
            sources = Sources(module, Path(self.file).parent, {module: Place(self.file, None)})
        else:
            sources = Sources(module, Path.cwd())
            with searching(sources.folder):
                place = sources.locate(module)
            if not place or not place.file:
                raise InputError(
                    f"Cannot load the method '{self.name}': no module named '{module}'. "
                    "Write it as path/to/file.py:Class, or as package.module:Class."
                )
            sources.folder = Path(place.file).parents[module.count(".") + bool(place.folders)]
        with searching(sources.folder):
            sources.read_with_parents(module)
        return sources

    def loaded(self, sources: Sources) -> "Method":
        program, place = LoadedProgram(sources, self.name), sources.places[sources.module]
        file = None if place.folders or "." in sources.module else place.file
        return Method(self.name, 1, digest(sources.record)[:8], file, dict(sources.record), program=program)

    @property
    def bundled(self) -> bool:
        return self.name in METHODS

    @property
    def needs_one_space(self) -> bool:
        """Whether the method needs images and classes that one model, such as CLIP, has embedded."""
        return self.bundled and METHODS[self.name].needs_one_space

    @property
    def label(self) -> str:
        return self.name.removeprefix("__main__:")

    @property
    def superseded(self) -> bool:
        """Whether czsl has since corrected it."""
        return self.revision < REVISIONS.get(self.name, 0)

    @property
    def resumable(self) -> bool:
        """Whether a checkpoint holds all of its state. A subclass must say so for itself."""
        return self.bundled or bool(vars(self.load()).get("resumable"))

    @property
    def version(self) -> dict[str, Any]:
        """The method's part of an id. It is empty for revision 1, so that format 1's digests stay as they were."""
        if self.code:
            return {"code": self.code}
        return {"revision": self.revision} if self.revision > 1 else {}

    @property
    def sources(self) -> Sources | None:
        """The recorded files of a method that was named by text."""
        return self.program.sources if self.program else None

    def load(self) -> "type[Learner]":
        return self._program.learner

    def running(self) -> AbstractContextManager[None]:
        return self._program.running()

    def for_a_run(self) -> "Method":
        return replace(self, program=self._program.for_a_run())

    def with_files_so_far(self) -> "Method":
        return replace(self, files=dict(self.sources.record)) if self.sources else self

    def to_dict(self) -> dict[str, Any]:
        places = {"method_file": self.file, "code_files": dict(self.files)}
        return {"method": self.name, **self.version, **{key: value for key, value in places.items() if value}}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Method":
        code, file = (None if stored.get(key) is None else str(stored[key]) for key in ("code", "method_file"))
        return cls(str(stored["method"]), int(stored.get("revision") or 1), code, file, stored.get("code_files") or {})

    @property
    def _program(self) -> Program:
        return self.program or Program(learner_class(self.name))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "program": None}  # a class that came back from a worker would overwrite the caller's
