"""One record for each bundled method, and the way from a method's name to its class.

This module imports neither torch nor a method's class. So a stored study can be listed and reported without them.
"""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from czsl.errors import InputError, choose

if TYPE_CHECKING:
    from czsl.methods.learner import Learner


@dataclass(frozen=True)
class StrongestSpace:
    """The bundled search space that a comparison gives to a method, in place of the space with the method's name."""

    name: str
    # The space is used only if each of these hyperparameters is fixed at one of the listed values.
    when: Mapping[str, tuple[object, ...]] = field(default_factory=dict)

    def applies_to(self, fixed: Mapping[str, object]) -> bool:
        return all(fixed.get(name) in values for name, values in self.when.items())


@dataclass(frozen=True)
class BundledMethod:
    """What czsl knows about a bundled method without importing the method's class."""

    class_path: str  # as module:Class
    colour: str  # in every figure
    # A correction that changes the method's results raises the revision, so that old and new results are never pooled.
    # A stored config must run as it did. So a correction changes a default, or comes with a field in `added_fields`.
    revision: int = 1
    # The same as in the method's config class. A stored result needs the value without importing that class.
    needs_one_space: bool = False
    # How the method differs from its paper. The text completes "The method ...". docs/methods.md has the details.
    departure: str | None = None
    strongest_space: StrongestSpace | None = None


_CLASSIFIER = "fits its classifier in 300 large steps"
_FROM_ICGZSL_CODE = "is rebuilt from ICGZSL's code, and has batches of 64, where the README of ICGZSL's code has 128"
_FROM_RELATED_CODE = f"has the constants of related code, scales attributes except on the benchmarks, and {_CLASSIFIER}"
_RECONSTRUCTED = "is a reconstruction, since its description was not available"
_OTHER_NETWORKS = f"has other networks and another KL weight than its code, and {_CLASSIFIER}"

METHODS = {
    "icgzsl": BundledMethod(
        "czsl.methods.icgzsl:Icgzsl",
        colour="#d62728",
        revision=2,
        departure="follows its released code where that and the paper differ, except in three terms",
        strongest_space=StrongestSpace("icgzsl-focused"),
    ),
    "bd-cgzsl": BundledMethod("czsl.methods.bd_cgzsl:BdCgzsl", colour="#ff9896", departure=_FROM_ICGZSL_CODE),
    "bd-cgzsl-in": BundledMethod(
        "czsl.methods.bd_cgzsl:InductiveBdCgzsl", colour="#e377c2", departure=_FROM_ICGZSL_CODE
    ),
    "class-norm": BundledMethod(
        "czsl.methods.class_norm:ClassNorm",
        colour="#2ca02c",
        departure="normalises by running averages at test time, and takes the importances of EWC and MAS by batch",
        strongest_space=StrongestSpace("class-norm-penalty", when={"retention": ("ewc", "mas")}),
    ),
    "czsl-ca": BundledMethod("czsl.methods.czsl_ca:CzslCa", colour="#9467bd", revision=3, departure=_FROM_RELATED_CODE),
    "czsl-cv": BundledMethod("czsl.methods.czsl_cv:CzslCv", colour="#8c564b", departure=_RECONSTRUCTED),
    "seq-cada": BundledMethod(
        "czsl.methods.seq_cada:SeqCada", colour="#c5b0d5", revision=3, departure=_FROM_RELATED_CODE
    ),
    "seq-cvae": BundledMethod("czsl.methods.seq_cvae:SeqCvae", colour="#c49c94", departure=_RECONSTRUCTED),
    "dvgr": BundledMethod("czsl.methods.dvgr:Dvgr", colour="#bcbd22", revision=2, departure=_OTHER_NETWORKS),
    "a-czsl": BundledMethod("czsl.methods.a_czsl:Aczsl", colour="#17becf", revision=2, departure=_OTHER_NETWORKS),
    "gp-lda": BundledMethod("czsl.methods.gp_lda:GpLda", colour="#1f77b4"),
    "eszsl": BundledMethod("czsl.methods.eszsl:Eszsl", colour="#ff7f0e"),
    "zero-shot": BundledMethod("czsl.methods.zero_shot:ZeroShot", colour="#7f7f7f", needs_one_space=True),
    "rail": BundledMethod("czsl.methods.rail:Rail", colour="#e6ab02", needs_one_space=True),
    "prior-lda": BundledMethod("czsl.methods.prior_lda:PriorLda", colour="#006d5b", needs_one_space=True),
    "gazsl": BundledMethod(
        "czsl.methods.gazsl:Gazsl",
        colour="#98df8a",
        departure="classifies by the nearest generated feature, and picks no step on test",
    ),
    "lsrgan": BundledMethod(
        "czsl.methods.lsrgan:Lsrgan",
        colour="#aec7e8",
        departure="has czsl's own loss weights, and picks no step on test",
    ),
}


def method_name(given: str) -> str:
    if given.strip().endswith(".py"):
        raise InputError(f"Name the class in that file too, as in {given.strip()}:MyLearner.")
    return given.strip() if ":" in given else choose("method", given, METHODS)


def learner_class(method: str) -> type["Learner"]:
    """Imports a bundled method's class."""
    module, _, name = METHODS[method].class_path.partition(":")
    return getattr(importlib.import_module(module), name)


def bundled_name(learner: type) -> str | None:
    """Returns the name of the bundled method whose class is `learner`. A subclass has no such name."""
    class_path = f"{learner.__module__}:{learner.__qualname__}"
    for name, method in METHODS.items():
        if method.class_path == class_path:
            return name
    return None


def checked_learner(found: object, name: str) -> type["Learner"]:
    from czsl.methods.learner import Config, Learner

    if not (inspect.isclass(found) and issubclass(found, Learner)) or inspect.isabstract(found):
        raise InputError(f"'{name}' must be a subclass of czsl.methods.Learner that defines learn and scores.")
    if not (inspect.isclass(found.config_class) and issubclass(found.config_class, Config)):
        raise InputError(f"The config_class of '{name}' must be a subclass of czsl.methods.Config.")
    return found
