"""Hyperparameter search for continual zero-shot learning. `docs/python.md` describes the public names."""

from typing import TYPE_CHECKING

from czsl.errors import CzslError, InputError
from czsl.lazy import exporter

if TYPE_CHECKING:
    from czsl.api.checking import check
    from czsl.api.comparing import compare, experiment, sweep
    from czsl.api.results import load
    from czsl.api.searching import search
    from czsl.api.training import train
    from czsl.data.dataset import Dataset

__version__ = "0.3.0"
__all__ = ["CzslError", "Dataset", "InputError", "check", "compare", "experiment", "load", "search", "sweep", "train"]

__getattr__ = exporter(
    __name__,
    {
        "check": "czsl.api.checking",
        **dict.fromkeys(["compare", "experiment", "sweep"], "czsl.api.comparing"),
        "load": "czsl.api.results",
        "search": "czsl.api.searching",
        "train": "czsl.api.training",
        "Dataset": "czsl.data.dataset",
    },
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
