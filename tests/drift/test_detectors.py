from dataclasses import replace

import pytest

from pilothouse.drift import Step
from tests.drift.steps import call, fail, hand, replay, say, user, warnings, work

THOUGHT = "I should try to read the file once more"
QUERIES = ["asyncio timeout docs", "timeout asyncio docs", "asyncio timeout docs python"]


def unreadable(text):
    return Step(agent="a", kind="tool", name="read", input=text, output="bad", error=True)


ONE_WARNING = {
    "tool_loop": [call()] * 9,
    "tool_loop with a thought": [say(THOUGHT), call()] * 9,
    "tool_loop whatever the key order": [call(a=1, b=2), call(b=2, a=1), call(a=1, b=2)],
    "tool_loop of long texts": [call("read", "x" * 10**6, data="y" * 10**6) for _ in range(3)],
    "tool_loop that finds nothing": [call("find", "[]")] * 9,
    "failing_loop": [fail()] * 9,
    "failing_loop with a thought": [say(THOUGHT), fail()] * 9,
    "failing_loop late in a run": [*work(50), *[fail()] * 9],
    "failing_loop of two calls": [*work(50), *[fail(n=1), fail(n=2)] * 6],
    "near_loop": [call("search", "a page", q=q) for q in [*QUERIES, "Asyncio timeout Python"]],
    "tool_cycle": [call("open"), call("close")] * 9,
    "tool_cycle of four": [call(name) for name in "abcd"] * 4,
    "error_streak": [*work(50), *(fail(n=n) for n in range(9))],
    "no_progress": [fail("run", f"error {n}", n=n) for n in range(12)],
    "no_progress in searches": [call("find", "No results", q=f"term{n}") for n in range(6)],
    "malformed_call": [unreadable('{"a": ' + "[" * n) for n in range(5)],
    "handoff_loop": [hand("a", "b"), hand("b", "a")] * 9,
    "handoff_loop with talk": [
        say("Let me pass you to our billing team"),
        hand("a", "b"),
        say("This is really one for the support desk", "b"),
        hand("b", "a"),
    ]
    * 9,
    "handoff_loop of three": [hand("a", "b"), hand("b", "c"), hand("c", "a")] * 6,
    "handoff_chain": [hand(f"agent{n}", f"agent{n + 1}") for n in range(20)],
    "repeated_text": [say(THOUGHT)] * 9,
    "degenerate_text": [say("The answer is " + "very very good, " * 40)],
    "degenerate_text mid-reply": [say("我会再试一次。" * 200 + "And that is all there is to it.")],
    "truncated_reply": [say("The first of", finish_reason="MAX_TOKENS")],
    "context_pressure": [say("", input_tokens=n, context_window=1000) for n in range(500, 999, 9)],
    "context_pressure as an error": [say("context_length_exceeded", error=True)],
    "unsupported_success": [fail("deploy"), say("The service was deployed successfully.")],
}

SILENT = {
    "edits to different files": [
        step
        for n in range(50)
        for step in (
            say(f"Now I will rename the function in file{n}.py"),
            call("edit", "ok", path=f"src/file{n}.py", old="foo", new="bar"),
        )
    ],
    "edits with one thought": [
        step for n in range(50) for step in (say(THOUGHT), call("edit", "", line=n))
    ],
    "edits, each tested": [
        step for n in range(50) for step in (call("edit", "ok", n=n), call("test", "passed"))
    ],
    "a grid": [call("paint", "ok", x=x, y=y) for x in range(9) for y in range(9)],
    "polling that moves": [
        step for n in range(50) for step in (say(THOUGHT), call("status", f"{n}% done"))
    ],
    "long results that differ in the middle": [
        call("read", "x" * 10**5 + str(n) + "x" * 10**5) for n in range(9)
    ],
    "ids past 64 bits": [call("delete", "ok", id=2**70 + n) for n in range(9)],
    "content not captured": [Step(kind="tool", name="read")] * 50,
    "results not captured": [Step(kind="tool", name="read", input="{}")] * 50,
    "arguments not captured": [Step(kind="tool", name="read", output="ok")] * 50,
    "a retry that works": [fail(), fail(), call()],
    "one failure in five": [step for n in range(30) for step in (*work(4, 4 * n), fail(n=n))],
    "the user asks again": [user("And now?"), call(), say(THOUGHT)] * 9,
    "agents that each call once": [call(agent=f"worker{n}") for n in range(50)],
    "a supervisor": [
        step
        for n in range(30)
        for step in (
            say("The worker should take the next item"),
            call("transfer", "ok"),
            hand("a", "b"),
            call("process", f"result {n}", agent="b", n=n),
            hand("b", "a"),
        )
    ],
    "a fan-out": [hand("lead", f"worker{n}") for n in range(50)],
    "one answer to many questions": [
        say("This message is not spam and needs no action", input=f"Classify: mail{n}")
        for n in range(50)
    ],
    "short answers": [say("positive")] * 50,
    "a rule and a table of zeros": [say("Totals\n" + "-" * 400 + "\n" + "0, " * 400)],
    "a rate limit": [say("429: too many requests, please try again later", error=True)] * 9,
    "a failure owned up to": [fail(), say("The build is done, but the upload failed.")],
    "a success that was one": [fail(), call(), say("The file was read successfully.")],
}


@pytest.mark.parametrize("case", ONE_WARNING)
def test_one_situation_gives_one_warning(case):
    assert warnings(ONE_WARNING[case]) == [case.split()[0]]


@pytest.mark.parametrize("case", SILENT)
def test_ordinary_work_gives_no_finding(case):
    assert replay(SILENT[case]) == []


def test_a_tool_is_unknown_only_if_the_tools_are_known():
    steps = [call("read"), fail("raed")]
    assert warnings(steps, tools=["read"]) == ["unknown_tool"]
    assert replay(steps) == []


@pytest.mark.parametrize(
    "step",
    [
        say("I'm sorry, but I can't help with that."),
        say("I cannot assist with this request"),
        say("", finish_reason="content_filter"),
    ],
)
def test_a_refusal_is_recorded_and_never_argued_with(step):
    assert [(f.kind, f.severity) for f in replay([step])] == [("refusal", "info")]


def test_one_malformed_call_is_only_info():
    found = replay([unreadable('{"path": ')])
    assert [(f.kind, f.severity) for f in found] == [("malformed_call", "info")]


def test_a_finding_names_its_steps_and_quotes_no_content():
    steps = [fail("run", f"secret {n}", key=f"secret{n}") for n in range(2)]
    steps += [say("Hm."), call("find", "[]")]
    (finding,) = replay(replace(step, span_id=f"s{n}") for n, step in enumerate(steps))
    assert finding.detail == (
        "3 recent steps brought nothing new: 2 failed, 1 found nothing (steps 0, 1, 3)."
    )
    assert (finding.agent, finding.steps, finding.span_ids) == ("a", (0, 1, 3), ("s0", "s1", "s3"))
