import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilothouse.client import Client, ClientConfig
from pilothouse.client.address import Address
from pilothouse.model.errors import UsageError


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("127.0.0.1:7531", "ws://127.0.0.1:7531"),
        (" Remote:80\n", "ws://remote:80"),
        ("[::1]:9000", "ws://[::1]:9000"),
        ("http://localhost:9000/", "ws://localhost:9000"),
        ("HTTPS://example.com", "wss://example.com:443"),
        ("https://example.com/tools/pilothouse/", "wss://example.com:443/tools/pilothouse"),
        ("wss://example.com:8443/api/v1/agent", "wss://example.com:8443"),
    ],
)
def test_every_spelling_of_an_address(written, url):
    assert Address.parse(written).socket_url == f"{url}/api/v1/agent"


@pytest.mark.parametrize(
    "written", ["", "7531", ":7531", "host:port", "host:0", "host:70000", "ftp://h:1", "a b:1", 80]
)
def test_a_bad_address_is_refused_when_the_client_is_made(written):
    with pytest.raises(UsageError, match="is not a server address"):
        Client(server_addr=written)


@pytest.mark.parametrize("written", ["https://me:hunter2@host", "https://host/?token=hunter2"])
def test_credentials_in_an_address_are_refused_and_not_repeated(written):
    with pytest.raises(UsageError, match="token=") as raised:
        ClientConfig(written)
    assert "hunter2" not in str(raised.value)


@given(st.text("ab1:/[]@.?% é-", max_size=20), st.sampled_from(["", "http://", "grpcs://"]))
def test_any_text_is_an_address_that_round_trips_or_a_usage_error(text, scheme):
    try:
        address = Address.parse(scheme + text)
    except UsageError:
        return
    assert Address.parse(str(address)) == address


def test_the_environment_is_read_only_on_request(monkeypatch):
    monkeypatch.setenv("PILOTHOUSE_SERVER", "https://example.com")
    monkeypatch.setenv("PILOTHOUSE_TOKEN", "sesame\n")
    assert Client().config == ClientConfig("127.0.0.1:7531")
    config = ClientConfig.from_environ()
    assert (config.server_addr, config.token) == ("https://example.com", "sesame")
    assert "sesame" not in repr(config)
    monkeypatch.setenv("PILOTHOUSE_SERVER", "")
    assert ClientConfig.from_environ().server_addr == "127.0.0.1:7531"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"token": "a\r\nHost: b"}, "token"),
        ({"mask_patterns": ["("]}, "pattern"),
        ({"spool_limit": -1}, "spool_limit"),
    ],
)
def test_a_bad_setting_names_its_cause(settings, cause):
    with pytest.raises(UsageError, match=cause):
        ClientConfig(**settings)


def test_equal_arguments_share_one_client():
    def shared(name):
        return Client.shared(ClientConfig("shared.invalid:1", mask_patterns=["x+"]), name=name)

    assert shared("a") is shared("a")
    assert shared("a") is not shared("b")
    assert shared("a").session_id is None


def test_an_idle_client_loads_no_transport_and_starts_no_thread():
    program = """
import sys, threading
from pilothouse.client import Client
client = Client(server_addr="idle.invalid:1")
assert client.flush()
client.close()
heavy = {"websockets", "grpc", "opentelemetry", "pilothouse.model.masking"}
print(heavy & set(sys.modules), threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set() 1\n"
