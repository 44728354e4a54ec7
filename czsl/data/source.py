"""From the name that a user types to a Dataset."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from czsl.data import demo, xlsa
from czsl.data.about import About
from czsl.data.arrays import DEMO
from czsl.data.dataset import Dataset
from czsl.data.fetch import cache_root, fetch
from czsl.errors import InputError, NoSuchDataError, canonical, choose
from czsl.fields import build, option

log = logging.getLogger(__name__)

SYNTHETIC = " (synthetic)"
BENCHMARK_TASKS = {"sun": 15, "cub": 20, "awa1": 5, "awa2": 5, "apy": 4}
OTHER_TASKS = 5
_NOTES = "text_model", "one_space", "repeats", "given_validation"  # stored only where they apply
BENCHMARK_IMAGES = {"sun": 14_340, "cub": 11_788, "awa1": 30_475, "awa2": 37_322, "apy": 15_339}


@dataclass(frozen=True)
class Source:
    dataset: str = option(DEMO, "a benchmark, demo, or the name of a folder in the xlsa17 layout")
    features: str | None = option(None, "the feature file, without .mat")
    attributes: str | None = option(None, "the class descriptions, without _splits.mat")
    folder: str | None = option(None, "where the files were found")
    fingerprint: str | None = option(None, "a digest of the data")
    text_model: str | None = option(None, "that described the classes, and so has met them")
    one_space: bool = option(False, "whether one model embedded both the images and the classes")
    repeats: bool = option(False, "whether it has equal rows, which stay on one side of every split")
    given_validation: bool = option(False, "whether the user said which images are validation images")

    @property
    def identity(self) -> str | None:
        """The data's part of a run's id.

        Before format 3 equal rows could cross the split, so those runs must not pass for today's.
        """
        return f"{self.fingerprint} with its repeats together" if self.repeats else self.fingerprint

    @property
    def synthetic(self) -> bool:
        return self.dataset == DEMO

    @property
    def fine_tuned(self) -> bool:
        return xlsa.is_fine_tuned(self.features or "")

    @property
    def label(self) -> str:
        return self.dataset + SYNTHETIC if self.synthetic else self.dataset

    @property
    def default_tasks(self) -> int:
        return BENCHMARK_TASKS.get(self.dataset, OTHER_TASKS)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Source":
        source = build(cls, {key: value for key, value in stored.items() if key.lower() != "synthetic"})
        return replace(source, dataset=source.dataset.strip().lower())

    def to_dict(self) -> dict[str, object]:
        stored = {key: value for key, value in asdict(self).items() if value or key not in _NOTES}
        return {**stored, "synthetic": self.synthetic}


def named(
    given: str,
    root: Path | None = None,
    features: str | None = None,
    attributes: str | None = None,
    remote: bool = False,
) -> Source:
    """The source that `--dataset` means: a benchmark, demo, a folder under the data root, or a path.

    If `remote` is true, a path or a data root belongs to the cluster, and is not checked here.
    """
    known = [*BENCHMARK_TASKS, DEMO]
    if canonical(given) in known:
        source, place = Source(canonical(given), features, attributes), _given_root(root)
        folder = _dataset_folders(place).get(source.dataset) if place and not source.synthetic else None
        own = replace(source, folder=str(folder.resolve())) if folder else source
        return own if about(own) != About() else source  # the user's own data may have a benchmark's name
    path = Path(given).expanduser()
    if not (given and path.is_dir()) and not (remote and (os.sep in given or (root and not root.is_dir()))):
        if os.sep in given:
            raise InputError(f"There is no folder {path}. --dataset takes a benchmark's name or a dataset's folder.")
        folders = _dataset_folders(_given_root(root) or cache_root())
        path = folders[choose("dataset", given, [*known, *folders])]
    name = Path(os.path.abspath(path)).name.lower()  # noqa: PTH100, a link keeps its own name
    return Source(f"{name}-folder" if name == DEMO else name, features, attributes, str(path.resolve()))


def load(source: Source, root: Path | None = None, warn: bool = True) -> tuple[Dataset, Source]:
    """The data, and its source with every field filled in. Refuses data that lacks the source's fingerprint."""
    if source.synthetic:
        if source.features or source.attributes:
            raise NoSuchDataError("demo is generated, so --features and --attributes do not apply to it.")
        dataset, found = demo.generate(), source
    else:
        folder = _locate(source, root)
        features, attributes = xlsa.choose_files(folder, source.features, source.attributes)
        dataset = xlsa.read_folder(folder, features, attributes)
        found = Source(source.dataset, features, attributes, str(folder.resolve()))
        found = replace(found, text_model=dataset.about.text_model, one_space=dataset.about.one_space)
        found = replace(found, given_validation=len(dataset.standard.validation_images) > 0)
        if warn:
            _warn_of_blank_descriptions(dataset)
    if source.fingerprint not in (None, dataset.fingerprint):
        raise InputError(
            f"The {source.dataset} data in {found.folder or 'this release'} is not what this result came from "
            f"(fingerprint {dataset.fingerprint}, not {source.fingerprint}). Point --data-root at the original. "
            "To train a config on other data, name that data with --dataset."
        )
    return dataset, replace(found, fingerprint=dataset.fingerprint, repeats=dataset.has_repeats)


def about(source: Source) -> About:
    """What is noted of the data, if it is on this machine. `load` says what is wrong with it, if anything is."""
    with suppress(InputError, OSError, ValueError):
        if source.folder:
            return xlsa.read_about(Path(source.folder), source.features, source.attributes)
    return About()


def install_root(root: Path | None) -> Path:
    return _given_root(root) or cache_root()


def _given_root(root: Path | None) -> Path | None:
    given = root or os.environ.get("CZSL_DATA")
    return Path(given).expanduser() if given else None


def _locate(source: Source, root: Path | None) -> Path:
    recorded = Path(source.folder) if source.folder and Path(source.folder).is_dir() else None
    # A stored result may follow its data to a new --data-root; a path that was just typed is taken as it is.
    if recorded and not (root and source.fingerprint):
        return recorded
    if given := _given_root(root):
        if not given.is_dir():
            raise InputError(f"The data root {given} is not a folder. Check --data-root and CZSL_DATA.")
    elif source.dataset in BENCHMARK_TASKS and source.dataset not in _dataset_folders(cache_root()):
        if source.fingerprint and source.features != "res101":
            raise InputError(f"This result used {source.features} features from {source.folder}. Give --data-root.")
        fetch(None, cache_root())
    folders = _dataset_folders(given or cache_root())
    if source.dataset not in folders:
        raise NoSuchDataError(
            f"{given or cache_root()} has no dataset '{source.dataset}' (it has: {', '.join(folders) or 'none'}). "
            "Point --data-root at the folder that holds SUN, CUB and so on, or run `czsl data fetch`."
        )
    return folders[source.dataset]


def _dataset_folders(root: Path) -> dict[str, Path]:
    """Finds the dataset folders under a root, which may be the archive's top, its `data` folder, or one dataset."""
    candidates = [*root.glob("xlsa17/data/*"), *root.glob("data/*"), root.resolve(), *root.glob("*")]
    return {
        path.name.lower(): path
        for path in candidates
        if path.is_dir() and (path.name.lower() in BENCHMARK_TASKS or any(path.glob("*_splits.mat")))
    }


def _warn_of_blank_descriptions(dataset: Dataset) -> None:
    if blank := [name for name, row in zip(dataset.class_names, dataset.attributes, strict=True) if not row.any()]:
        log.warning("The description of %s is all zero, so it cannot be recognised while unseen.", ", ".join(blank[:5]))
