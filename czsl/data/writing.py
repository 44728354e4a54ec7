"""Writes a dataset in the xlsa17 layout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from czsl.data.dataset import Dataset
from czsl.data.matfile import read_variables
from czsl.data.source import Source
from czsl.data.split import StandardSplit
from czsl.data.xlsa import VALIDATION_IMAGES, about_variable, read_about
from czsl.files import replacing
from czsl.overwriting import note_written

MAX_CLASSIC_BYTES = 2**31 - 2**20


def write_folder(
    folder: Path,
    name: str,
    features: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    split: StandardSplit,
    descriptions: Mapping[str, Mapping[str, np.ndarray]],
) -> None:
    """Writes a whole dataset. The features go last, so a folder that has them is whole."""
    write_descriptions(folder, labels, names, split, descriptions)
    _write_mat(folder / f"{name}.mat", {"features": features.T, "labels": labels + 1})


def write_descriptions(
    folder: Path,
    labels: np.ndarray,
    names: Sequence[str],
    split: StandardSplit,
    descriptions: Mapping[str, Mapping[str, np.ndarray]],
) -> None:
    validation = np.isin(labels[split.trainval], split.validation_classes)
    images = {
        "trainval_loc": split.trainval,
        "train_loc": split.trainval[~validation],
        "val_loc": split.trainval[validation],
        "test_seen_loc": split.test_seen,
        "test_unseen_loc": split.test_unseen,
    }
    if len(split.validation_images):
        images[VALIDATION_IMAGES] = split.validation_images
    common = {**{role: rows + 1 for role, rows in images.items()}, "allclasses_names": np.array(names, dtype=object)}
    for kind, matrices in descriptions.items():
        _write_mat(path := folder / f"{kind}_splits.mat", {**matrices, **common})
        note_written(path, "description")


def kept_in(out: Path, dataset: Dataset) -> Source:
    """Writes arrays into the results folder, once, so that results can be replayed after the arrays are gone."""
    dataset = replace(dataset)  # which has no fingerprint yet: its arrays may have been changed in place
    folder = home_in(out, dataset.name, dataset.fingerprint)
    stored = folder / "features.mat"
    if not stored.exists() or (_names_in(folder), read_about(folder, None, None).protocol) != (
        dataset.class_names,
        dataset.about.protocol,
    ):
        matrices = {"att": {"att": dataset.attributes.T, **about_variable(dataset.about)}}
        write_folder(
            folder, stored.stem, dataset.features, dataset.labels, dataset.class_names, dataset.standard, matrices
        )
    return Source(dataset.name, folder=str(folder.resolve()))


def home_in(out: Path, name: str, fingerprint: str) -> Path:
    return out / "datasets" / fingerprint / name


def _names_in(folder: Path) -> tuple[str, ...]:
    names = read_variables(folder / "att_splits.mat", ("allclasses_names",))["allclasses_names"]
    return tuple(str(name).strip() for name in np.ravel(names))


def _write_mat(path: Path, variables: Mapping[str, np.ndarray]) -> None:
    with replacing(path) as temporary:
        if "features" not in variables or variables["features"].nbytes <= MAX_CLASSIC_BYTES:
            scipy.io.savemat(temporary, variables, oned_as="column")
            return
        import h5py

        with h5py.File(temporary, "w") as file:  # the classic format cannot hold more
            for name, value in variables.items():
                file[name] = value.T
