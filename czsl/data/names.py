"""Matches class names between labels, folders and tables.

One class may be spelled `001.Black_footed_Albatross` in a folder and `Black-footed albatross` in a table. So `matched`
compares names in three rounds: as they are, then by `key`, and then by `plain`. Each round ignores more differences
than the round before. A round accepts only unambiguous matches, so two different labels never become one class.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from czsl.errors import InputError

T = TypeVar("T")
WORDNET_ID = r"n\d{8}"  # ImageNet names its folders by such ids


def key(name: str) -> str:
    """Normalises what often differs between a folder and a spreadsheet: letter case and the marks between words.

    An underscore becomes a space. A plus or a hyphen becomes a space only between words. In -1 and A+, the sign is
    part of the name.
    """
    text = unicodedata.normalize("NFKC", name).casefold().replace("’", "'")
    text = re.sub(r"[‐-―−]", "-", text)
    text = text.replace("_", " ")
    text = re.sub(r"(?<=[^\s+-])[+-](?=[^\s+-])|(?<=\s)[+-](?=\s)", " ", text)
    return " ".join(text.split())


def seed_key(name: str) -> str:
    """Returns the text that seeds the random draws of a class's role and of its test images.

    This function must never change. Otherwise the same files would get a different split.
    """
    text = unicodedata.normalize("NFKC", name).casefold().replace("’", "'")
    return re.sub(r"[\s_+\-‐-―]+", " ", text).strip()


def plain(name: str) -> str:
    """Reduces a name to its words.

    This removes prefixes such as `001.` in CUB and `/a/` in Places, and the `.0` that pandas adds to a whole number.
    """
    text = re.sub(r"^\d+\.(?=\D)|^/?[a-z]/|(?<=\d)\.0+$", "", name.strip())
    return key(text.replace("/", " "))


def spoken(name: str) -> str:
    """Returns a name as the words that a text model should read.

    `BayBreastedWarbler` becomes `bay breasted warbler`, and `n02085620-Chihuahua` becomes `chihuahua`. Names such as
    `iPod` and `McIntosh` stay one word, and so does each word of a name that is written with spaces.
    """
    text = re.sub(rf"^{WORDNET_ID}[-_ .]+(?=\S)", "", name.strip())
    if " " not in text:
        text = re.sub(r"(?<=[a-z])(?<!^[a-z])(?<!Mc)(?=[A-Z])", " ", text)
        text = re.sub(r"(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)  # as in XRay and GTRoadster
    return plain(text)


def matched(names: Sequence[str], found: Sequence[str]) -> dict[str, int]:
    """Maps each name to the position of its match in `found`. A name without a match is left out.

    All of czsl matches class names by this rule. Exact matches come first. A looser match counts only if it is the
    only candidate on both sides. Two names never get the same position.
    """
    positions: dict[str, int] = {}
    unclaimed = {name: position for position, name in enumerate(found)}
    for normalise in (str, key, plain):
        wanted = {name: normalise(name) for name in names if name not in positions}
        if not wanted:
            break
        offered = {name: normalise(name) for name in unclaimed}
        wanted_counts = Counter(wanted.values())
        offered_counts = Counter(offered.values())
        offered_by_spelling = {spelling: name for name, spelling in offered.items()}
        for name, spelling in wanted.items():
            if wanted_counts[spelling] == 1 and offered_counts[spelling] == 1:
                positions[name] = unclaimed.pop(offered_by_spelling[spelling])
    return positions


def refuse_lookalikes(labels: Sequence[str], ambiguous: Iterable[str]) -> None:
    """Raises an error if a label in `ambiguous` differs from another label only in spelling.

    For example, `Owl` and `owl` could be one class or two classes, and only the user knows which.
    """
    spellings: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        spellings.setdefault(key(label), []).append(label)
    groups = (spellings[key(label)] for label in ambiguous)
    alike = next((group for group in groups if len(group) > 1), None)
    if alike:
        raise InputError(
            f"The labels '{alike[0]}' and '{alike[1]}' differ only in spelling. If they are one class, spell them "
            "alike. If they are two, give each a row of attributes under its exact name."
        )


def joined(path: Path, entries: Mapping[str, T], names: Sequence[str], hint: str = "") -> dict[str, T]:
    """Maps each class name to its entry in a file, in the file's order. A class without an entry is an error."""
    found = list(entries)
    positions = matched(names, found)
    missing = [name for name in names if name not in positions]
    if missing:
        refuse_lookalikes(names, missing)
        unused_keys = set(map(key, found)) - set(map(key, names))
        nearest = get_close_matches(key(missing[0]), unused_keys, n=1)
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        if nearest:
            advice = f"It has '{nearest[0]}': is that the same?"
        else:
            advice = "Classes are joined by name, not by position."
        raise InputError(f"{path} says nothing of class '{missing[0]}'{more}. {advice}{hint}")
    in_file_order = sorted(positions, key=lambda name: positions[name])
    return {name: entries[found[positions[name]]] for name in in_file_order}


def in_order_of(trained: Sequence[str], given: Sequence[str], what: str) -> list[int] | slice:
    """Returns an index that puts the `given` columns in the order of the columns that a model was `trained` on.

    If either side has no column names, the columns keep their order.
    """
    if not trained or not given:
        return slice(None)
    trained_keys = [key(name) for name in trained]
    given_keys = [key(name) for name in given]
    if trained_keys == given_keys:
        return slice(None)
    positions = {name: position for position, name in enumerate(given_keys)}
    missing = [name for name in trained if key(name) not in positions]
    has_duplicates = len(positions) < len(given) or len(set(trained_keys)) < len(trained)
    if missing or has_duplicates:
        cause = f"has no column '{missing[0]}'" if missing else "has two columns of one name"
        raise InputError(f"The table of {what} {cause}. The model was trained on: {few(trained)}.")
    return [positions[name] for name in trained_keys]


def few(names: Sequence[object], most: int = 8) -> str:
    """Lists names for a message. If there are more than `most` names, an ellipsis replaces some of them."""
    shown = names if len(names) <= most else [*names[: most - 2], "…", names[-1]]
    return ", ".join(map(str, shown))
