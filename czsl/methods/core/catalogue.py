"""From a method's name to its class."""

import importlib
import inspect
import sys
import types
from pathlib import Path
from typing import TYPE_CHECKING

from czsl.errors import InputError, choose
from czsl.hashing import digest
from czsl.methods.core.tracebacks import users_traceback

if TYPE_CHECKING:
    from czsl.methods.learner import Learner

METHODS = {
    "icgzsl": "czsl.methods.icgzsl:Icgzsl",
    "bd-cgzsl": "czsl.methods.bd_cgzsl:BdCgzsl",
    "bd-cgzsl-in": "czsl.methods.bd_cgzsl:InductiveBdCgzsl",
    "class-norm": "czsl.methods.class_norm:ClassNorm",
    "czsl-ca": "czsl.methods.czsl_ca:CzslCa",
    "czsl-cv": "czsl.methods.czsl_cv:CzslCv",
    "seq-cada": "czsl.methods.seq_cada:SeqCada",
    "seq-cvae": "czsl.methods.seq_cvae:SeqCvae",
    "dvgr": "czsl.methods.dvgr:Dvgr",
    "a-czsl": "czsl.methods.a_czsl:Aczsl",
    "gp-lda": "czsl.methods.gp_lda:GpLda",
    "eszsl": "czsl.methods.eszsl:Eszsl",
    "gazsl": "czsl.methods.gazsl:Gazsl",
    "lsrgan": "czsl.methods.lsrgan:Lsrgan",
}

# A correction that changes a method's results raises its number here, so that old and new are never pooled.
# It comes with a field in `added_fields`, by which what was stored before it runs as it did.
REVISIONS: dict[str, int] = dict.fromkeys(METHODS, 1) | {"czsl-ca": 2, "seq-cada": 2, "dvgr": 2, "a-czsl": 2}


def method_name(typed: str) -> str:
    if typed.strip().endswith(".py"):
        raise InputError(f"Name the class in that file too, as in {typed.strip()}:MyLearner.")
    return typed.strip() if ":" in typed else choose("method", typed, METHODS)


def learner_class(method: str, file: Path | None = None) -> type["Learner"]:
    """A bundled method, or a user's own as `module:Class`. The module is `file`, if that is on this machine."""
    module, _, name = METHODS.get(method, method).partition(":")
    if method not in METHODS and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        importlib.invalidate_caches()  # the file may be newer than this process
        found = getattr(_module_in(file) if file and file.is_file() else importlib.import_module(module), name, None)
    except (Exception, SystemExit) as error:  # importing a user's module runs their code
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            cause = f"{error}. Write it as path/to/file.py:Class, or as package.module:Class."
        else:
            cause = "importing it failed.\n" + users_traceback(error).removeprefix(
                "Traceback (most recent call last):\n"
            )
        raise InputError(f"Cannot load the method '{method}': {cause}") from error
    if found is None and (module == "__main__" or "<locals>" in name):
        raise InputError(f"{name} was defined in a script or a notebook. From Python, pass the class as `method`.")
    if found is None:
        raise InputError(f"Cannot load the method '{method}': {module} has no class '{name}'.")
    return checked_learner(found, method)


def checked_learner(found: object, name: str) -> type["Learner"]:
    from czsl.methods.learner import Config, Learner

    if not (inspect.isclass(found) and issubclass(found, Learner)) or inspect.isabstract(found):
        raise InputError(f"'{name}' must be a subclass of czsl.methods.Learner that defines learn and scores.")
    if not (inspect.isclass(found.config_class) and issubclass(found.config_class, Config)):
        raise InputError(f"The config_class of '{name}' must be a subclass of czsl.methods.Config.")
    return found


def _module_in(file: Path) -> types.ModuleType:
    """What the file holds now. Its name is its own, since two folders may each have a `method.py`."""
    source = file.read_bytes()
    name = f"{file.stem.replace('.', '_')}_{digest([str(file), source.hex()])[:8]}"
    if name not in sys.modules:
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # for the files beside it
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))  # cached bytecode can miss an edit within one second
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
