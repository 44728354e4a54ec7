"""Seq-CADA, a baseline of the second paper: CZSL-CA with no memory and no distillation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from czsl.fields import option
from czsl.methods.czsl_ca import CzslCa, CzslCaConfig


@dataclass(frozen=True)
class SeqCadaConfig(CzslCaConfig):
    memory_per_class: int = option(
        0, "always 0, because this method has no replay memory; use czsl-ca for a memory", low=0, high=0
    )
    distillation: float = option(
        0.0, "always 0, because this method has no distillation; use czsl-ca for distillation", low=0, high=0
    )

    quick: ClassVar[Mapping[str, Any]] = {"epochs": 40, "width_factor": 0.125}
    # On CUB's validation images, these quick settings score twice as high as those of `czsl-ca`.
    quick_start: ClassVar[Mapping[str, Any]] = {"lr": 5e-4, "attribute_gain": 10.0, "samples_per_unseen": 200}

    @classmethod
    def published(cls, dataset: str, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**super().published(dataset, chosen), "memory_per_class": 0}


class SeqCada(CzslCa):
    config_class = SeqCadaConfig
