"""What a report shows: groups of runs that differ only in their seed."""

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
from czsl.storage.experiment import MEASURES, measured
from czsl.storage.study import StoredStudy
from czsl.storage.trained import Trained
from czsl.training.result import Result


@dataclass(frozen=True)
class Entry:
    label: str
    selection: str  # how the configuration was chosen
    runs: Sequence[Result]
    origin: str  # tells two entries apart when nothing else does
    standing: str | None = None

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
        """Its marks, without `synthetic`, which the column's title says."""
        marks = dict.fromkeys(mark for run in self.runs for mark in run.marks)
        return tuple(mark for mark in (*marks, self.standing) if mark and mark not in ("synthetic", "confirmed"))

    @property
    def comparability_key(self) -> tuple[str | None, Protocol]:
        """A key that is equal for runs that learn from the same images, and are tested on the same ones."""
        return self.source.identity, self.protocol.problem()

    @property
    def row(self) -> tuple[str, str, str, str]:
        return self.label, self.selection, self.stage, ", ".join(self.marks)

    def statistic(self, metric: str) -> Statistic | None:
        return statistic([measured(run, metric) for run in self.runs]) if metric in MEASURES else None


def collect(studies: Sequence[StoredStudy], trained: Iterable[Trained]) -> list[Entry]:
    found = [*(entry for study in studies for entry in of_study(study)), *_of_trained(trained)]
    # Two studies of one method test the same default on the same seeds.
    distinct = {
        (e.row, e.comparability_key, digest([run.recipe.identity() for run in e.runs])): e for e in found
    }.values()
    claims = Counter((entry.row, entry.comparability_key) for entry in distinct)
    entries = [
        replace(e, label=f"{e.label} [{e.origin}]") if claims[e.row, e.comparability_key] > 1 else e for e in distinct
    ]
    return sorted(
        entries, key=lambda entry: (entry.stage != "test", entry.label, entry.selection != "default", entry.row)
    )


def of_study(study: StoredStudy) -> Iterator[Entry]:
    spec, best, origin = study.spec, study.best(), study.name or study.id
    assert best
    label = f"{spec.method.label} {assignments(spec.overrides)}".strip()
    label = f"{study.name} ({label})" if study.name else label
    space = "" if spec.space_name == spec.method.label else f" in {spec.space_name}"
    rule = f"best val {spec.objective}{space}, on {spec.protocol.select_on}"
    if not best.confirmation:
        yield Entry(label, rule, [best.result], origin, best.standing)
        return
    sides = {"default": "default", "calibrated default": "default", "winner": f"{rule}, then fresh seeds"}
    for side, selection in sides.items():
        if side in best.confirmation.runs and (runs := study.confirmation_runs(best.confirmation, side)):
            yield Entry(label, selection, runs, origin, best.standing if side == "winner" else None)


def column_titles(entries: Sequence[Entry]) -> dict[Any, str]:
    """Returns a distinct title for each comparability key."""
    sources = {
        entry.comparability_key: entry.source for entry in sorted(entries, key=lambda entry: entry.source.dataset)
    }
    titles = {}
    for (fingerprint, protocol), source in sources.items():
        files = [name for name in (source.features, source.attributes) if name]
        tasks = [] if protocol.setting == "offline" else [protocol.tasks_in_words()]
        titles[fingerprint, protocol] = ", ".join([source.label, *files, *tasks, *protocol.departures()])
    counts = Counter((title, protocol.setting) for (_, protocol), title in titles.items())
    return {
        (fingerprint, protocol): f"{title}, data {digest(fingerprint)[:8]}"
        if counts[title, protocol.setting] > 1
        else title
        for (fingerprint, protocol), title in titles.items()
    }


def _of_trained(trained: Iterable[Trained]) -> Iterator[Entry]:
    """The test runs of `czsl train`, one for each seed, labelled by their name or else by the fields that differ."""
    groups: dict[str, dict[int, Trained]] = defaultdict(dict)
    values: dict[tuple[object, ...], set[object]] = defaultdict(set)
    for each in trained:
        recipe = each.result.recipe
        if each.result.stage == "test":
            same = replace(recipe, params=each.asked, seed=0, threads=None).identity()
            groups[digest(same)[:8]][recipe.seed] = each
            for name, value in each.asked.items():
                values[recipe.method.name, recipe.data.dataset, name].add(repr(value))
    for origin, by_seed in groups.items():
        runs = [by_seed[seed] for seed in sorted(by_seed)]
        method, dataset = runs[0].result.recipe.method, runs[0].result.recipe.data.dataset
        own = {name: value for name, value in runs[0].asked.items() if len(values[method.name, dataset, name]) > 1}
        label = next((each.name for each in runs if each.name), f"{method.label} {assignments(own)}".strip())
        yield Entry(label, "as given to czsl train", [each.result for each in runs], origin)
