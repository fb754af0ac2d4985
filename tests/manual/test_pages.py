"""The manual as a whole: no example goes untested, no link is dead, and no key is left out."""

import re

import pytest

from spatial_assets.cli import command
from spatial_assets.config.model import ProjectConfig
from spatial_assets.layers.registry import KINDS
from spatial_assets.layers.rules.registry import RULE_KINDS
from tests.support.manual import FENCED, PAGES, ROOT, assert_shows, blocks, example

# Blocks that these tests read from their page by other means than `example`.
RUN_ELSEWHERE = {
    ("sql.md", "ST_Union_Agg"): "test_examples_in_the_manual_agree_with_shapely",
    ("alerts.md", "FROM crs_validation_log"): "test_manuals_follow_up_query_gives_recent_failures",
}
NOT_RUN = {
    ("README.md", "make test"): "It installs packages, and starts these very tests.",
    ("architecture.md", "one streaming pass"): "It is a diagram.",
    ("deployment.md", "docker compose"): "It needs a Docker engine.",
    ("deployment.md", "dagster-daemon run"): (
        "These servers take minutes. tests/production/test_workers.py starts the code server, the "
        "daemon and workers from the same files, but with commands of its own."
    ),
}


def test_every_block_is_tested_or_has_a_reason_not_to_be():
    tests = "\n".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    asked_for = re.findall(r'\bexample\(\s*"(\w+\.md)",\s*"([^"]+)"', tests)
    known = {(page, example(page, words)) for page, words in [*asked_for, *RUN_ELSEWHERE, *NOT_RUN]}
    known |= {("tutorial.md", block) for block in blocks("tutorial.md")}
    shown = [(page, block) for page in PAGES for block in blocks(page)]
    assert [each for each in shown if each not in known] == []
    assert [name for name in RUN_ELSEWHERE.values() if f"def {name}" not in tests] == []


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(folder, link):
    file, _, anchor = link.partition("#")
    return (folder / file).exists() and (not anchor or anchor in anchors(folder / file))


def test_links_between_pages_lead_to_a_file_and_a_heading():
    links = [
        (page, page.name + link if link.startswith("#") else link)
        for page in (*PAGES.values(), ROOT / "CHANGELOG.md")
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    ]
    assert links
    assert [(p.name, link) for p, link in links if not leads_somewhere(p.parent, link)] == []


def test_pages_that_code_and_alerts_name_exist():
    packages = ("spatial_assets", "sensors", "resources", "checks", "benchmarks")
    files = [path for package in packages for path in ROOT.glob(f"{package}/**/*.py")]
    text = "\n".join(path.read_text() for path in (*files, *ROOT.glob("deploy/**/*.y*ml")))
    links = {*re.findall(r"\bdocs/\w+\.md(?:#[\w-]+)?", text)}
    assert links
    assert [link for link in links if not leads_somewhere(ROOT, link)] == []


def test_every_key_and_command_is_in_the_manual():
    models = (ProjectConfig, *KINDS.values(), *RULE_KINDS.values())
    keys = {field.alias or name for model in models for name, field in model.model_fields.items()}
    text = "".join(page.read_text() for page in PAGES.values())
    assert [key for key in keys if not re.search(rf"`{key}[`:]", text)] == []
    table = PAGES["cli.md"].read_text()
    assert [name for name in command().commands if not re.search(rf"\| `{name}\b", table)] == []


@pytest.mark.parametrize(
    "shown", ["wards: 8 features", "roads: …\nwards: …", "wards … roads", "version 6cf4fda61514"]
)
def test_shown_output_that_was_not_printed_is_noticed(shown):
    output = "wards: 9 features.\nroads: no version yet.\n"
    assert_shows("wards: … features.\nroads: no\nversion yet.", output)
    with pytest.raises(AssertionError, match="The manual shows"):
        assert_shows(shown, output)
