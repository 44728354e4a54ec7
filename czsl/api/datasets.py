"""Finds, checks and fetches datasets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Unpack, cast

import numpy as np

from czsl.api import keywords
from czsl.api.arguments import Arguments, as_path, takes
from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.keywords import DataKeywords, DatasetLike, PathLike, ProtocolKeywords
from czsl.data import inspection, writing
from czsl.data import source as sources
from czsl.data.dataset import Dataset
from czsl.data.fetch import fetch
from czsl.data.source import Source
from czsl.errors import InputError, choose
from czsl.options import DataOptions
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import Stage, build_stream, check_protocol
from czsl.report.tables.table import Table
from czsl.training.recipe import resolve_protocol


def source_of(dataset: object, data: DataOptions, out: Path, remote: bool = False) -> Source:
    """Where a dataset is. One that is given as arrays is first written into `out`."""
    if isinstance(dataset, Dataset):
        _refuse_choice_of_files(data)
        return writing.kept_in(out, dataset)
    return _named(dataset, data, remote)


def _read(dataset: object, data: DataOptions) -> tuple[Dataset, Source]:
    """Returns the data and its source, and writes nothing."""
    if isinstance(dataset, Dataset):
        _refuse_choice_of_files(data)
        return dataset, Source(dataset.name)
    return sources.load(_named(dataset, data), data.data_root)


def _refuse_choice_of_files(data: DataOptions) -> None:
    if data.features or data.attributes:
        raise InputError("features and attributes choose among a folder's files, and a Dataset has one of each.")


def _named(dataset: object, data: DataOptions, remote: bool = False) -> Source:
    if not isinstance(dataset, str | os.PathLike):
        raise InputError(f"A dataset is a name, a folder or a czsl.Dataset, not a {type(dataset).__name__}.")
    return sources.named(os.fspath(dataset), data.data_root, data.features, data.attributes, remote)


def followed(source: Source, out: Path) -> Source:
    """The source with its present folder: arrays that are kept with the results move with them."""
    home = writing.home_in(out, source.dataset, source.fingerprint or "")
    return replace(source, folder=str(home.resolve())) if source.fingerprint and home.is_dir() else source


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


@takes([DataOptions])
@public_call()
def check_dataset(dataset: DatasetLike, **options: Unpack[DataKeywords]) -> DatasetCheck:
    """Describes a dataset, given as a name, a folder or a `Dataset`, and says what is wrong with it."""
    data = Arguments([DataOptions], options).build(DataOptions)
    found, source = _read(dataset, data)
    warnings, errors = inspection.warnings(found), {}
    for protocol in (resolve_protocol(source, {"setting": "static", "tasks": 2}, found.about), Protocol("offline", 1)):
        try:
            check_protocol(found, protocol)
        except InputError as error:
            errors[protocol.setting] = str(error)
    if len(errors) == 1 and found.about.protocol.get("setting", next(iter(errors))) == next(iter(errors)):
        usable = "--setting dynamic and offline" if "static" in errors else "the static setting"
        warnings.append(f"Only {usable} can use it. {next(iter(errors.values()))}")
    files = f": {source.features} and {source.attributes} in {source.folder}" if source.folder else ""
    unusable = errors["static"] if len(errors) == 2 else None
    return DatasetCheck(source.label + files, inspection.describe(found), warnings, unusable)


@takes([DataOptions])
@public_call()
def load_dataset(dataset: PathLike, **options: Unpack[DataKeywords]) -> Dataset:
    """Reads a dataset's arrays. Its `standard` is its own split, with rows counted from 0."""
    data = Arguments([DataOptions], options).build(DataOptions)
    named = sources.named(os.fspath(dataset), data.data_root, data.features, data.attributes)
    return replace(sources.load(named, data.data_root)[0], name=f"{named.dataset}-arrays")


@dataclass(frozen=True)
class Split:
    """The images and the classes of a run."""

    train: np.ndarray  # rows of the dataset, from 0
    scored: np.ndarray  # likewise
    tasks: list[list[str]]  # the classes that each task brings
    unseen: list[list[str]]  # the unseen candidates after each task


@takes(keywords.SPLIT)
@public_call()
def load_split(dataset: DatasetLike, on: Literal["val", "test"] = "test", **options: Unpack[ProtocolKeywords]) -> Split:
    """Returns the split that a run with these options has, for a loop of your own."""
    arguments = Arguments(keywords.SPLIT, options)
    stage = cast(Stage, choose("stage", on, ["val", "test"]))
    found, source = _read(dataset, arguments.build(DataOptions))
    stream = build_stream(found, resolve_protocol(source, arguments.given(Protocol), found.about), stage)
    schedule, names = stream.schedule, stream.class_names
    tasks, unseen = (
        [[*names[classes(task)]] for task in range(schedule.tasks)]
        for classes in (schedule.new_classes, schedule.unseen_classes)
    )
    return Split(stream.train.ids, stream.held_out.ids, tasks, unseen)


@public_call()
def fetch_datasets(source: str | None = None, *, data_root: PathLike | None = None) -> dict[Path, bool]:
    """Installs the benchmarks from the official archive, or from `source`: a zip file or a URL.

    Returns each dataset's folder, and whether it is new. One that was there already is left as it is.
    """
    root = sources.install_root(None if data_root is None else as_path(data_root, "data_root"))
    return {root / name: new for name, new in fetch(source, root).items()}
