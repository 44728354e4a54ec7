"""Groups the runs of searches and of `czsl train` into the entries that a report shows.

An entry is a group of runs that differ only in their seed. In a table of scores, `Entry.row` decides the entry's row
and `Entry.comparability_key` decides its columns. So only results on the same images appear below each other.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from czsl.data.source import Source
from czsl.hashing import digest
from czsl.labels import assignments
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.gain import Statistic, statistic
from czsl.protocol.settings import Protocol
from czsl.protocol.stream import Stage
from czsl.report.tables.terms import TUNED_ON
from czsl.storage.experiment import measured
from czsl.storage.study import StoredStudy, mark_in_words
from czsl.storage.trained import Trained
from czsl.training.result import Result


@dataclass(frozen=True)
class Entry:
    label: str
    selection: str  # how the configuration was chosen
    runs: Sequence[Result]
    origin: str  # a study's name or an id, which is added to the label if two entries look the same
    standing: str | None = None  # of a search's best trial: "confirmed", "unconfirmed" or "out of date"

    @property
    def stage(self) -> Stage:
        return self.runs[0].stage

    @property
    def source(self) -> Source:
        return self.runs[0].recipe.data

    @property
    def protocol(self) -> Protocol:
        return self.runs[0].recipe.protocol

    @property
    def evaluation(self) -> Evaluation | None:
        return self.runs[0].evaluation

    @property
    def marks(self) -> tuple[str, ...]:
        """The marks of the runs, and then the standing unless it is `confirmed`.

        The mark `synthetic` is left out, because the column's title already says so.
        """
        run_marks = dict.fromkeys(mark for run in self.runs for mark in run.marks)
        marks = [*run_marks, self.standing and mark_in_words(self.standing)]
        return tuple(mark for mark in marks if mark and mark not in ("synthetic", "confirmed"))

    @property
    def comparability_key(self) -> tuple[str | None, Protocol]:
        """A key that is equal for runs that learn from the same images, and are tested on the same images."""
        return self.source.identity, self.protocol.problem()

    @property
    def row(self) -> tuple[str, str, str, str]:
        return self.label, self.selection, self.stage, ", ".join(self.marks)

    def statistic(self, metric: str) -> Statistic | None:
        return statistic([measured(run, metric) for run in self.runs])


def collect(studies: Sequence[StoredStudy], trained: Iterable[Trained]) -> list[Entry]:
    """Returns the entries of the studies and of the `czsl train` runs, without duplicates and in the tables' order."""
    found = [entry for study in studies for entry in of_study(study)]
    found.extend(_of_trained(trained))

    # Two studies of one method test the same default on the same seeds. That default is shown only once.
    distinct = {}
    for entry in found:
        runs_digest = digest([run.recipe.identity() for run in entry.runs])
        distinct[entry.row, entry.comparability_key, runs_digest] = entry

    entries_per_place = Counter((entry.row, entry.comparability_key) for entry in distinct.values())
    entries = []
    for entry in distinct.values():
        if entries_per_place[entry.row, entry.comparability_key] > 1:
            entry = replace(entry, label=f"{entry.label} [{entry.origin}]")
        entries.append(entry)
    return sorted(entries, key=_table_order)


def _table_order(entry: Entry) -> tuple[object, ...]:
    """Sorts test scores before validation scores, then by label, and a default before what a search selected."""
    return entry.stage != "test", entry.label, entry.selection != "default", entry.row


def of_study(study: StoredStudy) -> Iterator[Entry]:
    """Yields the test runs of a study's default and of its winner. An unconfirmed study yields its best trial."""
    spec = study.spec
    best = study.best()
    assert best
    origin = study.name or study.id
    label = f"{spec.method.label} {assignments(spec.overrides)}".strip()
    if study.name:
        label = f"{study.name} ({label})"
    space = "" if spec.space_name == spec.method.label else f" in {spec.space_name}"
    rule = f"tuned for {spec.objective}{space} on {TUNED_ON[spec.protocol.select_on]}"
    if best.params == spec.default_params:
        rule += " (the default won)"
    if not best.confirmation:
        yield Entry(label, rule, [best.result], origin, best.standing)
        return
    selections = {"default": "default", "calibrated default": "default", "winner": rule}
    for side, selection in selections.items():
        if side not in best.confirmation.runs:
            continue
        runs = study.confirmation_runs(best.confirmation, side)
        if runs:
            standing = best.standing if side == "winner" else None
            yield Entry(label, selection, runs, origin, standing)


def column_titles(entries: Sequence[Entry]) -> dict[Any, str]:
    """Returns a title for each comparability key. Within one setting, the titles are distinct."""
    by_dataset = sorted(entries, key=lambda entry: entry.source.dataset)
    sources = {entry.comparability_key: entry.source for entry in by_dataset}
    titles = {}
    for (fingerprint, protocol), source in sources.items():
        parts = [source.label]
        parts += [name for name in (source.features, source.attributes) if name]
        if protocol.setting != "offline":
            parts.append(protocol.tasks_in_words())
        parts += protocol.departures()
        titles[fingerprint, protocol] = ", ".join(parts)

    counts = Counter((title, protocol.setting) for (_, protocol), title in titles.items())
    distinct_titles = {}
    for (fingerprint, protocol), title in titles.items():
        if counts[title, protocol.setting] > 1:
            title += f", data {digest(fingerprint)[:8]}"
        distinct_titles[fingerprint, protocol] = title
    return distinct_titles


def _of_trained(trained: Iterable[Trained]) -> Iterator[Entry]:
    """Groups the test runs of `czsl train` into entries, and keeps one run for each seed.

    An entry is labelled with the name that the user gave. Without a name, the label shows the method, and the
    hyperparameters that differ among that method's runs on that dataset.
    """
    groups: dict[str, dict[int, Trained]] = defaultdict(dict)
    values_used: dict[tuple[object, ...], set[object]] = defaultdict(set)
    for run in trained:
        if run.result.stage != "test":
            continue
        recipe = run.result.recipe
        seedless = replace(recipe, params=run.asked, seed=0, threads=None)
        origin = digest(seedless.identity())[:8]
        groups[origin][recipe.seed] = run
        for name, value in run.asked.items():
            values_used[recipe.method.name, recipe.data.dataset, name].add(repr(value))

    for origin, by_seed in groups.items():
        runs = [by_seed[seed] for seed in sorted(by_seed)]
        recipe = runs[0].result.recipe
        differing = {}
        for name, value in runs[0].asked.items():
            if len(values_used[recipe.method.name, recipe.data.dataset, name]) > 1:
                differing[name] = value
        given_names = [run.name for run in runs if run.name]
        label = given_names[0] if given_names else f"{recipe.method.label} {assignments(differing)}".strip()
        yield Entry(label, "as given to czsl train", [run.result for run in runs], origin)
