"""Reads a launch from a YAML file."""

import re
from collections.abc import Hashable
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from pilothouse.model.errors import UsageError
from pilothouse.workers.order import Order

MAX_FILE_BYTES = 8 * 2**20

#: What pasting tends to bring along, which YAML's own message would not name.
_PASTED = {
    b"\n```": " Is the plan inside a Markdown fence? Remove the ``` lines.",
    b"\n\t": " Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}".encode(): " The file has no-break spaces. Replace them with plain ones.",
}
_PROSE = ("prompt", "title", "description")
_TAG = re.compile(r"[ \t]*(#[^\s#]\S{0,30})")


class _Loader(yaml.SafeLoader):
    """Leaves words as they are typed, so `no`, `1.10` and `010` are read by their field's type."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        if _written_out(node, {}) > MAX_FILE_BYTES:
            problem = "with its aliases (*name) written out, it is over the limit of 8 MiB"
            raise yaml.MarkedYAMLError(problem=problem)
        try:
            return super().construct_document(node)
        except (KeyError, IndexError, AttributeError) as error:
            raise yaml.MarkedYAMLError(problem="a value does not fit its !!tag") from error

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set[Hashable]()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"{key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
            if key.value in _PROSE:
                _check_whole(value)
        return node


def _written_out(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """About how many bytes it would take with no aliases."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in sizes:
        sizes[node] = MAX_FILE_BYTES  # if it holds itself
        parts = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes[node] = 1 + sum(_written_out(part, sizes) for part in parts)
    return sizes[node]


def _check_whole(words: yaml.Node) -> None:
    """YAML would read `Fix bug #12` as `Fix bug`, and the agent would never know."""
    end = words.end_mark
    bare = isinstance(words, yaml.ScalarNode) and not words.style
    if bare and (cut := _TAG.match(end.buffer or "", end.pointer or 0)):
        problem = (
            f"{cut[1]!r} would begin a comment. To keep it, put the text in quotes. "
            "If it is a comment, put a space after the #"
        )
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=end)


def read_order(path: Path) -> Order:
    """Raises `UsageError`, naming the line or the task."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{path} is over the limit of 8 MiB.")
        documents = [each for each in yaml.load_all(data, _Loader) if each is not None]
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((hint for sign, hint in _PASTED.items() if sign in data), "")
        raise UsageError(f"{path}{line}: {error.problem}.{hint}") from error
    except yaml.reader.ReaderError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as that.") from error
    except (RecursionError, ValueError) as error:
        raise UsageError(f"Can't read {path}: {error}") from error
    if len(documents) != 1 or not isinstance(documents[0], dict | list):
        raise UsageError(f"{path} must hold one plan: `tasks:`, and under it a list.")
    given = documents[0] if isinstance(documents[0], dict) else {"tasks": documents[0]}
    try:
        order = Order.model_validate(given)
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error)}") from error
    order.plan("")
    return order


def explain(error: ValidationError) -> str:
    def one(place: tuple[int | str, ...], message: str) -> str:
        if place[:1] == ("tasks",) and len(place) > 1:
            place = (f"task {int(place[1]) + 1}", *place[2:])
        message = message.removeprefix("Value error, ").rstrip(".")
        return ": ".join([*map(str, place), message]) + "." * (not message.endswith("?"))

    return " ".join(one(each["loc"], each["msg"]) for each in error.errors()[:5])
