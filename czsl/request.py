"""What each public call asks for.

A request is a frozen dataclass whose fields are groups of options from `options.py`, or other requests. A public
function parses its keywords into its request once, and the code below it reads typed fields. The same request class
gives the command its flags, the docstring its list of options, and `api/keywords.py` its types.

Nothing heavy is imported here, so that `--help` is instant.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, get_args, get_origin

from czsl import fields
from czsl import options as o
from czsl.errors import InputError, choose
from czsl.protocol.settings import Protocol

Group = TypeVar("Group")


class OnlyGiven(dict[str, Any], Generic[Group]):
    """Only those options of a group that the user gave. The others come from a dataset, a file or an earlier call."""


@dataclass(frozen=True)
class Request:
    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Checks a call's keywords, and returns its request. A keyword that is None counts as not given."""
        return cls._built(cls.parsed(keywords))

    @classmethod
    def parsed(cls, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the keywords that were given, each converted to its option's type."""
        groups = {name: group for group in cls.groups() for name in fields.names(group)}
        parsed = {}
        for name, value in keywords.items():
            if name not in groups:
                raise InputError(f"Write the keyword '{name}' as {choose('keyword', name, groups)}.")
            if value is not None:
                parsed[name] = fields.parse_keyword(groups[name], name, value)
        return parsed

    @classmethod
    def groups(cls) -> list[type]:
        """Returns the groups of options that the request holds, in the order of its help."""
        groups: list[type] = []
        for kind in fields.type_hints(cls).values():
            if get_origin(kind) is OnlyGiven:
                groups += get_args(kind)
            elif issubclass(kind, Request):
                groups += kind.groups()
            else:
                groups.append(kind)
        return groups

    @classmethod
    def _built(cls, parsed: Mapping[str, Any]) -> Self:
        def given(group: type) -> dict[str, Any]:
            return {name: parsed[name] for name in fields.names(group) if name in parsed}

        parts: dict[str, Any] = {}
        for name, kind in fields.type_hints(cls).items():
            if get_origin(kind) is OnlyGiven:
                parts[name] = OnlyGiven(given(get_args(kind)[0]))
            elif issubclass(kind, Request):
                parts[name] = kind._built(parsed)
            else:
                parts[name] = kind(**given(kind))
        return cls(**parts)


@dataclass(frozen=True)
class DataRequest(Request):
    data: o.DataOptions


@dataclass(frozen=True)
class SplitRequest(DataRequest):
    protocol: OnlyGiven[Protocol]


@dataclass(frozen=True)
class RunRequest(SplitRequest):
    """What decides a run, besides its dataset and its method."""

    options: OnlyGiven[o.RunOptions]
    fixed: o.FixedOptions


@dataclass(frozen=True)
class SessionRequest(Request):
    """Where runs are trained, and where they are recorded."""

    reuse: o.Reuse
    tracking: OnlyGiven[o.Tracking]
    resources: OnlyGiven[o.ResourceOptions]
    verbosity: o.Verbosity


@dataclass(frozen=True)
class SearchRequest(Request):
    datasets: o.Datasets
    methods: OnlyGiven[o.Methods]
    run: RunRequest
    space: o.SpaceOptions
    objective: OnlyGiven[o.Objective]
    output: o.Output
    budget: o.Budget
    search: o.SearchOptions
    dry_run: o.DryRun
    metrics: o.MetricOptions
    confirmation: OnlyGiven[o.ConfirmOptions]
    session: SessionRequest


@dataclass(frozen=True)
class ConfirmRequest(Request):
    confirmation: o.ConfirmOptions
    session: SessionRequest


@dataclass(frozen=True)
class FilterRequest(Request):
    """Chooses stored studies. It takes the options of a search, so that a search's command can be repeated."""

    datasets: o.Datasets
    methods: o.Methods
    run: RunRequest
    space: o.SpaceOptions
    objective: o.Objective
    study: o.StudyChoice


@dataclass(frozen=True)
class TrainRequest(Request):
    subject: o.DatasetAndMethod
    train: o.TrainOptions
    run: RunRequest
    metrics: o.MetricOptions
    device: o.DeviceOptions
    threads: o.Threads
    sharing: o.Sharing
    reuse: o.Reuse
    overwrite: o.Overwrite
    output: o.Output
    tags: o.Tags
    verbosity: o.Verbosity


@dataclass(frozen=True)
class ExperimentRequest(Request):
    datasets: o.Datasets
    run: RunRequest
    options: OnlyGiven[o.ExperimentOptions]
    time: o.TimeBudget
    comparison: o.ComparisonOptions
    dry_run: o.DryRun
    metrics: o.MetricOptions
    output: o.Output
    session: SessionRequest


@dataclass(frozen=True)
class CompareRequest(Request):
    methods: o.Methods
    space: o.SpaceOptions
    experiment: ExperimentRequest


@dataclass(frozen=True)
class SweepRequest(Request):
    methods: o.Methods
    sweep: o.SweepOptions
    experiment: ExperimentRequest


@dataclass(frozen=True)
class CheckRequest(Request):
    fixed: o.FixedOptions
    options: o.RunOptions
    device: o.DeviceOptions


@dataclass(frozen=True)
class ImportRequest(Request):
    classes: OnlyGiven[o.ClassOptions]
    table: OnlyGiven[o.TableOptions]
    overwrite: o.Overwrite


@dataclass(frozen=True)
class DescribeRequest(Request):
    texts: o.TextOptions
    encoding: o.EncodingOptions
    data: o.DataOptions


@dataclass(frozen=True)
class PredictRequest(Request):
    files: o.PredictOptions
    table: OnlyGiven[o.TableOptions]
    overwrite: o.Overwrite


@dataclass(frozen=True)
class LearnRequest(Request):
    files: o.LearnOptions
    table: OnlyGiven[o.TableOptions]
    overwrite: o.Overwrite


@dataclass(frozen=True)
class EvaluateRequest(Request):
    files: o.ModelInput
    table: OnlyGiven[o.TableOptions]


@dataclass(frozen=True)
class RegisterRequest(Request):
    output: o.Output
    tags: o.Tags
    sharing: o.Sharing


@dataclass(frozen=True)
class DoctorRequest(Request):
    where: OnlyGiven[o.DoctorOptions]
    output: o.Output
