"""Runs a user's method from its recorded files, apart from every other method and from the caller's imports.

Two methods may each have a module named `utils`, and the caller may have imported a third. So a `LoadedProgram` keeps
the method's modules in a table of its own. It executes the texts that `Sources` has read, and gives those modules their
own `__import__`, which looks in that table first. Libraries are imported as usual.

Every call of the method's code happens inside `running()`. During the call, the program is an import finder, the
method's folder is on `sys.path`, and an audit hook reports each opened file to `Sources`. These end with the call.
Each run executes the modules afresh, so that no run sees the global variables of an earlier run.
"""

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

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/")
_COMPILER_CACHES = ("/torchinductor_", "/.triton/")
_REAL_OPEN = builtins.open
_running_programs: list["LoadedProgram"] = []


class Program:
    """Runs a learner's class that needs no loading: a bundled class, or a class that the caller gave."""

    sources: Sources | None = None

    def __init__(self, learner: "type[Learner]") -> None:
        self.learner = learner
        self._working_folder = Path()

    def for_a_run(self) -> "Program":
        return Program(self.learner)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wraps every call of the method's code, so that a change of the working folder affects only that method."""
        start = Path.cwd()
        with ONE_AT_A_TIME, chdir(self._working_folder):
            try:
                yield
            finally:
                self._working_folder = Path() if Path.cwd() == start else Path.cwd()


class LoadedProgram(Program, abc.MetaPathFinder, abc.Loader):
    """One execution of a user's modules.

    The modules live in a table of their own, and their import statements look there. So the caller's modules are never
    used or replaced, even where they have the same names. While the method runs, its modules are also entered into
    `sys.modules` under the names that are free, since pickle and dataclasses look for a module there.
    """

    sources: Sources

    def __init__(self, sources: Sources, name: str) -> None:
        self.sources = sources
        self._name = name
        self._working_folder = Path()
        self._has_served_a_run = False
        self._modules: dict[str, ModuleType] = {}
        self._callers_threads: set[int | None] = set()  # their imports and opened files are not the method's
        self._libraries: set[str] = set()  # the top-level names that are known not to be the user's
        self._builtins = {**vars(builtins), "__import__": self._import, "open": self._open}
        self._sys_path = _search_path(sources.folder)
        self._importing = True
        self._is_unwatched = False  # true while czsl itself opens files, which must not be recorded
        if any(program.sources.folder == sources.folder and program._name == name for program in _running_programs):
            raise InputError(f'{name} runs czsl as it is imported. Put that under `if __name__ == "__main__":`.')
        with self.running(), seeded(0):  # a value that is drawn on import must be the same every time
            self.learner = self._import_learner()
            self._importing = False

    def for_a_run(self) -> "LoadedProgram":
        """Loads the modules afresh for a run, so that no run depends on the globals of an earlier one."""
        program = LoadedProgram(self.sources, self._name) if self._has_served_a_run else self
        program._has_served_a_run = True
        return program

    @contextmanager
    def running(self) -> Iterator[None]:
        with ONE_AT_A_TIME, ExitStack() as undo:
            if self not in _running_programs:
                _watch_files()
                self._callers_folder = Path.cwd()
                self._callers_threads = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
                undo.callback(self._stop_running, sys.path, io.open)
                for name, module in self._modules.items():
                    sys.modules.setdefault(name, module)
                sys.path = self._sys_path
                if self._importing:
                    io.open = self._open  # pathlib calls this one; see `_open` for why it is replaced
                sys.meta_path.insert(0, self)
                _running_programs.append(self)
                undo.enter_context(super().running())
            yield

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Serves a library that imports one of the user's modules on the method's behalf."""
        return None if threading.get_ident() in self._callers_threads else self._spec(name)

    def _spec(self, name: str) -> ModuleSpec | None:
        if "." in name and name.partition(".")[0] not in self.sources.places:
            return None
        with self._unwatched():
            place = self.sources.locate(name)
        if not place:
            return None
        spec = ModuleSpec(name, self, origin=place.file)
        spec.submodule_search_locations = place.folders
        spec.has_location = place.file is not None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        with self._unwatched():
            content = self.sources.read(module.__name__)
        file = getattr(module, "__file__", "<folder>")
        code = compile(content, file, "exec", dont_inherit=True)
        # torch.jit compiles a function from its source. It must get the recorded text, even if the file has changed.
        lines = util.decode_source(content).splitlines(keepends=True)
        linecache.cache[file] = (len(content), None, lines, file)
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
        if not self._is_users_module(name.partition(".")[0]):
            return importlib.import_module(name)
        with self._running_if_needed():
            parent_name, _, last = name.rpartition(".")
            parent = self.import_module(parent_name) if parent_name else None
            if name in self._modules:  # its parent has imported it
                return self._modules[name]
            spec = self._spec(name)
            if not spec:
                return importlib.import_module(name)  # the module is compiled code, or does not exist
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
        if not self._is_users_module(top):
            library = builtins.__import__(name, globals, locals, fromlist, level)
            return _Importlib(self) if library is importlib else library
        module = self.import_module(absolute)
        if not fromlist:
            return self.import_module(top)
        is_package = hasattr(module, "__path__")
        if is_package:
            wanted = getattr(module, "__all__", ()) if "*" in fromlist else fromlist
            for item in wanted:
                if not hasattr(module, item):
                    self._import_submodule(module, item)
        return module

    def _import_submodule(self, package: ModuleType, item: str) -> None:
        """Imports the `item` of `from package import item`, if that is a module."""
        name = f"{package.__name__}.{item}"
        try:
            setattr(package, item, self.import_module(name))
        except ModuleNotFoundError as error:
            if error.name != name:
                raise

    def _is_users_module(self, top: str) -> bool:
        if top in self._modules:
            return True
        if top in self._libraries:
            return False
        with self._running_if_needed():
            own = self._spec(top) is not None
        if not own and top in sys.modules:
            self._libraries.add(top)
        return own

    def _running_if_needed(self) -> AbstractContextManager[None]:
        """Enters `running()`, unless the method is running already.

        A thread that the method has started must not wait for the lock that the method holds.
        """
        return nullcontext() if self in _running_programs else self.running()

    def saw_open(self, path: str, flags: int) -> None:
        """Records a file that is being opened, if the method is opening it. `flags` are those of `os.open`."""
        if self._is_unwatched or threading.get_ident() in self._callers_threads:
            return
        if _is_system_file(path) or self._is_incidental(path):
            return
        for_writing = bool(flags & os.O_ACCMODE)
        if "/__pycache__/" in path and not for_writing:
            raise FileNotFoundError(path)  # so that Python reads the source, which is then recorded
        with self._unwatched():
            if for_writing:
                self.sources.note_written(path)
                return
            if Path.cwd() != self._callers_folder:  # a relative path would mean another file to the caller
                path = str(Path(path).absolute())
            self.sources.note(path, hold=self._importing)

    def _is_incidental(self, path: str) -> bool:
        """Whether a file is read by a library that is being imported, or is a source file that a warning quotes.

        Such a file is read only once in a process. Recording it would give the same method different versions.
        """
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        for frame in frames:
            code = frame.f_code
            module = frame.f_globals.get("__name__")
            if module in self.sources.places or module == "__main__":
                break
            if code.co_name == "<module>" and is_library(code.co_filename):
                return True
        return any(frame.f_code.co_filename == path for frame in frames)

    def _import_learner(self) -> "type[Learner]":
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
        """The `open` of the method's own modules. A file that is read on import keeps its first content.

        In ordinary Python, a module that reads `settings.json` on import is not affected by a later edit of that file.
        czsl imports the module again for each run. Without this function, a user who edits the file for the next
        experiment would change the remaining trials of a running search. `builtins.open` itself is never replaced, and
        `io.open` is replaced only while the method is being imported.
        """
        is_read_only = set(mode) <= set("rbt")
        if self._importing and not self._is_unwatched and is_read_only and isinstance(file, str | os.PathLike):
            with self._unwatched():
                file = self._as_first_read(file)
        return _REAL_OPEN(file, mode, *arguments, **keywords)

    def _as_first_read(self, file: Any) -> Any:
        """Returns `file`, or the descriptor of a temporary copy of its recorded content if the file has changed."""
        path = Path(os.path.abspath(file))  # noqa: PTH100, a link keeps its own name
        recorded = self.sources.contents.get(str(path))
        if recorded is None or (path.is_file() and path.read_bytes() == recorded):
            return file
        with tempfile.TemporaryFile(buffering=0) as copy:
            copy.write(recorded)
            copy.seek(0)
            return os.dup(copy.fileno())

    def _stop_running(self, callers_path: list[str], callers_open: Any) -> None:
        _running_programs.remove(self)
        sys.meta_path.remove(self)
        for name in self._modules:
            self._withdraw(name)
        self._sys_path = sys.path  # the method may have changed it
        sys.path = callers_path
        io.open = callers_open

    def _withdraw(self, name: str) -> None:
        if sys.modules.get(name) is self._modules[name]:
            del sys.modules[name]

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        before = self._is_unwatched
        self._is_unwatched = True
        try:
            yield
        finally:
            self._is_unwatched = before


class _Importlib(ModuleType):
    """importlib as a method sees it. Only `import_module` differs, which must find the method's own modules."""

    def __init__(self, program: LoadedProgram) -> None:
        super().__init__("importlib")
        self.import_module = program.import_module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib, name)


@contextmanager
def searching(folder: Path) -> Iterator[None]:
    """Puts `folder` on `sys.path`, so that the user's modules can be found before any of them is run."""
    with ONE_AT_A_TIME:
        importlib.invalidate_caches()  # a file may be newer than this process
        before = sys.path
        sys.path = _search_path(folder)
        try:
            yield
        finally:
            sys.path = before


def _search_path(folder: Path) -> list[str]:
    """Returns `sys.path` as for a script in that folder, except that no user's file hides Python's own modules."""
    entries = [str(Path(entry).absolute()) for entry in sys.path]
    standard = [entry for entry in entries if entry.startswith(STANDARD_LIBRARY) and "-packages" not in entry]
    in_order = [*standard, str(folder), *entries, str(Path.cwd())]
    return list(dict.fromkeys(in_order))


def _is_system_file(path: str) -> bool:
    return path.startswith(_SYSTEM_FOLDERS) or is_library(path) or any(part in path for part in _COMPILER_CACHES)


@functools.cache
def _watch_files() -> None:
    """Installs the audit hook that sees opened files. A hook cannot be removed, so all programs share one."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not _running_programs:
            return
        file, _, flags = arguments
        if not isinstance(file, int):  # a descriptor belongs to a file that is open already
            _running_programs[-1].saw_open(os.fsdecode(file), flags)

    sys.addaudithook(hook)
