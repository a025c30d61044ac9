import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from daemon.cli.app import app
from tests.rig.extras import ROOT, needs_program

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


@needs_program("curl")
async def test_the_tutorial_works_as_it_is_written(duly):
    text = (ROOT / "docs" / "first-schedule.md").read_text()
    starting, *steps = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    export, serve = starting.splitlines()
    variable, value = serve.removesuffix(" duly serve").split("=")
    data = duly.folder / "duly-tutorial"
    daemon = await duly.start("serve", DULY_DATA_DIR=str(data), **{variable: value})
    script = "\n".join([export, *steps])
    for usual, name in (("http://127.0.0.1:8080", "api"), ("http://127.0.0.1:9090", "admin")):
        script = script.replace(usual, daemon.ready[name])
    env = {"HOME": duly.folder, "PATH": f"{Path(sys.executable).parent}:{duly.env['PATH']}"}
    said = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)  # noqa: ASYNC221
    assert said.returncode == 0, said.stderr
    assert '"title"' not in said.stdout  # as every error has
    assert '"due_date":"2027-02-28"' in said.stdout
    assert "Audit: clean. Duly settled 2 payments, $3,700.00." in said.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_in_the_manual_leads_somewhere(page):
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_command_line_in_the_manual_has_real_commands_and_options():
    manual = "\n".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    written = re.findall(
        r"(?:^|[`(/]|(?<!-U) )duly ([a-z][^`#|;&<>)\n]*)", manual.replace("\\\n", " "), re.M
    )
    assert len(written) > 100
    for line in written:
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands") and words[0][0].isalpha():
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        options = {
            option for each in command.params for option in (*each.opts, *each.secondary_opts)
        }
        assert set(re.findall(r"(?<!\S)--[\w-]+", line)) <= options | {"--help"}, line
