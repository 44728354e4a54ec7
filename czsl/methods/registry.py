"""From a method's name to its class."""

import importlib
import inspect
from typing import TYPE_CHECKING

from czsl.errors import InputError, choose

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
    "zero-shot": "czsl.methods.zero_shot:ZeroShot",
    "rail": "czsl.methods.rail:Rail",
    "prior-lda": "czsl.methods.prior_lda:PriorLda",
    "gazsl": "czsl.methods.gazsl:Gazsl",
    "lsrgan": "czsl.methods.lsrgan:Lsrgan",
}
ONE_SPACE_METHODS = "zero-shot", "rail", "prior-lda"

# A correction that changes a method's results raises its number here, so that old and new are never pooled.
# What was stored before must run as it did, so a correction changes a default, or comes with a field in `added_fields`.
REVISIONS: dict[str, int] = dict.fromkeys(METHODS, 1) | {
    "icgzsl": 2,
    "czsl-ca": 2,
    "seq-cada": 2,
    "dvgr": 2,
    "a-czsl": 2,
}


def method_name(given: str) -> str:
    if given.strip().endswith(".py"):
        raise InputError(f"Name the class in that file too, as in {given.strip()}:MyLearner.")
    return given.strip() if ":" in given else choose("method", given, METHODS)


def learner_class(method: str) -> type["Learner"]:
    """Imports a bundled method's class."""
    module, _, name = METHODS[method].partition(":")
    return getattr(importlib.import_module(module), name)


def checked_learner(found: object, name: str) -> type["Learner"]:
    from czsl.methods.learner import Config, Learner

    if not (inspect.isclass(found) and issubclass(found, Learner)) or inspect.isabstract(found):
        raise InputError(f"'{name}' must be a subclass of czsl.methods.Learner that defines learn and scores.")
    if not (inspect.isclass(found.config_class) and issubclass(found.config_class, Config)):
        raise InputError(f"The config_class of '{name}' must be a subclass of czsl.methods.Config.")
    return found
