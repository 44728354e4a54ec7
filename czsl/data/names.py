"""Class names, by which labels, folders and tables are joined."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from czsl.errors import InputError

T = TypeVar("T")


def key(name: str) -> str:
    """A name without what differs between a folder and a spreadsheet: letter case, spaces and their stand-ins.

    A plus or a hyphen stands in for a space only between words. In -1 and A+ it is part of the name.
    """
    text = re.sub(r"[‐-―−]", "-", unicodedata.normalize("NFKC", name).casefold().replace("’", "'")).replace("_", " ")
    return " ".join(re.sub(r"(?<=[^\s+-])[+-](?=[^\s+-])|(?<=\s)[+-](?=\s)", " ", text).split())


def seed_key(name: str) -> str:
    """Returns the text that seeds a class's role and split.

    It must never change, or the same files would split anew.
    """
    return re.sub(r"[\s_+\-‐-―]+", " ", unicodedata.normalize("NFKC", name).casefold().replace("’", "'")).strip()


def plain(name: str) -> str:
    """Reduces a name to its words: without CUB's 001., the /a/ of Places, or the .0 that pandas gives a number."""
    return key(re.sub(r"^\d+\.(?=\D)|^/?[a-z]/|(?<=\d)\.0+$", "", name.strip()).replace("/", " "))


def matched(names: Sequence[str], found: Sequence[str]) -> dict[str, int]:
    """Maps each name to its position in `found`. All names are joined by this one rule.

    An exact match counts first, and then ever looser ones that are the only ones. No two names get one place.
    """
    places, free = dict[str, int](), {name: place for place, name in enumerate(found)}
    for spelling in (str, key, plain):
        wanted = {name: spelling(name) for name in names if name not in places}
        offered = {name: spelling(name) for name in free} if wanted else {}
        counts = Counter(wanted.values()), Counter(offered.values())
        only = {spelt: name for name, spelt in offered.items() if counts[0][spelt] == counts[1][spelt] == 1}
        places |= {name: free.pop(only[spelt]) for name, spelt in wanted.items() if spelt in only}
    return places


def refuse_lookalikes(labels: Sequence[str], ambiguous: Iterable[str]) -> None:
    """Refuses an ambiguous label that could be either another spelling of a second label, or another class."""
    spellings: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        spellings.setdefault(key(label), []).append(label)
    if alike := next((found for label in ambiguous if len(found := spellings[key(label)]) > 1), None):
        raise InputError(
            f"The labels '{alike[0]}' and '{alike[1]}' differ only in spelling. If they are one class, spell them "
            "alike. If they are two, give each a row of attributes under its exact name."
        )


def joined(path: Path, entries: Mapping[str, T], names: Sequence[str], hint: str = "") -> dict[str, T]:
    """Each name's entry, in the order of the file."""
    found = [*entries]
    places = matched(names, found)
    if missing := [name for name in names if name not in places]:
        refuse_lookalikes(names, missing)
        nearest = get_close_matches(key(missing[0]), {*map(key, found)} - {*map(key, names)}, n=1)
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        advice = (
            f"It has '{nearest[0]}': is that the same?" if nearest else "Classes are joined by name, not by position."
        )
        raise InputError(f"{path} says nothing of class '{missing[0]}'{more}. {advice}{hint}")
    return {name: entries[found[place]] for name, place in sorted(places.items(), key=lambda item: item[1])}


def in_order_of(trained: Sequence[str], given: Sequence[str], what: str) -> list[int] | slice:
    """Returns the position of each training column among the given columns. Columns without names keep their order."""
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
