"""Turns a user's features and class descriptions into a folder in the xlsa17 layout.

`describe_classes` reads or computes one or more descriptions of each class: attributes, a text, or the class's name.
`write_dataset` then splits the images, and writes the feature file and one file for each kind of description.
"""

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

    @property
    def describes_by_names(self) -> bool:
        """Whether a text model is to read the names of the classes."""
        return not self.descriptions and bool(self.text_model or self.prompts or not self.attributes)


@dataclass(frozen=True)
class Classes:
    names: list[str]
    # The keys are the names that --attributes takes. The rows of each description are in the order of `names`.
    described: dict[str, Descriptions]
    given: Given


def check_destination(folder: Path, force: bool = False, inputs: Sequence[Path | None] = ()) -> None:
    """Refuses to replace an existing dataset, unless `force` is true.

    A folder with descriptions but no features is not a dataset. An interrupted import leaves such a folder behind.
    """
    if not folder.is_dir():
        return
    features = xlsa.feature_files(folder)
    if features and not force:
        raise InputError(
            f"{folder} already holds a dataset, which stored results may need. Give another `--to`, or `--force`."
        )
    descriptions = xlsa.attribute_files(folder)
    for path in [*features.values(), *descriptions.values()]:
        check_replaceable(path, "description", force, inputs)


def describe_classes(labels: Sequence[str], files: ClassFiles, device: str) -> Classes:
    """Describes the classes that occur in `labels`.

    The first description decides the order of the classes, and the attribute table comes first if there is one. If
    the user gave neither attributes nor texts, a text model describes the classes by their names.
    """
    names = class_names(labels)
    by_kind: dict[str, Descriptions] = {}
    if files.attributes:
        by_kind["att"] = read_attributes(files.attributes, names, files.hints)
    if files.descriptions:
        class_texts = read_texts(files.descriptions, names, files.hints)
        by_kind["text"] = texts.from_texts(class_texts, files.text_model, device)
    elif files.describes_by_names:
        refuse_lookalikes(names, names)
        by_kind["names"] = texts.from_names(sorted(names, key=key), files.text_model, files.prompts, device)
    first = next(iter(by_kind.values()))
    roles = read_roles(files.roles, names, files.hints) if files.roles else (first.roles or None)
    if roles and not {"seen", "unseen"} <= set(roles.values()):
        raise InputError("The roles must make at least one class seen, and one unseen.")
    described = {kind: descriptions.ordered(first.names) for kind, descriptions in by_kind.items()}
    given = Given(seed=files.seed, roles=roles, test_share=files.test_share)
    return Classes(first.names, described, given)


def ask_about_scale(features: np.ndarray) -> None:
    """Raises an error that asks for --scale, if a few columns of the features are far larger than the rest."""
    sizes = unlike_scales(features)
    if sizes:
        smallest, largest = sizes
        raise InputError(
            f"The columns' scales differ {largest / smallest:,.0f} times, from {smallest:.2g} to {largest:,.4g}, so "
            "the largest would decide every distance. Give `--scale standard`, which standardises each column on the "
            "first task's training images, or `--scale none`."
        )


def write_dataset(
    folder: Path, features: np.ndarray, labels: Sequence[str], parts: list[str] | None, classes: Classes, about: About
) -> None:
    given = replace(classes.given, parts=parts)
    class_numbers, split, about = number_and_split(features, labels, classes.names, given, about)
    descriptions = variables_of(classes.described, about, features.shape[1])
    write_folder(folder, str(about.features), features, class_numbers, classes.names, split, descriptions)


def variables_of(described: Mapping[str, Descriptions], about: About, width: int) -> dict[str, dict[str, np.ndarray]]:
    """Returns the MATLAB variables of each description's file.

    If `about.one_space` is true, it applies only to the descriptions that have the same `width` as the features.
    """
    widths = [description.vectors.shape[1] for description in described.values()]
    if about.one_space and width not in widths:
        raise InputError(
            f"The features are {width} wide and the descriptions {widths[-1]}, so they are not in one space. Give the "
            "features' own model as `--text-model`, or its embeddings of the names as `--attributes`."
        )

    def variables(description: Descriptions) -> dict[str, np.ndarray]:
        noted = replace(
            about,
            attribute_names=description.columns,
            text_model=description.text_model,
            only_text=bool(description.text_model),
            prompts=description.prompts,
            one_space=about.one_space and description.vectors.shape[1] == width,
        )
        return {
            "att": unit_rows(description.vectors).T,
            "original_att": description.vectors.T,
            **xlsa.about_variable(noted),
        }

    return {kind: variables(description) for kind, description in described.items()}
