import re
from dataclasses import fields

import pytest
import typer

from allready import cli
from allready.cli import spelling
from allready.config.request import Request
from allready.model.findings import Finding
from tests.driving import allready


def said(evidence, *extra_vars):
    return spelling.with_options(Finding("bad-input", "error", [], evidence, ""), extra_vars).evidence


def options_of(command):
    own = {name for parameter in command.params for name in parameter.opts}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


def test_each_variable_that_can_be_refused_is_called_by_an_option_that_exists():
    refusable = [spec.name for spec in fields(Request) if spec.default is not False and spec.name != "leaving_user"]
    words = {said(f"{name} cannot be 'x'.").split()[0] for name in refusable}
    assert words - {"The"} <= options_of(typer.main.get_command(cli.app))


def test_the_users_own_words_stay():
    assert said("job_name cannot be 'max_bytes'. See a/min_bytes.") == "--name cannot be 'max_bytes'. See a/min_bytes."
    assert said("max_bytes cannot be 'x'.", "max_bytes=x") == "max_bytes cannot be 'x'."


@pytest.mark.processes
def test_a_bad_requirement_names_its_option(tmp_path):
    (tmp_path / "hosts").write_text("[cluster]\na\n")
    refused = allready("launch", "-i", tmp_path / "hosts", "--with", "six==", "x.py")
    assert (refused.status, re.findall(r"(\S+) cannot be", refused.err)) == (2, ["--with"])
