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

_DATASET = "The dataset: sun, cub, awa1, awa2, apy, demo, or a folder"
_METHOD = "The method: icgzsl (default), another bundled method, path/to/file.py:Class or module:Class"


@dataclass(frozen=True)
class Datasets:
    dataset: list[Any] = option([], f"{_DATASET}. You may give several datasets", metavar="NAME")


@dataclass(frozen=True)
class Methods:
    method: list[Any] = option([], f"{_METHOD}. You may give several methods", metavar="NAME")


@dataclass(frozen=True)
class DataOptions:
    data_root: Path | None = option(None, "The folder that holds the datasets. Default: $CZSL_DATA, or the cache")
    features: str | None = option(
        None, "The name of the dataset's feature file. Default: res101, or the only feature file", metavar="NAME"
    )
    attributes: str | None = option(
        None,
        "The class descriptions to use. For example, the value att reads the file att_splits.mat. A value of the form "
        "A+B joins the descriptions A and B. Default: att",
        metavar="NAME",
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a run takes besides its method, data and protocol. All are stored in its config, and enter its id."""

    seed: int = option(
        0, "The random seed of the learner and of the search's sampler", low=0, high=MAX_SEED, metavar="N"
    )
    quick: bool = option(
        False, "Use the method's reduced training budget. The results are marked as quick", mark="quick"
    )
    skip_last_task: bool = option(
        False,
        "Do not train the last task. In the static setting, mHA does not need that task. The metrics mSA and BWT are "
        "then null",
        mark="last task skipped",
    )
    folds: int = option(
        1, "The number of validation folds. K folds cost K times as much", low=1, high=10, metavar="K", mark="{} folds"
    )

    def changed_options(self) -> dict[str, Any]:
        """Returns the options that are not at their defaults. Only they enter an id, so a new option changes no id."""
        defaults = vars(RunOptions())
        return {name: getattr(self, name) for name in defaults if getattr(self, name) != defaults[name]}

    def option_marks(self) -> list[str]:
        marks = {field.name: field.metadata["mark"] for field in dataclasses.fields(RunOptions)}
        return [marks[name].format(value) for name, value in self.changed_options().items() if marks[name]]


@dataclass(frozen=True)
class FixedOptions:
    set: dict[str, Any] = option(
        {}, "Fix a hyperparameter at a value, so that the hyperparameter is not searched", metavar="KEY=VALUE"
    )
    precision: Literal["float32", "bf16"] | None = option(
        None, "The floating-point precision of training. This option sets the hyperparameter named precision"
    )

    @property
    def values(self) -> dict[str, Any]:
        if not self.precision:
            return dict(self.set)
        if any(canonical(name) == "precision" and value != self.precision for name, value in self.set.items()):
            raise InputError("`--precision` and the precision in `--set` disagree. Keep one.")
        return {**self.set, "precision": self.precision}


@dataclass(frozen=True)
class SpaceOptions:
    space: Any = option(
        None,
        "The search space: a YAML file, or the name of a bundled space such as wide. A comparison applies this space "
        "to your own methods. Default: the method's own space",
        metavar="FILE",
    )


@dataclass(frozen=True)
class Objective:
    objective: Searchable = option("mHA", "The metric that the search maximises")
    pareto: bool = option(False, "Search for the best trade-offs between accuracy and memory")


@dataclass(frozen=True)
class TimeBudget:
    time_budget: Seconds = option(math.inf, "The time after which no new trial starts, such as 45m or 2h")


@dataclass(frozen=True)
class Budget(TimeBudget):
    trials: int | None = option(
        None,
        f"The total number of trials, including those of a study that is resumed. Default: {TRIALS}, or "
        f"{QUICK_TRIALS} with `--quick`",
        low=1,
        high=MAX_TRIALS,
    )
    sampler: Literal["tpe", "gp", "random", "grid"] | OptunaObject = option(
        "tpe", "The algorithm that proposes each trial's hyperparameters"
    )
    pruner: Literal["none", "asha"] | OptunaObject | None = option(
        None,
        "The rule that stops trials early. asha stops the trials that score worse than others after the first tasks. "
        "Default: none",
    )
    asha: bool = option(False, "Use the pruner asha")

    def __post_init__(self) -> None:
        if self.asha and self.pruner not in (None, "asha"):
            raise InputError("`--asha` and `--pruner` disagree. Keep one.")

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
    name: str | None = option(None, "A name for the study, which you can use in place of the study's id")
    start_from: list[Any] = option(
        [],
        "An earlier study or an exported config, whose best hyperparameters the search tries first",
        metavar="STUDY_OR_CONFIG",
    )
    confirm: bool = option(False, "Confirm the result after the search, as `czsl confirm` does")


@dataclass(frozen=True)
class DryRun:
    dry_run: bool = option(False, "Count the runs and estimate their time, without training")


@dataclass(frozen=True)
class ConfirmOptions:
    top: int = option(3, "The number of best trials that a confirmation runs again", low=1, high=100)
    seeds: int = option(
        3, "The number of fresh seeds on which a confirmation validates each configuration", low=1, high=100
    )
    test_seeds: int = option(
        5, "The number of seeds on which a confirmation tests the winner and the default", low=2, high=100
    )


@dataclass(frozen=True)
class DatasetAndMethod:
    dataset: Any = option(None, _DATASET, metavar="NAME")
    method: Any = option(None, _METHOD, metavar="NAME")


@dataclass(frozen=True)
class TrainOptions:
    config: Any = option(
        None,
        "The config to train: an exported file, or models:/NAME@best from MLflow. Other options override the config",
        metavar="FILE",
    )
    on: Literal["val", "test"] = option(
        "test", "The images to score. A test run trains on the training and validation images together"
    )
    save: Path | None = option(None, "The file in which to save the model, for `czsl predict`")
    register: bool = option(False, "Put the model into MLflow's registry, under the alias trained")
    diagnostics: bool = option(False, "For icgzsl and bd-cgzsl, draw three analyses from ICGZSL's paper")
    rerun: bool = option(False, "Train again even if the same run is already stored")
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
        f"{REPEAT_TRIALS} in a comparison on test images, or {QUICK_REPEAT_TRIALS} with `--quick`. An experiment "
        "uses the number in its file. Otherwise the default is 0",
        low=0,
        high=MAX_TRIALS,
    )
    pruner: Literal["none", "asha"] = option(
        "none",
        "The rule that stops trials early. asha stops the trials that score worse than others after the first tasks, "
        "which is unfair to a method that starts slowly",
    )
    seeds: int = option(
        ADVISED_REPEATS,
        "The number of repeats of each row. Each repeat has its own validation images, search and run",
        low=1,
        high=1000,
    )
    orders: int = option(
        1, "The number of class orders in which the whole experiment is repeated", low=1, high=1000, metavar="N"
    )
    draw_roles: bool = option(
        False, "For each class order, also draw again which classes are unseen. This option needs `--orders`"
    )
    on: Literal["val", "test"] = option("test", "The images to score. Default: test; in a sweep, val")
    objective: Judged = option("mHA", "The metric that the searches maximise, and by which the rows are judged")
    margin: float | None = option(
        None,
        "Also judge whether each row is worse than its baseline by at most this many percentage points",
        above=0,
        high=100,
        metavar="X",
    )

    def __post_init__(self) -> None:
        if self.trials and self.objective not in get_args(Searchable):
            raise InputError(f"A search cannot maximise {self.objective}. Give `--trials 0`, or another `--objective`.")
        if self.draw_roles and self.orders == 1:
            raise InputError("`--draw-roles` draws the unseen classes for each class order. Give `--orders N` too.")

    @property
    def independent_repeats(self) -> int:
        """The repeats that an interval rests on: the class orders if there are several, and otherwise the seeds."""
        return self.seeds if self.orders == 1 else self.orders

    def advice_on_repeats(self) -> str:
        """Says how many repeats to ask for, where these are too few."""
        name = "seeds" if self.orders == 1 else "orders"
        count = self.independent_repeats
        advised = ADVISED_REPEATS if count < ADVISED_REPEATS else 2 * count
        return f"With `--{name} {count}`, even a large difference can go unnoticed. Give `--{name} {advised}` or more."


@dataclass(frozen=True)
class ComparisonOptions:
    asha: bool = option(False, "Use the pruner asha")
    against: str | None = option(
        None, "The baseline row, against which the other rows are judged. Default: the first row", metavar="ROW"
    )
    tune_on: Any = option(None, "Another dataset, on which the hyperparameters are selected", metavar="DATASET")
    name: str | None = option(None, "A name for the experiment, which you can use in place of the experiment's id")


@dataclass(frozen=True)
class SweepOptions:
    vary: dict[str, Any] = option(
        {}, "A hyperparameter or a protocol option to vary, with the values to try", metavar="KEY=A,B,C"
    )
    one_at_a_time: bool = option(
        False, "Change only one hyperparameter or protocol option in each row, instead of trying every combination"
    )
    config: Any = option(None, "An exported config, which every row starts from", metavar="FILE")


@dataclass(frozen=True)
class MetricOptions:
    metrics: list[Any] = option(
        [],
        f"The metrics to show. Choose from {', '.join(get_args(Judged))}, memory, parameters and seconds, or give "
        "your own metric as file.py:function",
        metavar="A,B",
    )


@dataclass(frozen=True)
class StudyChoice:
    study: str | None = option(None, "The id or the name of the study to use", metavar="ID")


@dataclass(frozen=True)
class Output:
    out: Path = option(Path("runs"), "The results folder")

    def __post_init__(self) -> None:
        if self.out.is_file():
            raise InputError(f"`--out` names the results folder, and {self.out} is a file.")


@dataclass(frozen=True)
class Reuse:
    harmless_edit: bool = option(
        False, "Declare that a change of your code, torch or NumPy changes no score, so that stored results stay valid"
    )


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
    with_training_rows: bool = option(
        False, "Register the model even if the model must include its training features in order to score images"
    )


@dataclass(frozen=True)
class Threads:
    cpus_per_trial: float | None = option(
        None, "The number of threads that the run uses. Default: the config's number, or 1", low=0.001, high=1024
    )


@dataclass(frozen=True)
class Verbosity:
    quiet: bool = option(False, "Show only warnings, errors and the result")


@dataclass(frozen=True)
class Tags:
    tag: dict[str, Any] = option({}, "A tag to put on this command's runs in MLflow", metavar="KEY=VALUE")


@dataclass(frozen=True)
class Tracking(Tags):
    mlflow_experiment: str | None = option(
        None,
        "The MLflow experiment that receives the runs. Default: $MLFLOW_EXPERIMENT_NAME, or the dataset's experiment",
        metavar="NAME",
    )
    no_mlflow: bool = option(False, "Write nothing to MLflow now. `czsl ui` copies the results to MLflow later")

    def __post_init__(self) -> None:
        if self.no_mlflow and self.mlflow_experiment:
            raise InputError(
                "`--mlflow-experiment` says where runs go in MLflow, but `--no-mlflow` turns MLflow off. Keep one."
            )


@dataclass(frozen=True)
class DeviceOptions:
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "The device to train on. Default: auto, which uses a GPU if there is one"
    )


@dataclass(frozen=True)
class DoctorOptions(DeviceOptions):
    address: str | None = option(
        None,
        "The address of a Ray cluster whose nodes are all examined. `auto` finds a running cluster",
        metavar="HOST:PORT",
    )


@dataclass(frozen=True)
class ResourceOptions(DeviceOptions):
    in_process: bool = option(
        False, "Train one run at a time in this process, without Ray, so that print and breakpoint() work"
    )
    cpus_per_trial: float = option(
        1, "The number of CPUs for each trial, which is also the trial's number of threads", low=0.001
    )
    gpus_per_trial: float | None = option(
        None, "The share of a GPU that each trial gets. Default: 0.25 if there is a GPU", low=0, high=1
    )
    max_concurrent: int | None = option(
        None, "The largest number of trials that run at the same time. Default: as many as fit", low=1
    )
    cpus: int | None = option(None, "The number of this machine's CPUs to use. Default: all", low=1, high=4096)
    gpus: int | None = option(None, "The number of this machine's GPUs to use. Default: all", low=0, high=64)
    address: str | None = option(
        None,
        "The address of a Ray cluster to join instead of starting Ray. `auto` finds a running cluster",
        metavar="HOST:PORT",
    )
    wait_for_nodes: Seconds = option(0, "How long to wait for a node that is large enough for a trial")
    checkpoints: str | None = option(
        None, "The folder or bucket for checkpoints, which every node must be able to reach", metavar="PLACE"
    )
    checkpoint_every: Seconds = option(300, "The shortest time between two checkpoints of a trial. Default: 5m")
    trial_timeout: Seconds = option(math.inf, "The time after which a run counts as failed, such as 30m")
    include: list[str] = option([], "A further file or folder that your method needs on the cluster", metavar="PATH")

    def __post_init__(self) -> None:
        if self.address and (self.cpus, self.gpus) != (None, None):
            raise InputError(
                "`--cpus` and `--gpus` describe this machine, but `--address` joins a cluster. "
                "To limit the load on a cluster, use `--max-concurrent`."
            )
        if not self.trial_timeout:
            raise InputError("`--trial-timeout` must be above 0. Leave it out for no limit.")
        if self.address and self.in_process:
            raise InputError("`--in-process` runs here, without Ray, and `--address` joins a Ray cluster. Keep one.")
        if self.device == "cpu" and (self.gpus_per_trial or self.gpus):
            raise InputError("`--device cpu` uses no GPU. Leave out `--gpus` and `--gpus-per-trial`.")
        if self.device == "cuda" and 0 in (self.gpus_per_trial, self.gpus):
            raise InputError("`--device cuda` needs a GPU, so `--gpus` and `--gpus-per-trial` cannot be 0.")


@dataclass(frozen=True)
class EncodingOptions:
    encoding: str | None = option(
        None, "The encoding of your text files, such as cp1251 or gbk. Default: UTF-8", metavar="NAME"
    )


@dataclass(frozen=True)
class TableOptions(EncodingOptions):
    """What the user says about their files, where those are ambiguous."""

    decimal: Literal[",", "."] | None = option(None, "The decimal mark of a table with ambiguous numbers, like 1,234")
    label_column: str | None = option(None, "The column with each image's class", metavar="TITLE")
    split_column: str | None = option(
        None, "The column that says whether each image is for training, validation or test", metavar="TITLE"
    )
    header: list[str] = option(
        [],
        "Whether a table's first row is a header, if that row holds numbers. To answer for one file only, put the "
        "file's name first, as in attributes.csv:yes",
        metavar="yes|no",
    )
    name_column: str | None = option(None, "The column of the attribute table that names the classes", metavar="TITLE")
    drop: list[str] = option([], "A column to leave out", metavar="TITLE")
    keep: list[str] = option(
        [], "A column to use even though the column seems to number the rows or the classes", metavar="TITLE"
    )
    classes_in: Literal["rows", "columns"] | None = option(
        None, "Whether the classes are the rows or the columns of the attribute table"
    )
    class_names: Path | None = option(
        None, "A file of class names, for a matrix without names and for labels that are numbers"
    )
    features_array: str | None = option(
        None, "The name of the array of features, in a file with several arrays", metavar="NAME"
    )
    labels_array: str | None = option(
        None, "The name of the array of labels, in a file with several arrays", metavar="NAME"
    )
    attributes_array: str | None = option(
        None, "The name of the array of attributes, in a file with several arrays", metavar="NAME"
    )


@dataclass(frozen=True)
class TextOptions:
    descriptions: Path | None = option(None, "A table, a folder or a JSON file with a text about each class")
    text_model: str | None = option(
        None,
        "The text model that turns the classes' names, or their descriptions, into vectors. Without a text model, "
        "descriptions are turned into TF-IDF vectors",
        metavar="NAME",
    )
    prompts: list[str] = option(
        [],
        "A sentence for the text model, in which {} stands for a class's name. The vectors of several sentences are "
        "averaged. Default: a photo of a {}",
        metavar="TEXT",
    )
    one_space: bool = option(False, "Declare that one model, such as CLIP, embedded both the images and the classes")

    def __post_init__(self) -> None:
        if self.prompts and self.descriptions:
            raise InputError("`--prompt` describes classes by their names, and `--descriptions` by texts. Keep one.")


@dataclass(frozen=True)
class ClassOptions(TextOptions):
    attributes: Path | None = option(None, "A table, a matrix or a JSON file with each class's attributes")
    roles: Path | None = option(
        None, "A table that gives each class the role seen, val or unseen. Default: the roles are drawn at random"
    )
    seed: int = option(0, "The seed that draws the classes' roles and the test images", low=0)
    test_share: float | None = option(
        None,
        "The share of each seen class's images that become test images. 0 gives plain zero-shot learning. Default: 0.2",
        low=0,
        high=0.9,
        metavar="X",
    )
    scale: Literal["standard", "none"] | None = option(
        None, "Whether runs on this dataset standardise the features, unless a run sets the option scale itself"
    )


@dataclass(frozen=True)
class ModelInput:
    features: Path | None = option(None, "A file of image features, in any form that `czsl data import` takes")
    labels: Path | None = option(None, "A file with each image's class, if the file of features has no labels")
    images: Path | None = option(
        None, "A photograph, or a folder of photographs. The name of a photograph's folder is the photograph's class"
    )
    attributes: Path | None = option(
        None, "A table of candidate classes and their attributes. Default: the model's own classes"
    )
    classes: list[str] = option(
        [],
        "A further candidate class. Give the class's name, or a name and a description, as in 'heron: a grey bird'",
        metavar="TEXT",
    )
    white_level: float | None = option(
        None,
        "The value that is white in images with more than 8 bits, such as 4095 for 12-bit data. Default: the white "
        "level of the model's training images",
        above=0,
        metavar="X",
    )

    def __post_init__(self) -> None:
        if self.white_level and not self.images:
            raise InputError("`--white-level` describes photographs, so it needs `--images`.")
        if self.features and self.images:
            raise InputError("Give either `--features FILE` or `--images DIR`.")
        if self.labels and not self.features:
            raise InputError("`--labels` goes with `--features`. A photograph's class is the name of its folder.")


@dataclass(frozen=True)
class PredictOptions(ModelInput):
    top: int | None = option(
        None,
        "The number of likeliest classes to give for each image. Default: 1, or 3 with `--images`",
        low=1,
        high=100,
    )
    to: Path | None = option(None, "The CSV file in which to write the predictions")


@dataclass(frozen=True)
class LearnOptions(ModelInput):
    attributes: Path | None = option(
        None, "A table of further classes and their attributes. A class in the table does not need images"
    )
    to: Path | None = option(None, "The file in which to save the model after it has learnt")
