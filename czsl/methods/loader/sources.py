"""A user's files, each read once, and the record of them by which a stored score is reused or not."""

import ast
import atexit
import functools
import hashlib
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import util
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from czsl.libraries import RECORDED_WITH_EVERY_RUN, installed_version, is_library

MISSING, PACKAGE = "missing", "package "
MAX_HELD_BYTES = 2**20  # of a file that is not code
_NOT_RECORDED = {*sys.stdlib_module_names, "czsl", "__main__", *RECORDED_WITH_EVERY_RUN}


@dataclass(frozen=True)
class Place:
    file: str | None  # None for a folder without `__init__.py`
    folders: list[str] | None  # of a package


@dataclass
class Sources:
    """The texts of a user's files. Workers get these, so an edit during a search changes nothing in that search."""

    module: str  # that holds the method
    folder: Path  # from which the record's paths start, so that a project can move
    places: dict[str, Place] = field(default_factory=dict)  # by the module's name
    contents: dict[str, bytes] = field(default_factory=dict)  # by path: the modules, and what they read on import
    record: dict[str, str] = field(default_factory=dict)  # each file's digest, and each installed package's version
    written: set[str] = field(default_factory=set)  # the keys of the method's own output, which is no input
    shipped: dict[str, bytes] = field(default_factory=dict)  # by path: what else a cluster's worker is sent

    def locate(self, name: str) -> Place | None:
        """Where a module of the user's is, found without running it. None for any other module."""
        parent, _, _ = name.rpartition(".")
        if name == self.module and name in self.places:
            return self.places[name]
        if parent:
            home = self.locate(parent)
            spec = PathFinder.find_spec(name.rpartition(".")[2], home.folders) if home and home.folders else None
        else:
            spec = self._top_level(name)
        if spec and (not spec.origin or spec.origin.endswith(".py")):
            self.places[name] = Place(spec.origin, [*(spec.submodule_search_locations or ())] or None)
        elif spec and spec.origin:
            self.note(spec.origin)  # compiled code cannot be loaded afresh, but an edit of it still counts
        return self.places.get(name)

    def read(self, name: str) -> bytes:
        """A module's text. The modules that it names in any import statement are read with it."""
        if not (place := self.locate(name)) or not place.file:
            return b""
        if place.file not in self.contents:
            content = self.contents[place.file] = Path(place.file).read_bytes()
            self.record[self.key(place.file)] = content_digest(place.file, content)
            for imported in _imports(content, name if place.folders else name.rpartition(".")[0]):
                self.read_with_parents(imported)
        return self.contents[place.file]

    def read_with_parents(self, name: str) -> None:
        parts = name.split(".")
        if not self.locate(parts[0]) and parts[0] not in _NOT_RECORDED and (version := installed_version(parts[0])):
            self.record[PACKAGE + parts[0]] = version
        for count in range(1, len(parts) + 1):
            self.read(".".join(parts[:count]))

    def note(self, path: str, hold: bool = False) -> None:
        """Records a file that the method opens to read. If it is held, later runs get what it holds now."""
        key, place = self.key(path), os.path.abspath(path)  # noqa: PTH100, a link keeps its own name
        if key in self.written or place in self.contents or Path(path).is_dir():
            return
        self.record[key] = file_digest(Path(path))
        if hold and self.record[key] != MISSING and Path(path).stat().st_size <= MAX_HELD_BYTES:
            self.contents[place] = Path(path).read_bytes()

    def note_written(self, path: str) -> None:
        self.written.add(self.key(path))
        self.record.pop(self.key(path), None)
        self.contents.pop(os.path.abspath(path), None)  # noqa: PTH100

    def key(self, path: str) -> str:
        """Returns a file's key in the record.

        A relative path stays relative, since it depends on the working folder.
        """
        return os.path.relpath(path, self.folder) if Path(path).is_absolute() else f"./{os.path.normpath(path)}"

    def path(self, key: str) -> Path:
        return Path(os.path.abspath(key if key.startswith("./") else self.folder / key))  # noqa: PTH100

    def now(self, key: str) -> str:
        """The entry that the record has, or would get, for that key."""
        if key in self.record:
            return self.record[key]
        return installed_version(key.removeprefix(PACKAGE)) if key.startswith(PACKAGE) else file_digest(self.path(key))

    def python_text(self, key: str) -> bytes | None:
        """Returns the text of one of the method's Python files, and None for any other file.

        Only Python files are ever copied unasked. Any other file may hold a secret, as `.env` does.
        """
        path = self.path(key)
        if any(place.file == str(path) for place in self.places.values()):
            return self.contents.get(str(path))
        if path.suffix == ".py" and path.is_file() and path.resolve().is_relative_to(self.folder.resolve()):
            return self.contents.get(str(path)) or path.read_bytes()  # the method runs it by its path
        return None

    def for_a_cluster(self, files: dict[str, bytes]) -> "Sources":
        """Returns a copy that holds only those files."""
        contents = {path: content for path, content in self.contents.items() if path in files}
        return replace(self, contents=contents, shipped={path: files[path] for path in files.keys() - contents.keys()})

    def on_this_machine(self) -> "Sources":
        """Returns the sources for a worker.

        If the method's folder is absent, the shipped files go into a temporary one.
        """
        if Path(str(self.places[self.module].file)).exists():
            return self
        root = tempfile.mkdtemp(prefix="czsl-method-")
        atexit.register(shutil.rmtree, root, ignore_errors=True)
        contents = {root + path: content for path, content in self.contents.items()}
        for path, content in ({root + path: content for path, content in self.shipped.items()} | contents).items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
        places = {
            name: Place(place.file and root + place.file, place.folders and [root + each for each in place.folders])
            for name, place in self.places.items()
        }
        return replace(self, folder=Path(root + str(self.folder)), places=places, contents=contents)

    def _top_level(self, name: str) -> ModuleSpec | None:
        if name in _NOT_RECORDED:
            return None
        finders = (finder for finder in sys.meta_path if not hasattr(finder, "sources"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
        return spec if not place or not is_library(place) or name == self.module.partition(".")[0] else None


def content_digest(path: str, content: bytes) -> str:
    """Hashes a file. Python code is hashed without its comments, docstrings and layout."""
    if path.endswith(".py") and (tree := _parsed(content)):
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
                node.body = node.body[1:]
        content = ast.unparse(tree).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            found = path.stat()
            if found.st_size <= MAX_HELD_BYTES or path.suffix == ".py":
                return content_digest(path.name, path.read_bytes())
            return _large_digest(path.resolve(), found.st_size, found.st_ctime_ns)
    return MISSING


@functools.lru_cache(maxsize=4096)
def _large_digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _parsed(content: bytes) -> ast.Module | None:
    with suppress(SyntaxError, ValueError):  # running it will say what is wrong
        return ast.parse(content)
    return None


def _imports(content: bytes, package: str) -> list[str]:
    names = []
    for node in ast.walk(_parsed(content) or ast.Pass()):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
    return names
