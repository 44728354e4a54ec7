"""Writes the manual's table of every method's fields: `python -m scripts.fields_table`."""

import dataclasses
from pathlib import Path

from czsl.labels import shown
from czsl.methods.registry import METHODS, learner_class

PAGE = Path(__file__).parents[1] / "docs" / "fields.md"
HEAD = """# Every method's fields

A *field* is a hyperparameter of a method. You can fix a field, as in `--set epochs=10`. You can compare several values
in a sweep, as in `--vary epochs=10,20`. You can also put a field in a [search space](search-spaces.md).

Some defaults change with the dataset, because a paper gives values for each benchmark. `--quick` also replaces some
defaults. An exported config shows the values that a run really used.

The table uses these terms, and those of the [glossary](glossary.md):

- G is a method's generator, and D is its discriminator. A VAE is a variational autoencoder.
- A *prototype* is a vector that stands for a class. A *name* is the embedding of a class's name.
- An *imagined* class is a class that does not exist, for which a method makes up attributes.
  [The section on ICGZSL](methods.md#icgzsl) explains the *creativity* loss, the *random walk* and R_GRW.
- The *semantic alignment loss* compares one class's generated mean with another class's real mean. The cosine between
  these means should be close to the cosine between the two classes' attributes.
- The *buffer*, or *memory*, holds the features that a method [replays](methods.md#replay-memories).
- The rules `past` and `auto` compute `seen_offset` by [calibration](protocol.md#calibration).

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
