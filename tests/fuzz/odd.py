"""Odd values, and ways to put them into JSON, protobuf messages and bytes.

Each function takes a `Random`, so Hypothesis and a coverage-guided fuzzer can both drive it.
"""

import copy
import json
import math
import os

from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

#: FUZZ=20 tries twenty times as many inputs, and new ones each time.
SCALE = int(os.environ.get("FUZZ", 0))

NOISE = "".join(chr(0x4E00 + n * n % 20011) for n in range(3000))  # It does not compress.
TEXTS = [
    *("", " ", "\0", "a\0b", "\n", "\uffff\ufffe", "😀", "İß", "\u202e", "\x1b[2J", "x" * 300),
    *("%", "%2F", "/", "..", "\\", '"', "'", "*", '"a', "a:b", "NEAR(", "<b>", "=1+1", "{}", "[]"),
    *("0", "-1", "1e999", "NaN", "null", "²", "9" * 19, "9" * 5000, '{"a": NaN}', '"\\ud800"'),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01", NOISE),
    *("[" * 140 + "]" * 140, '{"a":' * 400 + "1" + "}" * 400, "[" * 2000 + "]" * 2000),
]
INTEGERS = [0, 1, 2, -1, 255, 2**31 - 1, 2**31, 2**32 - 1, 2**53, 2**63 - 1, 2**63, 2**64 - 1]
FLOATS = [0.0, -0.5, 0.5, 5e-324, 1e18, 1.7e308, math.inf, -math.inf, math.nan]
VALUES = [*TEXTS, *INTEGERS, *FLOATS, "\ud83d", -(2**63), 10**30, 10**400, None, True, False]
_RANGES = {
    Field.CPPTYPE_INT32: range(-(2**31), 2**31),
    Field.CPPTYPE_ENUM: range(-(2**31), 2**31),
    Field.CPPTYPE_UINT32: range(2**32),
    Field.CPPTYPE_INT64: range(-(2**63), 2**63),
    Field.CPPTYPE_UINT64: range(2**64),
}


def examples(count):
    """Settings for a test that is too slow or too stateful to shrink."""
    return settings(
        max_examples=count * (SCALE or 1),
        derandomize=not SCALE,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        deadline=None,
    )


def fuzzed(count):
    """Call the test this many times, each with a new `random`."""
    return lambda test: examples(count)(given(random=st.randoms(use_true_random=True))(test))


def value(random, words=(), depth=2):
    """Any JSON value. `words` are those that mean something to the reader."""
    roll, size = random.random(), random.randrange(4)
    if depth and roll < 0.12:
        return [value(random, words, depth - 1) for _ in range(size)]
    if depth and roll < 0.3:
        return {text(random, words): value(random, words, depth - 1) for _ in range(size)}
    return random.choice(words if words and roll < 0.5 else VALUES)


def text(random, words=()):
    return random.choice(words if words and random.random() < 0.75 else TEXTS)


def spoiled(random, document, words=()):
    """A copy of parsed JSON, with a few parts replaced, dropped or repeated."""
    root = [copy.deepcopy(document)]
    for _ in range(random.choice((1, 1, 2, 4))):
        parent, key = random.choice(list(_places(root)))
        roll = random.random()
        if parent is not root and roll < 0.15:
            del parent[key]
        elif isinstance(parent, list) and roll < 0.3:
            parent.append(copy.deepcopy(parent[key]))
        elif isinstance(parent[key], str) and roll < 0.6:
            parent[key] = _spoiled_text(random, parent[key], words)
        else:
            parent[key] = value(random, words)
    return root[0]


def _places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


def _spoiled_text(random, given, words):
    """Telemetry is full of JSON inside strings."""
    try:
        return json.dumps(spoiled(random, json.loads(given), words))
    except ValueError, RecursionError:
        return random.choice([*TEXTS, "\ud83d", *words[:20]])


def damaged(random, data):
    """Bytes that were cut short, overwritten, or had a stretch dropped or repeated."""
    for _ in range(random.choice((1, 1, 3))):
        at, size = random.randrange(len(data) + 1), random.choice((1, 1, 2, 8, 60))
        head, stretch, tail = data[:at], data[at : at + size], data[at + size :]
        middle = random.choice((b"", stretch * 2, b"\xff" * size, random.randbytes(size)))
        data = head if random.random() < 0.1 else head + middle + tail
    return data


def filled(random, message, words=(), depth=4):
    """`message`, with odd values of the right types in most of the fields that it had empty."""
    for field in message.DESCRIPTOR.fields:
        name, kind, current = field.name, field.message_type, getattr(message, field.name)
        if random.random() < 0.2 or (kind and not depth):
            continue
        if (choice := field.containing_oneof) and message.WhichOneof(choice.name) not in (
            None,
            name,
        ):
            continue
        if kind and kind.GetOptions().map_entry:
            for _ in range(random.randrange(3)):
                current[text(random, words)] = _scalar(random, kind.fields[1], words)
        elif kind and field.has_presence:
            filled(random, current, words, depth - 1).SetInParent()
        elif kind:
            for _ in range(random.randrange(4)):
                filled(random, current.add(), words, depth - 1)
        elif hasattr(current, "extend"):
            current.extend(_scalar(random, field, words) for _ in range(random.randrange(3)))
        elif not current:
            setattr(message, name, _scalar(random, field, words))
    return message


def _scalar(random, field, words):
    if field.type == Field.TYPE_STRING:
        return text(random, words)
    if field.type == Field.TYPE_BYTES:
        return random.randbytes(random.choice((0, 1, 8, 16, 4000)))
    if field.type == Field.TYPE_BOOL:
        return random.random() < 0.5
    if field.cpp_type in _RANGES:
        return random.choice([n for n in INTEGERS if n in _RANGES[field.cpp_type]])
    return random.choice(FLOATS)
