"""Hyperparameter search for continual zero-shot learning. `docs/api.md` describes the public names."""

import sys
from typing import TYPE_CHECKING

from czsl.errors import CzslError, InputError
from czsl.lazy import exporter
from czsl.version import __version__ as __version__

if sys.platform == "win32":
    raise ImportError("czsl runs on Linux. On Windows, use it inside WSL 2: https://learn.microsoft.com/windows/wsl")

if TYPE_CHECKING:
    from czsl.api.checking import Check, check
    from czsl.api.comparing import bundled_experiments, compare, experiment, sweep
    from czsl.api.comparison import Comparison, Forecast
    from czsl.api.datasets import DatasetCheck, Split, check_dataset, fetch_datasets, load_dataset, load_split
    from czsl.api.doctor import Diagnosis, doctor
    from czsl.api.launching import launch
    from czsl.api.listing import Listing, list_methods
    from czsl.api.making import NewDataset, describe_classes, extract_dataset, import_dataset
    from czsl.api.model import Model
    from czsl.api.predictions import Accuracies, Predictions
    from czsl.api.results import Results, load
    from czsl.api.run import Run
    from czsl.api.searching import SearchError, search
    from czsl.api.study import Best, Confirmation, Study
    from czsl.api.training import train
    from czsl.cluster.launchers import LaunchFolder
    from czsl.cluster.options import KubeRay, RayJob, RayUp, Slurm
    from czsl.data.dataset import Dataset
    from czsl.protocol.gain import Gain, Statistic
    from czsl.storage.confirmation import Calibration, Expected
    from czsl.tracking.ui import Ui
else:  # a type checker that saw this would accept any name
    __getattr__ = exporter(
        __name__,
        {
            "czsl.api.checking": "Check check",
            "czsl.api.comparing": "bundled_experiments compare experiment sweep",
            "czsl.api.comparison": "Comparison Forecast",
            "czsl.api.datasets": "DatasetCheck Split check_dataset fetch_datasets load_dataset load_split",
            "czsl.api.doctor": "Diagnosis doctor",
            "czsl.api.launching": "launch",
            "czsl.api.listing": "Listing list_methods",
            "czsl.api.making": "NewDataset describe_classes extract_dataset import_dataset",
            "czsl.api.model": "Model",
            "czsl.api.predictions": "Accuracies Predictions",
            "czsl.api.results": "Results load",
            "czsl.api.searching": "SearchError search",
            "czsl.api.study": "Best Confirmation Study",
            "czsl.api.run": "Run",
            "czsl.api.training": "train",
            "czsl.cluster.launchers": "LaunchFolder",
            "czsl.cluster.options": "KubeRay RayJob RayUp Slurm",
            "czsl.data.dataset": "Dataset",
            "czsl.protocol.gain": "Gain Statistic",
            "czsl.storage.confirmation": "Calibration Expected",
            "czsl.tracking.ui": "Ui",
        },
    )

__all__ = [
    "Accuracies",
    "Best",
    "Calibration",
    "Check",
    "Comparison",
    "Confirmation",
    "CzslError",
    "Dataset",
    "DatasetCheck",
    "Diagnosis",
    "Expected",
    "Forecast",
    "Gain",
    "InputError",
    "KubeRay",
    "LaunchFolder",
    "Listing",
    "Model",
    "NewDataset",
    "Predictions",
    "RayJob",
    "RayUp",
    "Results",
    "Run",
    "SearchError",
    "Slurm",
    "Split",
    "Statistic",
    "Study",
    "Ui",
    "bundled_experiments",
    "check",
    "check_dataset",
    "compare",
    "describe_classes",
    "doctor",
    "experiment",
    "extract_dataset",
    "fetch_datasets",
    "import_dataset",
    "launch",
    "list_methods",
    "load",
    "load_dataset",
    "load_split",
    "search",
    "sweep",
    "train",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
