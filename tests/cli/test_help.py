import typer

from allready import __version__
from allready.cli import app
from allready.cli.help import TASKS
from allready.report import manual
from tests.commands import ROOT
from tests.driving import allready


def commands(group):
    for command in getattr(group, "commands", {}).values():
        yield command
        yield from commands(command)


def test_every_help_has_an_example():
    found = list(commands(typer.main.get_command(app)))
    assert len(found) > 25
    assert [command.name for command in found if "Example: allready" not in (command.epilog or "")] == []


def test_version_completion_and_plain_output_when_piped():
    assert allready("--version").out == f"allready {__version__}\n"
    asked = {"_ALLREADY_COMPLETE": "complete_bash", "COMP_WORDS": "allready pro", "COMP_CWORD": "1"}
    assert allready(env=asked).out.split() == ["provision"]
    assert "\x1b" not in allready("stack", "--node", "1080ti+5090").text


def test_the_generated_pages_are_current():
    assert {name: (ROOT / name).read_text() for name in manual.pages()} == manual.pages(), "run: make docs"


def test_every_command_is_listed_under_a_task_and_no_summary_is_cut_off():
    assert sorted(name for names in TASKS.values() for name in names) == sorted(typer.main.get_command(app).commands)
    for group in ("", "node", "user", "lab"):
        listing = allready(*group.split(), "--help", env={"COLUMNS": "80"}).out.partition("\n")[2]
        assert "..." not in listing
