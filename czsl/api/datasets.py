"""Finds, checks and fetches datasets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Unpack, cast

import numpy as np

from czsl.api.arguments import for_caller, takes
from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.keywords import DataKeywords, DatasetLike, PathLike, SplitKeywords
from czsl.data import inspection
from czsl.data import source as sources
from czsl.data.dataset import Dataset
from czsl.data.fetch import fetch
from czsl.errors import InputError, choose
from czsl.fields import as_path
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import Stage, build_stream, check_protocol
from czsl.report.tables.table import Table
from czsl.request import DataRequest, SplitRequest
from czsl.training.recipe import resolve_protocol
from czsl.workflows.datasets import read_dataset


@dataclass(frozen=True, repr=False)
class DatasetCheck(Shown):
    """The result of `czsl.check_dataset`, which says what a dataset holds and what is wrong with the dataset.

    Example:
        >>> result = czsl.check_dataset("demo")
        >>> result.title, result.facts["classes"]
        ('demo (synthetic)', 40)
    """

    title: str  # the dataset's name, and the files that were read
    facts: Mapping[str, Any]  # facts such as the numbers of images and classes, by name
    warnings: list[str]  # problems that do not stop every run
    error: str | None  # the reason why no run can use the dataset, or None

    def parts(self) -> list[Table | str]:
        spelt = {name: " to ".join(map(str, x)) if isinstance(x, list) else x for name, x in self.facts.items()}
        return ["\n".join([self.title, *(f"  {name.replace('_', ' ')}: {value}" for name, value in spelt.items())])]


@takes(DataRequest)
@public_call()
def check_dataset(dataset: DatasetLike, **options: Unpack[DataKeywords]) -> DatasetCheck:
    """Describes a dataset, and looks for problems in the dataset.

    Args:
        dataset: a dataset's name, a dataset's folder or a `czsl.Dataset`.

    Returns:
        A `DatasetCheck`, with the facts and the problems.

    Example:
        >>> czsl.check_dataset("demo").error is None
        True
    """
    found, source = read_dataset(dataset, DataRequest.of(options).data)
    warnings = inspection.warnings(found)
    errors = {}
    for protocol in (resolve_protocol(source, {"setting": "static", "tasks": 2}, found.about), Protocol("offline", 1)):
        try:
            check_protocol(found, protocol)
        except InputError as error:
            errors[protocol.setting] = for_caller(error.marked)
    if len(errors) == 1:
        [(setting, cause)] = errors.items()
        if found.about.protocol.get("setting", setting) == setting:
            usable = "the dynamic and offline settings" if setting == "static" else "the static setting"
            warnings.append(f"Only {usable} can use this dataset. {cause}")
    files = f": {source.features} and {source.attributes} in {source.folder}" if source.folder else ""
    unusable = errors["static"] if len(errors) == 2 else None
    return DatasetCheck(source.label + files, inspection.describe(found), warnings, unusable)


@takes(DataRequest)
@public_call()
def load_dataset(dataset: PathLike, **options: Unpack[DataKeywords]) -> Dataset:
    """Reads a dataset into memory.

    Args:
        dataset: a dataset's name or folder.

    Returns:
        The `Dataset`, which holds NumPy arrays.

    Example:
        >>> demo = czsl.load_dataset("demo")
        >>> demo.features.shape, demo.attributes.shape
        ((3200, 64), (40, 16))
    """
    data = DataRequest.of(options).data
    named = sources.named(os.fspath(dataset), data.data_root, data.features, data.attributes)
    return replace(sources.load(named, data.data_root)[0], name=f"{named.dataset}-arrays")


@dataclass(frozen=True)
class Split:
    """The images and the classes that a run uses. `czsl.load_split` returns a split.

    Example:
        >>> split = czsl.load_split("demo", tasks=4)
        >>> [len(classes) for classes in split.tasks]
        [10, 10, 10, 10]
        >>> [len(classes) for classes in split.unseen]
        [30, 20, 10, 0]
    """

    train: np.ndarray  # the training images, as row numbers of the dataset, counted from 0
    scored: np.ndarray  # the validation or test images, as row numbers too
    tasks: list[list[str]]  # the names of the classes that each task brings
    unseen: list[list[str]]  # the names of the unseen candidate classes after each task


@takes(SplitRequest)
@public_call()
def load_split(dataset: DatasetLike, on: Literal["val", "test"] = "test", **options: Unpack[SplitKeywords]) -> Split:
    """Finds the images and the classes that a run with these options uses, so that your own code can use them too.

    Args:
        dataset: a dataset's name, a dataset's folder or a `czsl.Dataset`.
        on: `val` for the split of a validation run, or `test` for the split of a test run. A test run trains on the
            training and validation images together.

    Returns:
        The `Split`.

    Example:
        >>> split = czsl.load_split("demo", on="test")
        >>> czsl.load_dataset("demo").features[split.train].shape
        (2560, 64)
    """
    request = SplitRequest.of(options)
    stage = cast(Stage, choose("stage", on, ["val", "test"]))
    found, source = read_dataset(dataset, request.data)
    stream = build_stream(found, resolve_protocol(source, request.protocol, found.about), stage)
    schedule = stream.schedule
    tasks = [list(stream.class_names[schedule.new_classes(task)]) for task in range(schedule.tasks)]
    unseen = [list(stream.class_names[schedule.unseen_classes(task)]) for task in range(schedule.tasks)]
    return Split(stream.train.ids, stream.held_out.ids, tasks, unseen)


@public_call()
def fetch_datasets(source: str | None = None, *, data_root: PathLike | None = None) -> dict[Path, bool]:
    """Installs the benchmark datasets. A dataset that is already installed is left as it is.

    Args:
        source: the path or the URL of a zip file. The default is the official archive, which is downloaded.
        data_root: the folder to install into. The default is `$CZSL_DATA`, or else czsl's cache.

    Returns:
        A dict from each dataset's folder to whether this call installed the dataset.

    Example:
        >>> installed = czsl.fetch_datasets(data_root="datasets")  # doctest: +SKIP
    """
    root = sources.install_root(None if data_root is None else as_path(data_root, "data_root"))
    return {root / name: new for name, new in fetch(source, root).items()}
