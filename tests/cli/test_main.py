"""What every command shares: its help, and how it meets bad arguments and bad output."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from pilothouse.cli.main import app
from tests.support.command import command_line, pilothouse
from tests.support.server import Server
from tests.support.traces import request, span

LATIN_1 = os.fsdecode("café".encode("latin-1"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        running.send_traces(request(span(1, 0, {"session.id": "s", "input.value": "Go 开始"})))
        running.wait_for_session("s", status="completed")
        yield running


def commands(command, *path):
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, *path, name)


@pytest.mark.parametrize("path", list(commands(get_command(app))), ids=" ".join)
def test_help_gives_flags_no_value_and_cuts_no_summary_short(path):
    shown = CliRunner().invoke(app, [*path, "--help"]).output
    assert re.search(r"--help +Show this message", shown)
    assert not re.search(r"<bool>|<list\[| range>|\.\.\.}\.\.\.", shown)
    assert "..." not in shown.partition("Commands:")[2]


@pytest.mark.parametrize(
    "command", [["sessions"], ["tail"], ["flow"], ["export"], ["calibrate", "--agent"]], ids=str
)
def test_an_argument_that_is_not_utf8_is_named(server, command):
    refused = pilothouse(*command, LATIN_1, server=server, status=1)
    assert refused.stderr == "pilothouse: The argument 'caf\\xe9' is not UTF-8 text.\n"


def test_a_password_that_is_not_utf8_makes_no_account(tmp_path):
    line = command_line("account", "add", "ada", "--role", "admin", "--data", tmp_path)
    done = subprocess.run(line, input="café au lait\n".encode("latin-1"), capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"pilothouse: The password is not UTF-8 text.\n")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", [["sessions"], ["tail", "s", "--until-done"]], ids=str)
def test_what_the_terminal_cannot_show_is_escaped(server, command):
    shown = pilothouse(*command, server=server, env={"PYTHONIOENCODING": "cp1252"})
    assert "Go \\u5f00\\u59cb" in shown.stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [["sessions"], ["export", "s"], ["flow", "s"]], ids=str)
def test_output_to_a_full_disk_is_one_line(server, command):
    with Path("/dev/full").open("w") as full:
        line = command_line(*command, "--server", server.addr)
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "pilothouse: No space left on device.\n")


@pytest.mark.parametrize("url", ["http://[::1", "http://127.0.0.1:port", "http://127.0.0.1:99999"])
def test_a_malformed_backend_stops_the_server_from_starting(tmp_path, url):
    line = command_line("serve", "--port", 0, "--data", tmp_path, "--forward", url)
    done = subprocess.run(line, capture_output=True, text=True, timeout=20)
    assert done.returncode == 1
    assert done.stderr.startswith("pilothouse: --forward takes a URL")
