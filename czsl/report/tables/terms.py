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
    return " ".join(
        ["Data:", *sentences, f"Scored on {'test' if (stage or experiment.stage) == 'test' else 'validation'} images."]
    )


def coverage(experiment: Experiment, subject: str = "An interval", images: bool = True) -> str:
    """Sentences that say which sources of noise `subject` allows for, and which it does not."""
    repeats = [repeat for cell in experiment.cells for repeat in cell.repeats]
    chosen = {
        "which configuration a search finds": any(repeat.study for repeat in repeats),
        "the solved seen offset": any(repeat.recipe.solved for repeat in repeats),
    }
    by_seed = experiment.independent_repeats or experiment.orders > 1
    covered = [source for source, applies in chosen.items() if applies and by_seed] + ["the training seed"]
    fixed = ["the classes", "the split of their images"]
    (covered if experiment.orders > 1 else fixed).append("the class order")
    if any(repeat.recipe.protocol.setting != "static" for repeat in repeats):
        redrawn = len({repeat.recipe.protocol.roles_seed for repeat in repeats}) > 1 and experiment.orders > 1
        (covered if redrawn else fixed).append("which classes are unseen")
    if images:
        covered.append("which images were scored")
    text = f"{subject} covers {_joined(covered)}. It holds fixed {_joined(fixed)}."
    if missed := [source for source, applies in chosen.items() if applies and not by_seed]:
        text += (
            f" It does not cover {' or '.join(missed)}, since all seeds shared one, so it compares these "
            "configurations and not the methods. Run the experiment again for that."
        )
    return text


def _facts(cell: Cell, orders: int) -> tuple[list[str], list[str]]:
    recipe = cell.repeats[0].recipe
    protocol = replace(recipe.protocol, order_seed=None, roles_seed=None) if orders > 1 else recipe.protocol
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
