"""Describes the conditions under which an experiment ran, for the captions of its tables and figures."""

import re
from dataclasses import replace
from pathlib import Path

from czsl.labels import assignments, counted
from czsl.protocol.settings import TUNED_ON, Protocol
from czsl.storage.experiment import Cell, Experiment

MOST_LISTED = 16  # if the rows fix more different sets of values than this, a caption lists none of them
_BENCHMARK_TITLES = {"cub": "CUB", "sun": "SUN", "awa1": "AWA1", "awa2": "AWA2", "apy": "aPY"}


def file_stem(experiment: Experiment) -> str:
    """Returns a file name that is plain enough for LaTeX's \\input."""
    words = re.findall(r"[A-Za-z0-9_]+", experiment.name)
    return "-".join(words) or "experiment"


def is_quick(experiment: Experiment) -> bool:
    return any("quick" in cell.marks for cell in experiment.cells)


def dataset_title(column: str) -> str:
    """Spells a benchmark's name as papers do."""
    return _BENCHMARK_TITLES.get(column, column)


def data_for_readers(experiment: Experiment, stage: str | None = None) -> str:
    """Describes the data in the words of the field, as in "on the test images of CUB (static setting, 20 tasks)".

    The names of files and the seeds are left to `protocol_of`. `stage` replaces the experiment's own stage.
    """
    titles_by_protocol: dict[str, list[str]] = {}
    for column, cells in experiment.columns.items():
        protocols = [cell.repeats[0].recipe.protocol for cell in cells if cell.repeats]
        if protocols:
            phrases = _common([_phrases_for_readers(protocol) for protocol in protocols])
            titles_by_protocol.setdefault(", ".join(phrases), []).append(dataset_title(column))
    datasets = []
    for phrases_text, titles in titles_by_protocol.items():
        datasets.append(f"{joined(titles)} ({phrases_text})" if phrases_text else joined(titles))
    datasets = datasets or [dataset_title(column) for column in experiment.columns]
    images = "test" if (stage or experiment.stage) == "test" else "validation"
    return f"on the {images} images of {joined(datasets)}"


def _phrases_for_readers(protocol: Protocol) -> list[str]:
    phrases = [f"{protocol.setting} setting"]
    if protocol.classes:
        phrases.append(f"first {protocol.classes} classes")
    if protocol.task_count > 1:
        phrases.append(protocol.tasks_in_words())
    if protocol.shots:
        phrases.append(counted(protocol.shots, "shot"))
    return phrases


def protocol_of(experiment: Experiment, stage: str | None = None) -> str:
    """Describes the data, the setting, the tasks, the fixed values, and whether validation or test images were scored.

    `stage` replaces the experiment's own stage, for a table or a figure that shows the searches.
    """
    cells = [cell for cell in experiment.cells if cell.repeats]
    sentences = ["Data:"]
    sentences += _data_sentences(experiment)
    sentences += _fixed_value_sentences(cells)
    if any(cell.chooses_offset for cell in cells):
        sentences.append("Each repeat was calibrated if calibration raised its validation score.")
    images = "test" if (stage or experiment.stage) == "test" else "validation"
    sentences.append(f"Scored on {images} images.")
    return " ".join(sentences)


def tuning_of(experiment: Experiment) -> str | None:
    """Describes the searches, as in "for mHA on validation images of all tasks". Returns None if no row was tuned."""
    tuned = [cell for cell in experiment.cells if cell.repeats and cell.repeats[0].study]
    if not tuned:
        return None
    document = experiment.design["document"] if experiment.design else {}
    tasks = dict.fromkeys(TUNED_ON[cell.repeats[0].recipe.protocol.select_on] for cell in tuned)
    text = f"for {experiment.objective} on validation images of {' or '.join(tasks)}"
    if "tune_on" in document:
        text += f" of {Path(document['tune_on']).name}"
    if "trials" in document:
        pruning = "" if document["pruner"] == "none" else " and pruning"
        text += f", with up to {counted(document['trials'], 'trial')}{pruning} in each repeat"
    return text


def coverage(experiment: Experiment, subject: str = "An interval", images: bool = True) -> str:
    """Returns sentences that say which sources of noise `subject` covers, and which sources it holds fixed.

    `images` says whether `subject` also covers the noise from which images were scored.
    """
    repeats = [repeat for cell in experiment.cells for repeat in cell.repeats]
    protocols = [repeat.recipe.protocol for repeat in repeats]
    searched = any(repeat.study for repeat in repeats)
    solved = any(cell.chooses_offset for cell in experiment.cells) or any(repeat.recipe.solved for repeat in repeats)
    independent = experiment.independent_repeats or experiment.orders > 1
    own_draws = len({protocol.validation_seed for protocol in protocols}) > 1
    own_validation = own_draws and not any(repeat.recipe.has_given_validation for repeat in repeats)

    covered = []
    fixed = ["the classes", "which images are test images"]

    def add(source: str, *, varies: bool) -> None:
        if varies:
            covered.append(source)
        else:
            fixed.append(source)

    if searched and independent:
        covered.append("which configuration a search finds")
    if solved and own_validation:
        covered.append("the solved seen offset")
    covered.append("the training seed")
    if any(protocol.shots for protocol in protocols):
        add("which images are the shots", varies=own_draws)
    if own_validation and (searched or solved or experiment.stage == "val"):
        covered.append("which images are validation images")
    add("the class order", varies=experiment.orders > 1)
    if any(protocol.setting != "static" for protocol in protocols):
        redrawn = len({protocol.roles_seed for protocol in protocols}) > 1 and experiment.orders > 1
        add("which classes are unseen", varies=redrawn)
    if images:
        covered.append("which images were scored")

    sentences = [f"{subject} covers {joined(covered)}.", f"It holds fixed {joined(fixed)}."]
    if searched and not independent:
        sentences.append(
            "It does not cover which configuration a search finds, since all seeds shared one search. So it compares "
            "these configurations and not the methods. Run the experiment again for that."
        )
    if (searched or solved) and not own_validation:
        decided = "the seen offset" if solved else "what a search selects"
        sentences.append(
            "It does not cover which images are validation images, since all repeats shared them. Those images decide "
            f"{decided}, so the true uncertainty is larger."
        )
    return " ".join(sentences)


def _data_sentences(experiment: Experiment) -> list[str]:
    """Returns a sentence for each protocol, which names the columns that follow that protocol."""
    columns_by_protocol: dict[str, list[str]] = {}
    for column, cells in experiment.columns.items():
        cells_run = [cell for cell in cells if cell.repeats]
        if not cells_run:
            continue
        data = _common([_data_names(cell) for cell in cells_run])
        phrases = _common([_protocol_phrases(cell, experiment.orders) for cell in cells_run])
        name = f"{column} ({', '.join(data)})" if data else column
        columns_by_protocol.setdefault(", ".join(phrases), []).append(name)
    sentences = []
    for protocol, names in columns_by_protocol.items():
        columns = " and ".join(names)
        sentences.append(f"{columns}: {protocol}." if protocol else f"{columns}.")
    return sentences


def _fixed_value_sentences(cells: list[Cell]) -> list[str]:
    """Lists the values that every row fixes, and then the values that only some rows fix.

    A value that only some rows fix is not listed for a row whose label already shows it.
    """
    sentences = []
    shared = _common([assignments(cell.set).split() for cell in cells])
    if shared:
        sentences.append(f"Fixed in every row: {' '.join(shared)}.")

    labels_by_values: dict[str, list[str]] = {}
    for cell in cells:
        unmentioned = []
        for assignment in assignments(cell.set).split():
            name = assignment.partition("=")[0]
            if assignment not in shared and f"{name}=" not in cell.label:
                unmentioned.append(assignment)
        if unmentioned:
            labels = labels_by_values.setdefault(" ".join(unmentioned), [])
            if cell.label not in labels:
                labels.append(cell.label)
    if 0 < len(labels_by_values) <= MOST_LISTED:
        clauses = [f"{values} in {joined(labels)}" for values, labels in labels_by_values.items()]
        sentences.append(f"Fixed: {'; '.join(clauses)}.")
    return sentences


def _data_names(cell: Cell) -> list[str]:
    """Returns the names of a cell's dataset, features and attributes, except those in the title of its column."""
    source = cell.repeats[0].recipe.data
    title_words = cell.column.casefold().split()
    names = [source.dataset, source.features, source.attributes]
    return [name for name in names if name and name.casefold() not in title_words]


def _protocol_phrases(cell: Cell, orders: int) -> list[str]:
    """Describes a cell's protocol, without the seeds that change from repeat to repeat."""
    recipe = cell.repeats[0].recipe
    protocol = recipe.protocol
    if orders > 1:
        protocol = replace(protocol, order_seed=None, roles_seed=None)
    if protocol.validation_seed == recipe.seed:  # the validation seed belongs to this repeat alone
        protocol = protocol.shared_by_repeats()
    return [f"{protocol.setting} setting", protocol.tasks_in_words(), *protocol.departures(), *recipe.option_marks()]


def _common(lists: list[list[str]]) -> list[str]:
    """Returns the items that every list has, in the order of the first list."""
    if not lists:
        return []
    return [item for item in lists[0] if all(item in items for items in lists)]


def joined(phrases: list[str]) -> str:
    """Joins phrases as in "a, b and c"."""
    all_but_last = ", ".join(phrases[:-1])
    return " and ".join(part for part in (all_but_last, phrases[-1]) if part)
