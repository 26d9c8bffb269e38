"""Serves both variants of the presentation team in `adk web`, beside the console.

PILOTHOUSE_SERVER names a server that is already running; otherwise one is started.
PRESENTATION_MODEL names a real model, such as openai/gpt-4o-mini; otherwise a script plays.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adk-port", default="8000")
    parser.add_argument("--port", default="7531", help="the console's; the rest go to its server")
    options, for_server = parser.parse_known_args()
    tools = Path(sys.executable).parent
    web = ["web", "--port", options.adk_port, "--no_use_local_storage", "--no-reload"]
    commands = [[tools / "adk", *web, Path(__file__).parent]]
    if not os.environ.get("PILOTHOUSE_SERVER"):
        os.environ["PILOTHOUSE_SERVER"] = f"127.0.0.1:{options.port}"
        commands.insert(0, [tools / "pilothouse", "serve", "--port", options.port, *for_server])
    print(f"Ask for a presentation at http://127.0.0.1:{options.adk_port}", flush=True)
    print(f"Watch it in the console at {os.environ['PILOTHOUSE_SERVER']}", flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        processes = []
        for command in commands:
            process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
            processes.append(process)
            stack.callback(process.terminate)
        while all(process.poll() is None for process in processes):
            time.sleep(0.2)
        return max(abs(process.poll() or 0) for process in processes)
    return 0


if __name__ == "__main__":
    sys.exit(main())
