"""From a user's features and descriptions to a folder in the xlsa17 layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from czsl.data import xlsa
from czsl.data.about import About
from czsl.data.arrays import unit_rows
from czsl.data.inspection import unlike_scales
from czsl.data.names import key, refuse_lookalikes
from czsl.data.split import Given, class_names, number_and_split
from czsl.data.writing import write_folder
from czsl.errors import InputError
from czsl.ingest import texts
from czsl.ingest.class_tables import read_class_list
from czsl.ingest.descriptions import Descriptions, read_attributes, read_roles, read_texts
from czsl.ingest.tables import Hints
from czsl.options import ClassOptions
from czsl.overwriting import check_replaceable


@dataclass(frozen=True)
class ClassFiles(ClassOptions):
    hints: Hints = field(default_factory=Hints)

    @property
    def paths(self) -> list[Path | None]:
        return [self.attributes, self.descriptions, self.roles, self.hints.class_names]


@dataclass(frozen=True)
class Classes:
    names: list[str]
    described: dict[str, Descriptions]  # by the name that --attributes takes, with their rows in that order
    given: Given


def check_destination(folder: Path, force: bool = False, inputs: Sequence[Path | None] = ()) -> None:
    """Refuses to replace a dataset unasked.

    Descriptions without features are only the remains of an interrupted import.
    """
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
    """Describes the classes among `labels`, in the order of the attribute table.

    With no file, their names describe them.
    """
    names, read = class_names(labels), dict[str, Descriptions]()
    if files.attributes:
        read["att"] = read_attributes(files.attributes, names, files.hints)
    if files.descriptions:
        read["text"] = texts.from_texts(read_texts(files.descriptions, names, files.hints), files.text_model)
    elif files.text_model or files.prompts or not files.attributes:
        refuse_lookalikes(names, names)
        read["names"] = texts.from_names(sorted(names, key=key), files.text_model, files.prompts)
    first = next(iter(read.values()))
    roles = read_roles(files.roles, names, files.hints) if files.roles else first.roles or None
    if roles and not {"seen", "unseen"} <= set(roles.values()):
        raise InputError("The roles must make at least one class seen, and one unseen.")
    described = {kind: found.ordered(first.names) for kind, found in read.items()}
    return Classes(first.names, described, Given(files.seed, roles, None, files.test_share))


def ask_about_scale(features: np.ndarray) -> None:
    if sizes := unlike_scales(features):
        raise InputError(
            f"The columns' scales differ {sizes[1] / sizes[0]:,.0f} times, from {sizes[0]:.2g} to {sizes[1]:,.4g}, so "
            "the largest would decide every distance. Give --scale standard, which standardises each on the first "
            "task's training images, or --scale none."
        )


def write_dataset(
    folder: Path, features: np.ndarray, labels: Sequence[str], parts: list[str] | None, classes: Classes, about: About
) -> None:
    numbered, split, about = number_and_split(
        features, labels, classes.names, replace(classes.given, parts=parts), about
    )
    descriptions = variables_of(classes.described, about, features.shape[1])
    write_folder(folder, str(about.features), features, numbered, classes.names, split, descriptions)


def variables_of(described: Mapping[str, Descriptions], about: About, width: int) -> dict[str, dict[str, np.ndarray]]:
    """The variables of each description's file. `about.one_space` holds for those that are as wide as the features."""
    widths = [found.vectors.shape[1] for found in described.values()]
    if about.one_space and width not in widths:
        raise InputError(
            f"The features are {width} wide and the descriptions {widths[-1]}, so they are not in one space. Give the "
            "features' own model as --text-model, or its embeddings of the names as --attributes."
        )

    def variables(found: Descriptions) -> dict[str, np.ndarray]:
        noted = replace(
            about,
            attribute_names=found.columns,
            text_model=found.text_model,
            only_text=bool(found.text_model),
            prompts=found.prompts,
            one_space=about.one_space and found.vectors.shape[1] == width,
        )
        return {"att": unit_rows(found.vectors).T, "original_att": found.vectors.T, **xlsa.about_variable(noted)}

    return {kind: variables(found) for kind, found in described.items()}
