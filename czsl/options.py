"""Each option's type, default, limits and help. Flags and the docstrings of public functions are made from these.

Nothing heavy is imported here, so that `--help` is instant.
"""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from czsl.errors import InputError, canonical
from czsl.fields import OptunaObject, Seconds, option

MAX_SEED = 2**32 - 1
MAX_TRIALS = 100_000
TRIALS = 40
QUICK_TRIALS = 10
# The trials of each repeat's search. Five repeats then cost what one `czsl search` does.
REPEAT_TRIALS = 8
QUICK_REPEAT_TRIALS = 2
ADVISED_REPEATS = 5
DEFAULT_BACKBONE = "microsoft/resnet-101"
Searchable = Literal["mHA", "mUA", "mSA", "top1", "mAUC", "lastH"]
Judged = Literal[Searchable, "BWT", "forgetting", "BWT_seen", "forgetting_seen"]

_DATASET = "sun, cub, awa1, awa2, apy, demo, or a folder"
_METHOD = "icgzsl (default), another bundled method, path/to/file.py:Class or module:Class"
_NAME = "A name for it, which serves wherever its id does"


@dataclass(frozen=True)
class Datasets:
    dataset: list[Any] = option([], f"{_DATASET}; or several", metavar="NAME")


@dataclass(frozen=True)
class Methods:
    method: list[Any] = option([], f"{_METHOD}; or several", metavar="NAME")


@dataclass(frozen=True)
class DataOptions:
    data_root: Path | None = option(None, "The folder that holds the datasets. Default: $CZSL_DATA, or the cache")
    features: str | None = option(None, "The feature file. Default: res101, or the only one", metavar="NAME")
    attributes: str | None = option(
        None, "The class descriptions, NAME_splits.mat, or A+B for both. Default: att", metavar="NAME"
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a run takes besides its method, data and protocol. All are stored in its config, and enter its id."""

    seed: int = option(0, "Seeds the learner and the sampler", low=0, high=MAX_SEED, metavar="N")
    quick: bool = option(False, "The method's reduced budget, recorded as such", mark="quick")
    skip_last_task: bool = option(
        False, "Static mHA does not need it. mSA and BWT are then null", mark="last task skipped"
    )
    folds: int = option(1, "Validate on K folds, at K times the cost", low=1, high=10, metavar="K", mark="{} folds")

    def changed_options(self) -> dict[str, Any]:
        """Returns the options that are not at their defaults. Only they enter an id, so a new option changes no id."""
        defaults = vars(RunOptions())
        return {name: getattr(self, name) for name in defaults if getattr(self, name) != defaults[name]}

    def option_marks(self) -> list[str]:
        marks = {field.name: field.metadata["mark"] for field in dataclasses.fields(RunOptions)}
        return [marks[name].format(value) for name, value in self.changed_options().items() if marks[name]]


@dataclass(frozen=True)
class FixedOptions:
    set: dict[str, Any] = option({}, "Fixes a hyperparameter, which takes it out of the search", metavar="KEY=VALUE")
    precision: Literal["float32", "bf16"] | None = option(None, "Short for setting the hyperparameter precision")

    @property
    def values(self) -> dict[str, Any]:
        if not self.precision:
            return dict(self.set)
        if any(canonical(name) == "precision" and value != self.precision for name, value in self.set.items()):
            raise InputError("--precision and --set precision disagree. Keep one.")
        return {**self.set, "precision": self.precision}


@dataclass(frozen=True)
class SpaceOptions:
    space: Any = option(
        None,
        "A search space, or a bundled one such as wide. A comparison gives it to your own methods. "
        "Default: the method's",
        metavar="FILE",
    )


@dataclass(frozen=True)
class Objective:
    objective: Searchable = option("mHA", "The metric to maximise")
    pareto: bool = option(False, "Search for accuracy against memory")


@dataclass(frozen=True)
class TimeBudget:
    time_budget: Seconds = option(math.inf, "Start no trial after this long, such as 45m or 2h")


@dataclass(frozen=True)
class Budget(TimeBudget):
    trials: int | None = option(
        None, f"The total wanted. Default: {TRIALS}, or {QUICK_TRIALS} with --quick", low=1, high=MAX_TRIALS
    )
    sampler: Literal["tpe", "gp", "random", "grid"] | OptunaObject = option("tpe", "How trials are proposed")
    pruner: Literal["none", "asha"] | OptunaObject | None = option(
        None, "asha stops the trials that trail after the first tasks. Default: none"
    )
    asha: bool = option(False, "Short for the pruner asha")

    def __post_init__(self) -> None:
        if self.asha and self.pruner not in (None, "asha"):
            raise InputError("--asha and --pruner disagree. Keep one.")

    @property
    def pruning(self) -> str | OptunaObject:
        return self.pruner or ("asha" if self.asha else "none")

    @property
    def prunes(self) -> bool:
        return self.pruning != "none"

    def total(self, quick: bool) -> int:
        return self.trials or (QUICK_TRIALS if quick else TRIALS)


@dataclass(frozen=True)
class SearchOptions:
    name: str | None = option(None, _NAME)
    start_from: list[Any] = option([], "Try first what did best in that study or config", metavar="STUDY_OR_CONFIG")
    confirm: bool = option(False, "Then confirm the result, as `czsl confirm` does")


@dataclass(frozen=True)
class DryRun:
    dry_run: bool = option(False, "Count the runs and estimate their time, and train nothing")


@dataclass(frozen=True)
class ConfirmOptions:
    top: int = option(3, "Best trials to rerun when confirming", low=1, high=100)
    seeds: int = option(3, "Fresh validation seeds for each", low=1, high=100)
    test_seeds: int = option(5, "Seeds of the test runs", low=2, high=100)


@dataclass(frozen=True)
class DatasetAndMethod:
    dataset: Any = option(None, _DATASET, metavar="NAME")
    method: Any = option(None, _METHOD, metavar="NAME")


@dataclass(frozen=True)
class TrainOptions:
    config: Any = option(None, "An exported config, or models:/NAME@best. Other options override it", metavar="FILE")
    on: Literal["val", "test"] = option("test", "The images to score. For test, it trains on train + validation")
    save: Path | None = option(None, "A file for the model, which `czsl predict` takes")
    register: bool = option(False, "Put the model into MLflow's registry, under the alias trained")
    diagnostics: bool = option(False, "Draw the analyses of ICGZSL's paper")
    rerun: bool = option(False, "Train it even if this very run is stored")
    name: str | None = option(None, "The name of the run's row in a report")

    @property
    def keeps_model(self) -> bool:
        return bool(self.save) or self.register


@dataclass(frozen=True)
class ExperimentOptions:
    """How every cell is tuned and repeated."""

    trials: int = option(
        0,
        "The number of trials in each repeat's search. With 0, methods run at their defaults. Default: "
        f"{REPEAT_TRIALS} in a comparison on test images, or {QUICK_REPEAT_TRIALS} with --quick; the file's in an "
        "experiment; otherwise 0",
        low=0,
        high=MAX_TRIALS,
    )
    pruner: Literal["none", "asha"] = option(
        "none", "asha stops the trials that trail after the first tasks, which is unfair to a method that starts slowly"
    )
    seeds: int = option(
        ADVISED_REPEATS,
        "Whole repeats of each row, each with its own validation images, search and run",
        low=1,
        high=1000,
    )
    orders: int = option(1, "Repeat it all in N class orders", low=1, high=1000, metavar="N")
    draw_roles: bool = option(False, "In each of the --orders, also draw anew which classes are unseen")
    on: Literal["val", "test"] = option("test", "The images to score. Default: test; in a sweep, val")
    objective: Judged = option("mHA", "The metric that is tuned and judged")
    margin: float | None = option(
        None, "Also judge whether a row is no worse by more than X points", above=0, high=100, metavar="X"
    )

    def __post_init__(self) -> None:
        if self.trials and self.objective not in get_args(Searchable):
            raise InputError(f"A search cannot maximise {self.objective}. Give --trials 0, or another --objective.")
        if self.draw_roles and self.orders == 1:
            raise InputError("--draw-roles draws the unseen classes for each class order. Give --orders N too.")

    @property
    def independent_repeats(self) -> int:
        """The repeats that an interval rests on: the class orders if there are several, and otherwise the seeds."""
        return self.seeds if self.orders == 1 else self.orders

    def advice_on_repeats(self) -> str:
        """Says how many repeats to ask for, where these are too few."""
        flag = "--seeds" if self.orders == 1 else "--orders"
        count = self.independent_repeats
        advised = ADVISED_REPEATS if count < ADVISED_REPEATS else 2 * count
        return f"With {flag} {count}, even a large difference can go unnoticed. Give {flag} {advised} or more."


@dataclass(frozen=True)
class ComparisonOptions:
    asha: bool = option(False, "Short for the pruner asha")
    against: str | None = option(None, "The row that the others are judged against. Default: the first", metavar="ROW")
    tune_on: Any = option(None, "Select the hyperparameters on this other dataset", metavar="DATASET")
    name: str | None = option(None, _NAME)


@dataclass(frozen=True)
class SweepOptions:
    vary: dict[str, Any] = option({}, "A hyperparameter or a protocol option, with its values", metavar="KEY=A,B,C")
    one_at_a_time: bool = option(False, "Vary each key alone, with the others unchanged, and not in every combination")
    config: Any = option(None, "An exported config, which every row starts from", metavar="FILE")


@dataclass(frozen=True)
class MetricOptions:
    metrics: list[Any] = option(
        [],
        f"Of {', '.join(get_args(Judged))}, memory, parameters and seconds; or your own, as file.py:function",
        metavar="A,B",
    )


@dataclass(frozen=True)
class StudyChoice:
    study: str | None = option(None, "One study, by its id or its name", metavar="ID")


@dataclass(frozen=True)
class Output:
    out: Path = option(Path("runs"), "The results folder")

    def __post_init__(self) -> None:
        if self.out.is_file():
            raise InputError(f"--out names the results folder, and {self.out} is a file.")


@dataclass(frozen=True)
class Reuse:
    harmless_edit: bool = option(False, "Declare that a change of your code, torch or NumPy changes no score")


@dataclass(frozen=True)
class Overwrite:
    force: bool = option(False, "Replace files that czsl did not write, or that were edited")


@dataclass(frozen=True)
class Include:
    include: list[str] = option(
        [], "A file or folder that your method reads, to be copied with its Python modules", metavar="PATH"
    )


@dataclass(frozen=True)
class Sharing(Include):
    with_training_rows: bool = option(False, "Register the model even if it needs its training features to score")


@dataclass(frozen=True)
class Threads:
    cpus_per_trial: float | None = option(
        None, "The run's thread count. Default: the config's, or 1", low=0.001, high=1024
    )


@dataclass(frozen=True)
class Verbosity:
    quiet: bool = option(False, "Show only warnings, errors and the result")


@dataclass(frozen=True)
class Tags:
    tag: dict[str, Any] = option({}, "A tag for its runs in MLflow", metavar="KEY=VALUE")


@dataclass(frozen=True)
class Tracking(Tags):
    mlflow_experiment: str | None = option(
        None, "Where runs go in MLflow. Default: $MLFLOW_EXPERIMENT_NAME, or the dataset's", metavar="NAME"
    )
    no_mlflow: bool = option(False, "Write nothing to MLflow now. `czsl ui` catches up later")

    def __post_init__(self) -> None:
        if self.no_mlflow and self.mlflow_experiment:
            raise InputError(
                "--mlflow-experiment says where runs go in MLflow, and --no-mlflow that none do. Keep one."
            )


@dataclass(frozen=True)
class DeviceOptions:
    device: Literal["auto", "cpu", "cuda"] = option("auto", "Default: auto, a GPU if there is one")


@dataclass(frozen=True)
class DoctorOptions(DeviceOptions):
    address: str | None = option(None, "Examine every node of this Ray cluster, or of `auto`", metavar="HOST:PORT")


@dataclass(frozen=True)
class ResourceOptions(DeviceOptions):
    in_process: bool = option(False, "One run at a time, without Ray, so that print and breakpoint() work")
    cpus_per_trial: float = option(1, "Also the trial's thread count", low=0.001)
    gpus_per_trial: float | None = option(None, "A share of a GPU. Default: 0.25 if there is one", low=0, high=1)
    max_concurrent: int | None = option(None, "The most trials at a time. Default: all that fit", low=1)
    cpus: int | None = option(None, "The CPUs of this machine to use. Default: all", low=1, high=4096)
    gpus: int | None = option(None, "The GPUs of this machine to use. Default: all", low=0, high=64)
    address: str | None = option(None, "Join this Ray cluster, or `auto`, instead of starting Ray", metavar="HOST:PORT")
    wait_for_nodes: Seconds = option(0, "How long to wait for a node that fits a trial")
    checkpoints: str | None = option(None, "A folder or bucket that every node reaches", metavar="PLACE")
    checkpoint_every: Seconds = option(300, "The least time between a trial's checkpoints. Default: 5m")
    trial_timeout: Seconds = option(math.inf, "Fail any run that takes longer than this, such as 30m")
    include: list[str] = option([], "A further file or folder that your method needs on the cluster", metavar="PATH")

    def __post_init__(self) -> None:
        if self.address and (self.cpus, self.gpus) != (None, None):
            raise InputError("--cpus and --gpus describe this machine, and --address a cluster. Use --max-concurrent.")
        if not self.trial_timeout:
            raise InputError("--trial-timeout must be above 0. Leave it out for no limit.")
        if self.address and self.in_process:
            raise InputError("--in-process runs here, without Ray, and --address joins a Ray cluster. Keep one.")
        if self.device == "cpu" and (self.gpus_per_trial or self.gpus):
            raise InputError("--device cpu uses no GPU. Leave out --gpus and --gpus-per-trial.")
        if self.device == "cuda" and 0 in (self.gpus_per_trial, self.gpus):
            raise InputError("--device cuda needs a GPU, so --gpus and --gpus-per-trial cannot be 0.")


@dataclass(frozen=True)
class EncodingOptions:
    encoding: str | None = option(None, "Of text files, such as cp1251 or gbk. Default: UTF-8", metavar="NAME")


@dataclass(frozen=True)
class TableOptions(EncodingOptions):
    """What the user says about their files, where those are ambiguous."""

    decimal: Literal[",", "."] | None = option(None, "A table's decimal mark, where it is ambiguous")
    label_column: str | None = option(None, "The column with each image's class", metavar="TITLE")
    split_column: str | None = option(None, "The column that says train or test", metavar="TITLE")
    header: list[str] = option(
        [], "Whether a first row of numbers is a header. FILE:yes is for one file", metavar="yes|no"
    )
    name_column: str | None = option(None, "The column of the attribute table that names the classes", metavar="TITLE")
    drop: list[str] = option([], "A column to leave out", metavar="TITLE")
    keep: list[str] = option([], "A column to use although it looks like a numbering", metavar="TITLE")
    classes_in: Literal["rows", "columns"] | None = option(None, "Where the attribute table has its classes")
    class_names: Path | None = option(None, "A list that names a matrix's rows, and numbered labels")
    features_array: str | None = option(None, "The array that holds the features", metavar="NAME")
    labels_array: str | None = option(None, "The array that holds the labels", metavar="NAME")
    attributes_array: str | None = option(None, "The array that holds the attributes", metavar="NAME")


@dataclass(frozen=True)
class TextOptions:
    descriptions: Path | None = option(None, "Texts: a table, a folder or JSON")
    text_model: str | None = option(
        None, "Describes the classes by their names, or by --descriptions, which else use TF-IDF", metavar="NAME"
    )
    prompts: list[str] = option(
        [], "A sentence with {} for a class's name. Several are averaged. Default: a photo of a {}", metavar="TEXT"
    )
    one_space: bool = option(False, "Say that one model, such as CLIP, embedded both the features and the classes")

    def __post_init__(self) -> None:
        if self.prompts and self.descriptions:
            raise InputError("--prompt describes classes by their names, and --descriptions by texts. Keep one.")


@dataclass(frozen=True)
class ClassOptions(TextOptions):
    attributes: Path | None = option(None, "Each class's numbers: a table, a matrix or JSON")
    roles: Path | None = option(None, "A table of classes, each seen, val or unseen. Default: drawn")
    seed: int = option(0, "Draws the roles and the test images", low=0)
    test_share: float | None = option(
        None, "Of a seen class's images. 0 is plain zero-shot learning. Default: 0.2", low=0, high=0.9, metavar="X"
    )
    scale: Literal["standard", "none"] | None = option(None, "The dataset's default for the protocol's option scale")


@dataclass(frozen=True)
class ModelInput:
    features: Path | None = option(None, "In any form that `czsl data import` takes")
    labels: Path | None = option(None, "Each image's class, unless the features' file has it")
    images: Path | None = option(None, "A folder of photographs, or one. Its folders name their classes")
    attributes: Path | None = option(None, "A table of candidate classes. Default: the model's own")
    classes: list[str] = option([], "A further class: its name, or NAME: a sentence", metavar="TEXT")

    def __post_init__(self) -> None:
        if self.features and self.images:
            raise InputError("Give either --features FILE or --images DIR.")
        if self.labels and not self.features:
            raise InputError("--labels goes with --features. A photograph's class is the name of its folder.")


@dataclass(frozen=True)
class PredictOptions(ModelInput):
    top: int | None = option(None, "Classes to give for each image. Default: 1, or 3 with --images", low=1, high=100)
    to: Path | None = option(None, "A CSV file to write")


@dataclass(frozen=True)
class LearnOptions(ModelInput):
    attributes: Path | None = option(None, "A table of further classes, with or without images")
    to: Path | None = option(None, "A file for the model that has learnt them")
