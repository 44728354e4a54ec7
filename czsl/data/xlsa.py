"""Reads a dataset in the xlsa17 layout of Xian et al.

A dataset is a folder of MATLAB files. A feature file, such as `res101.mat`, holds the images' features and labels. A
description file, such as `att_splits.mat`, holds the class descriptions and the split. A folder may have several files
of each kind. The files count from 1 and have a column for each image or class. A Dataset counts from 0 and has a row
for each.
"""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from czsl.data.about import About
from czsl.data.arrays import unit_rows
from czsl.data.dataset import Dataset
from czsl.data.matfile import read_variables
from czsl.data.split import StandardSplit
from czsl.errors import InputError, NoSuchDataError, canonical, choose

ABOUT = "czsl_about"  # the variable that holds an About, as JSON
VALIDATION_IMAGES = "czsl_val_image_loc"  # the layout's own val_loc can only set aside whole classes
_SPLITS = "_splits"
_IMAGE_ROLES = ("trainval_loc", "test_seen_loc", "test_unseen_loc")


def feature_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in _mat_files(folder) if not path.stem.lower().endswith(_SPLITS)}


def attribute_files(folder: Path) -> dict[str, Path]:
    return {path.stem[: -len(_SPLITS)]: path for path in _mat_files(folder) if path.stem.lower().endswith(_SPLITS)}


def choose_files(folder: Path, features: str | None, attributes: str | None) -> tuple[str, str]:
    """Returns the names of the features and of the attributes to read.

    Each name is the one that the user asked for. Otherwise it is the only one in the folder, or else the usual one.
    """
    if not feature_files(folder) or not attribute_files(folder):
        lacking = "feature file, such as res101.mat" if attribute_files(folder) else "att_splits.mat"
        raise InputError(
            f"{folder} has no {lacking}. czsl reads extracted features in the xlsa17 layout, not raw images; "
            "`czsl data fetch` downloads the benchmarks in that form."
        )
    chosen = _choose_file("features", features, "res101", list(feature_files(folder)))
    if features is None and is_fine_tuned(chosen):
        raise InputError(
            f"{folder} has only fine-tuned features, whose backbone was trained on the validation classes and on "
            f"later tasks. That makes every score too high. To use these features anyway, give `--features {chosen}`. "
            "Results are then marked."
        )
    present = list(attribute_files(folder))
    descriptions = [_choose_file("attributes", name, "att", present) for name in _description_names(folder, attributes)]
    return chosen, "+".join(descriptions)


def is_fine_tuned(features: str) -> bool:
    """Whether a feature file's name says that its backbone was fine-tuned."""
    return bool(re.search(r"fine_?tun|(^|_)ft($|_)", canonical(features)))


def read_folder(folder: Path, features: str, attributes: str) -> Dataset:
    """Reads the dataset with the named features and attributes.

    `attributes` may join several descriptions with a plus, as in `att+text`. Their vectors are then scaled to the same
    length and concatenated. The split comes from the first description's file.
    """
    images = read_variables(feature_files(folder)[features], ("features", "labels"))
    datasets = [
        _read_with_description(folder, images, features, str(name)) for name in _description_names(folder, attributes)
    ]
    first, *others = datasets
    if not others:
        return first
    if any(other.class_names != first.class_names for other in others):
        raise InputError(f"{folder}: the descriptions {attributes} do not list the same classes in the same order.")
    concatenated = np.hstack([unit_rows(dataset.attributes) for dataset in datasets])
    rows = concatenated / np.float32(len(datasets) ** 0.5)
    text_models = [dataset.about.text_model for dataset in datasets if dataset.about.text_model]
    text_model = ", ".join(dict.fromkeys(text_models)) or None
    about = replace(first.about, attribute_names=(), text_model=text_model, only_text=False, one_space=False)
    return replace(first, attributes=rows, about=about)


def about_variable(about: About) -> dict[str, np.ndarray]:
    return {ABOUT: np.array([json.dumps(asdict(about))])}


def read_about(folder: Path, features: str | None, attributes: str | None) -> About:
    """Reads the notes that are stored with a dataset, without loading its features."""
    files = attribute_files(folder)
    first, *others = _description_names(folder, attributes)
    name = _choose_file("attributes", first, "att", list(files)) if first or "att" in files else min(files)
    variables = read_variables(files[name], required=("test_seen_loc",), optional=(ABOUT,))
    about = _parse_about(variables, features)
    return replace(about, one_space=about.one_space and not others)


def _parse_about(classes: dict[str, np.ndarray], features: str | None) -> About:
    about = About(**json.loads(classes[ABOUT].item())) if ABOUT in classes else About()
    if features and about.features != features:
        about = replace(about, features=None, feature_names=(), extractor=None, white_level=None, one_space=False)
    one_model = about.only_text and about.extractor == about.text_model
    return replace(about, tests_seen=bool(classes["test_seen_loc"].size), one_space=about.one_space or one_model)


def _description_names(folder: Path, attributes: str | None) -> list[str | None]:
    """Splits a name such as `att+text` into the names of its descriptions, unless a file has the whole name."""
    if attributes is None or attributes in attribute_files(folder):
        return [attributes]
    return list(attributes.split("+"))


def _read_with_description(folder: Path, images: dict[str, np.ndarray], features: str, attributes: str) -> Dataset:
    optional = ("allclasses_names", "val_loc", VALIDATION_IMAGES, ABOUT)
    classes = read_variables(attribute_files(folder)[attributes], ("att", *_IMAGE_ROLES), optional)
    try:
        return _assemble(folder, images, classes, _parse_about(classes, features))
    except InputError as error:
        raise InputError(f"{folder}: {error.marked}") from error


def _assemble(folder: Path, images: dict[str, np.ndarray], classes: dict[str, np.ndarray], about: About) -> Dataset:
    labels = _indices(images, "labels")
    names = tuple(str(name).strip() for name in np.ravel(classes.get("allclasses_names", ())))
    class_count = len(names) or labels.max(initial=0) + 1
    attributes = _as_rows(classes, "att", class_count)
    names = names or tuple(f"class {number + 1}" for number in range(len(attributes)))
    trainval, test_seen, test_unseen = (_indices(classes, role) for role in _IMAGE_ROLES)
    if "val_loc" in classes:
        # Only the classes of these images are used, because val_loc includes test images in the files from 2018.
        is_listed = np.isin(np.arange(len(labels)), _indices(classes, "val_loc"))
        validation = np.unique(labels[is_listed])
    else:
        validation = _listed_classes(folder / "valclasses1.txt", names)
    standard = StandardSplit(trainval, test_seen, test_unseen, validation)
    if VALIDATION_IMAGES in classes:
        standard = replace(standard, validation_images=_indices(classes, VALIDATION_IMAGES))
    features = _as_rows(images, "features", len(labels))
    return Dataset(features, labels, attributes, names, standard, about=about)


def _mat_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".mat" and not path.name.startswith("."))


def _choose_file(flag: str, asked: str | None, usual: str, present: list[str]) -> str:
    if asked is not None:
        try:
            return choose(flag, asked.removesuffix(".mat").removesuffix(_SPLITS), present)
        except InputError as error:
            raise NoSuchDataError(error.marked) from None
    if len(present) == 1:
        return present[0]
    if usual in map(canonical, present):
        return choose(flag, usual, present)
    raise InputError(f"The folder has several {flag}: {', '.join(present)}. Choose with `--{flag} NAME`.")


def _numbers(variables: dict[str, np.ndarray], name: str) -> np.ndarray:
    if variables[name].dtype.kind not in "biuf" or variables[name].ndim > 2:
        raise InputError(f"'{name}' must be a matrix of numbers.")
    return variables[name]


def _indices(variables: dict[str, np.ndarray], name: str) -> np.ndarray:
    """Reads a variable of indices that count from 1, and returns them counted from 0."""
    values = _numbers(variables, name).ravel()
    wrong = np.flatnonzero(~np.isfinite(values) | (values < 1) | (values != np.round(values)))
    if len(wrong):
        raise InputError(
            f"'{name}' must hold whole numbers from 1, as in MATLAB, but entry {wrong[0] + 1} is {values[wrong[0]]}."
        )
    return values.astype(np.int64) - 1


def _as_rows(variables: dict[str, np.ndarray], name: str, count: int) -> np.ndarray:
    """Returns a variable as a matrix with a row for each of the `count` images or classes.

    The layout has a column for each image or class, but files written from NumPy often have rows already.
    """
    matrix = np.atleast_2d(_numbers(variables, name))
    already_rows = matrix.shape[0] == count and matrix.shape[1] != count
    with np.errstate(over="ignore"):  # Dataset reports an overflow later, and names the row
        return np.ascontiguousarray(matrix if already_rows else matrix.T, dtype=np.float32)


def _listed_classes(path: Path, names: tuple[str, ...]) -> np.ndarray:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.exists() else []
    numbers = {canonical(name): number for number, name in enumerate(names)}
    listed = [line for line in lines if line.strip()]
    unknown = [line for line in listed if canonical(line) not in numbers]
    if unknown:
        raise InputError(f"{path.name} lists {unknown[0].strip()!r}, which is not in allclasses_names.")
    return np.unique(np.array([numbers[canonical(line)] for line in listed], dtype=np.int64))
