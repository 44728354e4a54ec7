"""Class names, by which labels, folders and tables are joined."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from czsl.errors import InputError

T = TypeVar("T")


def key(name: str) -> str:
    """A name without what differs between a folder and a spreadsheet: letter case, spaces and their stand-ins."""
    return re.sub(r"[\s_+\-‐-―]+", " ", unicodedata.normalize("NFKC", name).casefold().replace("’", "'")).strip()


def plain(name: str) -> str:
    """In words alone: without CUB's 001., the /a/ of Places, or the .0 that pandas gives a number."""
    return key(re.sub(r"^\d+\.(?=\D)|^/?[a-z]/|(?<=\d)\.0+$", "", name.strip()).replace("/", " "))


def matched(names: Sequence[str], found: Sequence[str]) -> dict[str, int]:
    """Where each name is among those found. An exact match counts, or else a plain one that is the only one."""
    exact, plainly = {key(name): place for place, name in enumerate(found)}, [*map(plain, found)]
    counts, wanted = Counter(plainly), Counter(map(plain, names))
    loose = {name: place for place, name in enumerate(plainly) if counts[name] == wanted[name] == 1}
    places = {name: exact.get(key(name), loose.get(plain(name))) for name in names}
    return {name: place for name, place in places.items() if place is not None}


def joined(path: Path, entries: Mapping[str, T], names: Sequence[str], hint: str = "") -> dict[str, T]:
    """Each name's entry, in the order of the file."""
    found = [*entries]
    places = matched(names, found)
    if missing := [name for name in names if name not in places]:
        nearest = get_close_matches(key(missing[0]), {*map(key, found)} - {*map(key, names)}, n=1)
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        advice = (
            f"It has '{nearest[0]}': is that the same?" if nearest else "Classes are joined by name, not by position."
        )
        raise InputError(f"{path} says nothing of class '{missing[0]}'{more}. {advice}{hint}")
    return {name: entries[found[place]] for name, place in sorted(places.items(), key=lambda item: item[1])}


def in_order_of(trained: Sequence[str], given: Sequence[str], what: str) -> list[int] | slice:
    """Where each column that a model was trained on is among those given. Columns without names stay as they are."""
    if not trained or not given or [*map(key, trained)] == [*map(key, given)]:
        return slice(None)
    places = {key(name): place for place, name in enumerate(given)}
    missing = [name for name in trained if key(name) not in places]
    if missing or len(places) < len(given) or len({*map(key, trained)}) < len(trained):
        cause = f"has no column '{missing[0]}'" if missing else "has two columns of one name"
        raise InputError(f"The table of {what} {cause}. The model was trained on: {few(trained)}.")
    return [places[key(name)] for name in trained]


def few(names: Sequence[object], most: int = 8) -> str:
    shown = names if len(names) <= most else [*names[: most - 2], "…", names[-1]]
    return ", ".join(map(str, shown))
