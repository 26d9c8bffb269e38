"""What all adapters rely on: detection, and seams."""

import inspect
import sys
from types import FunctionType

import pytest

import pilothouse
from pilothouse.adapters.seams import intercept
from pilothouse.model.errors import MissingExtra


def test_an_agent_whose_extra_is_missing_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pilothouse.adapters.claude", None)

    def factory():
        from claude_agent_sdk import ClaudeSDKClient

        return ClaudeSDKClient()

    with pytest.raises(MissingExtra, match=r"\[claude\]"):
        pilothouse.wrap(factory)


def test_a_function_is_never_called_to_find_out_what_it_is():
    calls = []
    with pytest.raises(pilothouse.UsageError, match="can't be an agent"):
        pilothouse.wrap(lambda: calls.append(1))
    assert calls == []


def test_a_seam_acts_once_and_only_inside_a_run():
    class Framework:
        def speak(self):
            return "hello"

    def exclaim(original, framework):
        return original(framework) + "!"

    intercept(Framework, "speak", exclaim)
    intercept(Framework, "speak", exclaim)

    assert Framework().speak() == "hello"
    assert pilothouse.wrap(lambda prompt: Framework().speak()).run_sync("Go.").output == "hello!"
    with pytest.raises(pilothouse.UsageError, match=r"has no Framework\.sing"):
        intercept(Framework, "sing", exclaim)


def test_a_seam_keeps_another_librarys_wrapper_working():
    class Traced:
        """Passes for the function and learns its instance by being got, as wrapt's do."""

        __class__ = FunctionType

        def __init__(self, function):
            self.function, self.__name__ = function, function.__name__

        def __get__(self, instance, owner):
            return lambda framework: f"{self.function(framework)} (traced)"

    class Framework:
        @Traced
        def speak(self):
            return "hello"

    intercept(Framework, "speak", lambda original, framework: original(framework) + "!")

    assert Framework().speak() == "hello (traced)"
    runner = pilothouse.wrap(lambda prompt: Framework().speak())
    assert runner.run_sync("Go.").output == "hello (traced)!"


async def test_an_async_seam_acts_in_the_run_that_awaits_it():
    class Framework:
        async def speak(self):
            return "hello"

    async def exclaim(original, framework):
        return await original(framework) + "!"

    intercept(Framework, "speak", exclaim)

    assert inspect.iscoroutinefunction(Framework().speak)
    made_outside = Framework().speak()
    async with pilothouse.watch("speaking"):
        assert [await made_outside, await Framework().speak()] == ["hello!", "hello!"]
    assert await Framework().speak() == "hello"
