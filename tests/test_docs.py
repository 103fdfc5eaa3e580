"""The manual's examples run, and its links resolve."""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:.* && )?python ((?:eval|plot|tools/\w+)\.py .*)", re.MULTILINE)


def find_code_blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def find_demo_commands(code):
    """Return the commands of a block that reads only demo files, or outputs of its page."""
    commands = COMMAND.findall(code.replace("\\\n", " "))
    return commands if re.search(r"examples/|demo\.yaml|output/", code) else []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_run_and_links_resolve(page, capsys):
    for directory in ("examples", "configs"):
        shutil.copytree(ROOT / directory, directory)
    namespace = {}

    for language, code in find_code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        for command in find_demo_commands(code) if language == "sh" else []:
            script, *flags = shlex.split(command, comments=True)
            module = import_module("visionscore." + ".".join(Path(script).with_suffix("").parts))
            assert module.main(flags) == 0, (command, capsys.readouterr().err)

    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
