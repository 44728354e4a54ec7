"""The xlsa17 layout of Xian et al.: a folder with `res101.mat` and `att_splits.mat`."""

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

ABOUT = "czsl_about"  # JSON
VALIDATION_IMAGES = "czsl_val_image_loc"  # the layout's own val_loc lists the images of whole classes
_SPLITS = "_splits"
_IMAGE_ROLES = ("trainval_loc", "test_seen_loc", "test_unseen_loc")


def feature_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in _mat_files(folder) if not path.stem.lower().endswith(_SPLITS)}


def attribute_files(folder: Path) -> dict[str, Path]:
    return {path.stem[: -len(_SPLITS)]: path for path in _mat_files(folder) if path.stem.lower().endswith(_SPLITS)}


def choose_files(folder: Path, features: str | None, attributes: str | None) -> tuple[str, str]:
    """The names of the features and the attributes to read: as asked, or the usual ones, or the only ones."""
    if not feature_files(folder) or not attribute_files(folder):
        lacking = "feature file, such as res101.mat" if attribute_files(folder) else "att_splits.mat"
        raise InputError(
            f"{folder} has no {lacking}. czsl reads extracted features in the xlsa17 layout, not raw images; "
            "`czsl data fetch` downloads the benchmarks in that form."
        )
    chosen = _choose_file("features", features, "res101", list(feature_files(folder)))
    if features is None and is_fine_tuned(chosen):
        raise InputError(
            f"{folder} has only fine-tuned features, which have met the validation classes and later tasks, and so "
            f"lift every score. To use them all the same, give --features {chosen}. Results are then marked."
        )
    return (
        chosen,
        "+".join(
            _choose_file("attributes", each, "att", list(attribute_files(folder)))
            for each in _parts(folder, attributes)
        ),
    )


def is_fine_tuned(features: str) -> bool:
    """Whether a feature file's name says that its backbone was fine-tuned."""
    return bool(re.search(r"fine_?tun|(^|_)ft($|_)", canonical(features)))


def read_folder(folder: Path, features: str, attributes: str) -> Dataset:
    """Descriptions joined by + stand side by side, each at the same length. The split is the first one's."""
    images = read_variables(feature_files(folder)[features], ("features", "labels"))
    first, *others = (_read_part(folder, images, features, str(name)) for name in _parts(folder, attributes))
    if not others:
        return first
    parts = first, *others
    if any(part.class_names != first.class_names for part in others):
        raise InputError(f"{folder}: the descriptions {attributes} do not list the same classes in the same order.")
    rows = np.hstack([unit_rows(part.attributes) for part in parts]) / np.float32(len(parts) ** 0.5)
    models = ", ".join(dict.fromkeys(part.about.text_model for part in parts if part.about.text_model))
    return replace(
        first,
        attributes=rows,
        about=replace(first.about, attribute_names=(), text_model=models or None, only_text=False, one_space=False),
    )


def about_variable(about: About) -> dict[str, np.ndarray]:
    return {ABOUT: np.array([json.dumps(asdict(about))])}


def read_about(folder: Path, features: str | None, attributes: str | None) -> About:
    """Reads what is noted of a dataset, without its features."""
    files, (first, *others) = attribute_files(folder), _parts(folder, attributes)
    path = files[_choose_file("attributes", first, "att", [*files]) if first or "att" in files else min(files)]
    about = _about(read_variables(path, ("test_seen_loc",), (ABOUT,)), features)
    return replace(about, one_space=about.one_space and not others)


def _about(classes: dict[str, np.ndarray], features: str | None) -> About:
    about = About(**json.loads(classes[ABOUT].item())) if ABOUT in classes else About()
    if features and about.features != features:
        about = replace(about, features=None, feature_names=(), extractor=None, one_space=False)
    one_model = about.only_text and about.extractor == about.text_model
    return replace(about, tests_seen=bool(classes["test_seen_loc"].size), one_space=about.one_space or one_model)


def _parts(folder: Path, attributes: str | None) -> list[str | None]:
    return [attributes] if attributes is None or attributes in attribute_files(folder) else [*attributes.split("+")]


def _read_part(folder: Path, images: dict[str, np.ndarray], features: str, attributes: str) -> Dataset:
    optional = ("allclasses_names", "val_loc", VALIDATION_IMAGES, ABOUT)
    classes = read_variables(attribute_files(folder)[attributes], ("att", *_IMAGE_ROLES), optional)
    try:
        return _assemble(folder, images, classes, _about(classes, features))
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error


def _assemble(folder: Path, images: dict[str, np.ndarray], classes: dict[str, np.ndarray], about: About) -> Dataset:
    labels = _indices(images, "labels")
    names = tuple(str(name).strip() for name in np.ravel(classes.get("allclasses_names", ())))
    attributes = _rows(classes, "att", len(names) or labels.max(initial=0) + 1)
    names = names or tuple(f"class {number + 1}" for number in range(len(attributes)))
    trainval, test_seen, test_unseen = (_indices(classes, role) for role in _IMAGE_ROLES)
    if "val_loc" in classes:
        # Only its classes are taken: in the 2018 files val_loc holds test images.
        validation = np.unique(labels[np.isin(np.arange(len(labels)), _indices(classes, "val_loc"))])
    else:
        validation = _listed_classes(folder / "valclasses1.txt", names)
    standard = StandardSplit(trainval, test_seen, test_unseen, validation)
    if VALIDATION_IMAGES in classes:
        standard = replace(standard, validation_images=_indices(classes, VALIDATION_IMAGES))
    return Dataset(_rows(images, "features", len(labels)), labels, attributes, names, standard, about=about)


def _mat_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".mat" and not path.name.startswith("."))


def _choose_file(flag: str, asked: str | None, usual: str, present: list[str]) -> str:
    if asked is not None:
        try:
            return choose(flag, asked.removesuffix(".mat").removesuffix(_SPLITS), present)
        except InputError as error:
            raise NoSuchDataError(str(error)) from None
    if len(present) == 1:
        return present[0]
    if usual in map(canonical, present):
        return choose(flag, usual, present)
    raise InputError(f"The folder has several {flag}: {', '.join(present)}. Choose with --{flag} NAME.")


def _numbers(variables: dict[str, np.ndarray], name: str) -> np.ndarray:
    if variables[name].dtype.kind not in "biuf" or variables[name].ndim > 2:
        raise InputError(f"'{name}' must be a matrix of numbers.")
    return variables[name]


def _indices(variables: dict[str, np.ndarray], name: str) -> np.ndarray:
    values = _numbers(variables, name).ravel()
    if len(wrong := np.flatnonzero(~np.isfinite(values) | (values < 1) | (values != np.round(values)))):
        raise InputError(
            f"'{name}' must hold whole numbers from 1, as in MATLAB, but entry {wrong[0] + 1} is {values[wrong[0]]}."
        )
    return values.astype(np.int64) - 1


def _rows(variables: dict[str, np.ndarray], name: str, count: int) -> np.ndarray:
    """Returns a matrix with a row for each item.

    The layout has a column for each, but files from NumPy often do not.
    """
    matrix = np.atleast_2d(_numbers(variables, name))
    already_rows = matrix.shape[0] == count != matrix.shape[1]
    with np.errstate(over="ignore"):  # the Dataset names the row that overflowed
        return np.ascontiguousarray(matrix if already_rows else matrix.T, dtype=np.float32)


def _listed_classes(path: Path, names: tuple[str, ...]) -> np.ndarray:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.exists() else []
    numbers = {canonical(name): number for number, name in enumerate(names)}
    listed = [line for line in lines if line.strip()]
    if unknown := [line for line in listed if canonical(line) not in numbers]:
        raise InputError(f"{path.name} lists {unknown[0].strip()!r}, which is not in allclasses_names.")
    return np.unique(np.array([numbers[canonical(line)] for line in listed], dtype=np.int64))
