"""A dataset laid out as a sequence of tasks. A validation stream holds no test image."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from czsl.data.about import About
from czsl.data.dataset import Dataset
from czsl.errors import InputError
from czsl.protocol import splits
from czsl.protocol.order import class_order
from czsl.protocol.settings import Protocol

Stage = Literal["val", "test"]
Tasks = int | tuple[int, ...]

MAX_PREFIX_TASKS, MIN_PREFIX_CLASSES_PER_TASK = 5, 4
REHEARSAL_TASKS = 3
FEW_STAND_INS = 3


@dataclass(frozen=True)
class Schedule:
    """Classes are numbered in order of arrival. After task t, [0, seen[t]) are seen, and the range unseen[t] is not."""

    seen: np.ndarray  # (tasks,)
    unseen: np.ndarray  # (tasks, 2): start and stop
    scored: int  # the first tasks, which count towards mUA and mHA

    @property
    def tasks(self) -> int:
        return len(self.seen)

    def new_classes(self, task: int) -> slice:
        return slice(int(self.seen[task - 1]) if task else 0, int(self.seen[task]))

    def seen_classes(self, task: int) -> slice:
        return slice(0, int(self.seen[task]))

    def unseen_classes(self, task: int) -> slice:
        return slice(*map(int, self.unseen[task]))


@dataclass(frozen=True)
class Images:
    features: np.ndarray
    labels: np.ndarray  # ascending
    ids: np.ndarray  # their rows in the dataset

    def rows(self, classes: slice) -> slice:
        return slice(*map(int, np.searchsorted(self.labels, [classes.start, classes.stop])))

    def of(self, classes: slice) -> "Images":
        return self.take(self.rows(classes))

    def take(self, rows: slice | np.ndarray) -> "Images":
        return Images(self.features[rows], self.labels[rows], self.ids[rows])


@dataclass(frozen=True)
class Stream:
    train: Images
    held_out: Images
    attributes: np.ndarray
    class_names: tuple[str, ...]
    schedule: Schedule
    stage: Stage = "val"
    class_share: float = 1.0  # a prefix stream's share of the classes, by which its buffer shrinks
    about: About = field(default_factory=About)
    scaler: np.ndarray | None = None  # (2, width): what was subtracted from the features, and what then divided them


def build_stream(dataset: Dataset, protocol: Protocol, stage: Stage) -> Stream:
    build = _static_stream if protocol.setting == "static" else _dynamic_stream
    stream = replace(build(dataset, protocol, stage, class_order(dataset, protocol)), stage=stage, about=dataset.about)
    return standardised(stream) if protocol.scale == "standard" else stream


def check_protocol(dataset: Dataset, protocol: Protocol, validates: bool = True) -> list[str]:
    """Raises now what a run would raise later, since a search whose winner cannot be tested is wasted.

    `validates` says whether any run will be scored on validation images. The result is a list of warnings.
    """
    thin = without_features(dataset)
    build_stream(thin, protocol, "test")
    if not validates:
        return []
    unseen = int(np.ptp(build_stream(thin, protocol, "val").schedule.unseen[-1]))
    if protocol.unseen_classes_arrive or unseen > FEW_STAND_INS:
        return []
    return [
        f"In validation only {unseen} of the classes play{'s' if unseen == 1 else ''} the unseen ones, so chance among "
        f"them is {100 / unseen:.0f}%, and what is selected there says little about other classes. Give more classes "
        "the role val."
    ]


def without_features(dataset: Dataset) -> Dataset:
    """Returns a dataset that is split as this one is, and whose streams are cheap to build."""
    thin = replace(dataset, features=dataset.features[:, :1])
    vars(thin)["originals"] = dataset.originals
    return thin


def standardised(stream: Stream) -> Stream:
    """Standardises each feature by the first task's training images, which are all that a learner has at the start."""
    first = stream.train.of(stream.schedule.new_classes(0)).features
    mean, deviation = first.mean(axis=0, dtype=float), first.std(axis=0, dtype=float)
    scaler = np.array([mean, np.where(deviation > 0, deviation, 1)], np.float32)
    train, held = (replace(each, features=scaled(each.features, scaler)) for each in (stream.train, stream.held_out))
    return replace(stream, train=train, held_out=held, scaler=scaler)


def scaled(features: np.ndarray, scaler: np.ndarray | None) -> np.ndarray:
    return features if scaler is None else (features - scaler[0]) / scaler[1]


def rehearsal_stream(stream: Stream) -> Stream | None:
    """The first task's classes, dealt into three tasks of their own. None if they are too few."""
    classes = stream.schedule.new_classes(0)
    if classes.stop < REHEARSAL_TASKS:
        return None
    return replace(
        stream,
        train=stream.train.of(classes),
        held_out=stream.held_out.of(classes),
        attributes=stream.attributes[classes],
        class_names=stream.class_names[classes],
        schedule=_static_schedule(classes.stop, REHEARSAL_TASKS),
        class_share=stream.class_share * classes.stop / len(stream.attributes),
    )


def _static_stream(dataset: Dataset, protocol: Protocol, stage: Stage, order: np.ndarray) -> Stream:
    images = np.flatnonzero(np.isin(dataset.labels, order))
    schedule = _static_schedule(len(order), protocol.tasks)
    if protocol.split == "reference":
        trainval, test = splits.together(splits.hold_out_reference(images), dataset.originals)
        if isinstance(protocol.tasks, int):
            schedule = _static_schedule(len(order), protocol.tasks, dealt=len(order) - len(order) % protocol.tasks)
    elif protocol.split == "given":
        trainval, test = splits.own_split(dataset, protocol.split_seed)
        trainval = _without_copies(dataset, trainval, test)
    else:
        _require_images(dataset, images, order, 3, "one each for training, validation and test")
        sides = splits.hold_out(images, dataset.labels, protocol.split_seed, "test")
        trainval, test = splits.together(sides, dataset.originals)
    trainval = _usable(dataset, trainval, protocol, stage, order[: schedule.seen[-1]])
    if stage == "test":
        return _assemble(dataset, trainval, test, order, schedule)
    train, validation = _train_and_validation(dataset, trainval, protocol)
    if protocol.select_on == "stream":
        return _assemble(dataset, train, validation, order, schedule)
    prefix = order[: schedule.seen[protocol.prefix_tasks - 1]]
    stream = _assemble(dataset, train, validation, prefix, _static_schedule(len(prefix), _inner_tasks(prefix)))
    return replace(stream, class_share=len(prefix) / len(order))


def _dynamic_stream(dataset: Dataset, protocol: Protocol, stage: Stage, order: np.ndarray) -> Stream:
    """Builds the dynamic setting's stream. The offline setting is its case of one task."""
    standard, labels = dataset.standard, dataset.labels
    if protocol.roles_seed is not None:
        standard = splits.with_drawn_roles(dataset, order, protocol.roles_seed, protocol.split_seed)
    test = np.concatenate([standard.test_seen, standard.test_unseen])
    seen = order[np.isin(order, labels[standard.trainval])]
    trainval = _without_copies(dataset, standard.trainval, test)  # the test images stay as the benchmark has them
    trainval = _usable(dataset, trainval, protocol, stage, seen)
    if stage == "test":
        unseen = order[np.isin(order, labels[standard.test_unseen])]
        schedule = _dynamic_schedule(len(seen), len(unseen), protocol.tasks)
        classes, plain = np.concatenate([seen, unseen]), not len(standard.test_seen)
        return _assemble(dataset, trainval, test, classes, schedule, scores_seen=not plain)
    if protocol.select_on == "next-task":
        train, validation = _train_and_validation(dataset, trainval, protocol)
        return _assemble(dataset, train, validation, seen, _next_task_schedule(len(seen), protocol.tasks))

    classes, tasks = seen, protocol.tasks
    if protocol.select_on == "prefix":
        classes = seen[: _deal(len(seen), tasks)[protocol.prefix_tasks - 1]]
        tasks = _inner_tasks(classes)
    stand_ins = np.isin(classes, standard.validation_classes)
    if stand_ins.all() or not stand_ins.any():
        stand_ins = np.isin(classes, splits.draw_classes(classes, protocol.seed_of_validation))
    unlabelled = np.isin(labels[trainval], classes[stand_ins])
    train, validation = _train_and_validation(dataset, trainval[~unlabelled], protocol)
    validation = np.concatenate([validation, trainval[unlabelled]])
    train = _without_copies(dataset, train, validation)
    labelled = int((~stand_ins).sum())
    schedule = _dynamic_schedule(labelled, int(stand_ins.sum()), _shrunk(tasks, labelled))
    stream = _assemble(dataset, train, validation, np.concatenate([classes[~stand_ins], classes[stand_ins]]), schedule)
    return replace(stream, class_share=len(classes) / len(seen))


def _usable(dataset: Dataset, trainval: np.ndarray, protocol: Protocol, stage: Stage, learnt: np.ndarray) -> np.ndarray:
    """Returns the labelled images that a run may use: all of `trainval`, or the shots.

    The shots are drawn from the training images. Validation images that the user gave come on top of the shots, and
    are never trained on.
    """
    if protocol.shots is None:
        return trainval
    given = _given_validation(dataset, trainval, protocol)
    if stage == "val" and protocol.shots == 1 and not len(given):
        raise InputError(
            "With --shots 1, no image is left for validation. Give more shots, or use no validation images: "
            "--on test --trials 0 --set seen_offset=0."
        )
    train = np.setdiff1d(trainval, given)
    _require_images(dataset, train, learnt, protocol.shots, f"--shots is {protocol.shots}")
    shots = splits.draw_shots(train, dataset.labels, protocol.shots, protocol.seed_of_validation)
    return shots if stage == "test" else np.union1d(shots, given)


def _train_and_validation(dataset: Dataset, trainval: np.ndarray, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Splits `trainval`. A class keeps the validation images that the user gave. Any other class holds out a fifth."""
    labels = dataset.labels
    given = _given_validation(dataset, trainval, protocol)
    to_split = trainval[~np.isin(labels[trainval], labels[given])]
    _, drawn = splits.hold_out(to_split, labels, protocol.seed_of_validation, "validation")
    validation = np.union1d(given, drawn)
    train = np.setdiff1d(trainval, validation)
    if len(given):
        return _without_copies(dataset, train, validation), validation
    return splits.together((train, validation), dataset.originals)


def _given_validation(dataset: Dataset, trainval: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Returns the user's validation images within `trainval`, of the classes that have training images too."""
    if not protocol.uses_own_split:
        return trainval[:0]
    is_given = np.isin(trainval, dataset.standard.validation_images)
    has_training_images = np.isin(dataset.labels[trainval], dataset.labels[trainval[~is_given]])
    return trainval[is_given & has_training_images]


def _without_copies(dataset: Dataset, images: np.ndarray, others: np.ndarray) -> np.ndarray:
    return images[~np.isin(dataset.originals[images], dataset.originals[others])]


def _deal(classes: int, tasks: Tasks) -> np.ndarray:
    """How many classes have arrived after each task: as listed, or as evenly as they go, the earliest tasks first."""
    if isinstance(tasks, int):
        return np.cumsum(classes // tasks + (np.arange(tasks) < classes % tasks))
    if sum(tasks) != classes:
        fewer = ", or give --classes to use fewer" if sum(tasks) < classes else ""
        raise InputError(
            f"--tasks adds up to {sum(tasks)} classes, and there are {classes} to learn. Change it{fewer}."
        )
    return np.cumsum(tasks)


def _shrunk(tasks: Tasks, classes: int) -> Tasks:
    """Takes classes from the tasks in proportion, for a stream from which some stand in for unseen ones."""
    if isinstance(tasks, int) or len(tasks) > classes:
        return _count(tasks)
    spare = np.round(np.cumsum(np.array(tasks) - 1) * (classes - len(tasks)) / max(1, sum(tasks) - len(tasks)))
    return tuple(1 + int(size) for size in np.diff(spare, prepend=0))


def _count(tasks: Tasks) -> int:
    return tasks if isinstance(tasks, int) else len(tasks)


def _static_schedule(classes: int, tasks: Tasks, dealt: int | None = None) -> Schedule:
    if isinstance(tasks, int) and tasks > classes:
        raise InputError(f"{classes} classes cannot fill {tasks} tasks. Give a smaller --tasks.")
    seen = _deal(dealt or classes, tasks)
    return Schedule(seen, np.stack([seen, np.full(len(seen), classes)], axis=1), scored=len(seen) - 1)


def _dynamic_schedule(seen: int, unseen: int, tasks: Tasks) -> Schedule:
    if (count := _count(tasks)) > seen:
        raise InputError(f"{seen} seen classes cannot fill {count} tasks. Give a smaller --tasks.")
    if not unseen:
        raise InputError("None of these classes is unseen in the dataset's own split. Give a larger --classes.")
    return Schedule(_deal(seen, tasks), np.stack([np.full(count, seen), seen + _deal(unseen, count)], axis=1), count)


def _next_task_schedule(classes: int, tasks: Tasks) -> Schedule:
    """After each task, only the classes of the following task are unseen."""
    seen = _deal(classes, tasks)
    seen_after_next = np.append(seen[1:], classes)
    return Schedule(seen, np.stack([seen, seen_after_next], axis=1), scored=len(seen) - 1)


def _inner_tasks(prefix: np.ndarray) -> int:
    tasks = min(MAX_PREFIX_TASKS, len(prefix) // MIN_PREFIX_CLASSES_PER_TASK)
    if tasks < 2:
        raise InputError(
            f"--select-on prefix needs {2 * MIN_PREFIX_CLASSES_PER_TASK} classes in the first tasks, which hold "
            f"{len(prefix)}. Use more classes, or --select-on stream."
        )
    return tasks


def _require_images(dataset: Dataset, images: np.ndarray, classes: np.ndarray, least: int, why: str) -> None:
    counts = np.bincount(dataset.labels[images], minlength=len(dataset.attributes))
    if len(scarce := classes[counts[classes] < least]):
        name = dataset.class_names[scarce[0]]
        other = "" if counts[scarce[0]] or least == 1 else " --setting dynamic and offline leave such a class out."
        other += " Equal rows stay on one side of a split, so they count as one." if dataset.has_repeats else ""
        raise InputError(f"Class '{name}' has {counts[scarce[0]]} usable images and needs {least}: {why}.{other}")


def _assemble(
    dataset: Dataset,
    train: np.ndarray,
    held: np.ndarray,
    classes: np.ndarray,
    schedule: Schedule,
    scores_seen: bool = True,
) -> Stream:
    """Renumbers `classes` from 0, and drops the images of every other class."""
    _require_images(dataset, train, classes[: schedule.seen[-1]], 1, "every seen class is trained on")
    numbers = np.full(len(dataset.attributes), -1)
    numbers[classes] = np.arange(len(classes))
    labels = numbers[dataset.labels]

    def gather(images: np.ndarray) -> Images:
        images = np.sort(images[labels[images] >= 0])
        images = images[np.argsort(labels[images], kind="stable")]
        return Images(dataset.features[images], labels[images], images)

    names = tuple(dataset.class_names[label] for label in classes)
    stream = Stream(gather(train), gather(held), dataset.attributes[classes], names, schedule)
    seen = range(schedule.tasks if scores_seen else 0)
    groups = [*map(schedule.new_classes, seen), *map(schedule.unseen_classes, range(schedule.scored))]
    fix = "Equal rows count as one, so it needs more that differ." if dataset.has_repeats else "Use fewer tasks."
    for group in groups:
        if not len(stream.held_out.labels[stream.held_out.rows(group)]):
            raise InputError(f"The task of class '{names[group.start]}' has no image to be scored on. {fix}")
    return stream
