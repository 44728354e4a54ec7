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
    """Writes a whole dataset. The features are written last, so a folder that has the feature file is complete."""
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
    common = {variable: rows + 1 for variable, rows in images.items()}  # MATLAB counts from 1
    common["allclasses_names"] = np.array(names, dtype=object)
    for kind, matrices in descriptions.items():
        path = folder / f"{kind}_splits.mat"
        _write_mat(path, {**matrices, **common})
        note_written(path, "description")


def kept_in(out: Path, dataset: Dataset) -> Source:
    """Stores an in-memory dataset in the results folder, unless it is there already, and returns its source.

    With the stored copy, results can be replayed after the arrays are gone.
    """
    # The arrays may have been changed in place. A copy of the Dataset has no cached fingerprint, so it computes one.
    dataset = replace(dataset)
    folder = home_in(out, dataset.name, dataset.fingerprint)
    feature_file = folder / "features.mat"
    up_to_date = False
    if feature_file.exists():
        stored_names = _stored_class_names(folder)
        stored_about = read_about(folder, features=None, attributes=None)
        up_to_date = stored_names == dataset.class_names and stored_about.protocol == dataset.about.protocol
    if not up_to_date:
        variables = {"att": dataset.attributes.T, **about_variable(dataset.about)}
        write_folder(
            folder,
            name=feature_file.stem,
            features=dataset.features,
            labels=dataset.labels,
            names=dataset.class_names,
            split=dataset.standard,
            descriptions={"att": variables},
        )
    return Source(dataset.name, folder=str(folder.resolve()))


def home_in(out: Path, name: str, fingerprint: str) -> Path:
    return out / "datasets" / fingerprint / name


def _stored_class_names(folder: Path) -> tuple[str, ...]:
    names = read_variables(folder / "att_splits.mat", ("allclasses_names",))["allclasses_names"]
    return tuple(str(name).strip() for name in np.ravel(names))


def _write_mat(path: Path, variables: Mapping[str, np.ndarray]) -> None:
    with replacing(path) as temporary:
        if "features" not in variables or variables["features"].nbytes <= MAX_CLASSIC_BYTES:
            scipy.io.savemat(temporary, variables, oned_as="column")
            return
        import h5py

        with h5py.File(temporary, "w") as file:  # the features are too large for the classic MATLAB format
            for name, value in variables.items():
                file[name] = value.T
