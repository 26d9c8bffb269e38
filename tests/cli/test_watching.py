"""`sessions`, `tail` and `connect`."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

import pilothouse as library
from tests.support.command import command_line, pilothouse
from tests.support.mock_model import MockModel
from tests.support.server import Server
from tests.support.traces import request, span
from tests.support.waiting import free_port, until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@contextmanager
def tailing(server, folder, *arguments):
    """Gives the process, and a function that returns all that it has printed."""
    with (path := folder / "tail.txt").open("w") as output:
        line = command_line("tail", *arguments, "--server", server.addr)
        process = subprocess.Popen(line, stdout=output, stderr=output)
    try:
        yield process, path.read_text
    finally:
        process.kill()
        process.wait()


def test_sessions_pages_filters_and_shows_text_as_text(server):
    title = "[bold]red[/bold] \x1b]0;owned\x07 开始"
    roots = [
        span(1, 0, {"session.id": f"many-{n}", "input.value": title}, trace_id=n.to_bytes(16))
        for n in range(1, 251)
    ]
    server.send_traces(request(*roots, resource={"team": "a"}))
    listed = pilothouse("sessions", "--label", "team=a", "--limit", 240, "--json", server=server)
    assert len({session["id"] for session in json.loads(listed.stdout)}) == 240
    shown = pilothouse("sessions", "--label", "team=a", "--limit", 1, server=server)
    assert "[bold]red[/bold]" in shown.stdout
    assert "\x1b" not in shown.stdout
    assert "--limit" in shown.stderr
    assert "No session matches" in pilothouse("sessions", "--tool", "none", server=server).stderr


def test_sessions_takes_a_time_ago_or_a_local_time(server):
    began = time.time_ns() - 3 * 3600 * 10**9
    times = {"start_time_unix_nano": began, "end_time_unix_nano": began + 1}
    root = span(1, 0, {"session.id": "earlier"}, trace_id=b"e" * 16, **times)
    server.send_traces(request(root, resource={"team": "timed"}))

    def count(*options):
        arguments = ("sessions", "--json", "--label", "team=timed", *options)
        return len(json.loads(pilothouse(*arguments, server=server, env={"TZ": "JST-9"}).stdout))

    assert [count("--since", "4h"), count("--since", "2h")] == [1, 0]
    in_utc = f"{datetime.now(UTC):%Y-%m-%d %H:%M}"
    assert count("--since", in_utc) == 1  # In Tokyo, that was nine hours ago.
    refused = pilothouse("sessions", "--until", "lunch", server=server, status=1)
    assert "--until takes a time" in refused.stderr


def test_no_server_is_one_line():
    done = pilothouse("sessions", env={"PILOTHOUSE_SERVER": f"127.0.0.1:{free_port()}"}, status=1)
    [line] = done.stderr.splitlines()
    assert "pilothouse serve" in line


def test_tail_gives_each_event_and_span_once(server, tmp_path):
    @library.tool
    def step(number: int) -> int:
        return number

    with tailing(server, tmp_path, "live", "--json", "--until-done") as (process, printed):
        until(lambda: "Waiting" in printed())
        with library.watch("count", server_addr=server.addr, session_id="live"):
            for number in range(250):
                step(number)
                if number % 120 == 0:
                    until(lambda done=number: printed().count('"tool_finished"') > done)
        assert process.wait(30) == 0
        records = [json.loads(line) for line in printed().splitlines()[1:]]
    sequences = [record["sequence"] for record in records if record["type"] == "event"]
    assert sequences == [event["sequence"] for event in server.events("live")]
    tools = [r["span_id"] for r in records if (r.get("kind"), r.get("status")) == ("tool", "ok")]
    assert len(tools) == len(set(tools)) == 250
    assert records[-1]["status"] == "completed"


def test_tail_of_a_long_run_begins_with_its_last_lines(server):
    @library.tool
    def step(number: int) -> int:
        return number

    with library.watch("count", server_addr=server.addr, session_id="long"):
        for number in range(300):
            step(number)
    server.wait_for_session("long", status="completed", span_count=301)

    def lines(count):
        done = pilothouse("tail", "long", "--json", "--until-done", "-n", count, server=server)
        return done.stdout.splitlines()

    everything = lines("5000")
    assert len(everything) > 900
    assert lines("120") == everything[-120:]


def test_tail_outlasts_a_restart_and_exits_as_the_session_did(tmp_path):
    named = {"session.id": "s"}
    with (
        Server(tmp_path) as server,
        tailing(server, tmp_path, "s", "--until-done") as (process, printed),
    ):
        server.send_traces(request(span(2, 1, named, name="before")))
        until(lambda: "before" in printed())
        server.kill()
        until(lambda: "Lost the server" in printed())
        server.start().send_traces(request(span(1, 0, named, name="after", error="boom")))
        assert process.wait(30) == 1
        assert (printed().count("shop: before"), printed().count("shop: after")) == (1, 1)


def test_tail_without_a_session_follows_them_all(server, tmp_path):
    with tailing(server, tmp_path) as (_, printed):
        server.send_traces(request(span(2, 1, {"session.id": "newcomer"})))
        until(lambda: "running    newcomer" in printed())
        server.send_traces(request(span(1)))
        until(lambda: "completed  newcomer" in printed())


def test_tail_says_that_it_is_the_cost_that_is_unknown(server):
    call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5, "session.id": "own"}
    server.send_traces(request(span(1, 0, call, trace_id=b"o" * 16)))
    shown = pilothouse("tail", "own", "--until-done", server=server).stdout
    assert shown.endswith(" (cost unknown)\n")


PROGRAM = """
from pydantic_ai import Agent
print(Agent("test", name="greeter").run_sync("Greet me", conversation_id="connected").output)
"""


def test_the_printed_settings_and_code_connect_a_framework(server):
    settings = pilothouse("connect", "pydantic-ai", server=server)
    program = settings.stderr.partition("starts:")[2] + PROGRAM
    script = f'{settings.stdout}exec "$0" -c "$1"'
    subprocess.run(["sh", "-c", script, sys.executable, program], check=True)
    server.wait_for_session("connected", agents=["greeter"], llm_calls=1, title="Greet me")


async def test_the_printed_settings_connect_claude_code(server, tmp_path):
    from claude_agent_sdk import ClaudeAgentOptions, query

    env = json.loads(pilothouse("connect", "claude-code", "--json", server=server).stdout)["env"]
    with MockModel() as model:
        model.script("", "Ahoy there.")
        env |= {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "x",
            "CLAUDE_CONFIG_DIR": os.fspath(tmp_path),
        }
        options = ClaudeAgentOptions(
            env=env, setting_sources=[], cwd=tmp_path, model="claude-sonnet-4-5"
        )
        result = [message async for message in query(prompt="Say ahoy", options=options)][-1]
    server.wait_for_session(result.session_id, title="Say ahoy", llm_calls=1)
    [call] = [each for each in server.spans(result.session_id) if each["kind"] == "llm"]
    [reply] = until(lambda: server.span(result.session_id, call["span_id"])["content"]["output"])
    assert reply["parts"][0]["text"] == "Ahoy there."


def test_connect_keeps_the_token_out_of_sight_and_suggests_names():
    shown = pilothouse("connect", "otel", env={"PILOTHOUSE_TOKEN": "hunter2"}).stdout
    assert "${PILOTHOUSE_TOKEN}" in shown
    assert "hunter2" not in shown
    assert "Did you mean 'strands'?" in pilothouse("connect", "strand", status=1).stderr
