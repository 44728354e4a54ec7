"""The methods, by name. Each is one file here, and one file in `search_spaces/`."""

import importlib
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path

from czsl.errors import InputError, choose
from czsl.fields import option
from czsl.methods.learner import Config, Learner, Problem, Task

__all__ = ["Config", "Learner", "Problem", "Task", "option"]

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


def method_name(typed: str) -> str:
    return typed.strip() if ":" in typed else choose("method", typed, METHODS)


def source_paths(methods: Sequence[str]) -> list[Path]:
    """The packages and modules that another machine needs to run these methods."""
    names = {"czsl", *(learner_class(method).__module__.partition(".")[0] for method in methods)}
    names |= {method.partition(":")[0].partition(".")[0] for method in methods if ":" in method}
    modules = (sys.modules[name] for name in sorted(names))
    return [Path(next(iter(getattr(module, "__path__", [str(module.__file__)])))).resolve() for module in modules]


def learner_class(method: str) -> type[Learner]:
    """A registered method, or a user's own as `package.module:Class`."""
    module, _, name = METHODS.get(method, method).partition(":")
    if method not in METHODS and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:  # importing a user's module runs their code
        raise InputError(
            f"Cannot load the method '{method}': {type(error).__name__}: {error}. Write it as package.module:Class, "
            "with the module installed or in the current folder."
        ) from error
    if not (inspect.isclass(found) and issubclass(found, Learner)) or inspect.isabstract(found):
        raise InputError(f"'{method}' must be a subclass of czsl.methods.Learner that defines learn and scores.")
    return found
