"""Naming, making and checking datasets."""

import logging
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl.api.calls import public_call
from czsl.api.keywords import Keywords
from czsl.api.progress import progress_bar
from czsl.data import arrays, importing, inspection
from czsl.data import source as sources
from czsl.data.dataset import Dataset
from czsl.data.source import Source
from czsl.errors import InputError
from czsl.files import safe_name
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import check_protocol

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataChoice:
    data_root: Path | None = None
    features: str | None = None
    attributes: str | None = None

    @classmethod
    def of(cls, keywords: Keywords) -> "DataChoice":
        return cls(keywords.path("data_root"), **keywords.take("features", "attributes"))

    def source(self, dataset: object, out: Path, elsewhere: bool = False) -> Source:
        if isinstance(dataset, Dataset):
            if self.features or self.attributes:
                raise InputError(
                    "features and attributes choose among a folder's files, and a Dataset has one of each."
                )
            return arrays.kept_in(out, dataset)
        if not isinstance(dataset, str | os.PathLike):
            raise InputError(f"A dataset is a name, a folder or a czsl.Dataset, not a {type(dataset).__name__}.")
        return sources.named(os.fspath(dataset), self.data_root, self.features, self.attributes, elsewhere)


def followed(source: Source, out: Path) -> Source:
    """Arrays that are kept with the results move with them."""
    home = arrays.home_in(out, source.dataset, source.fingerprint or "")
    return replace(source, folder=str(home.resolve())) if source.fingerprint and home.is_dir() else source


@dataclass(frozen=True)
class Description:
    source: Source
    facts: Mapping[str, Any]
    doubts: list[str]
    refusal: InputError | None  # why no run could use it


@public_call()
def describe(dataset: str, data: DataChoice = DataChoice()) -> Description:
    found, source = sources.load(sources.named(dataset, data.data_root, data.features, data.attributes), data.data_root)
    doubts, refusal = inspection.doubts(found), None
    try:
        check_protocol(found, Protocol(tasks=2))
    except InputError as error:
        refusal = error
    try:
        check_protocol(found, Protocol("offline", 1))
    except InputError as error:
        doubts.append(f"Only the static setting can use it. {error}")
    return Description(source, inspection.describe(found), doubts, refusal)


@public_call()
def import_features(features: Path, labels: Path | None, classes: importing.ClassFiles, to: Path) -> None:
    from czsl.data.features import read_features

    importing.check_destination(to)
    matrix, names = read_features(features, labels, classes.decimal)
    if names is None:
        raise InputError(f"{features} has no labels. Give --labels FILE, or an array or a column called 'labels'.")
    importing.write_dataset(to, "features", matrix, names, importing.describe_classes(names, classes))


@public_call()
def extract_features(images: Path, model: str, classes: importing.ClassFiles, to: Path) -> None:
    from czsl.data import extraction

    importing.check_destination(to)
    paths, cache = extraction.find_images(images), to / ".extracting"
    described = importing.describe_classes([extraction.label_of(images, path) for path in paths], classes)
    log.info("Extracting the features of %s images with %s.", f"{len(paths):,}", model)
    with progress_bar("Extracting", log_tenths=True) as progress:
        extracted = extraction.extract(images, paths, model, cache, progress)
    for path in extracted.unreadable:
        log.warning("left out, since it cannot be read as an image: %s", path)
    importing.write_dataset(to, safe_name(Path(model).name), extracted.features, extracted.labels, described)
    shutil.rmtree(cache)
