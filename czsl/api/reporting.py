"""Chooses what a report shows, and writes it."""

from collections.abc import Sequence
from pathlib import Path

from czsl.api.calls import public_call
from czsl.api.keywords import PathLike
from czsl.errors import InputError
from czsl.fields import as_path, truth
from czsl.report.choosing import reported
from czsl.report.entries import collect
from czsl.storage.experiment import measures, stored_experiments
from czsl.storage.selection import Filter, matching_studies
from czsl.storage.study import stored_studies
from czsl.storage.trained import trained_runs


@public_call()
def write_report(out: Path, chosen: Filter, to: PathLike | None, metrics: Sequence[str] | None, force: bool) -> Path:
    experiments = reported(stored_experiments(out), chosen)
    shown, own = measures(metrics or [], [name for each in experiments for name in each.experiment.metrics])
    if own:
        raise InputError(
            f"A report cannot compute your metric {own[0].name}. Repeat the comparison's command with that metric in "
            "`--metrics`, which reuses the stored runs. Then write the report."
        )
    studies = [study for study in stored_studies(out) if chosen.matches(study) and study.leaders()]
    if "study" not in chosen.wanted:  # their comparison stands for them
        studies = [study for study in studies if not study.repeat or study.confirmation()]
    trained = [each for each in trained_runs(out) if chosen.matches_run(each.result.recipe)]
    entries = collect(studies, trained)
    if not entries and not experiments:
        if chosen:
            matching_studies(out, chosen)  # which says what there is instead
        raise InputError(f"{out} holds no result. Run `czsl search` first, or point `--out` at its results.")
    from czsl.report import page

    folder = out / "report" if to is None else as_path(to, "to")
    whole = to is None and not chosen
    return page.write_report(entries, studies, experiments, folder, shown or None, truth("force", force), whole)
