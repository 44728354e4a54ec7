"""On what terms an experiment ran, in words, for the captions of its tables and figures."""

from dataclasses import replace

from czsl.labels import assignments
from czsl.storage.experiment import Cell, Experiment

MOST_LISTED = 16


def protocol_of(experiment: Experiment, stage: str | None = None) -> str:
    """Its data, setting, tasks, fixed values, and whether it scored validation or test images."""
    cells, columns = [cell for cell in experiment.cells if cell.repeats], dict[str, list[str]]()
    for column, own in experiment.columns.items():
        if facts := [_facts(cell, experiment.orders) for cell in own if cell.repeats]:
            data, protocol = (_common([each[side] for each in facts]) for side in (0, 1))
            columns.setdefault(", ".join(protocol), []).append(f"{column} ({', '.join(data)})" if data else column)
    sentences = [f"{' and '.join(names)}{f': {protocol}' if protocol else ''}." for protocol, names in columns.items()]
    if shared := _common([assignments(cell.set).split() for cell in cells]):
        sentences.append(f"Fixed in every row: {' '.join(shared)}.")
    rows: dict[str, dict[str, None]] = {}  # by what they fix besides, unless their labels say it
    for cell in cells:
        words = [
            x for x in assignments(cell.set).split() if x not in shared and f"{x.split('=')[0]}=" not in cell.label
        ]
        if words:
            rows.setdefault(" ".join(words), {})[cell.label] = None
    if 0 < len(rows) <= MOST_LISTED:
        sentences.append(f"Fixed: {'; '.join(f'{words} in {_joined([*labels])}' for words, labels in rows.items())}.")
    if any(cell.chooses_offset for cell in cells):
        sentences.append("Each repeat took the seen offset past or no offset, whichever scored higher on validation.")
    return " ".join(
        ["Data:", *sentences, f"Scored on {'test' if (stage or experiment.stage) == 'test' else 'validation'} images."]
    )


def coverage(experiment: Experiment, subject: str = "An interval", images: bool = True) -> str:
    """Sentences that say which sources of noise `subject` allows for, and which it does not."""
    repeats = [repeat for cell in experiment.cells for repeat in cell.repeats]
    protocols = [repeat.recipe.protocol for repeat in repeats]
    searched = any(repeat.study for repeat in repeats)
    solved = any(cell.chooses_offset for cell in experiment.cells) or any(repeat.recipe.solved for repeat in repeats)
    independent = experiment.independent_repeats or experiment.orders > 1
    own_draws = len({protocol.validation_seed for protocol in protocols}) > 1
    own_validation = own_draws and not any(repeat.recipe.has_given_validation for repeat in repeats)

    covered = ["which configuration a search finds"] if searched and independent else []
    if solved and own_validation:
        covered.append("the solved seen offset")
    covered.append("the training seed")
    fixed = ["the classes", "which images are test images"]
    if any(protocol.shots for protocol in protocols):
        (covered if own_draws else fixed).append("which images are the shots")
    if own_validation and (searched or solved or experiment.stage == "val"):
        covered.append("which images are validation images")
    (covered if experiment.orders > 1 else fixed).append("the class order")
    if any(protocol.setting != "static" for protocol in protocols):
        redrawn = len({protocol.roles_seed for protocol in protocols}) > 1 and experiment.orders > 1
        (covered if redrawn else fixed).append("which classes are unseen")
    if images:
        covered.append("which images were scored")

    sentences = [f"{subject} covers {_joined(covered)}.", f"It holds fixed {_joined(fixed)}."]
    if searched and not independent:
        sentences.append(
            "It does not cover which configuration a search finds, since all seeds shared one search. So it compares "
            "these configurations and not the methods. Run the experiment again for that."
        )
    if (searched or solved) and not own_validation:
        sentences.append(
            "It does not cover which images are validation images, since all repeats shared them. Those images decide "
            f"{'the seen offset' if solved else 'what a search selects'}, so the true uncertainty is larger."
        )
    return " ".join(sentences)


def _facts(cell: Cell, orders: int) -> tuple[list[str], list[str]]:
    recipe = cell.repeats[0].recipe
    protocol = replace(recipe.protocol, order_seed=None, roles_seed=None) if orders > 1 else recipe.protocol
    if protocol.validation_seed == recipe.seed:  # it is this repeat's own
        protocol = protocol.shared_by_repeats()
    data = [name for name in (recipe.data.dataset, recipe.data.features, recipe.data.attributes) if name]
    data = [name for name in data if name.casefold() not in cell.column.casefold().split()]
    return data, [
        f"{protocol.setting} setting",
        protocol.tasks_in_words(),
        *protocol.departures(),
        *recipe.option_marks(),
    ]


def _common(lists: list[list[str]]) -> list[str]:
    return [word for word in next(iter(lists), ()) if all(word in each for each in lists)]


def _joined(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
