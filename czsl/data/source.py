"""Finds and loads the dataset that a user names.

There are two steps. `named` turns the value of `--dataset` into a `Source`, a small record that says which data is
meant. `load` then reads the data, downloads a benchmark first if necessary, and fills in the rest of the record.
Results store the completed record. Its fingerprint lets `load` check later that the data is still the same.
"""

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
_STORED_ONLY_IF_SET = ("text_model", "one_space", "repeats", "given_validation")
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
        """The text that stands for the data in a run's id.

        In runs stored before format 3, duplicate images could lie on both sides of a split. Data with duplicates
        therefore has a longer identity, so that those runs are not mistaken for current runs.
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
        values = {key: value for key, value in stored.items() if key.lower() != "synthetic"}
        source = build(cls, values)
        return replace(source, dataset=source.dataset.strip().lower())

    def to_dict(self) -> dict[str, object]:
        stored = {key: value for key, value in asdict(self).items() if value or key not in _STORED_ONLY_IF_SET}
        return {**stored, "synthetic": self.synthetic}


def named(
    given: str,
    root: Path | None = None,
    features: str | None = None,
    attributes: str | None = None,
    remote: bool = False,
) -> Source:
    """Returns the source that `--dataset` names: a benchmark, demo, a folder under the data root, or a path.

    If `remote` is true, a path or a data root belongs to the cluster, and is not checked here.
    """
    known = [*BENCHMARK_TASKS, DEMO]
    if canonical(given) in known:
        source = Source(canonical(given), features, attributes)
        data_root = _given_root(root)
        if not data_root or source.synthetic:
            return source
        folder = _dataset_folders(data_root).get(source.dataset)
        if not folder:
            return source
        # The user's own data may have a benchmark's name. Such data is recognised by the notes that czsl stored in it.
        own_data = replace(source, folder=str(folder.resolve()))
        return own_data if about(own_data) != About() else source

    path = Path(given).expanduser()
    looks_like_path = os.sep in given
    is_local = given and path.is_dir()
    is_on_cluster = remote and not is_local and (looks_like_path or (root and not root.is_dir()))
    if not is_local and not is_on_cluster:
        if looks_like_path:
            raise InputError(f"There is no folder {path}. `--dataset` takes a benchmark's name or a dataset's folder.")
        folders = _dataset_folders(_given_root(root) or cache_root())
        path = folders[choose("dataset", given, [*known, *folders])]
    name = Path(os.path.abspath(path)).name.lower()  # noqa: PTH100, unlike resolve(), this keeps a link's own name
    if name == DEMO:
        name = f"{name}-folder"
    return Source(name, features, attributes, folder=str(path.resolve()))


def load(source: Source, root: Path | None = None, warn: bool = True) -> tuple[Dataset, Source]:
    """Returns the dataset, and its source with every field filled in.

    If `source` has a fingerprint, data with a different fingerprint is refused.
    """
    if source.synthetic:
        if source.features or source.attributes:
            raise NoSuchDataError("demo is generated, so `--features` and `--attributes` do not apply to it.")
        dataset = demo.generate()
        found = source
    else:
        folder = _locate(source, root)
        features, attributes = xlsa.choose_files(folder, source.features, source.attributes)
        dataset = xlsa.read_folder(folder, features, attributes)
        found = Source(
            dataset=source.dataset,
            features=features,
            attributes=attributes,
            folder=str(folder.resolve()),
            text_model=dataset.about.text_model,
            one_space=dataset.about.one_space,
            given_validation=len(dataset.standard.validation_images) > 0,
        )
        if warn:
            _warn_of_blank_descriptions(dataset)
    if source.fingerprint not in (None, dataset.fingerprint):
        raise InputError(
            f"The {source.dataset} data in {found.folder or 'this release'} is not what this result came from "
            f"(fingerprint {dataset.fingerprint}, not {source.fingerprint}). Point `--data-root` at the original. "
            "To train a config on other data, name that data with `--dataset`."
        )
    return dataset, replace(found, fingerprint=dataset.fingerprint, repeats=dataset.has_repeats)


def about(source: Source) -> About:
    """Returns the notes stored with the data, or empty notes if the data cannot be read on this machine.

    Errors are ignored here, because `load` reports them.
    """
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
    # Only a stored result has a fingerprint. Its data may have moved, so --data-root overrides its recorded folder.
    # A path that the user has just typed is used as it is.
    root_overrides_folder = root and source.fingerprint
    if source.folder and Path(source.folder).is_dir() and not root_overrides_folder:
        return Path(source.folder)
    given_root = _given_root(root)
    if given_root:
        if not given_root.is_dir():
            raise InputError(f"The data root {given_root} is not a folder. Check `--data-root` and CZSL_DATA.")
    elif source.dataset in BENCHMARK_TASKS and source.dataset not in _dataset_folders(cache_root()):
        if source.fingerprint and source.features != "res101":
            raise InputError(f"This result used {source.features} features from {source.folder}. Give `--data-root`.")
        fetch(None, cache_root())
    data_root = given_root or cache_root()
    folders = _dataset_folders(data_root)
    if source.dataset not in folders:
        raise NoSuchDataError(
            f"{data_root} has no dataset '{source.dataset}' (it has: {', '.join(folders) or 'none'}). "
            "Point `--data-root` at the folder that holds SUN, CUB and so on, or run `czsl data fetch`."
        )
    return folders[source.dataset]


def _dataset_folders(root: Path) -> dict[str, Path]:
    """Finds the dataset folders under a root.

    The root may be the top folder of the unpacked archive, the archive's `data` folder, or the folder of one dataset.
    """
    candidates = [*root.glob("xlsa17/data/*"), *root.glob("data/*"), root.resolve(), *root.glob("*")]
    return {
        path.name.lower(): path
        for path in candidates
        if path.is_dir() and (path.name.lower() in BENCHMARK_TASKS or any(path.glob("*_splits.mat")))
    }


def _warn_of_blank_descriptions(dataset: Dataset) -> None:
    blank = [name for name, row in zip(dataset.class_names, dataset.attributes, strict=True) if not row.any()]
    if blank:
        log.warning("The description of %s is all zero, so it cannot be recognised while unseen.", ", ".join(blank[:5]))
