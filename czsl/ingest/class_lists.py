"""Reads lists of classes: the file of --class-names, and the file of --class-order.

A list is a text file with a class on each line, or a JSON or YAML document. In the file of --class-names, a class may
have a number, as in `1 antelope`, and an id, as in `n01440764 tench`. `named_labels` replaces labels that are such
numbers or ids by the names.
"""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl.data.names import WORDNET_ID, key
from czsl.errors import InputError
from czsl.ingest.kinds import kind_of, read_document, read_text, wrong_kind
from czsl.ingest.label_files import plain_label
from czsl.ingest.numbers import counts_up
from czsl.ingest.tables import NAME_TITLES, Hints, read_rows

log = logging.getLogger(__name__)

_LIST_TITLES = {*NAME_TITLES, "classes", "names", "class names"}
# These patterns read a line whose cells are joined by ", ".
_NUMBER_FIRST = re.compile(r"(?P<number>\d+)[,:.)]?\s+(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+)[,:] (?P<number>\d+)")
_ID_FIRST = re.compile(rf"(?P<id>{WORDNET_ID}|[^\s,]*\d[^\s,]*(?=,)),?\s+(?P<name>.+)")


@dataclass(frozen=True)
class ListedClass:
    name: str
    number: int | None = None
    id: str | None = None


def named_labels(labels: Sequence[str], hints: Hints) -> list[str]:
    """Replaces labels that are numbers or ids by the names that the file of --class-names gives them."""
    path = hints.class_names
    if not path:
        return list(labels)
    listed = read_class_list(path, hints)
    distinct = list(dict.fromkeys(labels))
    if set(distinct) <= {entry.name for entry in listed}:
        _refuse_renumbered_names(path, listed)
        return list(labels)
    name_of_id = {entry.id: entry.name for entry in listed if entry.id}
    if any(label in name_of_id for label in distinct):
        unknown = [label for label in distinct if label not in name_of_id]
        if unknown:
            raise InputError(f"{path} gives no name for the label '{unknown[0]}'. Add that label and its name.")
        name_of = {label: name_of_id[label] for label in distinct}
    elif all(label.isdecimal() for label in distinct):
        name_of = _names_of_numbers(path, listed, distinct)
    else:
        return list(labels)  # the list then only names the rows of a matrix of attributes
    _refuse_homonyms(path, name_of)
    return [name_of[label] for label in labels]


def _refuse_renumbered_names(path: Path, listed: Sequence[ListedClass]) -> None:
    """Refuses classes that are named by numbers and have other numbers as labels.

    A loader sorts the folders 0 to 11 as text, so it gives the label 2 to the folder 10.
    """
    names = [entry.name for entry in listed]
    if not all(name.isdecimal() for name in names):
        return
    is_sorted_as_text = "0" in names and names == sorted(names)
    for position, entry in enumerate(listed):
        number = position if entry.number is None and is_sorted_as_text else entry.number
        if number is not None and number != int(entry.name):
            raise InputError(
                f"{path} names its classes by numbers, so a label could be a class's name or its place in the list. "
                f"In that file, write each label before a name that is not a number, as in '{number} class_a'."
            )


def _names_of_numbers(path: Path, listed: Sequence[ListedClass], labels: Sequence[str]) -> dict[str, str]:
    numbers = {int(label) for label in labels}
    names = {entry.number: entry.name for entry in listed if entry.number is not None}
    if not names:
        if 0 not in numbers and len(listed) not in numbers:
            raise InputError(
                f"The labels could count from 0 or from 1. In {path}, write each class's number before its name."
            )
        first_number = 0 if 0 in numbers else 1
        names = {number: entry.name for number, entry in enumerate(listed, start=first_number)}
        if first_number == 0 and numbers == set(range(len(listed) - 1)):
            raise InputError(
                f"{path} has {len(listed)} lines, and the labels have {len(numbers)} classes. If the first line, "
                f"'{listed[0].name}', is a title, delete that line. Otherwise write each class's number before its "
                "name."
            )
    unknown = numbers - set(names)
    if unknown:
        raise InputError(
            f"{path} has no class {min(unknown)}. The file numbers its classes from {min(names)} to {max(names)}."
        )
    return {label: names[int(label)] for label in labels}


def _refuse_homonyms(path: Path, name_of: Mapping[str, str]) -> None:
    first_label_of: dict[str, str] = {}
    for label, name in name_of.items():
        first_label = first_label_of.setdefault(name, label)
        if first_label != label:
            raise InputError(
                f"{path} gives the labels {first_label} and {label} the same name, '{name}', so two classes would "
                "become one. Give each class its own name in that file, as in 'crane bird' and 'crane machine'."
            )


def read_class_list(path: Path, hints: Hints) -> list[ListedClass]:
    """Reads the file of --class-names."""
    if _is_document(path, hints.encoding):
        listed = _classes_of_document(path, read_document(path, hints.encoding))
    else:
        listed = _classes_of_lines(path, hints.encoding)
    if not listed:
        raise InputError(f"{path} lists no class.")
    numbers = [entry.number for entry in listed if entry.number is not None]
    ids = [entry.id for entry in listed if entry.id]
    repeated = [label for label, count in Counter([*numbers, *ids]).items() if count > 1]
    if repeated:
        raise InputError(f"{path} names the label {repeated[0]} twice. Keep one name.")
    return listed


def _classes_of_lines(path: Path, encoding: str | None) -> list[ListedClass]:
    rows = read_rows(path, encoding, spaces_separate=False)
    lines = [", ".join(plain_label(cell) for cell in row.cells if cell) for row in rows]
    listed = _numbered_classes(lines) or [ListedClass(line) for line in _below_header(path, lines)]
    with_ids = []
    for entry in listed:
        match = _ID_FIRST.fullmatch(entry.name)
        if not match:
            return listed
        with_ids.append(replace(entry, id=match["id"], name=match["name"]))
    return with_ids


def _numbered_classes(lines: Sequence[str]) -> list[ListedClass]:
    """Returns the classes of a numbered list, such as the lists of AwA and CUB, or else an empty list.

    If the numbers count up, a few lines without a number are titles or notes, and are left out.
    """
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = [match for match in map(pattern.fullmatch, lines) if match]
        numbers = [match["number"] for match in matches]
        if len(matches) == len(lines) or (2 * len(matches) > len(lines) and counts_up(sorted(numbers, key=int))):
            return [ListedClass(match["name"], number=int(match["number"])) for match in matches]
    return _numbered_after_a_space(lines)


def _numbered_after_a_space(lines: Sequence[str]) -> list[ListedClass]:
    """Reads lines such as `owl 0`. In the names `type 1` and `type 2`, the number is a part of the name."""
    names = [line.rpartition(" ")[0] for line in lines]
    numbers = [line.rpartition(" ")[2] for line in lines]
    if len(set(names)) < len(names) or not all(number.isdecimal() for number in numbers):
        return []
    if not counts_up(sorted(numbers, key=int)):
        return []
    return [ListedClass(name, number=int(number)) for name, number in zip(names, numbers, strict=True)]


def _below_header(path: Path, lines: Sequence[str]) -> Sequence[str]:
    # The words "target" and "label" can also be classes, so they make a header only beside another title.
    titles = _LIST_TITLES - {"target", "label"}
    for number, line in enumerate(lines[:3]):
        cells = line.split(", ")
        if key(cells[-1]) in (titles if len(cells) == 1 else _LIST_TITLES):
            log.info("%s: the line '%s' is a header.", path.name, line)
            return lines[number + 1 :]
    return lines


def _classes_of_document(path: Path, document: Any) -> list[ListedClass]:
    """Reads a list of names, or a mapping from labels to names, or a mapping from names to numbers as Keras writes."""
    document = _entry_of(document, _LIST_TITLES | {"id2label"})
    if isinstance(document, list) and all(map(_is_name, document)):
        return [ListedClass(str(name).strip()) for name in document]
    entries = document if isinstance(document, dict) else {}
    has_numbers_as_keys = all(str(label).isdecimal() for label in entries)
    if not has_numbers_as_keys and all(str(value).isdecimal() for value in entries.values()):
        pairs = [(str(number), name) for name, number in entries.items()]
    else:
        pairs = [(str(label), value) for label, value in entries.items()]
    listed = []
    for label, value in pairs:
        if _is_name(value) and label.isdecimal():
            listed.append(ListedClass(str(value).strip(), number=int(label)))
        elif _is_name(value):
            listed.append(ListedClass(str(value).strip(), id=label))
        elif label.isdecimal() and _is_id_and_name(value):
            listed.append(ListedClass(str(value[1]).strip(), number=int(label), id=value[0]))
    if not listed or len(listed) < len(pairs):
        raise InputError(
            f'{path} must hold a list of names, as in ["owl", "wren"], or a name for each label, as in '
            '{"0": "owl", "1": "wren"}.'
        )
    # A mapping has no order, so the numbers say which row of a matrix belongs to each name.
    return sorted(listed, key=lambda entry: entry.number or 0)


def _is_id_and_name(value: object) -> bool:
    """Whether a value is like ["n01440764", "tench"], as in imagenet_class_index.json."""
    if not isinstance(value, list) or len(value) != 2:
        return False
    return bool(re.fullmatch(WORDNET_ID, str(value[0]))) and _is_name(value[1])


def read_class_order(path: Path) -> list[str]:
    """Reads the names or the numbers of classes, in the order of a file.

    A text file has all names on one line, or a name on each line. The lines may be numbered, and may have a header.
    """
    if _is_document(path, encoding=None):
        order = _entry_of(read_document(path), {"class order", "order"})
        if not isinstance(order, list) or not order or not all(map(_is_name, order)):
            raise InputError(f"{path} must hold one list of classes, as in [2, 0, 1] or class_order: [2, 0, 1].")
        return [str(name).strip() for name in order]
    rows = [row.cells for row in read_rows(path, spaces_separate=False)]
    titles = NAME_TITLES | {"classes"}
    for number, cells in enumerate(rows[:5]):
        titled = [column for column, title in enumerate(cells) if key(title) in titles]
        if titled:
            column = titled[0]
            return [row[column] for row in rows[number + 1 :] if len(row) > column]
    if len(rows) > 1 and all(len(row) == 2 and row[0].isdecimal() and not row[1].isdecimal() for row in rows):
        return [row[1] for row in rows]
    names = [cell for row in rows for cell in row if cell]
    numbered = [re.fullmatch(r"\d+[.)]?\s+(\S.*)", name) for name in names]
    if all(numbered):
        return [match[1] for match in numbered if match]
    return names


def _is_document(path: Path, encoding: str | None) -> bool:
    """Whether a list is JSON or YAML instead of lines. A .txt file may hold a list or a dict that Python printed."""
    kind = kind_of(path)
    if kind in ("JSON", "YAML"):
        return True
    if kind != "text":
        raise wrong_kind(path, "class names", "write a text file with a class on each line.")
    text = read_text(path, encoding).strip()
    return text.startswith(("[", "{")) and text.endswith(("]", "}"))


def _entry_of(document: Any, titles: set[str]) -> Any:
    """Returns the one list or mapping that a document holds under one of the `titles`, or else the whole document."""
    if not isinstance(document, dict):
        return document
    entries = [value for title, value in document.items() if key(str(title)) in titles]
    if len(entries) == 1 and isinstance(entries[0], list | dict):
        return entries[0]
    return document


def _is_name(value: object) -> bool:
    return isinstance(value, str | int) and bool(str(value).strip())
