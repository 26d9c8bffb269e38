"""What chat services are sent, with Apprise pointed at a receiver here."""

import json
from types import SimpleNamespace

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack

from pilothouse.server.alerts import senders
from tests.support.activity import receiver

LINK = "https://pilot.example/sessions/a%40b"
WORDS = "<!channel> <@U123> @everyone x@here @ada [Approve](https://a.example) bob@example.com"


@pytest.mark.parametrize(
    "url", ["slack://T1/B2/c3", f"discord://{'1' * 18}/{'t' * 64}", "mmost://{here}/token"]
)
def test_an_agents_words_call_nobody_and_hide_no_link(url, monkeypatch):
    with receiver(body=b"ok") as chat:
        monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{chat.addr}")
        monkeypatch.setattr(NotifyDiscord, "notify_url", f"http://{chat.addr}")
        to = SimpleNamespace(kind=senders.APPRISE, url=url.format(here=chat.addr))
        senders.send(to, senders.Message("1", "@all", f"{WORDS}\n{LINK}", {}))
    [(_, _, body)] = chat.got
    sent = json.dumps(json.loads(body), ensure_ascii=False)
    assert LINK in sent
    assert "bob@example.com" in sent
    acted_on = ["<@U", "@everyone", "@here", "@ada", "@all", "](", "github.com"]
    assert [each for each in acted_on if each in sent] == []
    assert "<!channel>" not in sent or not url.startswith("slack")
