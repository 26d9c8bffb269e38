from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler

from pilothouse.otel import LiveSpanProcessor
from tests.client.peer import attributes
from tests.client.test_spans import KEY
from tests.support.waiting import until


def traced(processor, **options):
    provider = TracerProvider(resource=Resource.create({"service.name": "shop"}), **options)
    provider.add_span_processor(processor)
    return provider, provider.get_tracer("test")


def test_a_span_shows_while_it_runs_and_is_whole_when_it_ends(shared_server):
    provider, tracer = traced(LiveSpanProcessor(server_addr=shared_server.addr))
    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
    with (
        tracer.start_as_current_span("request", attributes={"session.id": "live"}),
        tracer.start_as_current_span("chat", attributes=call) as span,
    ):
        shared_server.wait_for_session("live", status="running", span_count=2, agents=["shop"])
        assert [row["status"] for row in shared_server.spans("live")] == ["running"] * 2
        span.set_attribute("gen_ai.usage.input_tokens", 12)
    provider.shutdown()
    shared_server.wait_for_session(
        "live", status="completed", span_count=2, llm_calls=1, input_tokens=12
    )


def test_spans_are_masked_and_join_their_clients_session(peer, connect):
    provider, tracer = traced(LiveSpanProcessor(connect(peer.address)))
    with tracer.start_as_current_span("half\ud83e", attributes={"keys": [KEY], "t": "\ud83e"}) as s:
        until(lambda: peer.spans)
        s.record_exception(ValueError(KEY))
    assert provider.force_flush()
    provider.shutdown()
    span = peer.finished["half?"]
    assert (attributes(span)["session.id"], attributes(span)["t"]) == ("s1", "?")
    assert attributes(span.events[0])["exception.message"] == "[masked]"
    assert b"Zq7x" not in peer.wire


def test_a_span_that_is_not_sampled_is_not_sent(peer, connect):
    sampler = StaticSampler(Decision.RECORD_ONLY)
    provider, tracer = traced(LiveSpanProcessor(connect(peer.address)), sampler=sampler)
    tracer.start_span("a").end()
    provider.shutdown()
    assert not peer.connections
