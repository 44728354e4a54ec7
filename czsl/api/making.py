"""Makes a dataset from features or from images, and adds a description to one."""

import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Literal, Unpack

from czsl.api.arguments import takes
from czsl.api.calls import public_call
from czsl.api.keywords import DescribeKeywords, ImportKeywords, PathLike
from czsl.api.progress import progress_bar
from czsl.data import source as sources
from czsl.data import writing, xlsa
from czsl.data.about import About
from czsl.data.names import few
from czsl.errors import InputError, canonical
from czsl.fields import as_path
from czsl.files import safe_name
from czsl.ingest import importing, texts
from czsl.ingest.descriptions import read_texts
from czsl.ingest.features import read_features
from czsl.ingest.hub import has_text_tower, lasting_name
from czsl.ingest.images import labelled_images
from czsl.ingest.importing import Classes, ClassFiles
from czsl.ingest.tables import Hints
from czsl.options import DEFAULT_BACKBONE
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
        """The name of the class description that lies in the same space as the features, as with CLIP, or None."""
        found = xlsa.attribute_files(self.folder)
        return next((name for name in found if xlsa.read_about(self.folder, self.features, name).one_space), None)


@takes(ImportRequest)
@public_call()
def import_dataset(
    features: PathLike, labels: PathLike | None = None, *, to: PathLike, **options: Unpack[ImportKeywords]
) -> NewDataset:
    """Makes a dataset from a file of image features. Images are matched to class descriptions by the class's name.

    Args:
        features: a NumPy, HDF5, .mat, Parquet or tensor file, a table, or a folder with a file for each class.
        labels: a file with each image's class. Leave this argument out if the file of features has the labels.
        to: the folder for the new dataset.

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
        raise InputError(f"{features} has no labels. Give --labels FILE, or name their column with --label-column.")
    names = importing.named_labels(found.labels, files.hints)
    classes = importing.describe_classes(names, files)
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
    **options: Unpack[ImportKeywords],
) -> NewDataset:
    """Makes a dataset from photographs, by extracting their features with a pretrained model.

    If the extraction is interrupted, the same call resumes the extraction.

    Args:
        images: a folder that has a folder for each class, or a table of paths and labels.
        to: the folder for the new dataset.
        model: the pretrained model's name on Hugging Face, or the model's folder.
        class_folders: which nested folders name the classes. For `birds/gull/1.jpg`, `top` takes the outer folder,
            `leaf` takes the inner folder, and `path` takes both.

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
    cache = to / ".extracting"
    with progress_bar("Extracting", log_tenths=True) as progress:
        extracted = extract(paths, model, cache, progress)
    labels = list(compress(labels, extracted.readable))
    about = About(
        features=safe_name(Path(model).name),
        extractor=lasting_name(model),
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
    dataset: PathLike, name: str, *, to: PathLike | None = None, **options: Unpack[DescribeKeywords]
) -> Path:
    """Adds a class description to a dataset. The description has a vector for each class, made from a name or a text.

    Args:
        dataset: a dataset's name or folder.
        name: the name of the new description. Other calls then choose the description with `attributes=name`.
        to: a new folder for the description, with links to the dataset's other files. By default, the description goes
            into the dataset's own folder.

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
        raise InputError(f"--as takes up to 40 letters, digits, _ and -, not '{name}'.")
    named = sources.named(os.fspath(dataset), data.data_root, data.features, data.attributes)
    found, source = sources.load(named, data.data_root)
    if not source.folder:
        raise InputError("demo is generated, and its classes have no real names.")
    home = Path(source.folder)
    names = found.class_names
    if canonical(name) in map(canonical, xlsa.attribute_files(home)):
        raise InputError(
            f"{home} has a description '{name}' already, which stored results may need. Give another --as."
        )
    if to:
        importing.check_destination(to)
    if files.descriptions:
        described = texts.from_texts(read_texts(files.descriptions, names, hints), files.text_model).ordered(names)
    else:
        extractor = found.about.extractor
        model = files.text_model or (extractor if extractor and has_text_tower(extractor) else None)
        described = texts.from_names(names, model, files.prompts)
    about = replace(found.about, features=source.features, one_space=files.one_space)
    variables = importing.variables_of({name: described}, about, found.features.shape[1])
    try:
        writing.write_descriptions(to or home, found.labels, names, found.standard, variables)
    except OSError as error:
        raise InputError(
            f"Cannot write into {to or home} ({error.strerror}). Give --to DIR, for a folder that links to it."
        ) from error
    if to:
        for path in home.iterdir():
            if path.suffix.lower() in (".mat", ".txt") and not (to / path.name).exists():
                (to / path.name).symlink_to(path)
    return (to or home) / f"{name}_splits.mat"


def _classes(root: Path, readings: Mapping[str, Sequence[str]], files: ClassFiles) -> tuple[Sequence[str], Classes]:
    """Returns the first labelling of nested folders whose classes are all in the user's table."""
    ways = "; ".join(f"{way} gives {few(list(dict.fromkeys(labels)), 4)}" for way, labels in readings.items())
    question = (
        f"The folders under {root} hold further folders. Say which are the classes, with --class-folders: {ways}."
    )
    if len(readings) > 1 and not (files.attributes or files.descriptions):
        raise InputError(question)
    errors = []
    for labels in readings.values():
        try:
            return labels, importing.describe_classes(labels, files)
        except InputError as error:
            errors.append(error)
    raise errors[0] if len(readings) == 1 else InputError(f"{errors[0]} {question}")
