"""The keywords of each public call, for type checkers. `python -m scripts.keywords` writes this file."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, Union

if TYPE_CHECKING:
    from optuna.pruners import BasePruner
    from optuna.samplers import BaseSampler

    from czsl.data.dataset import Dataset
    from czsl.methods.learner import Learner


class StudyLike(Protocol):
    @property
    def folder(self) -> Path: ...


PathLike = str | os.PathLike[str]
DatasetLike = Union[PathLike, "Dataset"]
MethodLike = Union[str, type["Learner[Any]"]]  # noqa: UP007
MetricLike = str | Callable[[Any], float]
Sampler = Union[Literal["tpe", "gp", "random", "grid"], "BaseSampler"]
Pruner = Union[Literal["none", "asha"], "BasePruner"]


class _DataOptions(TypedDict, total=False):
    data_root: PathLike | None
    features: str | None
    attributes: str | None


class _Protocol(TypedDict, total=False):
    setting: Literal["static", "dynamic", "offline"] | None
    tasks: int | Sequence[int] | None
    classes: int | None
    split: Literal["stratified", "reference", "given"] | None
    split_seed: int | None
    order_seed: int | None
    select_on: Literal["stream", "prefix", "next-task"] | None
    class_order: PathLike | Sequence[str] | Sequence[int] | None
    roles_seed: int | None
    scale: Literal["none", "standard"] | None
    shots: int | None
    validation_seed: int | None


class _Datasets(TypedDict, total=False):
    dataset: DatasetLike | Sequence[DatasetLike] | None


class _Methods(TypedDict, total=False):
    method: MethodLike | Sequence[MethodLike | Mapping[str, Any]] | None


class _RunOptions(TypedDict, total=False):
    seed: int | None
    quick: bool | None
    skip_last_task: bool | None
    folds: int | None


class _FixedOptions(TypedDict, total=False):
    set: Mapping[str, Any] | None
    precision: Literal["float32", "bf16"] | None


class _SpaceOptions(TypedDict, total=False):
    space: PathLike | Mapping[str, Any] | None


class _Objective(TypedDict, total=False):
    objective: Literal["mHA", "mUA", "mSA", "top1", "mAUC", "lastH"] | None
    pareto: bool | None


class _Output(TypedDict, total=False):
    out: PathLike | None


class _Budget(TypedDict, total=False):
    time_budget: float | str | None
    trials: int | None
    sampler: Sampler | None
    pruner: Pruner | None
    asha: bool | None


class _SearchOptions(TypedDict, total=False):
    name: str | None
    start_from: PathLike | StudyLike | Sequence[PathLike | StudyLike] | None
    confirm: bool | None


class _MetricOptions(TypedDict, total=False):
    metrics: Sequence[MetricLike] | None


class _ConfirmOptions(TypedDict, total=False):
    top: int | None
    seeds: int | None
    test_seeds: int | None


class _Reuse(TypedDict, total=False):
    harmless_edit: bool | None


class _Tracking(TypedDict, total=False):
    tag: Mapping[str, Any] | None
    mlflow_experiment: str | None
    no_mlflow: bool | None


class _ResourceOptions(TypedDict, total=False):
    device: Literal["auto", "cpu", "cuda"] | None
    in_process: bool | None
    cpus_per_trial: float | None
    gpus_per_trial: float | None
    max_concurrent: int | None
    cpus: int | None
    gpus: int | None
    address: str | None
    wait_for_nodes: float | str | None
    checkpoints: PathLike | None
    checkpoint_every: float | str | None
    trial_timeout: float | str | None
    include: Sequence[PathLike] | None


class _Verbosity(TypedDict, total=False):
    quiet: bool | None


class _TrainOptions(TypedDict, total=False):
    config: PathLike | Mapping[str, Any] | None
    on: Literal["val", "test"] | None
    save: PathLike | None
    register: bool | None
    diagnostics: bool | None
    rerun: bool | None
    name: str | None


class _DeviceOptions(TypedDict, total=False):
    device: Literal["auto", "cpu", "cuda"] | None


class _Threads(TypedDict, total=False):
    cpus_per_trial: float | None


class _Sharing(TypedDict, total=False):
    include: Sequence[PathLike] | None
    with_training_rows: bool | None


class _Overwrite(TypedDict, total=False):
    force: bool | None


class _Tags(TypedDict, total=False):
    tag: Mapping[str, Any] | None


class _ExperimentOptions(TypedDict, total=False):
    trials: int | None
    pruner: Literal["none", "asha"] | None
    seeds: int | None
    orders: int | None
    draw_roles: bool | None
    on: Literal["val", "test"] | None
    objective: (
        Literal["mHA", "mUA", "mSA", "top1", "mAUC", "lastH", "BWT", "forgetting", "BWT_seen", "forgetting_seen"] | None
    )
    margin: float | None


class _TimeBudget(TypedDict, total=False):
    time_budget: float | str | None


class _ComparisonOptions(TypedDict, total=False):
    asha: bool | None
    against: str | None
    tune_on: DatasetLike | None
    name: str | None


class _SweepOptions(TypedDict, total=False):
    vary: Mapping[str, Iterable[Any]] | None
    one_at_a_time: bool | None
    config: PathLike | Mapping[str, Any] | None


class _TextOptions(TypedDict, total=False):
    descriptions: PathLike | None
    text_model: str | None
    prompts: Sequence[str] | None
    one_space: bool | None


class _EncodingOptions(TypedDict, total=False):
    encoding: str | None


class _ClassOptions(TypedDict, total=False):
    descriptions: PathLike | None
    text_model: str | None
    prompts: Sequence[str] | None
    one_space: bool | None
    attributes: PathLike | None
    roles: PathLike | None
    seed: int | None
    test_share: float | None
    scale: Literal["standard", "none"] | None


class _TableOptions(TypedDict, total=False):
    encoding: str | None
    decimal: Literal[",", "."] | None
    label_column: str | None
    split_column: str | None
    header: Sequence[str] | None
    name_column: str | None
    drop: Sequence[str] | None
    keep: Sequence[str] | None
    classes_in: Literal["rows", "columns"] | None
    class_names: PathLike | None
    features_array: str | None
    labels_array: str | None
    attributes_array: str | None


class _ModelInput(TypedDict, total=False):
    features: PathLike | None
    labels: PathLike | None
    images: PathLike | None
    attributes: PathLike | None
    classes: Sequence[str] | None
    white_level: float | None


class _LearnOptions(TypedDict, total=False):
    features: PathLike | None
    labels: PathLike | None
    images: PathLike | None
    attributes: PathLike | None
    classes: Sequence[str] | None
    white_level: float | None
    to: PathLike | None


class _PredictOptions(TypedDict, total=False):
    features: PathLike | None
    labels: PathLike | None
    images: PathLike | None
    attributes: PathLike | None
    classes: Sequence[str] | None
    white_level: float | None
    top: int | None
    to: PathLike | None


class _DoctorOptions(TypedDict, total=False):
    device: Literal["auto", "cpu", "cuda"] | None
    address: str | None


class DataKeywords(_DataOptions, total=False):
    pass


class SplitKeywords(_DataOptions, _Protocol, total=False):
    pass


class FilterKeywords(
    _Datasets, _Methods, _DataOptions, _Protocol, _RunOptions, _FixedOptions, _SpaceOptions, _Objective, total=False
):
    pass


class SearchKeywords(
    _DataOptions,
    _Protocol,
    _RunOptions,
    _FixedOptions,
    _SpaceOptions,
    _Objective,
    _Output,
    _Budget,
    _SearchOptions,
    _MetricOptions,
    _ConfirmOptions,
    _Reuse,
    _Tracking,
    _ResourceOptions,
    _Verbosity,
    total=False,
):
    pass


class ConfirmKeywords(_ConfirmOptions, _Reuse, _Tracking, _ResourceOptions, _Verbosity, total=False):
    pass


class TrainKeywords(
    _TrainOptions,
    _DataOptions,
    _Protocol,
    _RunOptions,
    _FixedOptions,
    _MetricOptions,
    _DeviceOptions,
    _Threads,
    _Sharing,
    _Reuse,
    _Overwrite,
    _Output,
    _Tags,
    _Verbosity,
    total=False,
):
    pass


class ExperimentKeywords(
    _DataOptions,
    _Protocol,
    _RunOptions,
    _FixedOptions,
    _ExperimentOptions,
    _TimeBudget,
    _ComparisonOptions,
    _MetricOptions,
    _Output,
    _Reuse,
    _Tracking,
    _ResourceOptions,
    _Verbosity,
    total=False,
):
    pass


class CompareKeywords(
    _Methods,
    _SpaceOptions,
    _DataOptions,
    _Protocol,
    _RunOptions,
    _FixedOptions,
    _ExperimentOptions,
    _TimeBudget,
    _ComparisonOptions,
    _MetricOptions,
    _Output,
    _Reuse,
    _Tracking,
    _ResourceOptions,
    _Verbosity,
    total=False,
):
    pass


class SweepKeywords(
    _SweepOptions,
    _DataOptions,
    _Protocol,
    _RunOptions,
    _FixedOptions,
    _ExperimentOptions,
    _TimeBudget,
    _ComparisonOptions,
    _MetricOptions,
    _Output,
    _Reuse,
    _Tracking,
    _ResourceOptions,
    _Verbosity,
    total=False,
):
    pass


class CommandKeywords(
    _Methods,
    _SpaceOptions,
    _Datasets,
    _DataOptions,
    _Protocol,
    _RunOptions,
    _FixedOptions,
    _ExperimentOptions,
    _TimeBudget,
    _ComparisonOptions,
    _MetricOptions,
    _Output,
    _Reuse,
    _Tracking,
    _ResourceOptions,
    _Verbosity,
    _SweepOptions,
    total=False,
):
    pareto: bool | None
    sampler: Sampler | None
    start_from: PathLike | StudyLike | Sequence[PathLike | StudyLike] | None
    confirm: bool | None
    top: int | None
    test_seeds: int | None


class DescribeKeywords(_TextOptions, _EncodingOptions, _DataOptions, total=False):
    pass


class ImportKeywords(_ClassOptions, _TableOptions, _Overwrite, total=False):
    pass


class EvaluateKeywords(_ModelInput, _TableOptions, total=False):
    pass


class LearnKeywords(_LearnOptions, _TableOptions, _Overwrite, total=False):
    pass


class PredictKeywords(_PredictOptions, _TableOptions, _Overwrite, total=False):
    pass


class RegisterKeywords(_Output, _Tags, _Sharing, total=False):
    pass


class DoctorKeywords(_DoctorOptions, _Output, total=False):
    pass
