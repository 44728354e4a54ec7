import re

import pytest
from huggingface_hub import try_to_load_from_cache

from tests.commands import ROOT


def follow(work, page):
    """Saves the page's files, and runs its commands as typed."""
    text = (ROOT / "docs" / page).read_text()
    for name, content in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', text, re.S):
        (work.folder / name).write_text(content)
    return work.finish(work.spawn("bash", "-ec", "".join(re.findall(r"```sh\n(.*?)```", text, re.S))))


def test_the_example_of_a_users_method(work):
    follow(work, "python.md")
    (study,) = work.studies()
    assert study.counts()["complete"] == 6
    assert study.best().value > 15


def test_from_photographs_to_a_report(work, real_data):
    if not try_to_load_from_cache("microsoft/resnet-50", "model.safetensors"):
        pytest.skip("microsoft/resnet-50 has not been downloaded")
    (work.folder / "photos").symlink_to(real_data / "photos")
    follow(work, "own-data.md")
    record = work.studies()[0].confirmation()
    assert record["test"]["mHA"]["mean"] > 15
    assert record["verdict"][:30] in (work.folder / "birds-report" / "index.html").read_text()


def test_every_link_leads_to_a_file():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
