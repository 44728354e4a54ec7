"""What a report shows: groups of runs that differ only in their seed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from czsl.data.source import Source
from czsl.files import read_json
from czsl.hashing import digest
from czsl.labels import assignments, marks
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.gain import statistic
from czsl.protocol.settings import Protocol
from czsl.search.study import Study


@dataclass(frozen=True)
class Entry:
    label: str
    selection: str  # how the configuration was chosen
    stage: str
    marks: tuple[str, ...]
    runs: list[dict[str, Any]]
    origin: str  # tells two entries apart when nothing else does
    evaluation: Evaluation | None = None  # of the first run

    @property
    def config(self) -> dict[str, Any]:
        return self.runs[0]["config"]

    @property
    def source(self) -> Source:
        return Source.from_dict(self.config["data"])

    @property
    def protocol(self) -> Protocol:
        return Protocol(**self.config["protocol"])

    @property
    def yardstick(self) -> tuple[str | None, Protocol]:
        """Equal for runs that learn from the same images, and are tested on the same ones."""
        return self.source.fingerprint, replace(self.protocol, select_on="stream")

    @property
    def row(self) -> tuple[str, str, str, str]:
        return self.label, self.selection, self.stage, ", ".join(self.marks)

    def statistic(self, metric: str) -> dict[str, Any] | None:
        return statistic([run[metric] for run in self.runs])


def collect(out: Path, studies: Sequence[Study], with_trained: bool) -> list[Entry]:
    found = [entry for study in studies for entry in of_study(study)] + (list(_trained(out)) if with_trained else [])
    # Two studies of one method test the same default on the same seeds.
    entries = list({(e.row, e.yardstick, digest([run["config"] for run in e.runs])): e for e in found}.values())
    claims = Counter((entry.row, entry.yardstick) for entry in entries)
    entries = [replace(e, label=f"{e.label} [{e.origin}]") if claims[e.row, e.yardstick] > 1 else e for e in entries]
    return sorted(
        entries, key=lambda entry: (entry.stage != "test", entry.label, entry.selection != "default", entry.row)
    )


def of_study(study: Study) -> Iterator[Entry]:
    plan, best = study.plan, study.best()
    assert best
    label = f"{plan.method} {assignments(plan.overrides)}".strip()
    space = "" if plan.space_name == plan.method else f" in {plan.space_name}"
    rule = f"best val {plan.objective}{space}, on {plan.protocol.select_on}"
    if not best.confirmation:
        yield Entry(label, rule, "val", _marks(best.result, False), [best.result], plan.id)
        return
    for side, selection in (("default", "default"), ("winner", f"{rule}, then fresh seeds")):
        runs, evaluations = zip(*map(study.load_run, best.confirmation["runs"][side]), strict=True)
        yield Entry(label, selection, "test", _marks(runs[0], None), list(runs), plan.id, evaluations[0])


def column_titles(entries: Sequence[Entry]) -> dict[Any, str]:
    """For each yardstick, a title that no other has."""
    sources = {entry.yardstick: entry.source for entry in sorted(entries, key=lambda entry: entry.source.dataset)}
    titles = {}
    for (fingerprint, protocol), source in sources.items():
        files = [name for name in (source.features, source.attributes) if name]
        details = protocol.describe().split(", ")[1 + (protocol.setting == "offline") : -1]
        titles[fingerprint, protocol] = ", ".join([source.label, *files, *details])
    counts = Counter((title, protocol.setting) for (_, protocol), title in titles.items())
    return {
        key: title + f", data {str(key[0])[:8]}" * (counts[title, key[1].setting] > 1) for key, title in titles.items()
    }


def _trained(out: Path) -> Iterator[Entry]:
    """The test runs of `czsl train`, one for each seed."""
    groups: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    for run in map(read_json, sorted(out.glob("train/*.json"))):
        config = run["config"]
        if run["on"] == "test":
            same = (
                [config[part] for part in ("method", "protocol", "quick")],
                config["data"]["fingerprint"],
                run["asked"],
            )
            groups[digest(same)[:8]][config["seed"]] = run
    for origin, by_seed in groups.items():
        runs = [by_seed[seed] for seed in sorted(by_seed)]
        yield Entry(runs[0]["config"]["method"], "as given to czsl train", "test", _marks(runs[0], None), runs, origin)


def _marks(run: dict[str, Any], confirmed: bool | None) -> tuple[str, ...]:
    return tuple(mark for mark in marks(run, confirmed) if mark != "synthetic")  # the column says that
