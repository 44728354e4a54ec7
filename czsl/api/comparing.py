"""`czsl.compare`, `czsl.sweep` and `czsl.experiment`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from czsl.api import designing
from czsl.api.calls import public_call
from czsl.api.comparison import Comparison, Forecast
from czsl.api.datasets import DataChoice, followed
from czsl.api.keywords import Keywords, PathLike, as_path
from czsl.api.lab import Lab, warn_of_slow_precision
from czsl.execution.resources import Resources
from czsl.experiments import layout
from czsl.experiments.design import Design
from czsl.experiments.forecast import forecast
from czsl.experiments.running import folder_of, run_experiment
from czsl.experiments.search import Budget, search_side_by_side
from czsl.methods.core.method import Method
from czsl.studies.opening import find_destination, locked
from czsl.studies.plan import Plan
from czsl.studies.settling import settle
from czsl.studies.store import Store
from czsl.studies.study import Study

log = logging.getLogger(__name__)

DESIGNS = {"compare": designing.comparison, "sweep": designing.sweep, "experiment": designing.experiment}


@public_call()
def compare(
    dataset: Any,
    method: Sequence[Any],
    *,
    trials: int | None = None,
    seeds: int | None = None,
    set: Mapping[str, Any] | None = None,
    out: PathLike = "runs",
    **flags: Any,
) -> Any:
    """Repeats a whole search, calibration and test run of each method, and judges each method against the first.

    Args:
        dataset: as for `search`, or a list of those.
        method: a list. Each is as for `search`, or a dict of `method` and any of `set`, `space` and `label`.
        trials: of each repeat's search: 8, or 2 with `quick`. With 0, the defaults are compared.
        seeds: whole repeats of each: 5.
        set: fields to fix, in each method that has them. All are calibrated, unless `seen_offset` is set here.
        out: the results folder.
        **flags: any other flag of `czsl compare`, with underscores: `against="gp-lda"`, `margin=1`, `orders=3`.

    Returns:
        The comparison, whose `rows` are a DataFrame. A cell that fails raises nothing: see its `errors`.

    Raises:
        InputError: if an argument is wrong. Nothing has run by then.
    """
    given = {"dataset": dataset, "method": method, "trials": trials, "seeds": seeds, "set": set, "out": out}
    return ExperimentRequest.of("compare", {**given, **flags}).carry_out()


@public_call()
def sweep(
    dataset: Any = None,
    method: Any = None,
    *,
    vary: Mapping[str, Sequence[Any]],
    seeds: int | None = None,
    set: Mapping[str, Any] | None = None,
    out: PathLike = "runs",
    **flags: Any,
) -> Any:
    """Runs one method over every combination of some values, on validation images, and judges each against the first.

    Args:
        dataset: as for `search`, or a list of those.
        method: as for `search`; by default `icgzsl`.
        vary: from each field or protocol option to its values, such as `{"lambda_i": [0, 1, 10]}`.
        seeds: runs of each row: 5.
        set: fields to fix.
        out: the results folder.
        **flags: any other flag of `czsl sweep`, with underscores: `on="test"`, `config=study.best.config`.

    Returns and raises as `compare` does.
    """
    given = {"dataset": dataset, "method": method, "vary": vary, "seeds": seeds, "set": set, "out": out}
    return ExperimentRequest.of("sweep", {**given, **flags}).carry_out()


@public_call()
def experiment(file: PathLike, *, out: PathLike = "runs", **flags: Any) -> Any:
    """Runs the rows × datasets of a YAML file.

    Args:
        file: its path, or the name of a bundled one.
        out: the results folder.
        **flags: any other flag of `czsl experiment`, with underscores: `dataset="cub"`, `dry_run=True`.

    Returns and raises as `compare` does.
    """
    return ExperimentRequest.of("experiment", {"file": file, "out": out, **flags}).carry_out()


@dataclass(frozen=True)
class ExperimentRequest:
    """All that can be checked without the data, or the machine that will run it."""

    design: Design
    slots: Sequence[layout.Slot]
    resources: Resources
    out: Path
    data_root: Path | None
    dry_run: bool
    harmless_edit: bool
    mlflow_experiment: str | None

    @classmethod
    def of(cls, command: str, flags: Mapping[str, Any], elsewhere: bool = False) -> "ExperimentRequest":
        """`elsewhere`, paths to data are another machine's."""
        keywords = Keywords(flags)
        out, data = as_path(keywords.peek("out") or "runs", "out"), DataChoice(keywords.path("data_root"))
        design = DESIGNS[command](keywords, partial(data.source, out=out, elsewhere=elsewhere))
        columns = [replace(each, source=each.source and followed(each.source, out)) for each in design.columns]
        design, resources = replace(design, columns=columns), keywords.build(Resources)
        dry_run, harmless_edit = keywords.flag("dry_run"), keywords.flag("harmless_edit")
        mlflow_experiment = keywords.one("mlflow_experiment")
        keywords.take("out")
        keywords.finish()
        return cls(
            design, layout.lay_out(design), resources, out, data.data_root, dry_run, harmless_edit, mlflow_experiment
        )

    @property
    def methods(self) -> list[Method]:
        return self.design.methods

    def check_data(self) -> list[layout.Slot]:
        return layout.with_data(self.design, self.slots, self.data_root)

    @public_call()
    def carry_out(self) -> Comparison | Forecast:
        if self.dry_run:
            return self._forecast()
        lab = Lab(Store(self.out, self.harmless_edit), self.resources, self.methods, self.mlflow_experiment)
        design, slots = self.design, self.check_data()
        settled = settle(lab.store, self.methods)
        slots = [slot.by(settled) for slot in slots]

        def tune(plans: Mapping[str, Plan]) -> list[tuple[Study, str | None]]:
            return _search_repeats(lab, plans, Budget(design.scheme.trials), self.harmless_edit)

        if in_bf16 := [slot.cell.set for slot in slots if not slot.plans and slot.cell.set.get("precision") == "bf16"]:
            warn_of_slow_precision(in_bf16[0], lab.executor.resources)
        folder = folder_of(design, slots, self.out)
        with lab:
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder, "experiment"):
                log.info("Experiment %s: %s", folder.name, design.title)
                record = run_experiment(design, slots, folder, lab.executor, tune)
            lab.mirror.copy_experiment(folder)
        return Comparison(record)

    def _forecast(self) -> Forecast:
        """As on this machine."""
        from czsl.execution.in_process import InProcess

        here = replace(self.resources, address=None, wait_for_nodes=0)  # type: ignore[arg-type]
        slots = 1 if here.in_process else here.settled([here.local_node()]).slots([here.local_node()])
        device = InProcess(Resources(device=here.device), Store(self.out)).device
        return Forecast(forecast(self.design, self.check_data(), device, here.threads), slots)


def _search_repeats(
    lab: Lab, plans: Mapping[str, Plan], budget: Budget, harmless_edit: bool
) -> list[tuple[Study, str | None]]:
    """Rows that differ only in their labels, or that are all tuned on one other dataset, share their studies."""
    places = {label: find_destination(lab.out, plan, harmless_edit=harmless_edit) for label, plan in plans.items()}
    distinct = {place.folder: (label, place) for label, place in reversed(places.items())}
    with ExitStack() as opened:
        studies = {}
        for label, place in reversed(distinct.values()):
            studies[label] = opened.enter_context(lab.working_on(replace(place, notice=None, repeat=True)))
        errors = search_side_by_side(studies, lab.executor, budget, lab.mirror.changed)
    found = {study.folder: (study, error) for study, error in zip(studies.values(), errors, strict=True)}
    return [found[place.folder] for place in places.values()]
