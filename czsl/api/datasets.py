"""Finds, checks and fetches datasets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Unpack, cast

import numpy as np

from czsl.api.arguments import takes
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
    """What a dataset holds, and what is wrong with it."""

    title: str
    facts: Mapping[str, Any]
    warnings: list[str]
    error: str | None  # why no run could use it

    def parts(self) -> list[Table | str]:
        spelt = {name: " to ".join(map(str, x)) if isinstance(x, list) else x for name, x in self.facts.items()}
        return ["\n".join([self.title, *(f"  {name.replace('_', ' ')}: {value}" for name, value in spelt.items())])]


@takes(DataRequest)
@public_call()
def check_dataset(dataset: DatasetLike, **options: Unpack[DataKeywords]) -> DatasetCheck:
    """Describes a dataset, given as a name, a folder or a `Dataset`, and says what is wrong with it."""
    found, source = read_dataset(dataset, DataRequest.of(options).data)
    warnings = inspection.warnings(found)
    errors = {}
    for protocol in (resolve_protocol(source, {"setting": "static", "tasks": 2}, found.about), Protocol("offline", 1)):
        try:
            check_protocol(found, protocol)
        except InputError as error:
            errors[protocol.setting] = str(error)
    if len(errors) == 1:
        [(setting, cause)] = errors.items()
        if found.about.protocol.get("setting", setting) == setting:
            usable = "--setting dynamic and offline" if setting == "static" else "the static setting"
            warnings.append(f"Only {usable} can use it. {cause}")
    files = f": {source.features} and {source.attributes} in {source.folder}" if source.folder else ""
    unusable = errors["static"] if len(errors) == 2 else None
    return DatasetCheck(source.label + files, inspection.describe(found), warnings, unusable)


@takes(DataRequest)
@public_call()
def load_dataset(dataset: PathLike, **options: Unpack[DataKeywords]) -> Dataset:
    """Reads a dataset's arrays. Its `standard` is its own split, with rows counted from 0."""
    data = DataRequest.of(options).data
    named = sources.named(os.fspath(dataset), data.data_root, data.features, data.attributes)
    return replace(sources.load(named, data.data_root)[0], name=f"{named.dataset}-arrays")


@dataclass(frozen=True)
class Split:
    """The images and the classes of a run."""

    train: np.ndarray  # rows of the dataset, from 0
    scored: np.ndarray  # likewise
    tasks: list[list[str]]  # the classes that each task brings
    unseen: list[list[str]]  # the unseen candidates after each task


@takes(SplitRequest)
@public_call()
def load_split(dataset: DatasetLike, on: Literal["val", "test"] = "test", **options: Unpack[SplitKeywords]) -> Split:
    """Returns the split that a run with these options has, for a loop of your own."""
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
    """Installs the benchmarks from the official archive, or from `source`: a zip file or a URL.

    Returns each dataset's folder, and whether it is new. One that was there already is left as it is.
    """
    root = sources.install_root(None if data_root is None else as_path(data_root, "data_root"))
    return {root / name: new for name, new in fetch(source, root).items()}
