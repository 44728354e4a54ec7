"""A search space as people write it: in a YAML file, or as the same dict in Python.

Each line gives a hyperparameter a range, a list of choices, or a fixed value. Two keys are special. `extends` names
another space, whose lines this space may replace. `datasets` has a section for each dataset, whose lines replace the
general lines of the same space. Values are parsed and checked by the method's config class.
"""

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
from czsl.methods.registry import bundled_name
from czsl.yaml_files import as_mapping, read_yaml

MAX_STEPS = 100_000
MAX_EXTENDS = 10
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

        If `given` is None, the method's own space is used.
        """
        if given is None:
            own = _own_space(method)
            if isinstance(own, Mapping):
                return cls(method.label, own)
            if own is not None:
                return cls.of(own, method)
            if not method.bundled:
                raise InputError(
                    f"{method.label} has no search space. Write one, and give it with `--space FILE`, or set the "
                    "class's `search_space`. To compare it untuned, set `search_space = {}`."
                )
        if isinstance(given, Mapping):
            return cls("custom", given)
        if not isinstance(given, str | Path | None):
            raise InputError(f"A search space is a dict, a file or a bundled name, not {given!r}.")
        path = space_path(str(given or method.name), method.name)
        return cls(path.stem, read_yaml(path), path)

    def read(self, config_class: type, dataset: str, datasets: Sequence[str]) -> tuple[Space, dict[str, Any]]:
        """Returns the searched and the fixed hyperparameters for a dataset.

        `datasets` are the other datasets that the space may name. Any further name is refused as misspelt.
        """
        entries: dict[str, Any] = {}
        for layer in self.layers():
            try:
                entries |= layer._entries(config_class, dataset, datasets)
            except InputError as error:
                raise InputError(f"{layer.path or 'The search space'}: {error.marked}") from error
        space = {name: entry for name, entry in entries.items() if isinstance(entry, Dimension)}
        fixed = {name: entry for name, entry in entries.items() if name not in space}
        return space, fixed

    def layers(self) -> list["WrittenSpace"]:
        """Returns the spaces that this space extends, the most basic first, and then this space."""
        layers = [self]
        base = self._section("extends")
        while base is not None:
            if len(layers) > MAX_EXTENDS:
                raise InputError(f"{self.path or 'The search space'} extends itself, or over {MAX_EXTENDS} others.")
            # A base is looked for beside the file that names it, or in the current folder if a dict names it.
            folder = layers[0].path.parent if layers[0].path else Path()
            path = folder / Path(str(base)).expanduser()
            if not path.is_file():
                path = space_path(str(base), method="")
            layers.insert(0, WrittenSpace(path.stem, read_yaml(path), path))
            base = layers[0]._section("extends")
        return layers

    def _section(self, name: str) -> Any:
        return next((value for key, value in self.document.items() if canonical(key) == name), None)

    def _entries(self, config_class: type, dataset: str, datasets: Sequence[str]) -> dict[str, Any]:
        """Parses this layer's lines for `dataset`. The sections of other datasets are parsed too, to report errors."""
        document = as_mapping(dict(self.document), "It")
        lines = {key: value for key, value in document.items() if canonical(key) not in ("datasets", "extends")}
        entries = _parse_entries(config_class, lines)
        known_datasets = dict.fromkeys([*datasets, dataset])
        sections = as_mapping(self._section("datasets") or {}, "datasets")
        for name, section in sections.items():
            section_lines = as_mapping(section or {}, f"datasets: {name}")
            section_entries = _parse_entries(config_class, section_lines)
            section_dataset = choose("dataset", name, known_datasets)
            if canonical(section_dataset) == canonical(dataset):
                entries.update(section_entries)
        return entries


def space_path(given: str, method: str) -> Path:
    """Returns the file `given`, or else the bundled space `METHOD-GIVEN` or `GIVEN`."""
    path = Path(given).expanduser()
    if path.is_file() and given != method:
        return path
    if len(path.parts) > 1 and path.parent.name != SPACES.name:
        raise InputError(f"There is no search space file {path}.")
    bundled = {file.stem: file for file in sorted(SPACES.glob("*.yaml"))}
    name = path.name.removesuffix(".yaml")
    return bundled.get(f"{method}-{name}") or bundled[choose("search space", name, bundled)]


def bundled_base(method: Method) -> str | None:
    """Returns the name of the nearest bundled method among the method's class and its base classes, if any."""
    for base in method.load().__mro__:
        name = bundled_name(base)
        if name:
            return name
    return None


def _own_space(method: Method) -> Mapping[str, Any] | str | None:
    """Returns the space that a method declares. A user's method that declares no space gets its bundled base's name."""
    declared = method.load().search_space
    if declared is None and not method.bundled:
        return bundled_base(method)
    return declared


def _parse_entries(config_class: type, entries: Mapping[str, Any]) -> dict[str, Any]:
    try:
        names = {given: fields.field_name(config_class, given) for given in entries}
        return {name: _parse_entry(config_class, name, entries[given]) for given, name in names.items()}
    except InputError as error:
        example = "lr: {low: 1e-4, high: 1e-2, log: true}, memory: {choices: [ring, reservoir]} or epochs: 5"
        raise InputError(f"{error.marked}\nA space has a line for each hyperparameter, as in {example}.") from error


def _parse_entry(config_class: type, name: str, entry: Any) -> Any:
    if isinstance(entry, BaseDistribution):
        whole_numbers = float not in fields.kinds(config_class, name)
        entry = _distribution_as_entry(entry, whole_numbers=whole_numbers)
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
    # YAML reads {low: 0,5} as the key `low` with the value 0, and the key 5 without a value.
    stray_numbers = [key for key, value in entry.items() if value is None and type(key) in (int, float)]
    if stray_numbers:
        raise InputError(f"{name} has a stray '{stray_numbers[0]}'. Write numbers with a decimal point and no commas.")
    valid = ("low", "high", "log", "step", "choices", "when")
    keys = {choose(f"key of {name}", key, valid): value for key, value in as_mapping(entry, name).items()}
    when = _parse_condition(config_class, name, keys.pop("when", {}))
    if set(keys) == {"choices"}:
        return replace(_parse_choices(config_class, name, keys["choices"]), when=when)
    if "choices" in keys or "low" not in keys or "high" not in keys:
        raise InputError(f"{name} needs either low and high, or choices.")
    return replace(_parse_range(config_class, name, keys), when=when)


def _distribution_as_entry(distribution: Any, *, whole_numbers: bool) -> dict[str, Any]:
    """Returns one of Optuna's distributions as a line of a space. A step of 1 is left out for whole numbers."""
    if isinstance(distribution, CategoricalDistribution) or distribution.single():
        return {"choices": getattr(distribution, "choices", None) or [distribution.low]}
    entry = {"low": distribution.low, "high": distribution.high, "log": distribution.log}
    step_is_implied = whole_numbers and distribution.step == 1
    if distribution.step and not step_is_implied:
        entry["step"] = distribution.step
    return entry


def _parse_condition(config_class: type, name: str, when: object) -> Condition:
    listed = {}
    for key, values in as_mapping(when, f"The 'when' of {name}").items():
        subject = fields.field_name(config_class, key)
        listed[subject] = values if isinstance(values, list | tuple) else [values]
    return {subject: _parse_choices(config_class, subject, values).choices for subject, values in listed.items()}


def _parse_choices(config_class: type, name: str, listed: object) -> Choices:
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f"The choices of {name} must be a list, such as [a, b].")
    parsed = [fields.parse(config_class, name, choice) for choice in listed]
    distinct = tuple(dict.fromkeys(parsed))
    return Choices(distinct)


def _parse_range(config_class: type, name: str, keys: Mapping[str, Any]) -> Range:
    low = fields.parse(config_class, name, keys["low"])
    high = fields.parse(config_class, name, keys["high"])
    if type(low) not in (int, float) or type(high) not in (int, float):
        raise InputError(f"{name} cannot range from {low} to {high}. List its values as {{choices: [...]}}.")
    if low >= high:
        raise InputError(f"The range of {name} must have low below high, not {low} and {high}.")
    options = fields.parse_all(Range, {key: keys[key] for key in ("log", "step") if key in keys})
    log = options.get("log", False)
    step = options.get("step")
    if log and (low <= 0 or step is not None):
        raise InputError(f"The log range of {name} must start above 0, and cannot have a step.")
    if step is not None:
        number_type = type(low)
        is_usable = step > 0 and step == number_type(step)  # a range of integers needs an integer step
        steps = (high - low) / step if is_usable else 0
        if not (1 <= round(steps) <= MAX_STEPS and math.isclose(steps, round(steps))):
            raise InputError(f"The step of {name} must lead from {low} to {high} in up to {MAX_STEPS:,} equal steps.")
        step = number_type(step)
    return Range(low, high, log=log, step=step)
