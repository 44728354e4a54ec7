import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from czsl.cli import options, output
from czsl.errors import InputError

data_root = click.option(
    "--data-root", type=options.UserPath(file_okay=False), help="Default: $CZSL_DATA, or the cache."
)
class_flags = options.together(
    click.option("--attributes", type=options.UserPath(), help="A table with a row of numbers for each class."),
    click.option("--descriptions", type=options.UserPath(), help="Texts, as a table or a folder, for TF-IDF vectors."),
    click.option(
        "--roles", type=options.UserPath(), help="A table of classes, each seen, val or unseen. Default: drawn."
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="Draws the roles and the test images. Default: 0."),
    options.decimal,
    click.option("--to", type=options.UserPath(file_okay=False), required=True, help="The new dataset's folder."),
)


@click.group("data")
def command() -> None:
    """Fetch, check and make datasets."""


@command.command()
@click.argument("source", required=False)
@data_root
def fetch(source: str | None, data_root: Path | None) -> None:
    """Install the benchmarks from the official archive, or from SOURCE: a zip file or a URL."""
    from czsl.data.fetch import fetch
    from czsl.data.source import install_root

    root = install_root(data_root)
    for name, new in fetch(source, root).items():
        output.say(f"{root / name}: {'installed' if new else 'was there already, and is left as it is'}")


@command.command()
@click.argument("name", required=False)
@click.option("--dataset", metavar="NAME", help="The same as NAME.")
@data_root
@click.option("--features", metavar="NAME", help="The feature file. Default: res101, or the only one.")
@click.option("--attributes", metavar="NAME", help="The class descriptions. Default: att.")
@options.as_json
def check(name: str | None, dataset: str | None, as_json: bool, **choices: Any) -> None:
    """Describe the dataset or folder NAME, and say what is wrong with it."""
    if not (typed := name or dataset):
        raise InputError("Name a dataset or its folder: czsl data check sun")
    with output.answer(as_json) as answer:
        answer |= _check(typed, **choices)


@command.command("import")
@click.option("--features", type=options.UserPath(), required=True, help="A .npz, a .npy, or a table.")
@click.option("--labels", type=options.UserPath(), help="Each image's class, unless the features' file has it.")
@class_flags
def import_(features: Path, labels: Path | None, to: Path, **files: Any) -> None:
    """Make a dataset from features, joined to their classes' descriptions by name."""
    from czsl.data import importing
    from czsl.data.features import read_features

    importing.check_destination(to)
    matrix, names = read_features(features, labels, files["decimal"])
    if names is None:
        raise InputError(f"{features} has no labels. Give --labels FILE, or an array or a column called 'labels'.")
    importing.write_dataset(
        to, "features", matrix, names, importing.describe_classes(names, importing.ClassFiles(**files))
    )
    _announce(to)


@command.command()
@click.argument("images", type=options.UserPath())
@click.option("--model", default="microsoft/resnet-101", show_default=True, help="On Hugging Face, or in a folder.")
@class_flags
def extract(images: Path, model: str, to: Path, **files: Any) -> None:
    """Make a dataset from IMAGES, which holds a folder for each class. Run again, it resumes."""
    from czsl.data import extraction, importing
    from czsl.files import safe_name

    importing.check_destination(to)
    paths = extraction.find_images(images)
    labels = [extraction.label_of(images, path) for path in paths]
    classes, cache = importing.describe_classes(labels, importing.ClassFiles(**files)), to / ".extracting"
    output.note(f"Extracting the features of {len(paths):,} images with {model}.")
    with output.progress_bar("Extracting", log_tenths=True) as progress:
        extracted = extraction.extract(images, paths, model, cache, progress)
    for path in extracted.unreadable:
        output.note(f"Warning: left out, since it cannot be read as an image: {path}")
    importing.write_dataset(to, safe_name(Path(model).name), extracted.features, extracted.labels, classes)
    shutil.rmtree(cache)
    _announce(to)


def _announce(folder: Path) -> None:
    typed = str(folder) if len(folder.parts) > 1 else f"./{folder}"
    _check(typed)
    output.say(f"\nNext:\n  {output.command_line('search', '--dataset', typed, '--method', 'gp-lda', '--confirm')}")


def _check(typed: str, data_root: Path | None = None, **files: str | None) -> Mapping[str, Any]:
    from czsl.data import inspection
    from czsl.data.source import load, named
    from czsl.protocol.settings import Protocol
    from czsl.protocol.stream import check_protocol

    dataset, source = load(named(typed, data_root, **files), data_root)  # type: ignore[arg-type]
    facts, doubts = inspection.describe(dataset), inspection.doubts(dataset)
    output.say(
        f"{source.label}" + f": {source.features} and {source.attributes} in {source.folder}" * bool(source.folder)
    )
    for fact, value in facts.items():
        output.say(f"  {fact.replace('_', ' ')}: {' to '.join(map(str, value)) if isinstance(value, list) else value}")
    check_protocol(dataset, Protocol(tasks=2))
    try:
        check_protocol(dataset, Protocol("offline", 1))
    except InputError as error:
        doubts.append(f"Only the static setting can use it. {error}")
    for doubt in doubts:
        output.note(f"Warning: {doubt}")
    return {**facts, "warnings": doubts}
