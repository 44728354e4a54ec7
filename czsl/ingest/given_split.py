"""Finds the split that comes with a user's files.

A split puts each image in a *part*: train, val or test. The part may be written in a column of a table, in the name of
an array such as `X_test`, or in the name of a folder such as `train/`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from czsl.data.names import few, key
from czsl.data.split import part_of
from czsl.errors import InputError
from czsl.ingest.tables import Hints

_SPLIT_TITLES = {"split", "set", "subset", "partition"}
_FLAG_TITLE = re.compile(r"(?:is )?(train|test)(?:ing)?(?: (?:image|img|set|flag))?")
_TRUTH_VALUES = {
    "1": True,
    "1.0": True,
    "true": True,
    "yes": True,
    "0": False,
    "0.0": False,
    "false": False,
    "no": False,
}


def split_column(path: Path, header: Sequence[str], sample: Sequence[Sequence[str]], hints: Hints) -> int | None:
    """Finds the column that --split-column names. Without that option, finds the column that looks like a split."""
    titles = [key(title) for title in header]
    if hints.split_column:
        for column, title in enumerate(titles):
            if title == key(hints.split_column) or hints.split_column == str(column + 1):
                hints.found.add(hints.split_column)
                return column
        return None

    names_with_other_uses = [*hints.drop, *hints.keep, hints.label_column or "label"]
    excluded = {key(name) for name in names_with_other_uses}
    found = []
    for column, title in enumerate(titles):
        cells = [row[column] for row in sample if len(row) > column]
        if title not in excluded and _looks_like_split(title, cells):
            found.append(column)
    if len(found) > 1:
        raise InputError(
            f"{path}: '{header[found[0]]}' and '{header[found[1]]}' could each hold the split. "
            "Say which column does, with `--split-column`."
        )
    return found[0] if found else None


def _looks_like_split(title: str, cells: Sequence[str]) -> bool:
    if title == "split":
        return True
    if _FLAG_TITLE.fullmatch(title) and all(cell.casefold() in _TRUTH_VALUES for cell in cells):
        return True
    if title in _SPLIT_TITLES:
        return any(map(part_of, cells))
    return bool(cells) and all(map(part_of, cells))


def parts_in(path: Path, title: str, cells: Sequence[str]) -> list[str]:
    """Returns the part that each cell names. Yes and no, or 1 and 0, are valid only under a title such as is_train."""
    flag = _FLAG_TITLE.fullmatch(key(title))
    parts = []
    for row, cell in enumerate(cells, start=1):
        if flag and cell.casefold() in _TRUTH_VALUES:
            says_yes = _TRUTH_VALUES[cell.casefold()]
            yes_means_test = flag[1] == "test"
            parts.append("test" if says_yes == yes_means_test else "train")
        elif part := part_of(cell):
            parts.append(part)
        else:
            raise InputError(
                f"{path}: the split '{title}' has '{cell}' for image {row}. Write train, val or test there. If the "
                "column holds 0 and 1, rename it to is_train or is_test. "
                f"To let czsl draw a split, give `--drop '{title}'`."
            )
    return parts


def part_in_name(name: str) -> tuple[str | None, str]:
    """Splits an array's name, such as train_features, X_test or test/labels, into its part and the rest of the name.

    If the name holds no part, this returns None and the whole name.
    """
    separated = re.sub(r"(?i)^([xy])(train|test|val)", r"\1_\2", name)  # Xtrain becomes X_train
    separated = re.sub(r"(?i)(train|test|val)([xy])$", r"\1_\2", separated)  # trainX becomes train_X
    words = re.split(r"[\s_/.-]+", separated)
    parts = [part for part in map(part_of, words) if part]
    if not parts:
        return None, name
    other_words = [word for word in words if not part_of(word)]
    return parts[0], "_".join(other_words)


def part_of_folder(name: str) -> str | None:
    """Returns the part that a name such as train, seg_test, training_set, TestImages or val2017 stands for, or None."""
    parts = set(map(_part_of_word, _words(name))) - {None}
    if parts == {"train", "val"}:
        return "train"
    return parts.pop() if len(parts) == 1 else None


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)


def _part_of_word(word: str) -> str | None:
    return part_of(re.sub(r"(?i)(set|data|images)$", "", word))


def parts_of_paths(paths: Sequence[Sequence[str]]) -> tuple[list[str] | None, list[Sequence[str]]]:
    """Returns the part that each path lies in, and the paths without the part's folder.

    The part's folder may be above the class's folder, as in train/owl, or within it, as in owl/train. Unless all paths
    have a part at the same level, this returns None and the unchanged paths.
    """
    depth = min(map(len, paths), default=0)
    names_by_level = [{path[level] for path in paths} for level in range(depth)] if depth > 1 else []
    levels = [level for level, names in enumerate(names_by_level) if _are_parts_of_a_split(names)]
    # The folder of a single part, such as train, is no class either.
    levels += [level for level, names in enumerate(names_by_level[:2]) if all(map(part_of, names))]
    if not levels:
        _refuse_an_incomplete_split(paths)
        return None, list(paths)
    level = levels[0]
    part_of_name = {name: str(part_of_folder(name)) for name in names_by_level[level]}
    parts = [part_of_name[path[level]] for path in paths]
    # Unpacking an archive often doubles its folder, as in seg_train/seg_train/owl.
    is_doubled = depth > level + 2 and all(path[level + 1] == path[level] for path in paths)
    end = level + 2 if is_doubled else level + 1
    return parts, [(*path[:level], *path[end:]) for path in paths]


def _refuse_an_incomplete_split(paths: Sequence[Sequence[str]]) -> None:
    """Refuses paths of which only some lie in a part, such as train/ and test/ beside extra/.

    Two folders count as parts if their names differ only in the part. So bullet_train and test_tube stay classes.
    """
    nested = [path for path in paths if len(path) > 1]  # a lone name is a class, or a file that holds its own labels
    folders = {(level, name) for path in nested for level, name in enumerate(path) if "." not in name}
    siblings: dict[tuple[object, ...], dict[str, str]] = {}
    for level, name in sorted(folders):
        if part := part_of_folder(name):
            other_words = [word.casefold() for word in _words(name) if not _part_of_word(word)]
            siblings.setdefault((level, *other_words), {})[part] = name
    for name_of_part in siblings.values():
        if "train" in name_of_part and len(name_of_part) > 1:
            raise InputError(
                f"The folders {few(list(name_of_part.values()))} seem to hold a split, but czsl cannot tell the part "
                "of every image. Drawing a new split would put test images into training. Put every image into one "
                "folder train, test or val. In a table of paths, you can add a column `split` instead."
            )


def _are_parts_of_a_split(names: set[str]) -> bool:
    """Whether the folders stand for several parts. Classes such as bullet_train and freight_train do not."""
    parts = {part_of_folder(name) for name in names}
    if None in parts or len(parts) < 2:
        return False
    return len(parts) == len(names) or all(map(part_of, names))
