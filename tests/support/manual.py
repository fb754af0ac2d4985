"""The fenced blocks of the manual, and the means to follow them as a reader would."""

import io
import re
import shlex
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path
from urllib.parse import urlsplit

from click.testing import CliRunner

from spatial_assets.cli import command

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
FENCED = re.compile(r"^ *(?P<fence>`{3,}|~{3,}).*\n(?P<text>(?s:.*?))^ *(?P=fence)$", re.MULTILINE)
VERSION_ID = re.compile(r"\b[0-9a-f]{12}\b")


def blocks(page):
    return [found["text"] for found in FENCED.finditer(PAGES[page].read_text())]


def example(page, words):
    """The one block of that page which has these words.

    Give both as plain strings, since that is how `test_pages.py` learns what is tested.
    """
    found = [block for block in blocks(page) if words in block]
    assert len(found) == 1, f"{page} has {len(found)} blocks with {words!r}"
    return found[0]


def substituted(text, replacements):
    """With the tests' own addresses, ids or dates in place of those shown."""
    for shown, ours in replacements.items():
        assert shown in text, f"The example no longer has {shown!r}"
        text = text.replace(shown, str(ours))
    return text


def require_loopback(text):
    """So that no edit of a page can send a test to an address that it shows."""
    hosts = {urlsplit(url).hostname for url in re.findall(r"(?!s3:)\b\w+://[^\s\"']+", text)}
    assert hosts <= {"127.0.0.1"}, f"Substitute a server of the tests' own for {hosts}"


def configure(site, text):
    """Make the example the site's layers.yaml. Layers that stand alone get their heading."""
    require_loopback(text)
    if not re.search("^layers:", text, re.MULTILINE):
        text = "layers:\n" + textwrap.indent(text, "  ")
    site.root.mkdir(parents=True, exist_ok=True)
    site.config.write_text("settle: 0s\n" + text)


def commands(script):
    """The words of each command of a shell example."""
    lines = script.replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def transcript(session):
    """Each command of a console example, with the output that is shown for it."""
    steps = re.split(r"^\$ ", session.replace("\\\n  ", ""), flags=re.MULTILINE)[1:]
    return [step.split("\n", 1) for step in steps]


def run_command(folder, words, status=0):
    """A `spatial-assets` command, in this process. Returns its output."""
    assert words[0] == "spatial-assets"
    require_loopback(" ".join(words))
    with chdir(folder):
        result = CliRunner().invoke(command(), words[1:], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def run_python(folder, code):
    """Returns the names that it defined, and what it printed."""
    require_loopback(code)
    names = {"__name__": "example"}
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return names, printed.getvalue()


def assert_shows(shown, output):
    """Each shown line is in the output, in order, however it is wrapped.

    An ellipsis stands for any part of one line, and a version's id for any id.
    """
    rest = VERSION_ID.sub("ID", output)
    for line in VERSION_ID.sub("ID", shown).splitlines():
        parts = (r"\s+".join(map(re.escape, part.split())) for part in line.split("…"))
        found = re.search(".*?".join(parts), rest)
        assert found, f"The manual shows\n{line}\nbut the output is\n{output}"
        rest = rest[found.end() :]


def complaints(stderr):
    """What a command printed there, but for the notice that a busy machine makes it give."""
    return re.sub(r"(?m)^\w+: still being worked on after .*\n", "", stderr)
