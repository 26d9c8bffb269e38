"""Whatever JSON a peer or a sender comes up with, reading it ends in a result or a typed error."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.model.a2a import A2AError, Progress, Verb, endpoints
from pilothouse.relay.calls import envelope, read_ids
from pilothouse.relay.cards import through_relay

KEYS = """task statusUpdate artifactUpdate message id taskId task_id contextId parts text data file
status state artifact artifacts artifactId append referenceTaskIds configuration url skills
capabilities supportedInterfaces protocolBinding protocolVersion additionalInterfaces transport"""
keys = st.sampled_from(KEYS.split())
leaves = st.sampled_from([None, True, 3, "", "a", "\ud83e", "JSONRPC", "http://inside.test"])
values = st.recursive(
    leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v, max_size=4)
)
objects = st.dictionaries(keys, values, max_size=5)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@quick
@given(st.lists(objects, max_size=3))
def test_any_results_give_text_that_can_be_stored(results):
    progress = Progress()
    for result in results:
        progress.take(result)
    assert progress.updates == len(results)
    assert "\ud83e" not in progress.output + progress.state + progress.task_id


@quick
@given(st.sampled_from(list(Verb)), objects)
def test_a_peer_is_sent_no_task_id_but_those_that_were_checked(verb, params):
    call = envelope(json.dumps({"method": verb, "params": params}).encode())
    with suppress(A2AError):
        read_ids(call)
        sent = json.loads(call.encoded())["params"]
        named = sent["message"] if verb in (Verb.SEND, Verb.STREAM) else sent
        assert "task_id" not in named
        assert (named.get("taskId") or call.task_id) in (call.task_id, *call.references)


@quick
@given(objects)
def test_any_card_leads_only_to_the_relay(card):
    assert set(endpoints(through_relay(card, "http://relay.test")).values()) <= {
        "http://relay.test"
    }
