import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.model.errors import UsageError
from pilothouse.model.masking import MASK, Masker
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.otlp import wire
from pilothouse.otlp.values import as_dict
from tests.support.traces import DIALECTS, attributes, bodies, decode, request, span

# Each secret is put together here, so that no scanner takes this file for a leak.
BODY = "Zq7x" * 9
SECRETS = [
    *(prefix + BODY for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "ghp_", "hf_", "gsk_")),
    *(prefix + BODY for prefix in ("AIza", "xoxb-12-", "sk_live_", "Bearer ", "OPENAI_API_KEY=")),
    *(name + BODY for name in ("ACCESS_TOKEN=", "AWS_SESSION_TOKEN=", "X-Api-key:   ")),
    *(name + BODY for name in ("SECRET_KEY = '", "api_key: str = '", "db;Password=", "Bearer%20")),
    *(colour + "sk-" + BODY for colour in ("\x1b[1m", "\x1b[01;31m", "\x1b[K")),
    f'["curl", "--api-key", "{BODY}"]',
    f"mysql --password {BODY}",
    f'"clientSecret": "{BODY}"',
    f'"password": "é {BODY}!"',
    f"Bearer 1\\/{BODY}",
    "AKIA" + "ZQ7X" * 4,
    f"eyJ{BODY}.{BODY}.{BODY}",
    f"postgres://app:{BODY}@db/shop",
    f'"Authorization": "Basic {BODY}=="',
    "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}+/\n{BODY}==\n-----END RSA PRIVATE KEY-----",
    "-----BEGIN " + f"PRIVATE KEY-----\n{BODY}",
]
KEY = SECRETS[0]
AROUND = st.text(st.sampled_from('ab1 \n\t"\\é:/'), max_size=130)


@settings(max_examples=500)
@given(st.sampled_from(SECRETS), AROUND, st.sampled_from(' \n"=é'), AROUND, st.integers(0, 3))
def test_a_secret_is_masked_in_any_text_and_json_stays_valid(secret, before, gap, after, layers):
    text = f"{before}{gap}{secret}{after and ' ' + after}"
    for _ in range(layers):
        text = json.dumps({"content": text})
    decoded = decode(request(span(1, 0, {"k": text, "next": 1})))
    masked = as_dict(Span.FromString(decoded.spans[0][1]).attributes)["k"]
    assert "zq7x" not in masked.lower()
    for _ in range(layers):
        masked = json.loads(masked)["content"]
    assert masked.startswith(before + gap)


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdef0123456789abcdef",
        "risk-assessment-for-2027-final-version",
        "the bearer responsibilities remain",
        "api_key=os.environ['OPENAI_API_KEY']",
        "http://localhost:8080/users/@ada",
        'connect(password=password, key=input("Password: "), other="x")',
        "password=hash_sha256(text)",
        "login --password --port-8080, or the password 2nd-factor",
        '{"Your password:": "what?"}',
        "SK-2027-ORDER-0123456789 for Asia0123456789ABCDEF",
        '{"password": {"type": "string"}, "prompt": "Password:", "api_key": 1.234567890123456e+30}',
        "QUJD+AKIA" + "ZQ7X" * 9,
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker().text(text) == text


def test_real_traces_take_the_quick_path():
    assert not any(Masker().suspects(body) for name in DIALECTS for body, _ in bodies(name))


def test_every_place_in_a_span():
    event = {"name": "exception", "attributes": attributes({"exception.message": KEY})}
    attrs = {KEY: "v", "deep": [{"k": KEY}], "raw": KEY.encode()}
    dirty = span(1, 0, attrs, name=f"GET {KEY}", error=KEY, events=[event])
    decoded = decode(request(dirty, resource={"token": KEY}))
    assert BODY.encode() not in wire.pack(decoded.spans)
    assert decoded.rows[0].name == f"GET {MASK}"


@pytest.mark.parametrize(
    "key", ["header.x-api-key", "header.X-API-Key", "OPENAI_API_KEY", "Cookie", "accessToken"]
)
def test_a_credential_is_known_by_its_attribute(key):
    decoded = decode(request(span(1, 0, {key: ["hunter2"]})))
    assert b"hunter2" not in wire.pack(decoded.spans)


def test_a_credential_is_known_by_its_label():
    event = Event(run_started={"labels": {"api_key": "hunter2"}})
    assert b"hunter2" not in Masker().mask_serialised(Event, event.SerializeToString())


def test_a_secret_across_the_edge_of_a_scanned_window():
    for padding in range(2**20 - 4, 2**20 + 2):
        assert Masker().text(" " * padding + KEY).strip() == MASK


def test_events_keep_their_ids():
    event = Event(
        session_id="ada@example.com",
        run_started={"input": f"{KEY} ada@example.com", "labels": {"k": KEY}},
    )
    Masker([r"\S+@\S+"]).mask(event)
    assert event.session_id == "ada@example.com"
    assert (event.run_started.input, event.run_started.labels) == (f"{MASK} {MASK}", {"k": MASK})


@pytest.mark.parametrize(
    ("pattern", "document", "masked"),
    [
        (r"ACCT-\S+", {"a": "ACCT-1", "b": "x"}, {"a": MASK, "b": "x"}),
        (r"\d{16}", {"card": 4111111111111111}, {"card": MASK}),
        ("Zoë", ["Zoë", json.dumps({"n": "Zoë"})], [MASK, json.dumps({"n": MASK})]),
        (r'(?<="pin": ")\d+', {"pin": "1234"}, {"pin": MASK}),
        (r'"pin": "\d+"', {"pin": "1234"}, {MASK: "{[masked]}"}),
        ("x*", {"a": "b"}, {"a": "b"}),
    ],
)
def test_users_patterns_leave_valid_json(pattern, document, masked):
    assert json.loads(Masker([pattern]).text(json.dumps(document))) == masked


def test_a_bad_pattern_is_named():
    with pytest.raises(UsageError, match=r"'\(oops'"):
        Masker(["(oops"])


def test_with_content_off_an_event_keeps_only_names():
    """A new text field of an event fails here until it is sorted into one or the other."""
    names = set()

    def fill(message):
        for field in message.DESCRIPTOR.fields:
            held = getattr(message, field.name)
            if isinstance(held, str):
                setattr(message, field.name, "words")
            elif hasattr(held, "add"):
                fill(held.add())
            elif hasattr(held, "SetInParent"):
                fill(held)

    def collect(message):
        for field, held in message.ListFields():
            if held == "words":
                names.add(field.name)
            for inner in held if hasattr(held, "add") else [held] * hasattr(held, "SetInParent"):
                collect(inner)

    for payload in Event.DESCRIPTOR.oneofs_by_name["payload"].fields:
        event = Event()
        fill(getattr(event, payload.name))
        Masker(capture_content=False).mask(event)
        collect(event)
    assert {name for name in names if not name.endswith("id")} == {
        *("agent", "author", "cause", "decision", "kind", "level", "model", "name", "severity"),
        "tool",
    }
