import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from pilothouse.ingest.upkeep.pace import Pace


def test_workers_that_never_rest_take_turns():
    pace, log = Pace(), []

    def work(name):
        for _ in range(20):
            with pace.turn():
                log.append(name)
                time.sleep(0.005)
                log.append(name)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, "ab"))
    assert log[::2] == log[1::2]
    assert len(list(groupby(log))) > 4
