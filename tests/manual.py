"""The manual's examples, as a reader would run them."""

import re

from tests.commands import ROOT


def follow(work, page):
    """Saves the page's files, and runs its commands as typed."""
    text = (ROOT / "docs" / page).read_text()
    for name, content in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', text, re.S):
        (work.folder / name).write_text(content)
    return work.finish(work.spawn("bash", "-ec", "".join(re.findall(r"```sh\n(.*?)```", text, re.S))))


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def python_example():
    return "\n".join(python_blocks("python.md"))
