import asyncio

import pytest

import pilothouse
from pilothouse import Budget, Price, StopCause, UsageError
from tests.support.runs import Rig


async def call_model(model="gpt-4o", tokens=(600, 400)):
    async with pilothouse.model_call(model, input="x" * 4000) as call:
        await asyncio.sleep(0)
        if tokens:
            call.record("ok", input_tokens=tokens[0], output_tokens=tokens[1])


def looping(step, children=1):
    """An agent whose children repeat `step` for ever, and the list of the steps that ended."""
    done = []

    async def child(number):
        async with pilothouse.agent(f"child {number}"):
            while True:
                await step(len(done))
                done.append(number)

    async def agent(prompt):
        await asyncio.gather(*map(child, range(children)))

    return agent, done


@pytest.mark.parametrize(
    ("budget", "most"),
    [({"model_calls": 7}, 7), ({"tokens": 7000}, 9), ({"cost_usd": 0.0385}, 10)],
)
async def test_children_share_one_budget(budget, most):
    agent, _ = looping(lambda _: call_model(), children=3)
    outcome = await Rig(agent, budget=Budget(**budget, on_limit="stop")).start()
    assert outcome.cause is StopCause.BUDGET
    assert f"budget of {next(iter(budget))}" in outcome.reason
    assert 7 <= outcome.session.usage.model_calls <= most


async def test_a_run_may_use_all_of_its_budget():
    assert (await Rig(lambda _: call_model(), budget=Budget(model_calls=1)).start()).success


async def test_at_the_limit_it_waits_for_one_top_up():
    agent, done = looping(lambda n: pilothouse.tool(asyncio.sleep)(0, n), children=3)
    rig = Rig(agent, budget=Budget(tool_calls=4))
    running = rig.start()
    await rig.answer("approve", 1, top_up={"tool_calls": 2})
    await rig.answer("approve", 2)
    await rig.seen("approval_requested", 3)
    await asyncio.sleep(0.01)
    await rig.answer("reject", 3)
    assert (await running).cause is StopCause.BUDGET
    assert len(done) == 4 + 2 + 4
    assert [request.kind for request in rig.of("approval_requested")] == ["budget"] * 3
    assert rig.of("drift_detected")[0].kind == "budget_exhausted"


@pytest.mark.parametrize("options", [{"attended": False}, {"pause_timeout": 0.02}])
async def test_with_no_answer_it_stops(options):
    agent, done = looping(lambda _: call_model())
    outcome = await Rig(agent, budget=Budget(model_calls=2), **options).start()
    assert (outcome.cause, len(done)) == (StopCause.BUDGET, 2)


async def test_seconds_stop_a_run_that_makes_no_calls():
    budget = Budget(seconds=0.05, on_limit="stop")
    assert "seconds" in (await Rig(lambda _: asyncio.sleep(60), budget=budget).start()).reason


async def test_seconds_can_be_topped_up_again_and_again():
    rig = Rig(lambda _: asyncio.sleep(60), budget=Budget(seconds=0.02))
    running = rig.start()
    await rig.answer("approve", 1)
    await rig.answer("reject", 2)
    assert (await running).session.budget == {"seconds": 0.04}


async def test_waiting_for_people_is_not_charged():
    rig = Rig(pilothouse.ask_human, budget=Budget(seconds=0.5, on_limit="stop"))
    running = rig.start()
    await rig.seen("approval_requested")
    await asyncio.sleep(0.6)
    await rig.answer("approve", answer="yes")
    assert (await running).success


async def test_an_unknown_price_is_an_error_that_says_how_to_give_it():
    agent, done = looping(lambda _: call_model("home-made"))
    outcome = await Rig(agent, budget=Budget(cost_usd=1)).start()
    assert "prices={'home-made': pilothouse.Price(" in outcome.reason
    assert not done

    prices = {"home-made": Price(input=100, output=350)}
    outcome = await Rig(agent, budget=Budget(cost_usd=0.9, prices=prices, on_limit="stop")).start()
    assert outcome.session.usage.cost_usd == pytest.approx(1)
    assert len(done) == 5


async def test_a_call_that_reports_no_usage_is_not_free():
    agent, done = looping(lambda _: call_model(tokens=None))
    await Rig(agent, budget=Budget(tokens=3000, on_limit="stop")).start()
    assert len(done) == 3


@pytest.mark.parametrize("fields", [{"tokens": -1}, {"cost_usd": float("nan")}, {"on_limit": "x"}])
def test_a_bad_budget_is_refused(fields):
    with pytest.raises(UsageError, match=next(iter(fields))):
        Budget(**fields)
