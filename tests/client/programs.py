"""Programs whose way of ending, or of starting others, is under test.

Run as: python -m tests.client.programs NAME ADDRESS SESSION [ARGUMENT]
"""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import pilothouse

client = pilothouse.Client("job", server_addr=sys.argv[2], session_id=sys.argv[3])


def record(name, count=1):
    for number in range(count):
        with client.span(f"{name}{number}"):
            pass


def exits():
    record("a", 50)


def raises():
    record("a", 50)
    raise ValueError


def records_late():
    def late():
        threading.main_thread().join()
        record("thread", 49)

    record("a")
    threading.Thread(target=late).start()


def records_at_exit():
    atexit.register(record, "handler", 49)
    record("a")


def forks(when):
    record("before", 10)
    if when == "connected":
        client.flush()
    if not os.fork():
        record("child", 30)
        os._exit(0)
    record("parent", 10)
    os.wait()


def starts_processes(method):
    record("parent", 10)
    context = multiprocessing.get_context(method)
    workers = [context.Process(target=record, args=(name, 20)) for name in "ab"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def uses_a_pool(method):
    """Leaving the block kills the workers, and the parent records nothing."""
    with multiprocessing.get_context(method).Pool(2) as pool:
        pool.starmap(record, [(name, 10) for name in "abcde"])


def uses_an_executor():
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(record, "abcde", [10] * 5))


def is_killed():
    record("a", 50)
    client.flush()
    os.kill(os.getpid(), signal.SIGKILL)


def hangs():
    with pilothouse.watch("stuck", client=client), pilothouse.model_call("m"):
        time.sleep(600)


def bursts(count):
    with client.span("root"):
        for number in range(int(count) - 1):
            with client.span("step", attributes={"text": f"{number} " * 40}):
                pass


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[4:])
