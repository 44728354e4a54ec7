"""A dataset laid out as a sequence of tasks. A validation stream holds no test image."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from czsl.data.about import About
from czsl.data.dataset import Dataset
from czsl.errors import InputError
from czsl.protocol import splits
from czsl.protocol.settings import Protocol

Stage = Literal["val", "test"]

MAX_PREFIX_TASKS, MIN_PREFIX_CLASSES_PER_TASK = 5, 4
REHEARSAL_TASKS = 3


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

    def rows(self, classes: slice) -> slice:
        return slice(*map(int, np.searchsorted(self.labels, [classes.start, classes.stop])))

    def of(self, classes: slice) -> "Images":
        return Images(self.features[self.rows(classes)], self.labels[self.rows(classes)])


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


def build_stream(dataset: Dataset, protocol: Protocol, stage: Stage) -> Stream:
    count = protocol.classes or len(dataset.attributes)
    if count > len(dataset.attributes):
        raise InputError(f"--classes is {count}, but the dataset has {len(dataset.attributes)} classes.")
    order = np.arange(count)
    if protocol.order_seed is not None:
        order = splits.shuffled(order, protocol.order_seed, "class order")
    build = _static_stream if protocol.setting == "static" else _dynamic_stream
    return replace(build(dataset, protocol, stage, order), stage=stage, about=dataset.about)


def check_protocol(dataset: Dataset, protocol: Protocol) -> None:
    """Raises now what either stage would raise: a search whose winner cannot be tested is wasted."""
    thin = replace(dataset, features=dataset.features[:, :1])
    vars(thin)["originals"] = dataset.originals
    build_stream(thin, protocol, "test")
    build_stream(thin, protocol, "val")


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
    images = np.flatnonzero(dataset.labels < len(order))
    schedule = _static_schedule(len(order), protocol.tasks)
    if protocol.split == "reference":
        trainval, test = splits.together(splits.hold_out_reference(images), dataset.originals)
        schedule = _static_schedule(len(order), protocol.tasks, dealt=len(order) - len(order) % protocol.tasks)
    else:
        _require_images(dataset, images, order, 3, "one each for training, validation and test")
        trainval, test = _hold_out(dataset, images, protocol, "test")
    if stage == "test":
        return _assemble(dataset, trainval, test, order, schedule)
    train, validation = _hold_out(dataset, trainval, protocol, "validation")
    if protocol.select_on == "stream":
        return _assemble(dataset, train, validation, order, schedule)
    prefix = order[: schedule.seen[protocol.prefix_tasks - 1]]
    stream = _assemble(dataset, train, validation, prefix, _static_schedule(len(prefix), _inner_tasks(prefix)))
    return replace(stream, class_share=len(prefix) / len(order))


def _dynamic_stream(dataset: Dataset, protocol: Protocol, stage: Stage, order: np.ndarray) -> Stream:
    """Builds the dynamic setting's stream. The offline setting is its case of one task."""
    standard, labels = dataset.standard, dataset.labels
    test = np.concatenate([standard.test_seen, standard.test_unseen])
    seen = order[np.isin(order, labels[standard.trainval])]
    trainval = _without_copies(dataset, standard.trainval, test)  # the test images stay as the benchmark has them
    if stage == "test":
        unseen = order[np.isin(order, labels[standard.test_unseen])]
        schedule = _dynamic_schedule(len(seen), len(unseen), protocol.tasks)
        return _assemble(dataset, trainval, test, np.concatenate([seen, unseen]), schedule)

    classes, tasks = seen, protocol.tasks
    if protocol.select_on == "prefix":
        classes = seen[: _deal(len(seen), tasks)[protocol.prefix_tasks - 1]]
        tasks = _inner_tasks(classes)
    stand_ins = np.isin(classes, standard.validation_classes)
    if stand_ins.all() or not stand_ins.any():
        stand_ins = np.isin(classes, splits.draw_classes(classes, protocol.split_seed))
    unlabelled = np.isin(labels[trainval], classes[stand_ins])
    train, validation = _hold_out(dataset, trainval[~unlabelled], protocol, "validation")
    validation = np.concatenate([validation, trainval[unlabelled]])
    train = _without_copies(dataset, train, validation)
    schedule = _dynamic_schedule(int((~stand_ins).sum()), int(stand_ins.sum()), tasks)
    stream = _assemble(dataset, train, validation, np.concatenate([classes[~stand_ins], classes[stand_ins]]), schedule)
    return replace(stream, class_share=len(classes) / len(seen))


def _hold_out(dataset: Dataset, images: np.ndarray, protocol: Protocol, purpose: str) -> tuple[np.ndarray, np.ndarray]:
    return splits.together(splits.hold_out(images, dataset.labels, protocol.split_seed, purpose), dataset.originals)


def _without_copies(dataset: Dataset, images: np.ndarray, others: np.ndarray) -> np.ndarray:
    return images[~np.isin(dataset.originals[images], dataset.originals[others])]


def _deal(classes: int, tasks: int) -> np.ndarray:
    """How many classes have arrived after each task: as evenly as they go, the earliest tasks first."""
    return np.cumsum(classes // tasks + (np.arange(tasks) < classes % tasks))


def _static_schedule(classes: int, tasks: int, dealt: int | None = None) -> Schedule:
    if tasks > classes:
        raise InputError(f"{classes} classes cannot fill {tasks} tasks. Give a smaller --tasks.")
    seen = _deal(dealt or classes, tasks)
    return Schedule(seen, np.stack([seen, np.full(tasks, classes)], axis=1), scored=tasks - 1)


def _dynamic_schedule(seen: int, unseen: int, tasks: int) -> Schedule:
    if tasks > seen:
        raise InputError(f"{seen} seen classes cannot fill {tasks} tasks. Give a smaller --tasks.")
    if not unseen:
        raise InputError("None of these classes is unseen in the dataset's own split. Give a larger --classes.")
    return Schedule(_deal(seen, tasks), np.stack([np.full(tasks, seen), seen + _deal(unseen, tasks)], axis=1), tasks)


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


def _assemble(dataset: Dataset, train: np.ndarray, held: np.ndarray, classes: np.ndarray, schedule: Schedule) -> Stream:
    """Renumbers `classes` from 0, and drops the images of every other class."""
    _require_images(dataset, train, classes[: schedule.seen[-1]], 1, "every seen class is trained on")
    numbers = np.full(len(dataset.attributes), -1)
    numbers[classes] = np.arange(len(classes))
    labels = numbers[dataset.labels]

    def gather(images: np.ndarray) -> Images:
        images = np.sort(images[labels[images] >= 0])
        images = images[np.argsort(labels[images], kind="stable")]
        return Images(dataset.features[images], labels[images])

    names = tuple(dataset.class_names[label] for label in classes)
    stream = Stream(gather(train), gather(held), dataset.attributes[classes], names, schedule)
    groups = [*map(schedule.new_classes, range(schedule.tasks)), *map(schedule.unseen_classes, range(schedule.scored))]
    fix = "Equal rows count as one, so it needs more that differ." if dataset.has_repeats else "Use fewer tasks."
    for group in groups:
        if not len(stream.held_out.labels[stream.held_out.rows(group)]):
            raise InputError(f"The task of class '{names[group.start]}' has no image to be scored on. {fix}")
    return stream
