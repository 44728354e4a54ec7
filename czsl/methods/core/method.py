"""Which method a result came from: its name, and the version of its code."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.errors import InputError
from czsl.hashing import digest
from czsl.methods.core.catalogue import METHODS, REVISIONS, checked_learner, learner_class, method_name

if TYPE_CHECKING:
    from czsl.methods.learner import Learner

# A learner may change a global as it runs, such as a cache. That is no edit, so each such value stands for the first.
_BEFORE_RUNS: dict[tuple[str, str], str] = {}


@dataclass(frozen=True)
class Method:
    name: str  # a bundled one's, or module:Class
    revision: int = 1  # of a bundled one
    code: str | None = None  # a digest of a user's own. Format 1 has none.
    file: str | None = field(default=None, compare=False)  # of its module, where that is one file
    parts: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)  # what `code` digests
    learner: "type[Learner] | None" = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, given: object) -> "Method":
        """As it is now, from a name, `module:Class`, `path/to/file.py:Class`, or a class."""
        if not isinstance(given, str):
            return cls._of_class(checked_learner(given, getattr(given, "__name__", repr(given)))).current()
        place, _, name = method_name(given).rpartition(":")
        if not place.endswith(".py"):
            return cls(method_name(given)).current()
        if not (file := Path(place).expanduser()).is_file():
            raise InputError(f"Cannot load the method '{given}': there is no file {file}.")
        return cls(f"{file.stem}:{name}", file=str(file.resolve())).current()

    @classmethod
    def _of_class(cls, learner: "type[Learner]") -> "Method":
        name, module = f"{learner.__module__}:{learner.__qualname__}", sys.modules.get(learner.__module__)
        method = cls({home: bundled for bundled, home in METHODS.items()}.get(name, name), learner=learner)
        if method.importable and not getattr(module, "__package__", "") and not hasattr(module, "__path__"):
            return replace(method, file=getattr(module, "__file__", None))
        return method

    @property
    def importable(self) -> bool:
        """False for a class from a script, a notebook or a function, which another process cannot load by name."""
        if self.learner is None:
            return True
        module = self.learner.__module__
        return (
            module != "__main__" and getattr(sys.modules.get(module), self.learner.__qualname__, None) is self.learner
        )

    @property
    def bundled(self) -> bool:
        return self.name in METHODS

    @property
    def label(self) -> str:
        return self.name.removeprefix("__main__:")

    @property
    def superseded(self) -> bool:
        """Whether czsl has since corrected it."""
        return self.revision < REVISIONS.get(self.name, 0)

    @property
    def version(self) -> dict[str, Any]:
        """Empty for what format 1 stored, so that its digests stay as they were."""
        if self.code:
            return {"code": self.code}
        return {"revision": self.revision} if self.revision > 1 else {}

    def load(self) -> "type[Learner]":
        return self.learner or learner_class(self.name, Path(self.file) if self.file else None)

    def current(self) -> "Method":
        """With the code that its name leads to now."""
        learner = self.load()
        if self.bundled:
            return Method(self.name, REVISIONS[self.name], learner=learner)
        parts = {name: _BEFORE_RUNS.get((name, part), part) for name, part in _parts(learner).items()}
        return replace(self, code=digest(parts)[:8], parts=parts, learner=learner)

    def live_parts(self) -> dict[str, str]:
        return {} if self.bundled else _parts(self.load())

    def note_changes_since(self, before: Mapping[str, str]) -> list[str]:
        """The globals and class attributes that a run has changed. They will not pass for an edit."""
        changed = {name: part for name, part in self.live_parts().items() if before.get(name, part) != part}
        for name, part in changed.items():
            _BEFORE_RUNS[name, part] = _BEFORE_RUNS.get((name, before[name]), before[name])
        return sorted(changed)

    def edits_since(self, parts: Mapping[str, str]) -> str:
        names = sorted(name for name in {*parts, *self.parts} if parts.get(name) != self.parts.get(name))
        return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")

    def source_paths(self) -> list[Path]:
        """The user's packages and files that another machine needs to run it."""
        from czsl.methods.core.fingerprint import Reach

        if self.bundled:
            return []
        modules = Reach(self.load()).modules | ({self.name.partition(":")[0]} if not self.file else set())
        paths = {_path_of(name.partition(".")[0]) for name in modules - {"__main__"}}
        return sorted(path.resolve() for path in paths if path)

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.name, **self.version, **({"method_file": self.file} if self.file else {})}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Method":
        code, file = (None if stored.get(key) is None else str(stored[key]) for key in ("code", "method_file"))
        return cls(str(stored["method"]), int(stored.get("revision") or 1), code, file)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "learner": None}  # a class that came back from a worker would overwrite the caller's


def _parts(learner: type) -> dict[str, str]:
    from czsl.methods.core.fingerprint import Reach

    return Reach(learner).parts


def _path_of(name: str) -> Path | None:
    if module := sys.modules.get(name):
        places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    else:
        spec = find_spec(name)
        places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else [None]
    return Path(places[0]) if places[0] else None
