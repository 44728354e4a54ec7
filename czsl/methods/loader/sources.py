"""Reads the files of a user's method, and keeps the record that decides whether a stored score can be reused.

Reading starts at the method's module, and follows its import statements without running any code. Each module is read
only once. `Sources.record` maps each file to its digest, and each imported package to its installed version. While the
method runs, `program.py` adds the other files that the method opens.

A key of the record has one of three forms. "utils.py" is relative to the method's folder, "./table.txt" is relative to
the working folder, and "package sklearn" names an installed package.
"""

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

MISSING = "missing"  # the record's entry for a file that does not exist
PACKAGE = "package "  # starts the record's key for an installed package
MAX_HELD_BYTES = 2**20  # of a file that is not code
_NOT_RECORDED = {*sys.stdlib_module_names, "czsl", "__main__", *RECORDED_WITH_EVERY_RUN}


@dataclass(frozen=True)
class Place:
    file: str | None  # None for a folder without `__init__.py`
    folders: list[str] | None  # of a package

    def under(self, root: str) -> "Place":
        """Returns the place that the module has in a copy of the file system under the folder `root`."""
        file = root + self.file if self.file else None
        folders = [root + folder for folder in self.folders] if self.folders else None
        return Place(file, folders)


@dataclass
class Sources:
    """The texts of a user's files. Workers get these, so an edit during a search changes nothing in that search."""

    module: str  # the name of the module that holds the method's class
    folder: Path  # the record's paths are relative to this folder, so that a project can move
    places: dict[str, Place] = field(default_factory=dict)  # by the module's name
    contents: dict[str, bytes] = field(default_factory=dict)  # by path: the modules, and what they read on import
    record: dict[str, str] = field(default_factory=dict)  # each file's digest, and each installed package's version
    written: set[str] = field(default_factory=set)  # the keys of files that the method wrote, which are not inputs
    shipped: dict[str, bytes] = field(default_factory=dict)  # by path: further files for a cluster's workers

    def locate(self, name: str) -> Place | None:
        """Finds one of the user's modules without running it. Returns None for any other module."""
        if name == self.module and name in self.places:
            return self.places[name]
        spec = self._find_in_package(name) if "." in name.lstrip(".") else self._find_top_level(name)
        if spec and spec.origin and not spec.origin.endswith(".py"):
            self.note(spec.origin)  # compiled code cannot be loaded afresh, but an edit of it still counts
        elif spec:
            folders = list(spec.submodule_search_locations or ())
            self.places[name] = Place(spec.origin, folders or None)
        return self.places.get(name)

    def read(self, name: str) -> bytes:
        """Returns a module's text. Also reads the modules that any of its import statements name."""
        place = self.locate(name)
        if not place or not place.file:
            return b""
        if place.file not in self.contents:
            content = Path(place.file).read_bytes()
            self.contents[place.file] = content
            self.record[self.key(place.file)] = content_digest(place.file, content)
            package = name if place.folders else name.rpartition(".")[0]
            for imported in _imported_names(content, package):
                self.read_with_parents(imported)
        return self.contents[place.file]

    def read_with_parents(self, name: str) -> None:
        """Reads a module and the packages that hold it. For an installed package, records its version instead."""
        parts = name.split(".")
        top = parts[0]
        if not self.locate(top) and top not in _NOT_RECORDED:
            version = installed_version(top)
            if version:
                self.record[PACKAGE + top] = version
        for count in range(1, len(parts) + 1):
            self.read(".".join(parts[:count]))

    def note(self, path: str, hold: bool = False) -> None:
        """Records a file that the method reads. With `hold`, later runs get the content that the file has now."""
        key = self.key(path)
        absolute = os.path.abspath(path)  # noqa: PTH100, a link keeps its own name
        if key in self.written or absolute in self.contents or Path(path).is_dir():
            return
        self.record[key] = file_digest(Path(path))
        if hold and self.record[key] != MISSING and Path(path).stat().st_size <= MAX_HELD_BYTES:
            self.contents[absolute] = Path(path).read_bytes()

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
        """Returns the entry that the record has for `key`, or the entry that it would get now."""
        if key in self.record:
            return self.record[key]
        if key.startswith(PACKAGE):
            return installed_version(key.removeprefix(PACKAGE))
        return file_digest(self.path(key))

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
        """Returns a copy that holds the contents of `files`, and of no other file."""
        contents = {path: content for path, content in self.contents.items() if path in files}
        shipped = {path: content for path, content in files.items() if path not in contents}
        return replace(self, contents=contents, shipped=shipped)

    def on_this_machine(self) -> "Sources":
        """Returns the sources for a worker.

        If the method's folder is absent, the shipped files go into a temporary one.
        """
        if Path(str(self.places[self.module].file)).exists():
            return self
        root = tempfile.mkdtemp(prefix="czsl-method-")
        atexit.register(shutil.rmtree, root, ignore_errors=True)
        contents = {root + path: content for path, content in self.contents.items()}
        shipped = {root + path: content for path, content in self.shipped.items()}
        for path, content in (shipped | contents).items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
        places = {name: place.under(root) for name, place in self.places.items()}
        return replace(self, folder=Path(root + str(self.folder)), places=places, contents=contents)

    def _find_in_package(self, name: str) -> ModuleSpec | None:
        package_name, _, own_name = name.rpartition(".")
        package = self.locate(package_name)
        if not package or not package.folders:
            return None
        return PathFinder.find_spec(own_name, package.folders)

    def _find_top_level(self, name: str) -> ModuleSpec | None:
        """Finds a module that is in no package. A library is not the user's, unless it holds the method itself."""
        if name in _NOT_RECORDED:
            return None
        spec = _find_spec(name)
        if not spec:
            return None
        folders = spec.submodule_search_locations or ()
        location = spec.origin or next(iter(folders), "")
        holds_the_method = name == self.module.partition(".")[0]
        if location and is_library(location) and not holds_the_method:
            return None
        return spec


def _find_spec(name: str) -> ModuleSpec | None:
    """Asks Python's finders for a top-level module, whether or not a module of that name is loaded already."""
    for finder in sys.meta_path:
        is_a_running_method = hasattr(finder, "sources")  # a `LoadedProgram`, which would ask `Sources` again
        if is_a_running_method:
            continue
        spec = finder.find_spec(name, None)
        if spec:
            return spec
    return None


def content_digest(path: str, content: bytes) -> str:
    """Hashes a file. Python code is hashed without its comments, docstrings and layout."""
    tree = _parsed(content) if path.endswith(".py") else None
    if tree:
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
    """Hashes a large file. The size and the time of change are arguments only so that they enter the cache's key."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _parsed(content: bytes) -> ast.Module | None:
    with suppress(SyntaxError, ValueError):  # running it will say what is wrong
        return ast.parse(content)
    return None


def _imported_names(content: bytes, package: str) -> list[str]:
    """Lists what a module imports. `from a import b` gives "a.b", because b may be a module too."""
    names = []
    for node in ast.walk(_parsed(content) or ast.Pass()):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
    return names
