"""A page of the manual, whose code a test runs piece by piece.

A piece is a fenced block or, in a shell block, one command. Each is found by words that it holds.
"""

import ast
import asyncio
import inspect
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.server import Server
from tests.support.waiting import until

_FENCED = re.compile(r"^ *(```|~~~)(\w*).*?\n(.*?)^ *\1", re.DOTALL | re.MULTILINE)
_DEFAULT_ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):7531")


@dataclass(frozen=True)
class Piece:
    language: str
    line: int
    text: str


def pieces(markdown):
    for block in _FENCED.finditer(markdown):
        language, text, line = block[2], block[3], markdown.count("\n", 0, block.start(3)) + 1
        if language == "sh":
            for number, command in enumerate(text.splitlines(), line):
                if command := re.sub(r"(^|\s+)#.*", "", command):
                    yield Piece(language, number, command)
        else:
            yield Piece(language, line, text)


class Page(ExitStack):
    """`server` takes the place of the default address, and `swaps` of any other words."""

    def __init__(self, path, server):
        super().__init__()
        self.path, self.server, self.swaps = path, server, {}
        #: The pieces that no test has taken yet.
        self.left = list(pieces(path.read_text()))
        #: The variables of its Python blocks.
        self.names = {"__name__": "manual"}

    def take(self, words):
        """The first piece left that holds `words`."""
        piece = next((piece for piece in self.left if words in piece.text), None)
        assert piece, f"{self.path.name} has no more code with {words!r}"
        self.left.remove(piece)
        return piece

    def text(self, words):
        return self._local(self.take(words))

    def python(self, words, **given):
        """Run a block, which may `await`, with the names that it leaves to its reader."""
        piece = self.take(words)
        source = "\n" * (piece.line - 1) + self._local(piece)
        code = compile(source, self.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        self.names.update(given)
        if inspect.iscoroutine(running := eval(code, self.names)):
            asyncio.run(running)
        return self.names

    def all_python(self):
        for piece in [piece for piece in self.left if piece.language == "python"]:
            self.python(piece.text)
        return self.names

    def shell(self, words, then="", typed=""):
        """What a command prints, with `then` added to it. It must succeed."""
        return self.run(f"{self.text(words)} {then}", typed).finish()

    def start(self, words, then=""):
        """A command that is left running until the page is closed."""
        return self.run(f"{self.text(words)} {then}")

    def run(self, line, typed=""):
        """Start any line of shell, such as one that the page gives in a sentence."""
        return self.enter_context(Command(line, self.server, typed))

    def serve(self, words, then="--no-browser"):
        """A command that starts a server. Later pieces use that one."""
        self.server = Server(Path.cwd())
        self.callback(self.server.__exit__)
        command = self.start(words, f"--port {self.server.port} {then}")

        def listening():
            assert command.process.poll() is None, command.output
            with suppress(OSError):
                return self.server.request("GET", "/healthz").status == 200

        until(listening, 60)
        return self.server

    def _local(self, piece):
        text = _DEFAULT_ADDRESS.sub(self.server.addr, piece.text)
        for old, new in self.swaps.items():
            text = text.replace(old, new)
        return text


class Command:
    """A line of shell. It and its children are killed at the end of the `with`."""

    def __init__(self, line, server, typed):
        self._output = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        self.process = subprocess.Popen(
            ["bash", "-ec", line],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PATH": path, "PILOTHOUSE_SERVER": server.addr},
            start_new_session=True,
            text=True,
        )
        with self.process.stdin:
            self.process.stdin.write(typed)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        print(self.output, end="")
        self._output.close()

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def finish(self):
        assert self.process.wait() == 0, self.output
        return self.output
