"""The methods, and all that a new one is built from. Each is one file here, and one file in `search_spaces/`."""

from typing import TYPE_CHECKING

from czsl.fields import option
from czsl.lazy import exporter

if TYPE_CHECKING:
    from czsl.methods.class_norm import ClassNorm, ClassNormConfig
    from czsl.methods.czsl_ca import CzslCa, CzslCaConfig
    from czsl.methods.icgzsl import Icgzsl, IcgzslConfig
    from czsl.methods.learner import Config, Learner, Problem, Task
    from czsl.methods.parts.memories import Memory

__all__ = [
    "ClassNorm", "ClassNormConfig", "Config", "CzslCa", "CzslCaConfig", "Icgzsl", "IcgzslConfig", "Learner", "Memory",
    "Problem", "Task", "option",
]  # fmt: skip

# A stored study opens without torch, which these would import.
__getattr__ = exporter(
    __name__,
    {
        **dict.fromkeys(["Config", "Learner", "Problem", "Task"], "czsl.methods.learner"),
        **dict.fromkeys(["ClassNorm", "ClassNormConfig"], "czsl.methods.class_norm"),
        **dict.fromkeys(["CzslCa", "CzslCaConfig"], "czsl.methods.czsl_ca"),
        **dict.fromkeys(["Icgzsl", "IcgzslConfig"], "czsl.methods.icgzsl"),
        "Memory": "czsl.methods.parts.memories",
    },
)
