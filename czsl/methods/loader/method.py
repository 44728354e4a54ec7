"""Identifies the method that a result came from, by its name and the version of its code.

A `Method` is plain data, so a stored result can name its method without running any code. A bundled method has a
`revision`. A user's method has a `code`, which is a digest of its files. A user's method is loaded in three steps:
`named` parses the name, `read` reads the files without running them, and `loaded` runs them.
"""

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
from czsl.methods.registry import METHODS, bundled_name, checked_learner, learner_class, method_name

if TYPE_CHECKING:
    from czsl.methods.learner import Learner


@dataclass(frozen=True)
class Method:
    name: str  # a bundled method's name, or module:Class
    revision: int = 1  # of a bundled method
    code: str | None = None  # the version of a user's method
    file: str | None = None  # the file of the method's module, unless that module is part of a package
    files: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)  # as in `Sources.record`
    # The config fields that a harmless edit has added since that version, with their defaults.
    added_fields: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    # The `needs_one_space` of a user's config class. A stored result needs the value without running that class.
    declares_one_space: bool = field(default=False, compare=False, repr=False)
    # Runs the method's code. It is None for a bundled method, and for a method that was read from a stored record.
    program: Program | None = field(default=None, compare=False, repr=False)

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
            return cls(
                f"{learner.__module__}:{learner.__qualname__}",
                code=unique_code,
                declares_one_space=learner.config_class.needs_one_space,
                program=Program(learner),
            )
        name = method_name(given)
        if name in METHODS:
            return cls(name, METHODS[name].revision)
        method = cls.named(name)
        return method.loaded(method.read())

    @classmethod
    def named(cls, given: str) -> "Method":
        """Names a user's method without loading it."""
        place, _, name = given.rpartition(":")
        if not place.endswith(".py"):
            return cls(given)
        file = Path(place).expanduser()
        if not file.is_file():
            raise InputError(f"Cannot load the method '{given}': there is no file {file}.")
        return cls(f"{file.stem}:{name}", file=str(file.resolve()))

    def read(self) -> Sources:
        """Reads the method's files as they are now, without running any of them."""
        module, _, name = self.name.rpartition(":")
        if module == "__main__" or "<locals>" in name:
            raise InputError(f"{name} was defined in a script or a notebook. From Python, pass the class as `method`.")
        if self.file and Path(self.file).is_file():
            if module in sys.stdlib_module_names or module == "czsl":  # a file such as random.py must not hide these
                module += "_"
            module = module.replace(".", "_")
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
            enclosing_packages = module.count(".") + bool(place.folders)
            sources.folder = Path(place.file).parents[enclosing_packages]
        with searching(sources.folder):
            sources.read_with_parents(module)
        return sources

    def loaded(self, sources: Sources) -> "Method":
        """Runs the files in `sources`, and returns the method together with its class and its version."""
        program = LoadedProgram(sources, self.name)
        place = sources.places[sources.module]
        is_in_a_package = bool(place.folders) or "." in sources.module
        return Method(
            self.name,
            code=digest(sources.record)[:8],
            file=None if is_in_a_package else place.file,
            files=dict(sources.record),
            declares_one_space=program.learner.config_class.needs_one_space,
            program=program,
        )

    @property
    def bundled(self) -> bool:
        return self.name in METHODS

    @property
    def needs_one_space(self) -> bool:
        """Whether the method needs images and classes that one model, such as CLIP, has embedded."""
        return METHODS[self.name].needs_one_space if self.bundled else self.declares_one_space

    @property
    def label(self) -> str:
        return self.name.removeprefix("__main__:")

    @property
    def superseded(self) -> bool:
        """Whether czsl has corrected the method since this revision."""
        return self.bundled and self.revision < METHODS[self.name].revision

    @property
    def resumable(self) -> bool:
        """Whether a checkpoint holds the learner's whole state. A user's class does not inherit this declaration."""
        return self.bundled or bool(vars(self.load()).get("resumable"))

    @property
    def version(self) -> dict[str, Any]:
        """The method's part of an id. A method that was never corrected adds nothing to an id."""
        if self.code:
            return {"code": self.code}
        return {"revision": self.revision} if self.revision > 1 else {}

    @property
    def sources(self) -> Sources | None:
        """The recorded files of a user's method. None for a bundled method, and for a method given as a class."""
        return self.program.sources if self.program else None

    def load(self) -> "type[Learner]":
        return self._program.learner

    def running(self) -> AbstractContextManager[None]:
        return self._program.running()

    def for_a_run(self) -> "Method":
        return replace(self, program=self._program.for_a_run())

    def with_files_so_far(self) -> "Method":
        """Returns the method with `files` extended by the files that it has opened since it was loaded."""
        return replace(self, files=dict(self.sources.record)) if self.sources else self

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"method": self.name, **self.version}
        if self.file:
            stored["method_file"] = self.file
        if self.files:
            stored["code_files"] = dict(self.files)
        if self.declares_one_space:
            stored["needs_one_space"] = True
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Method":
        """Reads what `to_dict` wrote, which leaves out revision 1 and every empty field."""
        code = stored.get("code")
        file = stored.get("method_file")
        return cls(
            name=str(stored["method"]),
            revision=int(stored.get("revision") or 1),
            code=None if code is None else str(code),
            file=None if file is None else str(file),
            files=stored.get("code_files") or {},
            declares_one_space=bool(stored.get("needs_one_space")),
        )

    @property
    def _program(self) -> Program:
        return self.program or Program(learner_class(self.name))

    def __getstate__(self) -> dict[str, Any]:
        # The program is not pickled. A class that came back from a worker would overwrite the caller's class.
        return {**vars(self), "program": None}
