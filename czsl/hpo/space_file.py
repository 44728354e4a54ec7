"""A search space as people write it: in a YAML file, or as the same dict in Python."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution

from czsl import fields
from czsl.errors import InputError, canonical, choose
from czsl.hpo.space import Choices, Condition, Dimension, Range, Space
from czsl.methods.loader.method import Method
from czsl.methods.registry import METHODS
from czsl.yaml_files import as_mapping, read_yaml

MAX_STEPS, MAX_EXTENDS = 100_000, 10
_PACKAGE = Path(__file__).parents[1]
SPACES = _PACKAGE / "search_spaces" if (_PACKAGE / "search_spaces").is_dir() else _PACKAGE.parent / "search_spaces"


@dataclass(frozen=True)
class WrittenSpace:
    name: str
    document: Mapping[str, Any]
    path: Path | None = None

    @classmethod
    def of(cls, given: object, method: Method) -> "WrittenSpace":
        """Finds a space from a dict, a file, a bundled name, or a suffix such as `wide`.

        None means the method's own.
        """
        if given is None and (own := _own_space(method)) is not None:
            return cls(method.label, own) if isinstance(own, Mapping) else cls.of(own, method)
        if given is None and not method.bundled:
            raise InputError(
                f"{method.label} has no search space. Write one, and give it with --space FILE, or set the class's "
                "`search_space`. To compare it untuned, set `search_space = {}`."
            )
        if isinstance(given, Mapping):
            return cls("custom", given)
        if not isinstance(given, str | Path | None):
            raise InputError(f"A search space is a dict, a file or a bundled name, not {given!r}.")
        path = space_path(str(given or method.name), method.name)
        return cls(path.stem, read_yaml(path), path)

    def read(self, config_class: type, dataset: str, datasets: Sequence[str]) -> tuple[Space, dict[str, Any]]:
        """Returns the searched and the fixed hyperparameters for a dataset.

        `datasets` helps to catch misspelt names.
        """
        entries: dict[str, Any] = {}
        for layer in self.layers():
            try:
                entries |= layer._entries(config_class, dataset, datasets)
            except InputError as error:
                raise InputError(f"{layer.path or 'The search space'}: {error}") from error
        space = {name: entry for name, entry in entries.items() if isinstance(entry, Dimension)}
        return space, {name: entry for name, entry in entries.items() if name not in space}

    def layers(self) -> list["WrittenSpace"]:
        """The spaces that it extends, the most basic first, and then itself."""
        layers = [self]
        while (base := layers[0]._section("extends")) is not None:
            if len(layers) > MAX_EXTENDS:
                raise InputError(f"{self.path or 'The search space'} extends itself, or over {MAX_EXTENDS} others.")
            beside = (layers[0].path or Path("here")).parent / Path(str(base)).expanduser()
            path = beside if beside.is_file() else space_path(str(base), "")
            layers.insert(0, WrittenSpace(path.stem, read_yaml(path), path))
        return layers

    def _section(self, name: str) -> Any:
        return next((value for key, value in self.document.items() if canonical(key) == name), None)

    def _entries(self, config_class: type, dataset: str, datasets: Sequence[str]) -> dict[str, Any]:
        lines = as_mapping(dict(self.document), "It")
        lines = {key: value for key, value in lines.items() if canonical(key) not in ("datasets", "extends")}
        entries = _parse_entries(config_class, lines)
        for name, section in as_mapping(self._section("datasets") or {}, "datasets").items():
            parsed = _parse_entries(config_class, as_mapping(section or {}, f"datasets: {name}"))
            if canonical(choose("dataset", name, dict.fromkeys([*datasets, dataset]))) == canonical(dataset):
                entries.update(parsed)
        return entries


def space_path(given: str, method: str) -> Path:
    if (path := Path(given).expanduser()).is_file() and given != method:
        return path
    if len(path.parts) > 1 and path.parent.name != SPACES.name:
        raise InputError(f"There is no search space file {path}.")
    bundled = {file.stem: file for file in sorted(SPACES.glob("*.yaml"))}
    name = path.name.removesuffix(".yaml")
    return bundled.get(f"{method}-{name}") or bundled[choose("search space", name, bundled)]


def bundled_base(method: Method) -> str | None:
    """Returns the bundled method that this method is, or is a variant of."""
    names = {home: name for name, home in METHODS.items()}
    bases = (names.get(f"{base.__module__}:{base.__name__}") for base in method.load().__mro__)
    return next(filter(None, bases), None)


def _own_space(method: Method) -> Mapping[str, Any] | str | None:
    """Returns the space that a method declares. A variant that declares none has its bundled base's."""
    declared = method.load().search_space
    return declared if method.bundled or declared is not None else bundled_base(method)


def _parse_entries(config_class: type, entries: Mapping[str, Any]) -> dict[str, Any]:
    try:
        names = {given: fields.field_name(config_class, given) for given in entries}
        return {name: _parse_entry(config_class, name, entries[given]) for given, name in names.items()}
    except InputError as error:
        example = "lr: {low: 1e-4, high: 1e-2, log: true}, memory: {choices: [ring, reservoir]} or epochs: 5"
        raise InputError(f"{error}\nA space has a line for each hyperparameter, as in {example}.") from error


def _parse_entry(config_class: type, name: str, entry: Any) -> Any:
    if isinstance(entry, BaseDistribution):
        entry = _written(entry, whole=float not in fields.kinds(config_class, name))
    if fields.sequence_type(config_class, name):
        if isinstance(entry, dict):
            raise InputError(f"{name} holds a list, which can be fixed, or varied by `czsl.sweep`, but not searched.")
        return fields.parse(config_class, name, entry)
    if isinstance(entry, list | tuple):
        entry = list(entry)
        choices = _parse_choices(config_class, name, entry)
        if len(entry) == 2 and all(type(choice) in (int, float) for choice in choices.choices):
            raise InputError(
                f"{name}: {entry} could be a range or two choices. "
                f"Write {{low: {entry[0]}, high: {entry[1]}}} or {{choices: {entry}}}."
            )
        return choices
    if not isinstance(entry, dict):
        return fields.parse(config_class, name, entry)
    if numbers := [key for key, value in entry.items() if value is None and type(key) in (int, float)]:
        raise InputError(f"{name} has a stray '{numbers[0]}'. Write numbers with a decimal point and no commas.")
    valid = ("low", "high", "log", "step", "choices", "when")
    keys = {choose(f"key of {name}", key, valid): value for key, value in as_mapping(entry, name).items()}
    when = _parse_condition(config_class, name, keys.pop("when", {}))
    if set(keys) == {"choices"}:
        return replace(_parse_choices(config_class, name, keys["choices"]), when=when)
    if "choices" in keys or not {"low", "high"} <= set(keys):
        raise InputError(f"{name} needs either low and high, or choices.")
    return replace(_parse_range(config_class, name, keys), when=when)


def _written(distribution: Any, whole: bool) -> dict[str, Any]:
    """Returns one of Optuna's distributions as a line of a space. Whole numbers need no step of 1."""
    if isinstance(distribution, CategoricalDistribution) or distribution.single():
        return {"choices": getattr(distribution, "choices", None) or [distribution.low]}
    stepped = {"step": distribution.step} if distribution.step and not (whole and distribution.step == 1) else {}
    return {"low": distribution.low, "high": distribution.high, "log": distribution.log, **stepped}


def _parse_condition(config_class: type, name: str, when: object) -> Condition:
    given = as_mapping(when, f"The 'when' of {name}")
    listed = {
        fields.field_name(config_class, key): x if isinstance(x, list | tuple) else [x] for key, x in given.items()
    }
    return {subject: _parse_choices(config_class, subject, values).choices for subject, values in listed.items()}


def _parse_choices(config_class: type, name: str, listed: object) -> Choices:
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"The choices of {name} must be a list, such as [a, b].")
    return Choices(tuple(dict.fromkeys(fields.parse(config_class, name, choice) for choice in listed)))


def _parse_range(config_class: type, name: str, keys: Mapping[str, Any]) -> Range:
    low, high = (fields.parse(config_class, name, keys[end]) for end in ("low", "high"))
    if not {type(low), type(high)} <= {int, float}:
        raise InputError(f"{name} cannot range from {low} to {high}. List its values as {{choices: [...]}}.")
    if low >= high:
        raise InputError(f"The range of {name} must have low below high, not {low} and {high}.")
    options = fields.parse_all(Range, {key: keys[key] for key in ("log", "step") if key in keys})
    log, step = options.get("log", False), options.get("step")
    if log and (low <= 0 or step is not None):
        raise InputError(f"The log range of {name} must start above 0, and cannot have a step.")
    if step is not None:
        steps = (high - low) / step if step > 0 and step == type(low)(step) else 0
        if not (1 <= round(steps) <= MAX_STEPS and math.isclose(steps, round(steps))):
            raise InputError(f"The step of {name} must lead from {low} to {high} in up to {MAX_STEPS:,} equal steps.")
    return Range(low, high, log, step and type(low)(step))
