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
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager, nullcontext
from importlib import abc, util
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from czsl import fields
from czsl.errors import InputError
from czsl.libraries import STANDARD_LIBRARY, is_library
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
    """One execution of a user's modules.

    The modules live in a table of their own, and their import statements look there. So the caller's modules are never
    used or replaced, even where they have the same names. While the method runs, its modules are also entered into
    `sys.modules` under the names that are free, since pickle and dataclasses look for a module there.
    """

    sources: Sources

    def __init__(self, sources: Sources, name: str) -> None:
        self.sources, self._name, self._folder, self._used = sources, name, Path(), False
        self._modules: dict[str, ModuleType] = {}
        self._bystanders: set[int | None] = set()  # the caller's other threads
        self._libraries: set[str] = set()  # the top-level names that are known not to be the user's
        self._builtins = {**vars(builtins), "__import__": self._import, "open": self._open}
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
                undo.callback(self._leave, sys.path, io.open)
                for name, module in self._modules.items():
                    sys.modules.setdefault(name, module)
                sys.path = self._path
                if self._importing:
                    io.open = self._open  # which pathlib calls
                sys.meta_path.insert(0, self)
                _active.append(self)
                undo.enter_context(super().running())
            yield

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Serves a library that imports one of the user's modules on the method's behalf."""
        return None if threading.get_ident() in self._bystanders else self._spec(name)

    def _spec(self, name: str) -> ModuleSpec | None:
        if "." in name and name.partition(".")[0] not in self.sources.places:
            return None
        with self._unwatched():
            place = self.sources.locate(name)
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
        vars(module)["__builtins__"] = self._builtins
        self._modules[module.__name__] = module
        try:
            exec(code, vars(module))
        except BaseException:
            self._withdraw(module.__name__)
            del self._modules[module.__name__]
            raise

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        """`importlib.import_module`, as the method's own code sees it."""
        name = util.resolve_name(name, package)
        if name in self._modules:
            return self._modules[name]
        if not self._is_own(name.partition(".")[0]):
            return importlib.import_module(name)
        with self._running_or_joined():
            parent_name, _, last = name.rpartition(".")
            parent = self.import_module(parent_name) if parent_name else None
            if name in self._modules:  # its parent has imported it
                return self._modules[name]
            if not (spec := self._spec(name)):
                return importlib.import_module(name)  # it is compiled, or Python says that it does not exist
            module = util.module_from_spec(spec)
            sys.modules.setdefault(name, module)
            self.exec_module(module)
            if parent:
                setattr(parent, last, module)
            return module

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """The `import` statement of the method's own modules."""
        absolute = util.resolve_name("." * level + name, globals["__package__"]) if level else name
        top = absolute.partition(".")[0]
        if not self._is_own(top):
            library = builtins.__import__(name, globals, locals, fromlist, level)
            return _Importlib(self) if library is importlib else library
        module = self.import_module(absolute)
        if not fromlist:
            return self.import_module(top)
        wanted = getattr(module, "__all__", ()) if "*" in fromlist else fromlist
        for item in wanted if hasattr(module, "__path__") else ():
            if not hasattr(module, item):
                self._import_part(module, item)
        return module

    def _import_part(self, package: ModuleType, item: str) -> None:
        """Imports the `item` of `from package import item`, if that is a module."""
        name = f"{package.__name__}.{item}"
        try:
            setattr(package, item, self.import_module(name))
        except ModuleNotFoundError as error:
            if error.name != name:
                raise

    def _is_own(self, top: str) -> bool:
        if top in self._modules:
            return True
        if top in self._libraries:
            return False
        with self._running_or_joined():
            own = self._spec(top) is not None
        if not own and top in sys.modules:
            self._libraries.add(top)
        return own

    def _running_or_joined(self) -> AbstractContextManager[None]:
        """A thread that the method has started must not wait for the lock that the method holds."""
        return nullcontext() if self in _active else self.running()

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
            found = getattr(self.import_module(self.sources.module), name, None)
        except (Exception, SystemExit) as error:
            trace = users_traceback(error).removeprefix("Traceback (most recent call last):\n")
            raise InputError(f"Cannot load the method '{self._name}': importing it failed.\n{trace}") from error
        if found is None:
            raise InputError(f"Cannot load the method '{self._name}': its module has no class '{name}'.")
        learner = checked_learner(found, self._name)
        fields.type_hints(learner.config_class, self._namespace_of(learner.config_class))
        return learner

    def _namespace_of(self, config_class: type) -> dict[str, Any]:
        """Returns the names that a config's annotations may use, if the annotations are text."""
        namespace: dict[str, Any] = {}
        for base in reversed(config_class.__mro__):
            if base.__module__ in self._modules:
                namespace |= vars(self._modules[base.__module__])
        return namespace

    def _open(self, file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        """The `open` of the method's own modules.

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

    def _leave(self, path: list[str], io_open: Any) -> None:
        _active.remove(self)
        sys.meta_path.remove(self)
        for name in self._modules:
            self._withdraw(name)
        self._path, sys.path, io.open = sys.path, path, io_open

    def _withdraw(self, name: str) -> None:
        if sys.modules.get(name) is self._modules[name]:
            del sys.modules[name]

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        before, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = before


class _Importlib(ModuleType):
    """importlib as a method sees it. Only `import_module` differs, which must find the method's own modules."""

    def __init__(self, program: LoadedProgram) -> None:
        super().__init__("importlib")
        self.import_module = program.import_module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib, name)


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
