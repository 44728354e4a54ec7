"""Finds the dataset that a user named, or stores the one that a user gave as arrays."""

import os
from dataclasses import replace
from pathlib import Path

from czsl.data import source as sources
from czsl.data import writing
from czsl.data.dataset import Dataset
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.options import DataOptions

NAME_THE_DATA = "Name the data with `--dataset`: sun, cub, awa1, awa2, apy, a folder, or demo for a first try."


def source_of(dataset: object, data: DataOptions, out: Path, remote: bool = False) -> Source:
    """Returns where a dataset is. A dataset that is given as arrays is first written into `out`.

    If `remote` is true, the paths belong to a cluster, and are not checked here.
    """
    if isinstance(dataset, Dataset):
        _refuse_choice_of_files(data)
        return writing.kept_in(out, dataset)
    return _named(dataset, data, remote)


def read_dataset(dataset: object, data: DataOptions) -> tuple[Dataset, Source]:
    """Returns the data and its source, and writes nothing."""
    if isinstance(dataset, Dataset):
        _refuse_choice_of_files(data)
        return dataset, Source(dataset.name)
    return sources.load(_named(dataset, data), data.data_root)


def with_present_folder(source: Source, out: Path) -> Source:
    """Arrays that are kept in a results folder move with that folder. Returns the source with its present place."""
    home = writing.home_in(out, source.dataset, source.fingerprint or "")
    if source.fingerprint and home.is_dir():
        return replace(source, folder=str(home.resolve()))
    return source


def _refuse_choice_of_files(data: DataOptions) -> None:
    if data.features or data.attributes:
        raise InputError("features and attributes choose among a folder's files, and a Dataset has one of each.")


def _named(dataset: object, data: DataOptions, remote: bool = False) -> Source:
    if not isinstance(dataset, str | os.PathLike):
        raise InputError(f"A dataset is a name, a folder or a czsl.Dataset, not a {type(dataset).__name__}.")
    return sources.named(os.fspath(dataset), data.data_root, data.features, data.attributes, remote)
