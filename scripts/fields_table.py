"""Writes the manual's table of every method's fields: `python -m scripts.fields_table`."""

import dataclasses
from pathlib import Path

from czsl.labels import shown
from czsl.methods.registry import METHODS, learner_class

PAGE = Path(__file__).parents[1] / "docs" / "fields.md"
HEAD = """# Every method's fields

Each can be fixed with `--set`, varied with `--vary`, or put in a [search space](search-spaces.md). A benchmark's
published values and `--quick` replace some defaults, and an exported config shows those in effect.
`python -m scripts.fields_table` writes this page from the code.

| Field | Default | Methods | Meaning |
|---|---|---|---|
"""


def page() -> str:
    owners: dict[tuple[str, str, str], list[str]] = {}
    for method in METHODS:
        for field in dataclasses.fields(learner_class(method).config_class):
            default = "null" if field.default is None else shown(field.default)
            owners.setdefault((field.name, default, field.metadata["help"]), []).append(method)
    rows = (
        f"| `{name}` | {default} | {'all' if len(methods) == len(METHODS) else ', '.join(methods)} | {meaning} |\n"
        for (name, default, meaning), methods in sorted(owners.items(), key=lambda item: item[0][0].lower())
    )
    return HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
