"""Compiles `main.tex` unedited in IEEE's two-column conference style, with no package but booktabs."""

import shutil
import subprocess
from dataclasses import dataclass

import pytest

PAPER = r"""\documentclass[conference]{IEEEtran}\usepackage{booktabs}
\begin{document}See Table~\ref{tab:main}.\input{main}\clearpage %s\end{document}"""


@dataclass(frozen=True)
class Paper:
    log: str
    text: str
    fonts: str  # as pdffonts lists them


def compiled(folder, more=""):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or poppler is not installed")
    if subprocess.run(["kpsewhich", "IEEEtran.cls"], capture_output=True).returncode:
        pytest.skip("IEEEtran is not installed")
    (folder / "paper.tex").write_text(PAPER % more)

    def output_of(*command):
        process = subprocess.run(command, cwd=folder, input=b"", capture_output=True)
        output = process.stdout.decode(errors="replace")
        assert process.returncode == 0, output
        return output

    output_of("pdflatex", "-halt-on-error", "paper")  # the first pass only finds the table's number
    output_of("pdflatex", "-halt-on-error", "paper")
    return Paper(
        log=(folder / "paper.log").read_text(errors="replace"),
        text=output_of("pdftotext", "-layout", "paper.pdf", "-"),
        fonts=output_of("pdffonts", "paper.pdf"),
    )
