"""`--host` and `--public-url`."""

import os
import shlex
import subprocess
import sys

import pytest

from pilothouse.cli.serve import serve
from pilothouse.model.errors import UsageError
from pilothouse.server.services import Services
from pilothouse.server.settings import Settings
from pilothouse.store.errors import CannotOpen
from tests.support import postgres
from tests.support.accounts import PASSWORD, sign_in, signed_in
from tests.support.server import Server

PUBLIC = "https://agents.example.test/pilot"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_a_host_beyond_loopback_needs_accounts(tmp_path, host):
    with pytest.raises(CannotOpen, match="pilothouse account add"):
        Services(Settings(data=tmp_path, host=host))


@pytest.mark.parametrize(
    "url", ["example.test", f"{PUBLIC}/..", f'{PUBLIC}"', "https://x.test/api"]
)
def test_a_public_url_that_would_not_work_is_refused(tmp_path, url):
    with pytest.raises(UsageError, match="--public-url"):
        serve(port=0, data=tmp_path, public_url=url)


def test_behind_a_proxy_after_following_the_printed_advice(tmp_path):
    folder, host = tmp_path / "my data", "127.0.0.3"
    server = Server(folder, "--host", host, "--public-url", PUBLIC, host=host)
    with pytest.raises(AssertionError, match="needs accounts"):
        server.start()
    advice = shlex.split(server.output.splitlines()[-1].replace("YOUR_NAME", "ada"))
    assert postgres.PASSWORD not in server.output
    env = os.environ | {"PGPASSWORD": postgres.PASSWORD}
    subprocess.run([sys.executable, "-m", *advice], input=PASSWORD.encode(), env=env, check=True)

    with server:
        ada = signed_in(server, "ada")
        assert f"Pilothouse is at {PUBLIC}\n" in server.output
        for path in ("/pilot", "/pilot/sessions/s", "/sessions/s"):
            assert b'<base href="/pilot/"' in server.request("GET", path).body
        assert server.request("GET", "/pilot/api/v1/stats").status == 401
        assert ada.get("/pilot/api/v1/stats") == ada.get("/api/v1/stats")
        assert ada.request("GET", "/api/v1/stats", headers={"Host": "other.test"}).status == 403

        # A proxy may pass the Host on, or put its own.
        for passed in ("agents.example.test", server.addr):
            proxied = {"Host": passed, "X-Forwarded-For": "198.51.100.1, 192.0.2.7"}
            assert (
                sign_in(server, "ada", Origin="http://agents.example.test", **proxied).status == 403
            )
            assert (
                sign_in(server, "ada", Origin="https://agents.example.test", **proxied).status
                == 204
            )
        assert ada.get("/api/v1/audit")["items"][0]["address"] == "192.0.2.7"
