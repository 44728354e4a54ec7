"""The option classes that each public call takes, and their keywords as a type checker sees them.

A test holds each TypedDict equal to its option classes.
"""

import os
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union

from czsl import options as o
from czsl.protocol.settings import Protocol

if TYPE_CHECKING:
    from optuna.pruners import BasePruner
    from optuna.samplers import BaseSampler

    from czsl.data.dataset import Dataset
    from czsl.methods.learner import Learner


class StudyLike(typing.Protocol):
    @property
    def folder(self) -> Path: ...


PathLike = str | os.PathLike[str]
DatasetLike = Union[PathLike, "Dataset"]
MethodLike = Union[str, type["Learner[Any]"]]  # noqa: UP007
FileOrDict = PathLike | Mapping[str, Any]
Duration = float | str
MetricLike = str | Callable[[Any], float]

RUN = o.DataOptions, Protocol, o.RunOptions, o.FixedOptions
SESSION = o.Reuse, o.Tracking, o.ResourceOptions, o.Verbosity
FILTERS = o.Datasets, o.Methods, *RUN, o.SpaceOptions, o.Objective, o.StudyChoice
SEARCH = *FILTERS[:-1], o.Output, o.Budget, o.SearchOptions, o.DryRun, o.MetricOptions, o.ConfirmOptions, *SESSION
CONFIRM = o.ConfirmOptions, *SESSION
TRAIN = (
    o.TrainOptions,
    *RUN,
    o.MetricOptions,
    o.DeviceOptions,
    o.Threads,
    o.Sharing,
    o.Reuse,
    o.Overwrite,
    o.Output,
    o.Tags,
    o.Verbosity,
)
EXPERIMENT = (
    o.Datasets,
    *RUN,
    o.ExperimentOptions,
    o.TimeBudget,
    o.ComparisonOptions,
    o.DryRun,
    o.MetricOptions,
    o.Output,
    *SESSION,
)
COMPARE = o.Methods, o.SpaceOptions, *EXPERIMENT
SWEEP = o.Methods, o.SweepOptions, *EXPERIMENT
IMPORT = o.ClassOptions, o.TableOptions, o.Overwrite
DESCRIBE = o.TextOptions, o.EncodingOptions, o.DataOptions
PREDICT = o.PredictOptions, o.TableOptions, o.Overwrite
LEARN = o.LearnOptions, o.TableOptions, o.Overwrite
EVALUATE = o.ModelInput, o.TableOptions
REGISTER = o.Output, o.Tags, o.Sharing
SPLIT = o.DataOptions, Protocol
DOCTOR = o.DoctorOptions, o.Output


class DataKeywords(TypedDict, total=False):
    data_root: PathLike | None
    features: str | None
    attributes: str | None


class ProtocolKeywords(DataKeywords, total=False):
    setting: Literal["static", "dynamic", "offline"]
    tasks: int | Sequence[int] | None
    classes: int | None
    split: Literal["stratified", "reference", "given"]
    split_seed: int
    order_seed: int | None
    select_on: Literal["stream", "prefix", "next-task"]
    class_order: PathLike | Sequence[str] | Sequence[int] | None
    roles_seed: int | None
    scale: Literal["none", "standard"]
    shots: int | None
    validation_seed: int | None


class RunKeywords(ProtocolKeywords, total=False):
    seed: int | None
    quick: bool
    skip_last_task: bool
    folds: int
    set: Mapping[str, Any] | None
    precision: Literal["float32", "bf16"] | None


class SessionKeywords(TypedDict, total=False):
    harmless_edit: bool
    tag: Mapping[str, Any]
    mlflow_experiment: str | None
    no_mlflow: bool
    device: Literal["auto", "cpu", "cuda"]
    in_process: bool
    cpus_per_trial: float
    gpus_per_trial: float | None
    max_concurrent: int | None
    cpus: int | None
    gpus: int | None
    address: str | None
    wait_for_nodes: Duration
    checkpoints: PathLike | None
    checkpoint_every: Duration
    trial_timeout: Duration
    include: Sequence[PathLike]
    quiet: bool


class StudyKeywords(RunKeywords, total=False):
    space: FileOrDict | None
    objective: o.Searchable
    pareto: bool


class FilterKeywords(StudyKeywords, total=False):
    dataset: DatasetLike | Sequence[DatasetLike]
    method: MethodLike | Sequence[MethodLike]


class ConfirmKeywords(SessionKeywords, total=False):
    top: int
    seeds: int
    test_seeds: int


class SearchKeywords(StudyKeywords, ConfirmKeywords, total=False):
    out: PathLike
    trials: int | None
    time_budget: Duration
    sampler: Union[Literal["tpe", "gp", "random", "grid"], "BaseSampler"]
    pruner: Union[Literal["none", "asha"], "BasePruner"]
    asha: bool
    name: str | None
    start_from: PathLike | StudyLike | Sequence[PathLike | StudyLike]
    confirm: bool
    metrics: Sequence[MetricLike]


class TrainKeywords(RunKeywords, total=False):
    config: FileOrDict | None
    on: Literal["val", "test"]
    save: PathLike | None
    register: bool
    include: Sequence[PathLike]
    with_training_rows: bool
    cpus_per_trial: float | None
    tag: Mapping[str, Any]
    diagnostics: bool
    rerun: bool
    metrics: Sequence[MetricLike]
    name: str | None
    device: Literal["auto", "cpu", "cuda"]
    harmless_edit: bool
    force: bool
    out: PathLike
    quiet: bool


class ExperimentKeywords(RunKeywords, SessionKeywords, total=False):
    trials: int | None
    pruner: Literal["none", "asha"]
    time_budget: Duration
    seeds: int | None
    orders: int
    draw_roles: bool
    asha: bool
    on: Literal["val", "test"]
    objective: o.Judged
    margin: float | None
    against: str | None
    tune_on: DatasetLike | None
    name: str | None
    metrics: Sequence[MetricLike]
    out: PathLike


class CompareKeywords(ExperimentKeywords, total=False):
    method: Sequence[MethodLike | Mapping[str, Any]]
    space: FileOrDict | None


class SweepKeywords(ExperimentKeywords, total=False):
    vary: typing.Required[Mapping[str, Iterable[Any]]]
    one_at_a_time: bool
    config: FileOrDict | None


class LaunchKeywords(ExperimentKeywords, total=False):
    """The keywords of all four commands, with files and names in place of objects."""

    file: PathLike
    dataset: PathLike | Sequence[PathLike]
    method: str | Sequence[str]
    space: PathLike
    vary: Mapping[str, Sequence[Any]]
    one_at_a_time: bool
    config: PathLike
    pareto: bool
    sampler: Literal["tpe", "gp", "random", "grid"]
    start_from: PathLike | Sequence[PathLike]
    confirm: bool
    top: int
    test_seeds: int


class DescribeKeywords(DataKeywords, total=False):
    descriptions: PathLike | None
    text_model: str | None
    prompts: Sequence[str]
    one_space: bool
    encoding: str | None


class TableKeywords(TypedDict, total=False):
    encoding: str | None
    decimal: Literal[",", "."] | None
    label_column: str | None
    split_column: str | None
    header: Sequence[str]
    name_column: str | None
    drop: Sequence[str]
    keep: Sequence[str]
    classes_in: Literal["rows", "columns"] | None
    class_names: PathLike | None
    features_array: str | None
    labels_array: str | None
    attributes_array: str | None
    attributes: PathLike | None


class ImportKeywords(TableKeywords, total=False):
    descriptions: PathLike | None
    text_model: str | None
    prompts: Sequence[str]
    one_space: bool
    roles: PathLike | None
    seed: int
    test_share: float | None
    scale: Literal["standard", "none"] | None
    force: bool


class EvaluateKeywords(TableKeywords, total=False):
    features: PathLike | None
    labels: PathLike | None
    images: PathLike | None
    classes: Sequence[str]


class LearnKeywords(EvaluateKeywords, total=False):
    to: PathLike | None
    force: bool


class PredictKeywords(LearnKeywords, total=False):
    top: int | None


class RegisterKeywords(TypedDict, total=False):
    out: PathLike
    tag: Mapping[str, Any]
    include: Sequence[PathLike]
    with_training_rows: bool


class DoctorKeywords(TypedDict, total=False):
    device: Literal["auto", "cpu", "cuda"]
    address: str | None
    out: PathLike
