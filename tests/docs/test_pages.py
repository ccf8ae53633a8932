"""Every `sh` and `python` block of the manual runs, in its page's order, in an empty directory."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Variables carry over from one shell block to the next, as they would in a terminal.
SHELL = "set -ea; touch .variables; . ./.variables\n{}\ndeclare -px > .variables"


@pytest.mark.integration
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.name
)
def test_page_examples_run(page, request):
    script, env = ["import subprocess as _shell"], dict(os.environ)
    for language, code in BLOCK.findall(page.read_text()):
        script.append(
            code if language == "python" else f"_shell.check_call(['bash', '-c', {SHELL.format(code)!r}])"
        )
    if "rasidnet worker" in "".join(script):
        env["RASIDNET_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
        env["RASIDNET_BROKER_URL"] = request.getfixturevalue("redis").url
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    Path("page.py").write_text("\n".join(script))
    process = subprocess.run(
        [sys.executable, "page.py"], env=env, capture_output=True, text=True, timeout=400
    )
    assert process.returncode == 0, process.stderr[-3000:]


def read_prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def list_anchors(page):
    """Return the anchors that GitHub derives from the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES[1:]], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in list_anchors(target), path


def test_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
