"""The detectors, the stall watch and the judge, in real runs."""

import asyncio
import contextlib
import json
import threading

import pytest

import pilothouse
from pilothouse import Budget, DefaultSteerer, LLMJudge
from pilothouse.drift import calibrate
from pilothouse.model.errors import UsageError
from pilothouse.sinks import replay
from tests.drift.steps import work
from tests.support.runs import Recording, Rig, plan
from tests.support.waiting import eventually, free_port, until


@pilothouse.tool
def browse(page):
    if page < 0:
        raise LookupError(f"no page {page}")
    return f"untrusted words of page {page}"


def drift(rig):
    return [(d.kind, d.level, d.cleared) for d in rig.of("drift_detected")]


async def guidance():
    async with pilothouse.model_call("m") as call:
        return call.guidance


async def test_a_statistical_finding_is_nudged_twice_and_never_more():
    heard = []

    async def agent(prompt):
        for page in range(-20, 0):
            with contextlib.suppress(LookupError):
                browse(page)
            heard.extend(await guidance())

    rig = Rig(agent, attended=False)
    assert (await rig.start()).success
    assert len(heard) == 2
    assert "3 recent steps brought nothing new: 3 failed" in heard[0]
    assert {level for _, level, _ in drift(rig)} == {"nudge", "observe"}


async def test_a_long_loop_is_recorded_sparingly_and_ends_with_its_true_count():
    rig = Rig(lambda prompt: str([browse(page // 1000) for page in range(1001)]))
    await rig.start()
    assert [d.count for d in rig.of("drift_detected")][29:] == [32, 64, 128, 256, 512, 1000]


async def test_a_steer_reaches_the_planner_as_a_finding():
    causes = []

    class Listening(pilothouse.StaticPlanner):
        async def refine(self, session, agents, cause):
            causes.append((cause.kind, cause.detail))

    async def agent(prompt):
        rig.send("steer", note="Be brief.")
        await eventually(lambda: causes)

    rig = Rig(agent, planner=Listening(plan("a")))
    await rig.start()
    assert causes == [("user_steer", "Be brief.")]


async def test_a_profile_file_sets_the_limits(tmp_path):
    calibrate([(work(3 + n % 4), True) for n in range(60)]).save(tmp_path / "p.json")

    def agent(prompt):
        return str([browse(page) for page in range(12)])

    plain, calibrated = Rig(agent), Rig(agent, steerer=DefaultSteerer(profile=tmp_path / "p.json"))
    await asyncio.gather(plain.start(), calibrated.start())
    assert (drift(plain), drift(calibrated)) == ([], [("runaway_spend", "nudge", False)])


@pytest.mark.parametrize(
    ("more", "expected"),
    [([], ["unsupported_success"]), ([{"type": "tool_call", "name": "browse"}], [])],
)
async def test_a_reply_recorded_as_messages_is_read_for_its_words(more, expected):
    def agent(prompt):
        with contextlib.suppress(LookupError):
            browse(-1)
        with pilothouse.model_call("m") as call:
            call.record(
                [{"role": "assistant", "parts": [{"type": "text", "content": "Done."}, *more]}]
            )

    rig = Rig(agent)
    await rig.start()
    assert [kind for kind, _, _ in drift(rig)] == expected


async def test_a_known_models_full_context_is_noticed():
    async def agent(prompt):
        def noticed():
            with pilothouse.model_call("gpt-4o") as call:
                call.record("ok", input_tokens=125_000)
            return drift(rig)

        await eventually(noticed)

    rig = Rig(agent)
    assert (await rig.start()).success
    assert drift(rig) == [("context_pressure", "nudge", False)]


async def test_a_hung_tool_stalls_the_run_until_it_returns():
    release = threading.Event()

    @pilothouse.tool
    def build():
        release.wait(60)

    async def agent(prompt):
        build()  # It blocks the event loop.

    def watcher():
        try:
            until(lambda: any("build is still" in d.detail for d in rig.of("drift_detected")))
            seen.append(replay(list(rig.events)).status)
        finally:
            release.set()

    rig, seen = Rig(agent, steerer=DefaultSteerer(stall_after=0.5)), []
    threading.Thread(target=watcher).start()
    assert (await rig.start()).success
    assert seen == ["stalled"]
    assert drift(rig) == [("stall", "observe", False), ("stall", "observe", True)]


async def test_waiting_for_a_person_is_no_stall():
    held = Rig(lambda prompt: browse(1), approve="browse", steerer=DefaultSteerer(stall_after=0.5))
    running = held.start()
    await held.seen("approval_requested")
    silent = Rig(lambda prompt: until(lambda: drift(silent)), steerer=DefaultSteerer(stall_after=1))
    await silent.start()
    await held.answer("approve")
    assert (await running).success
    assert drift(held) == []


class Judge:
    """A scripted model. Each reply waits until it is let go."""

    def __init__(self, *replies, **options):
        self.replies, self.prompts = list(replies), []
        self.go = asyncio.Event()
        self.go.set()
        judge = LLMJudge(self.answer, "small", **{"every": 2, "interval": 0} | options)
        self.steerer = DefaultSteerer(judge=judge)

    async def answer(self, system, prompt, model):
        self.prompts.append(json.loads(prompt))
        await self.go.wait()
        reply = self.replies.pop(0) if self.replies else "on_track"
        if isinstance(reply, Exception):
            raise reply
        return json.dumps({"verdict": reply, "reason": "It reads recipes."})


def judged(rig):
    return sum(span.name == "judge" and span.end_ns > 0 for span in list(rig.spans.values()))


def browsing(rounds, rig):
    """An agent that makes two calls, then waits for their verdict. It answers with its nudges."""

    async def agent(prompt):
        heard = []
        for n in range(rounds):
            browse(2 * n), browse(2 * n + 1)
            await eventually(lambda n=n: judged(rig()) > n)
            heard += await guidance()
        return "\n".join(heard)

    return agent


async def test_a_verdict_is_one_finding_that_nudges_clears_and_is_paid_for():
    judge = Judge("off_goal", "Off goal", "off_topic", "on_track")
    rig = Rig(browsing(4, lambda: rig), steerer=judge.steerer)
    outcome = await rig.start("Book a flight")
    assert [(d.kind, d.count, d.cleared) for d in rig.of("drift_detected")] == [
        ("off_goal", 1, False),
        ("off_goal", 2, False),
        ("off_goal", 2, True),
        ("off_topic", 1, False),
        ("off_topic", 1, True),
    ]
    assert outcome.output.count('"It reads recipes."') == 3
    assert outcome.session.usage.model_calls == 8
    assert judge.prompts[0]["request"] == "Book a flight"
    assert "browse" in str(judge.prompts) and "untrusted" not in str(judge.prompts)


async def test_a_broken_judge_is_only_info_and_is_soon_left_alone():
    judge = Judge(ConnectionError("down"), "maybe", ConnectionError("down"), "off_goal")

    async def agent(prompt):
        await browsing(3, lambda: rig)(prompt)
        for page in range(10, 20):
            browse(page)
            await asyncio.sleep(0)

    rig = Rig(agent, steerer=judge.steerer)
    assert (await rig.start()).success
    assert [(d.kind, d.severity) for d in rig.of("drift_detected")] == [
        ("judge_failed", "info")
    ] * 3
    assert len(judge.prompts) == 3


@pytest.mark.parametrize("change", ["steer", "next task"])
async def test_a_verdict_is_dropped_if_the_work_has_moved_on(change):
    judge = Judge("off_goal")
    judge.go.clear()

    async def agent(task, session, tools):
        if task.id == "a":
            browse(1), browse(2)
            await eventually(lambda: judge.prompts)
        if change == "steer":
            rig.send("steer", note="Read recipes instead.")
        if change == "steer" or task.id == "b":
            judge.go.set()
            await eventually(lambda: judged(rig))

    rig = Rig(agent, plan("a>b"), steerer=judge.steerer)
    assert (await rig.start()).success
    assert drift(rig) == []


@pytest.mark.parametrize(
    ("options", "budget", "calls"),
    [({"interval": 3600}, None, 1), ({"max_calls": 2}, None, 2), ({}, Budget(model_calls=4), 3)],
)
async def test_the_judge_is_rationed(options, budget, calls):
    judge = Judge(**options)

    async def agent(prompt):
        for page in range(40):
            browse(page)
            await eventually(lambda page=page: judged(rig) >= min((page + 1) // 2, calls))
            await asyncio.sleep(0)

    rig = Rig(agent, steerer=judge.steerer, budget=budget, attended=False)
    assert (await rig.start()).success
    assert len(judge.prompts) == calls


async def test_a_judge_that_hangs_holds_up_nothing():
    judge = Judge()
    judge.go.clear()

    async def agent(prompt):
        browse(1), browse(2)
        await eventually(lambda: judge.prompts)
        return browse(3)

    before = asyncio.all_tasks()
    assert (await Rig(agent, steerer=judge.steerer).start()).success
    await eventually(lambda: asyncio.all_tasks() == before)


def test_a_judge_works_around_code_with_no_event_loop():
    judge = LLMJudge(lambda *_: '{"verdict": "off_topic"}', every=1)
    sink, steerer = Recording(), DefaultSteerer(judge=judge)
    address = f"127.0.0.1:{free_port()}"
    with pilothouse.watch("Book a flight", sinks=[sink], steerer=steerer, server_addr=address):
        browse(1)
        assert until(lambda: drift(sink)) == [("off_topic", "nudge", False)]


@pytest.mark.parametrize("options", [{"judge": print}, {"stall_after": 0}, {"tools": "browse"}])
def test_misuse_is_refused_at_once(options):
    with pytest.raises(UsageError):
        DefaultSteerer(**options)
