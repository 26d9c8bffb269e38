import asyncio
import gc
import tracemalloc

import pilothouse
from pilothouse import Budget


async def remembers(task, session, tools):
    async with pilothouse.model_call("m") as call:
        await asyncio.sleep(0)
        call.record("ok", input_tokens=1)
    return " ".join([*(turn.input for turn in session.history), session.input])


async def test_runs_with_one_id_share_a_conversation_and_others_share_nothing():
    runner = pilothouse.wrap(remembers, budget=Budget(model_calls=1))
    for turn in "ab":
        runs = (runner.run(f"{turn}{n}", session_id=f"s{n}") for n in range(200))
        outcomes = await asyncio.gather(*runs)
    assert [outcome.output for outcome in outcomes] == [f"a{n} b{n}" for n in range(200)]
    assert {outcome.session.usage.tokens for outcome in outcomes} == {1}
    assert [(await runner.run(text)).output for text in "xy"] == ["x", "y"]


async def test_memory_does_not_grow_with_finished_runs():
    channel = pilothouse.ControlChannel()
    runner = pilothouse.wrap(remembers, control=channel, budget=Budget(seconds=60))

    async def held_after(batch):
        await asyncio.gather(
            *(runner.run("x" * 9000, session_id=f"{batch}.{n}") for n in range(200))
        )
        await asyncio.sleep(0)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        held = [await held_after(batch) for batch in range(4)]
    finally:
        tracemalloc.stop()
    assert held[-1] - held[0] < 300_000  # the inputs alone come to 5,400,000
