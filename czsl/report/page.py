"""Writing a whole report."""

import base64
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import jinja2

from czsl.files import to_csv
from czsl.overwriting import write_folder
from czsl.report.entries import Entry, of_study
from czsl.report.figures.drawing import styled
from czsl.report.figures.experiments import experiment_pictures
from czsl.report.figures.runs import run_pictures
from czsl.report.figures.studies import study_pictures
from czsl.report.tables import formats
from czsl.report.tables.experiments import experiment_tables
from czsl.report.tables.experiments import long_form as experiments_long_form
from czsl.report.tables.studies import all_tables, long_form
from czsl.storage.experiment import Experiment
from czsl.storage.study import StoredStudy
from czsl.version import __version__


def write_report(
    entries: Sequence[Entry],
    studies: Sequence[StoredStudy],
    experiments: Sequence[Experiment],
    folder: Path,
    metrics: Sequence[str] | None = None,
    force: bool = False,
) -> Path:
    sections = [(experiment_tables(each, metrics), experiment_pictures(each)) for each in experiments]
    sections.append(
        (all_tables(entries, studies, metrics), chain(run_pictures(entries), *map(study_pictures, studies)))
    )
    tables = [table for own, _ in sections for table in own]
    texts = {"scores.csv": to_csv(long_form(entries)), "tables.tex": formats.latex_document(tables)}
    texts["tables.md"] = "\n".join(map(formats.markdown, tables))
    if experiments:
        texts["experiments.csv"] = to_csv(experiments_long_form(experiments))
    for table in tables:
        texts |= {f"{table.name}.tex": formats.latex(table), f"{table.name}.csv": formats.csv(table)}

    files, shown = {name: text.encode() for name, text in texts.items()}, []
    with styled():
        for own, pictures in sections:
            figures = []
            for picture in pictures:
                files |= {f"figures/{picture.name}.{suffix}": picture.content(suffix) for suffix in ("svg", "pdf")}
                image = base64.b64encode(files[f"figures/{picture.name}.svg"]).decode()
                figures.append({"caption": picture.caption, "image": image, "inches": picture.figure.get_figwidth()})
            shown.append({"tables": own, "figures": figures})
    templates = jinja2.Environment(loader=jinja2.PackageLoader("czsl.report"), autoescape=True)
    files["index.html"] = templates.get_template("page.html").render(sections=shown, version=__version__).encode()
    write_folder(folder, "report", files, force)
    return folder / "index.html"


def draw_study(study: StoredStudy) -> None:
    """Draws a study's figures into its folder, from where MLflow takes them."""
    with styled():
        for picture in chain(study_pictures(study), run_pictures(list(of_study(study)))):
            picture.save(study.folder / "figures", ["svg"])
