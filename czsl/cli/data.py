from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl.cli import options, output
from czsl.errors import InputError

if TYPE_CHECKING:
    from czsl.data.importing import ClassFiles

data_root = click.option(
    "--data-root", type=options.UserPath(file_okay=False), help="Default: $CZSL_DATA, or the cache."
)
text_flags = options.together(
    click.option("--descriptions", type=options.UserPath(), help="Texts: a table, a folder or JSON."),
    click.option(
        "--text-model",
        metavar="NAME",
        help="Describes the classes by their names, or by --descriptions, which else use TF-IDF.",
    ),
)
class_flags = options.together(
    click.option("--attributes", type=options.UserPath(), help="Each class's numbers: a table, a matrix or JSON."),
    text_flags,
    click.option(
        "--roles", type=options.UserPath(), help="A table of classes, each seen, val or unseen. Default: drawn."
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="Draws the roles and the test images. Default: 0."),
    options.table_flags,
    click.option("--to", type=options.UserPath(file_okay=False), required=True, help="The new dataset's folder."),
    options.force,
)


@click.group("data", cls=options.Group)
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
def check(name: str | None, dataset: str | None, json: bool, **choices: Any) -> None:
    """Describe the dataset or folder NAME, and say what is wrong with it."""
    if len(typed := {name, dataset} - {None}) != 1:
        raise InputError("Name one dataset or its folder: czsl data check sun")
    with output.answer(json) as answer:
        answer |= _check(str(typed.pop()), **choices)


@command.command("import")
@click.option(
    "--features", type=options.UserPath(), required=True, help="NumPy, HDF5, .mat, Parquet, tensors, or a table."
)
@click.option("--labels", type=options.UserPath(), help="Each image's class, unless the features' file has it.")
@class_flags
def import_(features: Path, labels: Path | None, to: Path, force: bool, **flags: Any) -> None:
    """Make a dataset from features, joined to their classes' descriptions by name."""
    from czsl.api.making import import_features

    import_features(features, labels, _class_files(flags), to, force)
    _announce(to)


@command.command()
@click.argument("images", type=options.UserPath())
@click.option("--model", default="microsoft/resnet-101", show_default=True, help="On Hugging Face, or in a folder.")
@click.option(
    "--class-folders", type=options.one_of("top", "leaf", "path"), help="Which of nested folders name the classes."
)
@class_flags
def extract(images: Path, model: str, class_folders: str | None, to: Path, force: bool, **flags: Any) -> None:
    """Make a dataset from IMAGES: a folder for each class, or a table of paths and labels. Run again, it resumes.

    With neither --attributes nor --descriptions, a text model describes the classes by their names.
    """
    from czsl.api.making import extract_features

    extract_features(images, model, class_folders, _class_files(flags), to, force)
    _announce(to)


@command.command()
@click.argument("dataset")
@click.option("--as", "name", required=True, metavar="NAME", help="What --attributes will call it.")
@text_flags
@options.encoding
@data_root
@click.option("--features", metavar="NAME", help="The feature file. Default: res101, or the only one.")
@click.option("--attributes", metavar="NAME", help="The description whose split it takes. Default: att.")
@click.option(
    "--to", type=options.UserPath(file_okay=False), help="A new folder that links to it, if its own is read-only."
)
def describe(dataset: str, name: str, to: Path | None, **flags: Any) -> None:
    """Add a description of DATASET's classes, from their names or from texts."""
    from czsl.api.datasets import DataChoice
    from czsl.api.making import add_description

    data = DataChoice(*(flags.pop(each) for each in ("data_root", "features", "attributes")))
    folder = add_description(dataset, data, name, _class_files(flags), to)
    output.say(
        f"Wrote {folder / f'{name}_splits.mat'}. Use it with --attributes {name}, or with another, as in att+{name}."
    )


def _class_files(flags: dict[str, Any]) -> "ClassFiles":
    from czsl.data.importing import ClassFiles

    hints = options.hints(flags)
    return ClassFiles(**flags, hints=hints)


def _announce(folder: Path) -> None:
    from czsl.data.xlsa import feature_files, is_fine_tuned

    typed = str(folder) if len(folder.parts) > 1 else f"./{folder}"
    newest = max(feature_files(folder).values(), key=lambda path: path.stat().st_mtime).stem
    named = ["--features", newest] if is_fine_tuned(newest) or len(feature_files(folder)) > 1 else []
    _check(typed, features=newest)
    words = ["search", "--dataset", typed, *named, "--method", "gp-lda", "--confirm"]
    output.say(f"\nNext:\n  {output.command_line(*words)}")


def _check(typed: str, **choices: Any) -> Mapping[str, Any]:
    from czsl.api.datasets import DataChoice, describe

    found = describe(typed, DataChoice(**choices))
    source = found.source
    output.say(
        f"{source.label}: {source.features} and {source.attributes} in {source.folder}"
        if source.folder
        else source.label
    )
    for fact, value in found.facts.items():
        output.say(f"  {fact.replace('_', ' ')}: {' to '.join(map(str, value)) if isinstance(value, list) else value}")
    if found.refusal:
        raise found.refusal
    for doubt in found.doubts:
        output.note(f"Warning: {doubt}")
    return {**found.facts, "warnings": found.doubts}
