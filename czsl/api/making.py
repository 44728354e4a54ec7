"""Makes a dataset from features or from images, and adds a description to one."""

import logging
import math
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from pathlib import Path
from typing import Literal, Unpack

from czsl.api.arguments import takes
from czsl.api.calls import public_call
from czsl.api.keywords import DescribeKeywords, ImportKeywords, PathLike
from czsl.api.model_inputs import Device
from czsl.api.progress import progress_bar
from czsl.data import source as sources
from czsl.data import writing, xlsa
from czsl.data.about import About
from czsl.data.names import few
from czsl.errors import InputError, canonical
from czsl.execution.machines import choose_device
from czsl.fields import as_path, parse
from czsl.files import safe_name
from czsl.ingest import importing, texts
from czsl.ingest.class_lists import named_labels
from czsl.ingest.descriptions import read_texts
from czsl.ingest.features import read_features
from czsl.ingest.hub import has_text_tower, lasting_name
from czsl.ingest.images import check_pooled_folders, labelled_images
from czsl.ingest.importing import Classes, ClassFiles
from czsl.ingest.pixels import white_level_of
from czsl.ingest.tables import Hints
from czsl.options import DEFAULT_BACKBONE, DeviceOptions
from czsl.request import DescribeRequest, ImportRequest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NewDataset:
    """The place of a dataset that `czsl.import_dataset` or `czsl.extract_dataset` has written.

    Example:
        >>> import numpy as np, pandas as pd
        >>> demo = czsl.load_dataset("demo")
        >>> np.savez("images.npz", features=demo.features, labels=np.array(demo.class_names)[demo.labels])
        >>> pd.DataFrame(demo.attributes, index=demo.class_names).add_prefix("a").to_csv("attributes.csv")
        >>> new = czsl.import_dataset("images.npz", attributes="attributes.csv", to="new-data")
        >>> new.folder.name, new.features, new.must_name_features
        ('new-data', 'features', False)
    """

    folder: Path  # the dataset's folder, which you can pass as `dataset`
    features: str  # the name of the dataset's feature file

    @property
    def must_name_features(self) -> bool:
        """Whether a command needs the option `features` in order to use this feature file."""
        return xlsa.is_fine_tuned(self.features) or len(xlsa.feature_files(self.folder)) > 1

    @property
    def one_space(self) -> str | None:
        """The name of the class description that can be compared directly with the image features, or None.

        Such a description exists if one model, such as CLIP, embedded both the images and the classes.
        """
        found = xlsa.attribute_files(self.folder)
        return next((name for name in found if xlsa.read_about(self.folder, self.features, name).one_space), None)


@takes(ImportRequest)
@public_call()
def import_dataset(
    features: PathLike,
    labels: PathLike | None = None,
    *,
    to: PathLike,
    device: Device = "auto",
    **options: Unpack[ImportKeywords],
) -> NewDataset:
    """Makes a dataset from a file of image features. Images are matched to class descriptions by the class's name.

    Args:
        features: a NumPy, HDF5, .mat, Parquet or tensor file, a table, or a folder with a file for each class.
        labels: a file with each image's class. Leave this argument out if the file of features has the labels.
        to: the folder for the new dataset.
        device: where the text model runs: `cpu`, `cuda`, or `auto` for a GPU if a free one is usable.

    Returns:
        A `NewDataset`, whose `folder` you can pass as `dataset` to the other functions.

    Example:
        >>> import numpy as np, pandas as pd
        >>> demo = czsl.load_dataset("demo")
        >>> np.savez("images.npz", features=demo.features, labels=np.array(demo.class_names)[demo.labels])
        >>> pd.DataFrame(demo.attributes, index=demo.class_names).add_prefix("a").to_csv("attributes.csv")
        >>> new = czsl.import_dataset("images.npz", attributes="attributes.csv", to="my-data")
        >>> czsl.load_dataset(new.folder).features.shape
        (3200, 64)
    """
    features = as_path(features, "features")
    to = as_path(to, "to")
    labels = None if labels is None else as_path(labels, "labels")
    request = ImportRequest.of(options)
    files = ClassFiles(**request.classes, hints=Hints(**request.table))
    importing.check_destination(to, request.overwrite.force, [features, labels, *files.paths])
    found = read_features(features, labels, files.hints)
    if found.labels is None:
        raise InputError(f"{features} has no labels. Give `--labels FILE`, or name their column with `--label-column`.")
    names = named_labels(found.labels, files.hints)
    chosen_device = _device(device, runs_model=files.describes_by_names or bool(files.text_model))
    classes = importing.describe_classes(names, files, chosen_device)
    files.hints.check_all_used()
    if not (files.scale or files.one_space):
        importing.ask_about_scale(found.matrix)
    about = About(features="features", feature_names=found.columns, one_space=files.one_space, scale=files.scale)
    importing.write_dataset(to, found.matrix, names, found.parts, classes, about)
    return NewDataset(to, "features")


@takes(ImportRequest)
@public_call()
def extract_dataset(
    images: PathLike,
    *,
    to: PathLike,
    model: str = DEFAULT_BACKBONE,
    class_folders: Literal["top", "leaf", "path"] | None = None,
    white_level: float | None = None,
    device: Device = "auto",
    **options: Unpack[ImportKeywords],
) -> NewDataset:
    """Makes a dataset from photographs, by extracting their features with a pretrained model.

    If the extraction is interrupted, the same call resumes the extraction.

    Args:
        images: a folder that has a folder for each class, a table of paths and labels, or a list of paths.
        to: the folder for the new dataset.
        model: the pretrained model's name on Hugging Face, or the model's folder.
        class_folders: which nested folders name the classes. For `birds/gull/1.jpg`, `top` takes the outer folder,
            `leaf` takes the inner folder, and `path` takes both.
        white_level: the value that is white in images with more than 8 bits, such as 4095 for 12-bit data.
        device: where the pretrained models run: `cpu`, `cuda`, or `auto` for a GPU if a free one is usable.

    Returns:
        A `NewDataset`, whose `folder` you can pass as `dataset` to the other functions.

    Example:
        >>> new = czsl.extract_dataset("photos", attributes="attributes.csv", to="birds")  # doctest: +SKIP
    """
    from czsl.ingest.extraction import extract

    images = as_path(images, "images")
    to = as_path(to, "to")
    request = ImportRequest.of(options)
    files = ClassFiles(**request.classes, hints=Hints(**request.table))
    importing.check_destination(to, request.overwrite.force, [images, *files.paths])
    by_names = files.prompts or not (files.attributes or files.descriptions)
    if by_names and not files.text_model and has_text_tower(model):
        files = replace(files, text_model=model)
    paths, readings, parts = labelled_images(images, files.hints)
    white_level = white_level_of(paths, given=_checked_white_level(white_level))
    chosen_device = _device(device, runs_model=True)
    labels, classes = _classes(images, readings, class_folders, files, chosen_device)
    files.hints.check_all_used()
    log.info(
        "%s images of %d classes: %s. The first is %s, of %s.",
        f"{len(paths):,}",
        len(classes.names),
        few(classes.names),
        paths[0],
        labels[0],
    )
    log.info("Extracting their features with %s.", model)
    cache = to / ".extracting"
    with progress_bar("Extracting", log_tenths=True) as progress:
        extracted = extract(paths, model, cache, progress, chosen_device, white_level)
    labels = list(compress(labels, extracted.readable))
    about = About(
        features=safe_name(Path(model).name),
        extractor=lasting_name(model),
        white_level=white_level,
        one_space=files.one_space,
        scale=files.scale,
    )
    parts = parts and list(compress(parts, extracted.readable))
    importing.write_dataset(to, extracted.features, labels, parts, classes, about)
    shutil.rmtree(cache)
    return NewDataset(to, str(about.features))


@takes(DescribeRequest)
@public_call()
def describe_classes(
    dataset: PathLike,
    name: str,
    *,
    to: PathLike | None = None,
    device: Device = "auto",
    **options: Unpack[DescribeKeywords],
) -> Path:
    """Adds a class description to a dataset. The description has a vector for each class, made from a name or a text.

    Args:
        dataset: a dataset's name or folder.
        name: the name of the new description. Other calls then choose the description with `attributes=name`.
        to: a new folder for the description, with links to the dataset's other files. By default, the description goes
            into the dataset's own folder.
        device: where the text model runs: `cpu`, `cuda`, or `auto` for a GPU if a free one is usable.

    Returns:
        The path of the description's file.

    Example:
        >>> import numpy as np, pandas as pd
        >>> demo = czsl.load_dataset("demo")
        >>> np.savez("images.npz", features=demo.features, labels=np.array(demo.class_names)[demo.labels])
        >>> pd.DataFrame(demo.attributes, index=demo.class_names).add_prefix("a").to_csv("attributes.csv")
        >>> new = czsl.import_dataset("images.npz", attributes="attributes.csv", to="described")
        >>> texts = {name: f"A bird with {number} spots." for number, name in enumerate(demo.class_names, start=10)}
        >>> pd.Series(texts).to_json("texts.json")
        >>> czsl.describe_classes(new.folder, "texts", descriptions="texts.json").name
        'texts_splits.mat'
    """
    request = DescribeRequest.of(options)
    to = None if to is None else as_path(to, "to")
    data = request.data
    files = request.texts
    hints = Hints(encoding=request.encoding.encoding)
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name):
        raise InputError(f"`--as` takes up to 40 letters, digits, _ and -, not '{name}'.")
    named = sources.named(os.fspath(dataset), data.data_root, data.features, data.attributes)
    found, source = sources.load(named, data.data_root)
    if not source.folder:
        raise InputError("demo is generated, and its classes have no real names.")
    home = Path(source.folder)
    names = found.class_names
    if canonical(name) in map(canonical, xlsa.attribute_files(home)):
        raise InputError(
            f"{home} has a description '{name}' already, which stored results may need. Give another `--as`."
        )
    if to:
        importing.check_destination(to)
    chosen_device = _device(device, runs_model=bool(files.text_model) or not files.descriptions)
    if files.descriptions:
        class_texts = read_texts(files.descriptions, names, hints)
        described = texts.from_texts(class_texts, files.text_model, chosen_device).ordered(names)
    else:
        extractor = found.about.extractor
        model = files.text_model or (extractor if extractor and has_text_tower(extractor) else None)
        described = texts.from_names(names, model, files.prompts, chosen_device)
    about = replace(found.about, features=source.features, one_space=files.one_space)
    variables = importing.variables_of({name: described}, about, found.features.shape[1])
    try:
        writing.write_descriptions(to or home, found.labels, names, found.standard, variables)
    except OSError as error:
        raise InputError(
            f"Cannot write into {to or home} ({error.strerror}). "
            "Give `--to DIR` to write a new folder that links to the dataset."
        ) from error
    if to:
        for path in home.iterdir():
            if path.suffix.lower() in (".mat", ".txt") and not (to / path.name).exists():
                (to / path.name).symlink_to(path)
    return (to or home) / f"{name}_splits.mat"


def _device(asked: Device, runs_model: bool) -> str:
    asked = parse(DeviceOptions, "device", asked or "auto")
    if runs_model:
        return choose_device(asked)
    if asked == "cuda":
        raise InputError("No pretrained model runs in this command, so no GPU is used. Leave out `--device`.")
    return "cpu"


def _checked_white_level(given: object) -> float | None:
    if given is None:
        return None
    if not isinstance(given, Real) or not 0 < float(given) < math.inf:
        raise InputError(f"`--white-level` must be a number above 0, such as 4095 for 12-bit data, not {given!r}.")
    return float(given)


def _classes(
    root: Path, all_readings: Mapping[str, Sequence[str]], class_folders: str | None, files: ClassFiles, device: str
) -> tuple[Sequence[str], Classes]:
    """Returns each image's class, and the descriptions of the classes.

    Without `class_folders`, nested folders are read in the first way whose classes are all in the user's table.
    """
    readings = all_readings
    if class_folders:
        readings = {class_folders: all_readings.get(class_folders, all_readings["top"])}
    ways = "; ".join(f"{way} gives {few(list(dict.fromkeys(labels)), 4)}" for way, labels in readings.items())
    question = (
        f"The folders under {root} hold further folders. Say which are the classes, with `--class-folders`: {ways}."
    )
    if len(readings) > 1 and not (files.attributes or files.descriptions):
        raise InputError(question)
    errors = []
    for way, folder_labels in readings.items():
        try:
            labels = named_labels(folder_labels, files.hints)
            classes = importing.describe_classes(labels, files, device)
        except InputError as error:
            errors.append(error)
            continue
        if way == "leaf":
            check_pooled_folders(all_readings.get("path", ()))
        return labels, classes
    raise errors[0] if len(readings) == 1 else InputError(f"{errors[0]} {question}")
