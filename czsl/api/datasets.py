"""Naming, making and checking datasets."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl.api.calls import public_call
from czsl.api.keywords import Keywords
from czsl.data import arrays, inspection
from czsl.data import source as sources
from czsl.data.dataset import Dataset
from czsl.data.source import Source
from czsl.errors import InputError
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
    doubts, errors = inspection.doubts(found), {}
    for protocol in (Protocol(tasks=2), Protocol("offline", 1)):
        try:
            check_protocol(found, protocol)
        except InputError as error:
            errors[protocol.setting] = error
    if len(errors) == 1:
        usable = "--setting dynamic and offline" if "static" in errors else "the static setting"
        doubts.append(f"Only {usable} can use it. {next(iter(errors.values()))}")
    return Description(source, inspection.describe(found), doubts, errors["static"] if len(errors) == 2 else None)
