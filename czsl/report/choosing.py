"""Chooses the experiments that a report shows, and the part of each experiment that the user has asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from czsl.labels import assignments
from czsl.report.tables.numbers import exact_differences
from czsl.report.tables.terms import is_quick, joined
from czsl.storage.experiment import Cell, Experiment
from czsl.storage.selection import Filter

_DEFAULT_NAMES = ("compare", "sweep")  # unrelated experiments share these names


@dataclass(frozen=True)
class Reported:
    experiment: Experiment  # with only the cells that the report shows
    is_whole: bool = True
    superseded: Sequence[str] = ()  # the ids of earlier versions, which the report leaves out


def reported(stored: Sequence[Experiment], chosen: Filter) -> list[Reported]:
    """Returns the latest version of each experiment that matches, the latest experiment first."""
    latest: list[tuple[Experiment, Sequence[Cell], list[str]]] = []
    for experiment in sorted(stored, key=lambda experiment: experiment.made, reverse=True):
        narrowed = chosen.narrowed(experiment)
        if not narrowed:
            continue
        for later, _, superseded in latest:
            if _supersedes(later, experiment):
                superseded.append(experiment.id)
                break
        else:
            latest.append((experiment, narrowed.cells, []))
    if "study" in chosen.wanted:
        latest = latest[:1]

    found = []
    for experiment, cells, superseded in latest:
        is_whole = len(cells) == len(experiment.cells)
        shown = experiment if is_whole else _part(experiment, cells)
        shown = replace(shown, cells=[exact_differences(cell) for cell in shown.cells])
        found.append(Reported(shown, is_whole, superseded))
    return found


def _supersedes(later: Experiment, earlier: Experiment) -> bool:
    """Whether `later` is a new version of `earlier`.

    The two must have the same name, and `later` must cover the datasets of `earlier`. If the user gave no name, `later`
    must also repeat every row under the same conditions. A trial run never hides a full run on test images.
    """
    if later.name != earlier.name:
        return False
    if is_quick(later) and not is_quick(earlier):
        return False
    if later.stage == "val" and earlier.stage == "test":
        return False
    if later.name in _DEFAULT_NAMES:
        return _conditions(earlier) <= _conditions(later)
    return earlier.columns.keys() <= later.columns.keys()


def _conditions(experiment: Experiment) -> set[tuple[object, ...]]:
    """Returns each row's label, data, protocol and fixed values. More seeds, orders or trials leave these unchanged."""
    conditions: set[tuple[object, ...]] = set()
    for cell in experiment.cells:
        if not cell.repeats:
            continue
        recipe = cell.repeats[0].recipe
        protocol = replace(recipe.protocol.problem(), order_seed=None, roles_seed=None)
        conditions.add((cell.label, experiment.objective, recipe.data.identity, protocol, assignments(cell.set)))
    return conditions


def _part(whole: Experiment, cells: Sequence[Cell]) -> Experiment:
    """Returns the experiment with only `cells`, and without any statement about the other cells."""
    places = {(cell.column, cell.label) for cell in cells}
    columns = {cell.column for cell in cells}
    kept = []
    for cell in cells:
        if cell.contrast and (cell.column, cell.contrast.baseline) not in places:
            cell = replace(cell, contrast=None, own_contrasts={})
        kept.append(cell)
    overall = []
    for mean in whole.overall:
        needed = {(column, label) for column in mean.columns for label in (mean.label, mean.contrast.baseline)}
        if needed <= places:
            overall.append(mean)
    # The best of the remaining rows may not be the best row, so no row is marked unless all its rivals are shown.
    has_all_rivals = all((cell.column, cell.label) in places for cell in whole.cells if cell.column in columns)
    notes = [note for note in whole.notes if not _names_other_cells(note, whole, cells)]
    return replace(
        whole,
        title=joined(list(dict.fromkeys(cell.label for cell in cells))),
        cells=kept,
        overall=overall,
        ranked=whole.ranked and has_all_rivals,
        notes=[f"From the whole comparison: {note}" for note in notes],
        provenance={key: value for key, value in whole.provenance.items() if key != "command"},
    )


def _names_other_cells(note: str, whole: Experiment, cells: Sequence[Cell]) -> bool:
    """Whether a note names a row, a method or a dataset that `cells` lack. Notes are stored only as text."""
    all_names = _names(whole.cells)
    longest_first = sorted(all_names, key=len, reverse=True)  # because one label may be the start of another
    any_name = "|".join(re.escape(name) for name in longest_first)
    named = re.findall(rf"(?<![\w-])({any_name})(?![\w-])", note)
    return not _names(cells).issuperset(named)


def _names(cells: Sequence[Cell]) -> set[str]:
    names = {name for cell in cells for name in (cell.label, cell.column)}
    return names | {cell.repeats[0].recipe.method.label for cell in cells if cell.repeats}
