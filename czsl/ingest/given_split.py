"""The split that a user's files come with: in a column, in the names of arrays, or in folders."""

import re
from collections.abc import Sequence
from pathlib import Path

from czsl.data.names import key
from czsl.data.split import part_of
from czsl.errors import InputError
from czsl.ingest.tables import Hints

_TITLES = {"split", "set", "subset", "partition"}
_FLAG = re.compile(r"(?:is )?(train|test)(?:ing)?(?: (?:image|img|set|flag))?")
_YES = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}


def split_column(path: Path, header: Sequence[str], sample: Sequence[Sequence[str]], hints: Hints) -> int | None:
    """Finds the column that was named, or that is titled or filled like a split."""
    found = []
    for column, title in enumerate(map(key, header)):
        if hints.split_column:
            if title == key(hints.split_column) or hints.split_column == str(column + 1):
                hints.found.add(hints.split_column)
                return column
        elif title not in map(key, (*hints.drop, *hints.keep, hints.label_column or "label")):
            cells = [row[column] for row in sample if len(row) > column]
            flagged = _FLAG.fullmatch(title) and all(cell.casefold() in _YES for cell in cells)
            if title == "split" or flagged or (cells and (any if title in _TITLES else all)(map(part_of, cells))):
                found.append(column)
    if len(found) > 1:
        raise InputError(
            f"{path}: '{header[found[0]]}' and '{header[found[1]]}' could each hold the split. Say which does, with "
            "--split-column."
        )
    return found[0] if found else None


def parts_in(path: Path, title: str, cells: Sequence[str]) -> list[str]:
    """Parses a split's cells. Yes and no mean something only under a title such as is_train."""
    flag, parts = _FLAG.fullmatch(key(title)), []
    for row, cell in enumerate(cells, start=1):
        if flag and cell.casefold() in _YES:
            parts.append("test" if _YES[cell.casefold()] == (flag[1] == "test") else "train")
        elif part := part_of(cell):
            parts.append(part)
        else:
            raise InputError(
                f"{path}: the split '{title}' has '{cell}' for image {row}. Write train or test there, title a column "
                f"of 0 and 1 is_train or is_test, or give --drop '{title}' to have a split drawn."
            )
    return parts


def part_in_name(name: str) -> tuple[str | None, str]:
    """Splits an array's name, such as train_features, X_test or test/labels, into its part and the rest."""
    words = re.split(r"[\s_/.-]+", re.sub(r"(?i)^([xy])(?=train|test|val)|(?<=train|.test)(?=[xy]$)", r"\1_", name))
    part = next(filter(None, map(part_of, words)), None)
    return part, "_".join(word for word in words if not part_of(word)) if part else name


def parts_of_paths(paths: Sequence[Sequence[str]]) -> tuple[list[str] | None, list[Sequence[str]]]:
    """Takes the folders train/ and test/ out of paths, be they above the classes' folders or within them."""
    for level in (0, 1):
        parts = [part_of(path[level]) if len(path) > max(level, 1) else None for path in paths]
        if paths and all(parts):
            return [*map(str, parts)], [(*path[:level], *path[level + 1 :]) for path in paths]
    return None, [*paths]
