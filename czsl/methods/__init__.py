"""The bundled methods, and the classes that a new method is built from.

Each bundled method has one file in this folder, and one file in `search_spaces/`.
"""

from typing import TYPE_CHECKING

from czsl.fields import option
from czsl.lazy import exporter

if TYPE_CHECKING:
    from czsl.methods.class_norm import ClassNorm, ClassNormConfig
    from czsl.methods.czsl_ca import CzslCa, CzslCaConfig
    from czsl.methods.icgzsl import Icgzsl, IcgzslConfig
    from czsl.methods.learner import Config, Learner, Problem, Task
    from czsl.methods.parts.memories import Memory
else:  # These modules import torch. They are imported on first use, so that a stored study opens without torch.
    __getattr__ = exporter(
        __name__,
        {
            "czsl.methods.class_norm": "ClassNorm ClassNormConfig",
            "czsl.methods.czsl_ca": "CzslCa CzslCaConfig",
            "czsl.methods.icgzsl": "Icgzsl IcgzslConfig",
            "czsl.methods.learner": "Config Learner Problem Task",
            "czsl.methods.parts.memories": "Memory",
        },
    )

__all__ = [
    "ClassNorm", "ClassNormConfig", "Config", "CzslCa", "CzslCaConfig", "Icgzsl", "IcgzslConfig", "Learner", "Memory",
    "Problem", "Task", "option",
]  # fmt: skip
