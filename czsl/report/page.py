"""Writing a whole report."""

import base64
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import jinja2

from czsl import __version__
from czsl.files import to_csv, write_text
from czsl.report import formats
from czsl.report.drawing import styled
from czsl.report.entries import Entry, of_study
from czsl.report.run_figures import run_pictures
from czsl.report.study_figures import study_pictures
from czsl.report.tables import all_tables, long_form
from czsl.studies.study import Study


def write_report(entries: Sequence[Entry], studies: Sequence[Study], folder: Path) -> Path:
    tables = all_tables(entries, studies)
    for table in tables:
        write_text(folder / f"{table.name}.tex", formats.latex(table))
        write_text(folder / f"{table.name}.csv", "\ufeff" + to_csv([table.flat_header, *table.rows]))  # for Excel's ±
    write_text(folder / "scores.csv", to_csv(long_form(entries)))
    write_text(folder / "tables.md", "\n".join(map(formats.markdown, tables)))
    write_text(folder / "tables.tex", formats.latex_document(tables))

    figures = []
    with styled():
        for picture in chain(run_pictures(entries), *map(study_pictures, studies)):
            picture.save(folder / "figures", ["svg", "pdf"])
            image = base64.b64encode((folder / "figures" / f"{picture.name}.svg").read_bytes()).decode()
            figures.append({"caption": picture.caption, "image": image})
    templates = jinja2.Environment(loader=jinja2.PackageLoader("czsl.report"), autoescape=True)
    page = templates.get_template("page.html").render(tables=tables, figures=figures, version=__version__)
    write_text(folder / "index.html", page)
    return folder / "index.html"


def draw_study(study: Study) -> None:
    """Into its folder, from where MLflow takes them."""
    with styled():
        for picture in chain(study_pictures(study), run_pictures(list(of_study(study)))):
            picture.save(study.folder / "figures", ["svg"])
