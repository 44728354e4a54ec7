"""Running a user's method from its recorded files, apart from every other method and from the caller's imports."""

import builtins
import functools
import importlib
import io
import linecache
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from importlib import abc, util
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from czsl import fields
from czsl.errors import InputError
from czsl.libraries import STANDARD_LIBRARY, is_library, users_modules
from czsl.methods.loader.generators import ONE_AT_A_TIME, seeded
from czsl.methods.loader.sources import Sources
from czsl.methods.loader.tracebacks import users_traceback
from czsl.methods.registry import checked_learner

if TYPE_CHECKING:
    from czsl.methods.learner import Learner

_NOT_INPUTS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/")
_COMPILER_CACHES = ("/torchinductor_", "/.triton/")
_OPEN = builtins.open
_active: list["LoadedProgram"] = []


class Program:
    """A learner's class that runs as it is: a bundled one, or one that the caller gave."""

    sources: Sources | None = None

    def __init__(self, learner: "type[Learner]") -> None:
        self.learner, self._folder = learner, Path()

    def for_a_run(self) -> "Program":
        return Program(self.learner)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wraps every call of the method's code, so that a change of the working folder affects only that method."""
        start = Path.cwd()
        with ONE_AT_A_TIME, chdir(self._folder):
            try:
                yield
            finally:
                self._folder = Path() if Path.cwd() == start else Path.cwd()


class LoadedProgram(Program, abc.MetaPathFinder, abc.Loader):
    """One execution of a user's modules. While it runs, they alone are in `sys.modules`, and it imports the others."""

    sources: Sources

    def __init__(self, sources: Sources, name: str) -> None:
        self.sources, self._name, self._folder, self._used = sources, name, Path(), False
        self._modules: dict[str, ModuleType] = {}
        self._path, self._importing, self._busy = _search_path(sources.folder), True, False
        if any(program.sources.folder == sources.folder and program._name == name for program in _active):
            raise InputError(f'{name} runs czsl as it is imported. Put that under `if __name__ == "__main__":`.')
        with self.running(), seeded(0):  # a value that is drawn on import must be the same every time
            self.learner, self._importing = self._imported(), False

    def for_a_run(self) -> "LoadedProgram":
        """Loads the modules afresh for a run, so that no run depends on the globals of an earlier one."""
        program = LoadedProgram(self.sources, self._name) if self._used else self
        program._used = True
        return program

    @contextmanager
    def running(self) -> Iterator[None]:
        with ONE_AT_A_TIME, ExitStack() as undo:
            if self not in _active:
                _watch_files()
                self._callers_folder = Path.cwd()
                self._bystanders = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
                undo.callback(self._leave, self._swap_modules(self._modules), sys.path, builtins.open, io.open)
                sys.path, builtins.open, io.open = self._path, self._open, self._open
                sys.meta_path.insert(0, self)
                _active.append(self)
                undo.enter_context(super().running())
            yield

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        with self._unwatched():
            place = (
                self.sources.locate(name) if "." not in name or name.partition(".")[0] in self.sources.places else None
            )
        if not place:
            return None
        spec = ModuleSpec(name, self, origin=place.file)
        spec.submodule_search_locations, spec.has_location = place.folders, place.file is not None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        with self._unwatched():
            content, file = self.sources.read(module.__name__), getattr(module, "__file__", "<folder>")
        code = compile(content, file, "exec", dont_inherit=True)
        linecache.cache[file] = len(content), None, util.decode_source(content).splitlines(True), file  # for torch.jit
        exec(code, vars(module))

    def saw_open(self, path: str, flags: int) -> None:
        if self._busy or threading.get_ident() in self._bystanders or _is_machinery(path) or self._is_incidental(path):
            return
        if "/__pycache__/" in path and not flags & os.O_ACCMODE:
            raise FileNotFoundError(path)  # so that Python reads the source, which is then recorded
        with self._unwatched():
            if flags & os.O_ACCMODE:
                self.sources.note_written(path)
            else:
                moved = Path.cwd() != self._callers_folder
                self.sources.note(str(Path(path).absolute()) if moved else path, hold=self._importing)

    def _is_incidental(self, path: str) -> bool:
        """Whether a file is a caller's source, which warnings read, or one that a library reads as it is imported.

        Such reads happen once in a process, so recording them would give one method different codes.
        """
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        for frame in frames:
            module, code = frame.f_globals.get("__name__"), frame.f_code
            if module in (*self.sources.places, "__main__"):
                break
            if code.co_name == "<module>" and is_library(code.co_filename):
                return True
        return any(frame.f_code.co_filename == path for frame in frames)

    def _imported(self) -> "type[Learner]":
        name = self._name.rpartition(":")[2]
        try:
            found = getattr(importlib.import_module(self.sources.module), name, None)
        except (Exception, SystemExit) as error:
            trace = users_traceback(error).removeprefix("Traceback (most recent call last):\n")
            raise InputError(f"Cannot load the method '{self._name}': importing it failed.\n{trace}") from error
        if found is None:
            raise InputError(f"Cannot load the method '{self._name}': its module has no class '{name}'.")
        fields.type_hints((learner := checked_learner(found, self._name)).config_class)  # which needs its module
        return learner

    def _open(self, file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        """Replaces `open` while the method runs.

        A file that was read on import is served as it was then, as if the import had happened only once.
        """
        place = os.path.abspath(file) if isinstance(file, str | os.PathLike) else None  # noqa: PTH100
        if self._importing and not self._busy and {*mode} <= {*"rbt"} and place in self.sources.contents:
            with self._unwatched():
                if not Path(place).is_file() or Path(place).read_bytes() != self.sources.contents[place]:
                    with tempfile.TemporaryFile(buffering=0) as copy:
                        copy.write(self.sources.contents[place])
                        copy.seek(0)
                        file = os.dup(copy.fileno())
        return _OPEN(file, mode, *arguments, **keywords)

    def _swap_modules(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        taken = {name: sys.modules.pop(name) for name in users_modules(self.sources.module.partition(".")[0])}
        sys.modules.update(modules)
        return taken

    def _leave(self, modules: dict[str, ModuleType], *others: Any) -> None:
        _active.remove(self)
        sys.meta_path.remove(self)
        self._path, self._modules = sys.path, self._swap_modules(modules)
        sys.path, builtins.open, io.open = others

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        before, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = before


@contextmanager
def searching(folder: Path) -> Iterator[None]:
    """Lets the user's modules be found, before any is run."""
    with ONE_AT_A_TIME:
        importlib.invalidate_caches()  # a file may be newer than this process
        before, sys.path = sys.path, _search_path(folder)
        try:
            yield
        finally:
            sys.path = before


def _search_path(folder: Path) -> list[str]:
    """Returns `sys.path` as for a script in that folder, except that no user's file hides Python's own modules."""
    entries = [str(Path(entry).absolute()) for entry in sys.path]
    pythons = [entry for entry in entries if entry.startswith(STANDARD_LIBRARY) and "-packages" not in entry]
    return [*dict.fromkeys([*pythons, str(folder), *entries, str(Path.cwd())])]


def _is_machinery(path: str) -> bool:
    return path.startswith(_NOT_INPUTS) or is_library(path) or any(part in path for part in _COMPILER_CACHES)


@functools.cache
def _watch_files() -> None:
    """Installs the audit hook that sees opened files. A hook cannot be removed, so all programs share one."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _active and not isinstance(arguments[0], int):
            _active[-1].saw_open(os.fsdecode(arguments[0]), arguments[2])

    sys.addaudithook(hook)
