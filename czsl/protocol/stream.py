"""A dataset laid out as a sequence of tasks, which is called a stream.

`build_stream` orders the classes, splits the images, and deals the classes into tasks. It then numbers the classes
again, so that the classes of each task are a range of labels, and their images are a range of rows.

A stream belongs to one stage. A test stream trains on the training and validation images (together `trainval`), and
holds out the test images. A validation stream holds out a part of `trainval`, and contains no test image.
"""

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

MAX_PREFIX_TASKS = 5
MIN_PREFIX_CLASSES_PER_TASK = 4
REHEARSAL_TASKS = 3
FEW_STAND_INS = 3  # czsl warns if at most this many classes stand in for the unseen classes in validation


@dataclass(frozen=True)
class Schedule:
    """Which classes are seen and unseen after each task.

    Classes are numbered in order of arrival. After task t, the classes below `seen[t]` are seen, and the classes in the
    range `unseen[t]` are unseen.
    """

    seen: np.ndarray  # (tasks,)
    unseen: np.ndarray  # (tasks, 2): start and stop
    scored: int  # how many tasks, from the first, count towards mUA and mHA

    @property
    def tasks(self) -> int:
        return len(self.seen)

    def new_classes(self, task: int) -> slice:
        start = int(self.seen[task - 1]) if task else 0
        return slice(start, int(self.seen[task]))

    def seen_classes(self, task: int) -> slice:
        return slice(0, int(self.seen[task]))

    def unseen_classes(self, task: int) -> slice:
        start, stop = self.unseen[task]
        return slice(int(start), int(stop))


@dataclass(frozen=True)
class Images:
    features: np.ndarray
    labels: np.ndarray  # ascending
    ids: np.ndarray  # each image's row in the dataset

    def rows(self, classes: slice) -> slice:
        start, stop = np.searchsorted(self.labels, [classes.start, classes.stop])
        return slice(int(start), int(stop))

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
    class_share: float = 1.0  # the share of all classes that this stream has; a replay buffer shrinks to this share
    about: About = field(default_factory=About)
    scaler: np.ndarray | None = None  # (2, width): the mean and the deviation that standardised the features


def build_stream(dataset: Dataset, protocol: Protocol, stage: Stage) -> Stream:
    build = _static_stream if protocol.setting == "static" else _dynamic_stream
    order = class_order(dataset, protocol)
    stream = build(dataset, protocol, stage, order)
    stream = replace(stream, stage=stage, about=dataset.about)
    return standardised(stream) if protocol.scale == "standard" else stream


def check_protocol(dataset: Dataset, protocol: Protocol, validates: bool = True) -> list[str]:
    """Raises now the errors that a run would raise later, since a search whose winner cannot be tested is wasted.

    `validates` says whether any run will be scored on validation images. The result is a list of warnings.
    """
    thin = without_features(dataset)
    build_stream(thin, protocol, "test")
    if not validates:
        return []
    schedule = build_stream(thin, protocol, "val").schedule
    last_unseen = schedule.unseen_classes(-1)
    stand_ins = last_unseen.stop - last_unseen.start
    if protocol.unseen_classes_arrive or stand_ins > FEW_STAND_INS:
        return []
    verb = "plays" if stand_ins == 1 else "play"
    return [
        f"In validation only {stand_ins} of the classes {verb} the unseen ones, so chance among "
        f"them is {100 / stand_ins:.0f}%, and what is selected there says little about other classes. Give more "
        "classes the role val."
    ]


def without_features(dataset: Dataset) -> Dataset:
    """Returns a copy with only one feature. The copy is split like `dataset`, and its streams are cheap to build."""
    thin = replace(dataset, features=dataset.features[:, :1])
    # Fill the cached property, because duplicate images must be found from all features.
    vars(thin)["originals"] = dataset.originals
    return thin


def standardised(stream: Stream) -> Stream:
    """Standardises each feature by the first task's training images, which are all that a learner has at the start."""
    first = stream.train.of(stream.schedule.new_classes(0)).features
    mean = first.mean(axis=0, dtype=float)
    deviation = first.std(axis=0, dtype=float)
    scaler = np.array([mean, np.where(deviation > 0, deviation, 1)], np.float32)
    train = replace(stream.train, features=scaled(stream.train.features, scaler))
    held_out = replace(stream.held_out, features=scaled(stream.held_out.features, scaler))
    return replace(stream, train=train, held_out=held_out, scaler=scaler)


def scaled(features: np.ndarray, scaler: np.ndarray | None) -> np.ndarray:
    return features if scaler is None else (features - scaler[0]) / scaler[1]


def rehearsal_stream(stream: Stream) -> Stream | None:
    """Returns a stream that deals the first task's classes into three small tasks, or None with too few classes.

    The first task has no earlier task to calibrate on, so a temporary learner is calibrated on this stream.
    """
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
            # As in ICGZSL's released code, all tasks have the same size, and the classes left over stay unseen.
            left_over = len(order) % protocol.tasks
            schedule = _static_schedule(len(order), protocol.tasks, dealt=len(order) - left_over)
    elif protocol.split == "given":
        trainval, test = splits.own_split(dataset, protocol.split_seed)
        trainval = _without_copies(dataset, trainval, test)
    else:
        _require_images(dataset, images, order, 3, "one each for training, validation and test")
        sides = splits.hold_out(images, dataset.labels, protocol.split_seed, "test")
        trainval, test = splits.together(sides, dataset.originals)
    learnt = order[: schedule.seen[-1]]
    trainval = _usable_images(dataset, trainval, protocol, stage, learnt)
    if stage == "test":
        return _assemble(dataset, trainval, test, order, schedule)
    train, validation = _train_and_validation(dataset, trainval, protocol)
    if protocol.select_on == "stream":
        return _assemble(dataset, train, validation, order, schedule)
    prefix = order[: schedule.seen[protocol.prefix_tasks - 1]]
    prefix_schedule = _static_schedule(len(prefix), _inner_task_count(prefix))
    stream = _assemble(dataset, train, validation, prefix, prefix_schedule)
    return replace(stream, class_share=len(prefix) / len(order))


def _dynamic_stream(dataset: Dataset, protocol: Protocol, stage: Stage, order: np.ndarray) -> Stream:
    """Builds the dynamic setting's stream. The offline setting is the dynamic setting with one task."""
    standard = dataset.standard
    labels = dataset.labels
    if protocol.roles_seed is not None:
        standard = splits.with_drawn_roles(dataset, order, protocol.roles_seed, protocol.split_seed)
    test = np.concatenate([standard.test_seen, standard.test_unseen])
    seen = order[np.isin(order, labels[standard.trainval])]
    trainval = _without_copies(dataset, standard.trainval, test)  # the test images stay as the benchmark has them
    trainval = _usable_images(dataset, trainval, protocol, stage, seen)
    if stage == "test":
        unseen = order[np.isin(order, labels[standard.test_unseen])]
        schedule = _dynamic_schedule(len(seen), len(unseen), protocol.tasks)
        classes = np.concatenate([seen, unseen])
        return _assemble(dataset, trainval, test, classes, schedule, scores_seen=len(standard.test_seen) > 0)
    if protocol.select_on == "next-task":
        train, validation = _train_and_validation(dataset, trainval, protocol)
        return _assemble(dataset, train, validation, seen, _next_task_schedule(len(seen), protocol.tasks))

    classes = seen
    tasks = protocol.tasks
    if protocol.select_on == "prefix":
        prefix_size = _deal(len(seen), tasks)[protocol.prefix_tasks - 1]
        classes = seen[:prefix_size]
        tasks = _inner_task_count(classes)

    # Validation may not use the real unseen classes. So some seen classes stand in for them, and are never trained on.
    is_stand_in = np.isin(classes, standard.validation_classes)
    if is_stand_in.all() or not is_stand_in.any():
        is_stand_in = np.isin(classes, splits.draw_classes(classes, protocol.seed_of_validation))
    stand_ins = classes[is_stand_in]
    learnt = classes[~is_stand_in]

    is_stand_in_image = np.isin(labels[trainval], stand_ins)
    train, validation = _train_and_validation(dataset, trainval[~is_stand_in_image], protocol)
    validation = np.concatenate([validation, trainval[is_stand_in_image]])
    train = _without_copies(dataset, train, validation)
    schedule = _dynamic_schedule(len(learnt), len(stand_ins), _shrunk_tasks(tasks, len(learnt)))
    stream = _assemble(dataset, train, validation, np.concatenate([learnt, stand_ins]), schedule)
    return replace(stream, class_share=len(classes) / len(seen))


def _usable_images(
    dataset: Dataset, trainval: np.ndarray, protocol: Protocol, stage: Stage, learnt: np.ndarray
) -> np.ndarray:
    """Returns the labelled images that a run may use: all of `trainval`, or the shots.

    The shots are drawn from the training images. Validation images that the user gave come on top of the shots, and
    are never trained on.
    """
    if protocol.shots is None:
        return trainval
    given = _given_validation(dataset, trainval, protocol)
    if stage == "val" and protocol.shots == 1 and not len(given):
        raise InputError(
            "With `--shots 1`, no image is left for validation. Give more shots, or use no validation images: "
            "`--on test` `--trials 0` `--set seen_offset=0`."
        )
    train = np.setdiff1d(trainval, given)
    _require_images(dataset, train, learnt, protocol.shots, f"`--shots` is {protocol.shots}")
    shots = splits.draw_shots(train, dataset.labels, protocol.shots, protocol.seed_of_validation)
    return shots if stage == "test" else np.union1d(shots, given)


def _train_and_validation(dataset: Dataset, trainval: np.ndarray, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Splits `trainval` into training and validation images.

    If the user gave validation images for a class, the class uses those images. Any other class holds out a fifth.
    """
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
    """Returns `images` without any image that has the same features as one of `others`."""
    return images[~np.isin(dataset.originals[images], dataset.originals[others])]


def _deal(classes: int, tasks: Tasks) -> np.ndarray:
    """Returns how many classes have arrived after each task.

    `tasks` lists each task's size, or is the number of tasks. With a number, the classes are dealt as evenly as
    possible, and the earliest tasks get the extra classes. For example, 7 classes in 3 tasks give [3, 5, 7].
    """
    if isinstance(tasks, int):
        gets_extra_class = np.arange(tasks) < classes % tasks
        return np.cumsum(classes // tasks + gets_extra_class)
    if sum(tasks) != classes:
        hint = ", or give `--classes` to use fewer" if sum(tasks) < classes else ""
        raise InputError(
            f"`--tasks` adds up to {sum(tasks)} classes, and there are {classes} to learn. Change `--tasks`{hint}."
        )
    return np.cumsum(tasks)


def _shrunk_tasks(tasks: Tasks, classes: int) -> Tasks:
    """Shrinks the listed task sizes so that they add up to `classes`, after the stand-in classes were taken out.

    Each task keeps one class. The spare classes are shared in proportion to the spare classes that each task had.
    """
    if isinstance(tasks, int) or len(tasks) > classes:
        return _task_count(tasks)
    spare_before = sum(tasks) - len(tasks)
    spare_now = classes - len(tasks)
    cumulative_before = np.cumsum(np.array(tasks) - 1)
    cumulative_now = np.round(cumulative_before * spare_now / max(1, spare_before))
    return tuple(1 + int(spare) for spare in np.diff(cumulative_now, prepend=0))


def _task_count(tasks: Tasks) -> int:
    return tasks if isinstance(tasks, int) else len(tasks)


def _static_schedule(classes: int, tasks: Tasks, dealt: int | None = None) -> Schedule:
    """Every class is unseen until its task arrives. If `dealt` is given, only that many classes ever arrive."""
    if isinstance(tasks, int) and tasks > classes:
        raise InputError(f"{classes} classes cannot fill {tasks} tasks. Give a smaller `--tasks`.")
    seen = _deal(dealt or classes, tasks)
    unseen_stops = np.full(len(seen), classes)
    return Schedule(seen, np.stack([seen, unseen_stops], axis=1), scored=len(seen) - 1)


def _dynamic_schedule(seen: int, unseen: int, tasks: Tasks) -> Schedule:
    """Each task brings some seen and some unseen classes. The unseen classes are numbered after all seen classes."""
    count = _task_count(tasks)
    if count > seen:
        raise InputError(f"{seen} seen classes cannot fill {count} tasks. Give a smaller `--tasks`.")
    if not unseen:
        raise InputError("None of these classes is unseen in the dataset's own split. Give a larger `--classes`.")
    seen_stops = _deal(seen, tasks)
    unseen_starts = np.full(count, seen)
    unseen_stops = seen + _deal(unseen, count)
    return Schedule(seen_stops, np.stack([unseen_starts, unseen_stops], axis=1), scored=count)


def _next_task_schedule(classes: int, tasks: Tasks) -> Schedule:
    """After each task, only the classes of the following task are unseen."""
    seen = _deal(classes, tasks)
    seen_after_next = np.append(seen[1:], classes)
    return Schedule(seen, np.stack([seen, seen_after_next], axis=1), scored=len(seen) - 1)


def _inner_task_count(prefix: np.ndarray) -> int:
    """Returns the number of tasks into which --select-on prefix deals the classes `prefix`."""
    tasks = min(MAX_PREFIX_TASKS, len(prefix) // MIN_PREFIX_CLASSES_PER_TASK)
    if tasks < 2:
        raise InputError(
            f"`--select-on prefix` needs {2 * MIN_PREFIX_CLASSES_PER_TASK} classes in the first tasks, which hold "
            f"{len(prefix)}. Use more classes, or `--select-on stream`."
        )
    return tasks


def _require_images(dataset: Dataset, images: np.ndarray, classes: np.ndarray, least: int, why: str) -> None:
    counts = np.bincount(dataset.labels[images], minlength=len(dataset.attributes))
    scarce = classes[counts[classes] < least]
    if not len(scarce):
        return
    name = dataset.class_names[scarce[0]]
    count = counts[scarce[0]]
    hints = ""
    if count == 0 and least != 1:
        hints += " The dynamic and offline settings leave such a class out."
    if dataset.has_repeats:
        hints += " Equal rows stay on one side of a split, so they count as one."
    raise InputError(f"Class '{name}' has {count} usable images and needs {least}: {why}.{hints}")


def _assemble(
    dataset: Dataset,
    train: np.ndarray,
    held: np.ndarray,
    classes: np.ndarray,
    schedule: Schedule,
    scores_seen: bool = True,
) -> Stream:
    """Builds a stream in which `classes` are numbered from 0. The images of every other class are dropped."""
    _require_images(dataset, train, classes[: schedule.seen[-1]], 1, "every seen class is trained on")
    new_label_of = np.full(len(dataset.attributes), -1)
    new_label_of[classes] = np.arange(len(classes))
    labels = new_label_of[dataset.labels]

    def gather(images: np.ndarray) -> Images:
        images = np.sort(images[labels[images] >= 0])
        images = images[np.argsort(labels[images], kind="stable")]
        return Images(dataset.features[images], labels[images], images)

    names = tuple(dataset.class_names[label] for label in classes)
    stream = Stream(gather(train), gather(held), dataset.attributes[classes], names, schedule)

    # Each group of classes that a metric averages over needs a held-out image.
    groups = []
    if scores_seen:
        groups += [schedule.new_classes(task) for task in range(schedule.tasks)]
    groups += [schedule.unseen_classes(task) for task in range(schedule.scored)]
    fix = "Equal rows count as one, so it needs more that differ." if dataset.has_repeats else "Use fewer tasks."
    empty = [group for group in groups if not len(stream.held_out.of(group).labels)]
    if empty:
        raise InputError(f"The task of class '{names[empty[0].start]}' has no image to be scored on. {fix}")
    return stream
