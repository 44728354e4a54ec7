"""From a user's features and descriptions to a folder in the xlsa17 layout."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import scipy.io

from czsl.data import texts, xlsa
from czsl.data.about import About
from czsl.data.class_tables import read_class_list
from czsl.data.dataset import MAX_CLASSES, StandardSplit, first_equal_rows
from czsl.data.descriptions import Descriptions, read_attributes, read_roles, read_texts
from czsl.data.names import key, refuse_lookalikes, seed_key
from czsl.data.tables import Hints
from czsl.errors import InputError
from czsl.files import replacing
from czsl.hashing import derive_seed
from czsl.overwriting import check_replaceable, note_written

MIN_IMAGES = 3
SHARE = 0.2  # of the classes that are drawn as unseen, of the rest for validation, and of seen images for test
MAX_CLASSIC_BYTES = 2**31 - 2**20


@dataclass(frozen=True)
class ClassFiles:
    attributes: Path | None = None
    descriptions: Path | None = None
    roles: Path | None = None
    text_model: str | None = None
    seed: int = 0
    hints: Hints = field(default_factory=Hints)

    @property
    def paths(self) -> list[Path | None]:
        return [self.attributes, self.descriptions, self.roles, self.hints.class_names]


@dataclass(frozen=True)
class Classes:
    names: list[str]
    described: dict[str, Descriptions]  # by the name that --attributes takes, with their rows in that order
    roles: dict[str, str]
    seed: int


def check_destination(folder: Path, force: bool = False, inputs: Sequence[Path | None] = ()) -> None:
    """A dataset is never replaced unasked. Descriptions without features are what an import that was cut off leaves."""
    if not folder.is_dir():
        return
    features = xlsa.feature_files(folder)
    if features and not force:
        raise InputError(
            f"{folder} already holds a dataset, which stored results may need. Give another --to, or --force."
        )
    for path in (*features.values(), *xlsa.attribute_files(folder).values()):
        check_replaceable(path, "description", force, inputs)


def named_labels(labels: Sequence[str], hints: Hints) -> list[str]:
    """Numbers become the names that --class-names gives them."""
    if not hints.class_names or not all(label.isdecimal() for label in labels):
        return [*labels]
    listed, numbers = read_class_list(hints.class_names, hints), {int(label) for label in labels}
    if {*labels} <= {name for _, name in listed}:
        return [*labels]
    if listed and listed[0][0] is not None:
        names = {int(str(number)): name for number, name in listed}
    elif 0 in numbers or len(listed) in numbers:
        names = {number: name for number, (_, name) in enumerate(listed, start=0 if 0 in numbers else 1)}
    else:
        raise InputError(
            f"The labels could count from 0 or from 1. In {hints.class_names}, put each one's number first."
        )
    if unknown := numbers - {*names}:
        raise InputError(
            f"{hints.class_names} has no class {min(unknown)}: it numbers them {min(names)} to {max(names)}."
        )
    return [names[int(label)] for label in labels]


def describe_classes(labels: Sequence[str], files: ClassFiles) -> Classes:
    """Of the classes among `labels`, in the order of the attribute table. With no file, their names describe them."""
    names, read = class_names(labels), dict[str, Descriptions]()
    if files.attributes:
        read["att"] = read_attributes(files.attributes, names, files.hints)
    if files.descriptions:
        read["text"] = texts.from_texts(read_texts(files.descriptions, names, files.hints), files.text_model)
    elif files.text_model or not files.attributes:
        refuse_lookalikes(names, names)
        read["names"] = texts.from_names(sorted(names, key=key), files.text_model)
    first = next(iter(read.values()))
    roles = (
        read_roles(files.roles, names, files.hints) if files.roles else first.roles or drawn_roles(names, files.seed)
    )
    if not {"seen", "unseen"} <= set(roles.values()):
        raise InputError("The roles must make at least one class seen, and one unseen.")
    return Classes(first.names, {kind: found.ordered(first.names) for kind, found in read.items()}, roles, files.seed)


def write_dataset(folder: Path, features: np.ndarray, labels: Sequence[str], classes: Classes, about: About) -> None:
    numbered, split = number_and_split(features, labels, classes)
    descriptions = {kind: variables_of(found, about) for kind, found in classes.described.items()}
    write_folder(folder, str(about.features), features, numbered, classes.names, split, descriptions)


def variables_of(found: Descriptions, about: About) -> dict[str, np.ndarray]:
    about = replace(about, attribute_names=found.columns, text_model=found.text_model, only_text=bool(found.text_model))
    return {"att": xlsa.unit_rows(found.vectors).T, "original_att": found.vectors.T, **xlsa.about_variable(about)}


def number_and_split(features: np.ndarray, labels: Sequence[str], classes: Classes) -> tuple[np.ndarray, StandardSplit]:
    class_names([*labels], classes.names)
    numbers = {name: number for number, name in enumerate(classes.names)}
    numbered = np.array([numbers[label] for label in labels])
    roles, test = np.array([classes.roles[name] for name in classes.names]), np.zeros(len(labels), bool)
    by_class = np.split(numbered.argsort(kind="stable"), np.bincount(numbered).cumsum()[:-1])
    for members, class_name in zip(by_class, classes.names, strict=True):
        drawn = np.random.RandomState(derive_seed(classes.seed, "test", seed_key(class_name))).permutation(members)
        test[drawn[: max(1, round(SHARE * len(members)))]] = True
    unseen, test = roles[numbered] == "unseen", test[first_equal_rows(features)]
    return numbered, StandardSplit(*map(np.flatnonzero, (~unseen & ~test, ~unseen & test, unseen, roles == "val")))


def write_folder(
    folder: Path,
    name: str,
    features: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    split: StandardSplit,
    descriptions: Mapping[str, Mapping[str, np.ndarray]],
) -> None:
    """The features go last, so a folder that has them is whole."""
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
    common = {**{role: rows + 1 for role, rows in images.items()}, "allclasses_names": np.array(names, dtype=object)}
    for kind, matrices in descriptions.items():
        _write_mat(path := folder / f"{kind}_splits.mat", {**matrices, **common})
        note_written(path, "description")


def class_names(labels: Sequence[str], expected: Sequence[str] = ()) -> list[str]:
    """The distinct labels, once each is known to have enough images."""
    if "" in labels:
        raise InputError(f"Image {labels.index('') + 1} has no label.")
    counts = {**dict.fromkeys(expected, 0), **Counter(labels)}
    if not 2 <= len(counts) <= MAX_CLASSES:
        raise InputError(f"The labels name {len(counts):,} classes; czsl takes from 2 to {MAX_CLASSES:,}.")
    if scarce := [name for name, count in counts.items() if count < MIN_IMAGES]:
        refuse_lookalikes([*counts], scarce)
        raise InputError(
            f"Class '{scarce[0]}' has {counts[scarce[0]]} usable images and needs {MIN_IMAGES}: "
            "one each for training, validation and test."
        )
    return [*counts]


def drawn_roles(names: Sequence[str], seed: int) -> dict[str, str]:
    order = sorted(names, key=lambda name: derive_seed(seed, "role", seed_key(name)))
    unseen = max(1, round(SHARE * len(order)))
    held = unseen + round(SHARE * (len(order) - unseen))
    return {name: "unseen" if rank < unseen else "val" if rank < held else "seen" for rank, name in enumerate(order)}


def _write_mat(path: Path, variables: Mapping[str, np.ndarray]) -> None:
    with replacing(path) as temporary:
        if "features" not in variables or variables["features"].nbytes <= MAX_CLASSIC_BYTES:
            scipy.io.savemat(temporary, variables, oned_as="column")
            return
        import h5py

        with h5py.File(temporary, "w") as file:  # the classic format cannot hold more
            for name, value in variables.items():
                file[name] = value.T
