"""Writing a whole report."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from czsl.files import to_csv
from czsl.overwriting import write_folder
from czsl.report.entries import Entry, of_study
from czsl.report.figures.drawing import Picture, styled
from czsl.report.figures.experiments import experiment_pictures
from czsl.report.figures.runs import run_pictures
from czsl.report.figures.studies import study_pictures
from czsl.report.tables import formats, latex
from czsl.report.tables.experiments import experiment_tables, file_stem, score_rows
from czsl.report.tables.experiments import long_form as experiments_long_form
from czsl.report.tables.studies import all_tables, long_form
from czsl.report.tables.table import Table
from czsl.storage.experiment import Experiment
from czsl.storage.study import StoredStudy
from czsl.version import __version__

_OWN_FILES = "static dynamic offline dynamic-and-offline gains hyperparameters compute tables scores experiments"
_PARTS = "", "-tabular", "-differences", "-own", "-overall", "-picks", "-compute"


@dataclass(frozen=True)
class Section:
    name: str
    findings: Sequence[str]
    tables: Sequence[Table]
    pictures: Iterator[Picture]


def write_report(
    entries: Sequence[Entry],
    studies: Sequence[StoredStudy],
    experiments: Sequence[Experiment],
    folder: Path,
    metrics: Sequence[str] | None = None,
    force: bool = False,
    whole: bool = False,
) -> Path:
    """Writes the page, the tables and the figures into `folder`, and returns the page.

    A paper may include files of earlier reports in that folder. So only the outdated files of these experiments are
    deleted, unless `whole` says that this report replaces every earlier one.
    """
    experiments = _named_apart(experiments)
    sections = [
        Section(each.name, _findings(each), experiment_tables(each, metrics), experiment_pictures(each))
        for each in experiments
    ]
    verdicts = [
        f"{each.spec.label} on {each.spec.source.label}: {best.verdict}" for each in studies if (best := each.best())
    ]
    pictures = chain(run_pictures(entries), *map(study_pictures, studies))
    sections.append(Section("Searches and runs", verdicts, all_tables(entries, studies, metrics), pictures))
    tables = [table for section in sections for table in section.tables]
    texts = {"scores.csv": to_csv(long_form(entries) + score_rows(experiments)), "tables.tex": latex.document(tables)}
    texts["tables.md"] = "\n".join(map(formats.markdown, tables))
    if experiments:
        texts["experiments.csv"] = to_csv(experiments_long_form(experiments))
    for table in tables:
        texts |= {f"{table.name}.tex": latex.floats(table), f"{table.name}-tabular.tex": latex.bare(table)}
        texts[f"{table.name}.csv"] = formats.csv(table)

    files, shown = {name: text.encode() for name, text in texts.items()}, []
    with styled():
        for section in (section for section in sections if section.tables):
            figures = []
            for picture in section.pictures:
                files |= {f"figures/{picture.name}.{suffix}": picture.content(suffix) for suffix in ("svg", "pdf")}
                files[f"figures/{picture.name}.csv"] = to_csv(picture.numbers()).encode()
                image = base64.b64encode(files[f"figures/{picture.name}.svg"]).decode()
                figures.append({**vars(picture), "image": image, "inches": picture.figure.get_figwidth()})
            shown.append({**vars(section), "figures": figures})
    page = jinja2.Environment(loader=jinja2.PackageLoader("czsl.report"), autoescape=True).get_template("page.html")
    steps = _reproduction(experiments, studies)
    files["index.html"] = page.render(sections=shown, steps=steps, html=formats.html, version=__version__).encode()
    stems = [file_stem(each) for each in experiments]
    write_folder(folder, "report", files, force, lambda name: whole or _belongs_to(name, stems))
    return folder / "index.html"


def _belongs_to(file: str, stems: Sequence[str]) -> bool:
    """Whether a file is a table or a figure of an experiment with one of those stems."""
    path = Path(file)
    if path.parent.name == "figures":
        return path.stem.partition("-")[2] in stems
    return any(path.stem.removesuffix("-tabular") == stem + part for stem in stems for part in _PARTS)


def _named_apart(experiments: Sequence[Experiment]) -> list[Experiment]:
    """The latest of a name gets the plain file names, so that a paper's \\input survives a rerun."""
    taken, named = {*_OWN_FILES.split()}, []
    for each in sorted(experiments, key=lambda each: each.made, reverse=True):
        stem, suffix = (
            file_stem(each).lower(),
            "experiment" if file_stem(each).lower() in _OWN_FILES.split() else each.id,
        )
        if any(f"{stem}{part}" in taken for part in _PARTS):
            each = replace(each, name=f"{each.name}-{each.id if f'{stem}-{suffix}' in taken else suffix}")
        taken |= {f"{file_stem(each).lower()}{part}" for part in _PARTS}
        named.append(each)
    return named


def _findings(experiment: Experiment) -> list[str]:
    return [*filter(None, map(experiment.finding, experiment.columns))]


def _reproduction(experiments: Sequence[Experiment], studies: Sequence[StoredStudy]) -> list[dict[str, Any]]:
    steps = [
        (
            each.name,
            each.provenance,
            [f"czsl export --study {each.id} --to handover", "czsl experiment handover/experiment.yaml"],
        )
        for each in experiments
    ]
    steps += [
        (
            each.spec.describe(),
            each.provenance,
            [f"czsl export --study {each.id} --to best.yaml", "czsl train --config best.yaml"],
        )
        for each in studies
    ]
    return [
        {
            "name": name,
            "commands": commands,
            "command": noted.get("command"),
            "commit": noted.get("mlflow.source.git.commit"),
        }
        for name, noted, commands in steps
    ]


def pictures_of(study: StoredStudy) -> Iterator[Picture]:
    return chain(study_pictures(study), run_pictures(list(of_study(study))))


def draw_study(study: StoredStudy) -> None:
    """Draws a study's figures into its folder, from where MLflow takes them."""
    with styled():
        for picture in pictures_of(study):
            picture.save(study.folder / "figures", ["svg"])
