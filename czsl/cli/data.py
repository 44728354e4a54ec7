from pathlib import Path

import click

from czsl.cli import options, output


@click.group("data")
def command() -> None:
    """Fetch, check and make datasets."""


@command.command("fetch")
@click.argument("source", required=False)
@click.option("--data-root", type=options.UserPath(file_okay=False), help="Default: $CZSL_DATA, or the user's cache.")
def fetch(source: str | None, data_root: Path | None) -> None:
    """Install the benchmarks from the official archive, or from SOURCE: a zip file or a URL."""
    from czsl.data.fetch import fetch
    from czsl.data.source import install_root

    root = install_root(data_root)
    for name, new in fetch(source, root).items():
        output.say(f"{root / name}: {'installed' if new else 'was there already, and is left as it is'}")
