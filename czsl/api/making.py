"""Making a dataset from features or from images, and adding a description to one."""

import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

from czsl.api.calls import public_call
from czsl.api.datasets import DataChoice
from czsl.api.progress import progress_bar
from czsl.data import importing, texts, xlsa
from czsl.data import source as sources
from czsl.data.about import About
from czsl.data.descriptions import read_texts
from czsl.data.features import read_features
from czsl.data.hub import lasting_name
from czsl.data.images import labelled_images
from czsl.data.importing import Classes, ClassFiles
from czsl.data.names import few
from czsl.errors import InputError, canonical
from czsl.files import safe_name

log = logging.getLogger(__name__)


@public_call()
def import_features(features: Path, labels: Path | None, files: ClassFiles, to: Path, force: bool) -> None:
    importing.check_destination(to, force, [features, labels, *files.paths])
    found = read_features(features, labels, files.hints)
    if found.labels is None:
        raise InputError(f"{features} has no labels. Give --labels FILE, or name their column with --label-column.")
    names = importing.named_labels(found.labels, files.hints)
    classes = importing.describe_classes(names, files)
    files.hints.check_all_used()
    importing.write_dataset(to, found.matrix, names, classes, About(features="features", feature_names=found.columns))


@public_call()
def extract_features(
    images: Path, model: str, class_folders: str | None, files: ClassFiles, to: Path, force: bool
) -> None:
    from czsl.data.extraction import extract

    importing.check_destination(to, force, [images, *files.paths])
    paths, readings = labelled_images(images, files.hints)
    if class_folders:
        readings = {class_folders: readings.get(class_folders, readings["top"])}
    labels, classes = _classes(
        images, {way: importing.named_labels(each, files.hints) for way, each in readings.items()}, files
    )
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
    with progress_bar("Extracting", log_tenths=True) as progress:
        extracted = extract(paths, model, cache := to / ".extracting", progress)
    labels = [*compress(labels, extracted.readable)]
    about = About(features=safe_name(Path(model).name), extractor=lasting_name(model))
    importing.write_dataset(to, extracted.features, labels, classes, about)
    shutil.rmtree(cache)


@public_call()
def add_description(dataset: str, data: DataChoice, name: str, files: ClassFiles, to: Path | None) -> Path:
    """Into the dataset's folder, or a new one that links to its files. Returns the folder."""
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name):
        raise InputError(f"--as takes up to 40 letters, digits, _ and -, not '{name}'.")
    found, source = sources.load(sources.named(dataset, data.data_root, data.features, data.attributes), data.data_root)
    if not source.folder:
        raise InputError("demo is generated, and its classes have no real names.")
    home, names = Path(source.folder), found.class_names
    if canonical(name) in map(canonical, xlsa.attribute_files(home)):
        raise InputError(
            f"{home} has a description '{name}' already, which stored results may need. Give another --as."
        )
    if to:
        importing.check_destination(to)
    if files.descriptions:
        described = texts.from_texts(read_texts(files.descriptions, names, files.hints), files.text_model).ordered(
            names
        )
    else:
        described = texts.from_names(names, files.text_model)
    try:
        importing.write_descriptions(
            to or home, found.labels, names, found.standard, {name: importing.variables_of(described, found.about)}
        )
    except OSError as error:
        raise InputError(
            f"Cannot write into {to or home} ({error.strerror}). Give --to DIR, for a folder that links to it."
        ) from error
    for path in home.iterdir() if to else ():
        if to and path.suffix.lower() in (".mat", ".txt") and not (to / path.name).exists():
            (to / path.name).symlink_to(path)
    return to or home


def _classes(root: Path, readings: Mapping[str, Sequence[str]], files: ClassFiles) -> tuple[Sequence[str], Classes]:
    """Of nested folders, the first reading whose classes the user's table knows."""
    ways = "; ".join(f"{way} gives {few([*dict.fromkeys(labels)], 4)}" for way, labels in readings.items())
    doubt = f"The folders under {root} hold further folders. Say which are the classes, with --class-folders: {ways}."
    if len(readings) > 1 and not (files.attributes or files.descriptions):
        raise InputError(doubt)
    errors = []
    for labels in readings.values():
        try:
            return labels, importing.describe_classes(labels, files)
        except InputError as error:
            errors.append(error)
    raise errors[0] if len(readings) == 1 else InputError(f"{errors[0]} {doubt}")
