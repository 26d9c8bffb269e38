import asyncio
import random

import pytest

from pilothouse.server.beat import Beat


async def test_a_crowd_goes_on_together_and_an_urgent_sender_at_once():
    beat = Beat()
    crowd = [asyncio.create_task(beat.wait(sender, 500, urgent=False)) for sender in range(3)]
    await asyncio.sleep(0)
    await beat.wait(0, 500, urgent=True)
    assert [task.done() for task in crowd] == [True, False, False]
    await crowd[1]
    assert crowd[2].done()


@pytest.mark.parametrize("seed", range(5))
async def test_each_sender_keeps_its_order(seed):
    beat, dice, passed = Beat(), random.Random(seed), {sender: [] for sender in range(3)}

    async def send(sender, number):
        await beat.wait(sender, dice.choice([1, 25]), urgent=dice.random() < 0.2)
        passed[sender].append(number)

    async with asyncio.TaskGroup() as tasks:
        for number in range(200):
            tasks.create_task(send(dice.randrange(3), number))
            if dice.random() < 0.5:
                await asyncio.sleep(dice.choice([0, 0, 0.002]))
    assert sum(map(len, passed.values())) == 200
    assert all(numbers == sorted(numbers) for numbers in passed.values())
