"""Writes a whole report: an HTML page, and a set of files for each table and each figure.

The page starts with a summary of every section. It then has a section for each experiment, and a last section for the
searches and single runs. All files are first built in memory, and then written together by `write_folder`, which
protects files that the user has edited.
"""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from czsl.files import to_csv
from czsl.overwriting import write_folder
from czsl.report.choosing import Reported
from czsl.report.entries import Entry, of_study
from czsl.report.figures.drawing import Picture, styled
from czsl.report.figures.experiments import experiment_pictures
from czsl.report.figures.runs import run_pictures
from czsl.report.figures.studies import study_pictures
from czsl.report.summary import Summary, experiment_summary, metric_definitions, searches_summary, term_definitions
from czsl.report.tables import formats, latex
from czsl.report.tables.experiments import experiment_tables, score_rows
from czsl.report.tables.experiments import long_form as experiments_long_form
from czsl.report.tables.studies import SHOWN, all_tables, long_form
from czsl.report.tables.table import Table
from czsl.report.tables.terms import file_stem
from czsl.storage.experiment import Experiment
from czsl.storage.study import StoredStudy
from czsl.version import __version__

# The report itself uses these file names, so an experiment cannot have them.
_RESERVED_STEMS = (
    "static",
    "dynamic",
    "offline",
    "dynamic-and-offline",
    "gains",
    "hyperparameters",
    "compute",
    "tables",
    "scores",
    "experiments",
)
# An experiment's table files are named by the experiment's stem and one of these endings.
_TABLE_ENDINGS = ("", "-tabular", "-differences", "-own", "-overall", "-picks", "-compute")


@dataclass(frozen=True)
class Section:
    name: str
    summary: Summary
    tables: Sequence[Table]
    pictures: Iterator[Picture]


def write_report(
    entries: Sequence[Entry],
    studies: Sequence[StoredStudy],
    reported: Sequence[Reported],
    folder: Path,
    metrics: Sequence[str] | None = None,
    force: bool = False,
    whole: bool = False,
) -> Path:
    """Writes the page, the tables and the figures into `folder`, and returns the path of the page.

    A paper may include files of earlier reports in that folder. So only the outdated files of these experiments are
    deleted, unless `whole` says that this report replaces every earlier one.
    """
    reported = _with_distinct_names(reported)
    experiments = [shown.experiment for shown in reported]
    sections = [_experiment_section(shown, metrics) for shown in reported]
    sections.append(_searches_section(entries, studies, metrics))
    tables = [table for section in sections for table in section.tables]
    texts = {
        "scores.csv": to_csv(long_form(entries) + score_rows(experiments)),
        "tables.tex": latex.document(tables),
        "tables.md": "\n".join(formats.markdown(table) for table in tables),
    }
    if experiments:
        texts["experiments.csv"] = to_csv(experiments_long_form(experiments))
    for table in tables:
        texts[f"{table.name}.tex"] = latex.floats(table)
        texts[f"{table.name}-tabular.tex"] = latex.bare(table)
        texts[f"{table.name}.csv"] = formats.csv(table)
    files = {name: text.encode() for name, text in texts.items()}

    page_sections = []
    with styled():
        for section in sections:
            if not section.tables:
                continue
            figures = []
            for picture in section.pictures:
                svg = picture.content("svg")
                files[f"figures/{picture.name}.svg"] = svg
                files[f"figures/{picture.name}.pdf"] = picture.content("pdf")
                files[f"figures/{picture.name}.csv"] = to_csv(picture.numbers()).encode()
                image = base64.b64encode(svg).decode()
                figures.append({**vars(picture), "image": image})
            page_sections.append({**vars(section), "figures": figures})

    environment = jinja2.Environment(loader=jinja2.PackageLoader("czsl.report"), autoescape=True)
    template = environment.get_template("page.html")
    steps = _reproduction_steps(experiments, studies)
    page = template.render(
        sections=page_sections,
        metrics=metric_definitions(_metrics_used(experiments, entries, studies, metrics)),
        terms=term_definitions(_terms_used(experiments, entries)),
        steps=steps,
        html=formats.html,
        version=__version__,
    )
    files["index.html"] = page.encode()
    stems = [file_stem(experiment) for experiment in experiments]
    write_folder(folder, "report", files, force=force, is_outdated=lambda name: whole or _belongs_to(name, stems))
    return folder / "index.html"


def _metrics_used(
    experiments: Sequence[Experiment],
    entries: Sequence[Entry],
    studies: Sequence[StoredStudy],
    asked_metrics: Sequence[str] | None,
) -> list[str]:
    """Returns the metrics that the tables show, and the metrics that the verdicts and the figures use."""
    metrics = [study.spec.objective for study in studies]
    for experiment in experiments:
        metrics += [experiment.objective, *(asked_metrics or experiment.metrics)]
        metrics += [metric for cell in experiment.cells for metric in cell.own_contrasts]
    for entry in entries:
        metrics += asked_metrics or SHOWN[entry.protocol.setting]
    return metrics


def _terms_used(experiments: Sequence[Experiment], entries: Sequence[Entry]) -> set[str]:
    """Returns the settings and the marks of all results."""
    terms: set[str] = set()
    for cell in chain.from_iterable(experiment.cells for experiment in experiments):
        terms.update(cell.marks)
        terms.update(repeat.recipe.protocol.setting for repeat in cell.repeats)
        if cell.chooses_offset:
            terms.add("calibrated")
    for entry in entries:
        terms.update(entry.marks)
        terms.add(entry.protocol.setting)
    return terms


def _experiment_section(shown: Reported, metrics: Sequence[str] | None) -> Section:
    experiment = shown.experiment
    return Section(
        name=f"{experiment.name}: {experiment.title}",
        summary=experiment_summary(shown),
        tables=experiment_tables(experiment, metrics),
        pictures=experiment_pictures(experiment),
    )


def _searches_section(
    entries: Sequence[Entry], studies: Sequence[StoredStudy], metrics: Sequence[str] | None
) -> Section:
    search_pictures = chain.from_iterable(study_pictures(study) for study in studies)
    return Section(
        name="Searches and runs",
        summary=searches_summary(entries, studies),
        tables=all_tables(entries, studies, metrics),
        pictures=chain(run_pictures(entries), search_pictures),
    )


def _belongs_to(file: str, stems: Sequence[str]) -> bool:
    """Whether a file is a table or a figure of an experiment whose file stem is in `stems`."""
    path = Path(file)
    if path.parent.name == "figures":
        stem = path.stem.partition("-")[2]  # a figure is named KIND-STEM
        return stem in stems
    table_name = path.stem.removesuffix("-tabular")
    return any(table_name in _table_names(stem) for stem in stems)


def _table_names(stem: str) -> set[str]:
    return {stem + ending for ending in _TABLE_ENDINGS}


def _with_distinct_names(reported: Sequence[Reported]) -> list[Reported]:
    """Renames experiments whose file names would clash. `reported` has the latest experiment first.

    Among experiments with the same name, the latest keeps that name. So a paper's \\input still finds the current
    table after the experiment is run again.
    """
    taken = set(_RESERVED_STEMS)
    distinct = []
    for shown in reported:
        experiment = shown.experiment
        stem = file_stem(experiment).lower()
        if taken & _table_names(stem):
            is_first_of_reserved_name = stem in _RESERVED_STEMS and f"{stem}-experiment" not in taken
            suffix = "experiment" if is_first_of_reserved_name else experiment.id
            experiment = replace(experiment, name=f"{experiment.name}-{suffix}")
        taken |= _table_names(file_stem(experiment).lower())
        distinct.append(replace(shown, experiment=experiment))
    return distinct


def _reproduction_steps(experiments: Sequence[Experiment], studies: Sequence[StoredStudy]) -> list[dict[str, Any]]:
    """Says for each experiment and each study how it was made, and which commands run it again."""
    steps = []
    for experiment in experiments:
        commands = [f"czsl export --study {experiment.id} --to handover", "czsl experiment handover/experiment.yaml"]
        steps.append(_reproduction_step(experiment.name, experiment.provenance, commands))
    for study in studies:
        commands = [f"czsl export --study {study.id} --to best.yaml", "czsl train --config best.yaml"]
        steps.append(_reproduction_step(study.spec.describe(), study.provenance, commands))
    return steps


def _reproduction_step(name: str, provenance: Mapping[str, str], commands: list[str]) -> dict[str, Any]:
    return {
        "name": name,
        "commands": commands,
        "command": provenance.get("command"),
        "commit": provenance.get("mlflow.source.git.commit"),
    }


def pictures_of(study: StoredStudy) -> Iterator[Picture]:
    entries = list(of_study(study))
    return chain(study_pictures(study), run_pictures(entries))


def draw_study(study: StoredStudy) -> None:
    """Draws a study's figures into the study's folder. The figures are copied to MLflow from there."""
    with styled():
        for picture in pictures_of(study):
            picture.save(study.folder / "figures", ["svg"])
