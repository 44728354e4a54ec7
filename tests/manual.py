"""The manual's examples, as a reader would run them.

| A block that opens with | Is |
|---|---|
| ```python title="FILE"  | saved as FILE, whatever its language |
| ```sh                   | run |
| ```text output          | what the `sh` block before it prints: first standard error, and then standard output |

In an output block, a line `...` stands for any number of lines, and `...` at the end of a line stands for the rest of
that line. Words and counts must match. Ids and times may differ, and scores may differ a little, because they do
between processors.
"""

import itertools
import math
import os
import re
import shlex
from unittest import mock

from tests.commands import ROOT

SCORE_TOLERANCE = 2.0  # in points of accuracy
HYPERPARAMETER_TOLERANCE = 0.05  # as a share of the value
DECIMAL = re.compile(r"(=?)([+-]?\d+\.\d+)")
MASKS = {
    r"\b[0-9a-f]{8,}\b": "ID",
    r"; about [^\]]+ left": "",  # a fast machine has no time left to show
    r"\b\d+(\.\d+)? (s|min|h)\b": "TIME",
    r"─+": "─",
    r"\s+": " ",
}


def blocks(page):
    """Returns each fenced block of the page, as the words after its opening fence and its content."""
    return re.findall(r"^```(.*?)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)


def blocks_of(page, kind):
    return [content for opening, content in blocks(page) if opening == kind]


def python_blocks(page):
    return blocks_of(page, "python")


def python_example():
    return "\n".join(python_blocks("python.md"))


def save_files(work, page):
    for opening, content in blocks(page):
        if title := re.search(r'title="(.+?)"', opening):
            (work.folder / title[1]).write_text(content)


def follow(work, page):
    """Saves the page's files, runs its commands as typed, and checks its outputs. Returns the standard output."""
    save_files(work, page)
    said = ""
    printed = ""
    for opening, content in blocks(page):
        if opening == "sh":
            outcomes = run_block(work, content)
            said += "".join(outcome.out for outcome in outcomes)
            printed = "".join(outcome.err + outcome.out for outcome in outcomes)
        elif opening == "text output":
            assert shows(content, printed), f"{page} shows:\n{content}\nBut the command printed:\n{printed}"
    return said


def run_block(work, block):
    """Runs plain `czsl` commands in this process, which saves seconds of imports each, and all other lines in bash.

    So a `cd` or an `export` does not reach a later `czsl` command.
    """
    lines = block.replace("\\\n", "").splitlines()
    outcomes = []
    for is_plain, group in itertools.groupby(lines, _is_plain_command):
        if not is_plain:
            outcomes.append(work.finish(work.spawn("bash", "-ec", "\n".join(group))))
            continue
        # Without `with_mlflow`, the workspace would add --no-mlflow to what the reader typed.
        with mock.patch.dict(os.environ, work.environment), mock.patch.object(work, "with_mlflow", new=True):
            for line in group:
                outcomes.append(work.call(*shlex.split(line, comments=True)[1:]))
    return outcomes


def _is_plain_command(line):
    return line.startswith("czsl ") and not re.search(r"[|&;<>$`*~{]", line)


def shows(shown, printed):
    """Whether an output block of the manual is true to what a command printed."""
    printed_lines = _masked_lines(printed)
    end = len(printed_lines)
    reached = {0}  # each number of printed lines that the shown lines so far can stand for
    for line in _masked_lines(shown):
        if line == "...":
            reached = set(range(min(reached), end + 1))
        else:
            reached = {count + 1 for count in reached if count < end and _same_line(line, printed_lines[count])}
        if not reached:
            return False
    return end in reached


def _masked_lines(text):
    lines = []
    for line in text.splitlines():
        masked = line
        for pattern, mask in MASKS.items():
            masked = re.sub(pattern, mask, masked)
        if masked.strip():
            lines.append(masked.strip())
    return lines


def _same_line(shown, printed):
    shown_words = DECIMAL.sub(r"\1#", shown)
    printed_words = DECIMAL.sub(r"\1#", printed)
    if shown_words.endswith("..."):
        same_words = printed_words.startswith(shown_words.removesuffix("..."))
    else:
        same_words = printed_words == shown_words
    return same_words and all(map(_is_close, DECIMAL.finditer(shown), DECIMAL.finditer(printed)))


def _is_close(shown, printed):
    is_hyperparameter = shown[1] == "="
    if is_hyperparameter:
        return math.isclose(float(shown[2]), float(printed[2]), rel_tol=HYPERPARAMETER_TOLERANCE)
    return abs(float(shown[2]) - float(printed[2])) <= SCORE_TOLERANCE
