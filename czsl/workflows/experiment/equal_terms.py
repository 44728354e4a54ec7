"""What the rows of one column search and how they are calibrated, so that a difference is one between methods."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

from czsl.hpo.planning import Tuning
from czsl.hpo.space_file import bundled_base
from czsl.methods.loader.method import Method
from czsl.methods.registry import METHODS
from czsl.training.recipe import Params, Value


def strongest_space(method: Method, fixed: Params) -> object:
    """Returns the space of a row that names none. None stands for the space that the method declares."""
    if method.load().search_space is not None:
        return None
    base = bundled_base(method)
    strongest = METHODS[base].strongest_space if base else None
    if strongest and strongest.applies_to(fixed):
        return strongest.name
    searchable = _defaults(method).keys() - {"seen_offset", *fixed}
    return None if searchable else {}


def searching_alike(tunings: Sequence[Tuning]) -> list[Tuning]:
    """Gives a variant and its base the same inherited hyperparameters to search. Otherwise the better space would win.

    A field that a row fixes stays fixed, and so does one to which the variant gives a default of its own.
    """
    alike = list(tunings)
    pairs = list(_variants_and_bases(tunings))
    for variant, base in reversed(pairs):  # so that the first variant's range stands
        own = alike[base]
        known = _defaults(tunings[base].method)
        inherited = {name: dimension for name, dimension in tunings[variant].space.items() if name in known}
        alike[base] = replace(own, space={**own.space, **inherited})
    for variant, base in pairs:
        own = alike[variant]
        unchanged = dict(_defaults(tunings[base].method).items() & _defaults(own.method).items())
        inherited = {name: dimension for name, dimension in alike[base].space.items() if name in unchanged}
        alike[variant] = replace(own, space={**inherited, **own.space})
    return [
        new if new.space == old.space else replace(new, space_name=f"{old.space_name}+shared")
        for old, new in zip(tunings, alike, strict=True)
    ]


def choose_their_offsets(defaults: Sequence[Value]) -> bool:
    """Whether rows that were given no `seen_offset` each choose between `past` and no offset.

    They do unless all have one default that is not `past`, as the papers' methods have 0. In `defaults`, None stands
    for an offset that a row's space searches.
    """
    return len(set(defaults)) > 1 or None in defaults or "past" in defaults


def _variants_and_bases(tunings: Sequence[Tuning]) -> Iterator[tuple[int, int]]:
    """Returns the positions of variants and their bases.

    Only a user's method is a variant: each bundled one has a space made for it.
    """
    for number, tuning in enumerate(tunings):
        if not tuning.method.bundled:
            bases = {_class_path(base) for base in tuning.method.load().__mro__[1:]}
            yield from (
                (number, other) for other, each in enumerate(tunings) if _class_path(each.method.load()) in bases
            )


def _class_path(learner: type) -> tuple[str, str]:
    return learner.__module__, learner.__qualname__


def _defaults(method: Method) -> dict[str, str]:
    return {field.name: repr(field.default) for field in fields(method.load().config_class)}
