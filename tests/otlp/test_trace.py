from copy import copy
from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.otlp.trace import Trace
from tests.support.traces import START, TRACE, decode, request, span


def usage(tokens):
    return {"gen_ai.usage.input_tokens": tokens} if tokens else {}


def llm(tokens=0):
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"} | usage(tokens)


def agent(name, tokens=0):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name} | usage(tokens)


TOOL = {"gen_ai.operation.name": "execute_tool"}


def rows(*spans):
    return decode(request(*spans)).rows


def one_by_one(incoming):
    trace = Trace(TRACE)
    for row in incoming:
        trace.add([copy(row)])
    return trace


def every_order(*spans):
    return [one_by_one(order) for order in permutations(rows(*spans))]


def test_a_parent_that_sums_its_children_is_not_counted():
    tree = span(1, 0, agent("a", 300)), span(2, 1), span(3, 2, llm(100)), span(4, 2, llm(200))
    for missing in (None, tree[0], tree[1]):
        for trace in every_order(*(s for s in tree if s is not missing)):
            assert (trace.totals.input_tokens, trace.totals.llm_calls) == (300, 2)


def test_usage_counts_where_it_is_the_only_record():
    for trace in every_order(span(1, 0, agent("a", 70)), span(2, 1, llm())):
        assert trace.totals.input_tokens == 70
    remote = span(3, 1, agent("hosted", 500), kind="SPAN_KIND_CLIENT")
    for trace in every_order(span(1, 0, agent("a")), span(2, 1, llm(10)), remote):
        assert trace.totals.input_tokens == 510


def test_a_call_that_reports_no_usage_is_unpriced_unless_it_failed_or_its_agent_sums_it_up():
    def unpriced(*spans):
        trace = Trace(TRACE)
        trace.add(decode(request(*spans)).rows)
        return trace.totals.unpriced_calls

    assert unpriced(span(1, 0, agent("a")), span(2, 1, llm(5)), span(3, 1, llm())) == 1
    assert unpriced(span(1, 0, llm(), error="refused"), span(2, 0, llm(), running=True)) == 0
    priced = agent("a", 5) | {"gen_ai.request.model": "gpt-4o"}
    assert unpriced(span(1, 0, priced), span(2, 1, llm())) == 0


def test_two_records_of_one_call_are_one_call_with_the_tokens_of_either():
    for outer, inner in ((40, 40), (40, 0), (0, 40)):
        for trace in every_order(span(1, 0, llm(outer)), span(2, 1), span(3, 2, llm(inner))):
            assert (trace.totals.llm_calls, trace.totals.input_tokens) == (1, 40)


def test_a_call_under_a_tool_under_a_call_is_a_second_call():
    for trace in every_order(span(1, 0, llm(5)), span(2, 1, TOOL), span(3, 2, llm(7))):
        assert (trace.totals.llm_calls, trace.totals.input_tokens) == (2, 12)


def test_the_outermost_session_wins_even_when_clocks_disagree():
    inner = span(2, 3, {"session.id": "inner"}, start_time_unix_nano=START - 5)
    outer = span(4, 99, {"gen_ai.conversation.id": "outer"})
    assert {trace.session for trace in every_order(inner, span(3, 4), outer)} == {"outer"}


def test_a_name_that_only_the_running_record_had_is_taken_back():
    trace = Trace(TRACE)
    trace.add(decode(request(span(1, 0, {"session.id": "s"}, running=True))).rows)
    assert trace.session == "s"
    trace.add(decode(request(span(1))).rows)
    assert trace.session == TRACE.hex()


def test_a_session_named_only_by_a_child_whose_root_never_comes():
    traces = every_order(span(2, 1), span(3, 2, {"session.id": "s"}))
    assert {trace.session for trace in traces} == {"s"}
    assert one_by_one(rows(span(1))).session == TRACE.hex()


def test_plain_spans_show_by_service_and_name_no_agent():
    trace = one_by_one(rows(span(1), span(2, 1)))
    assert [row.agent for row in trace] == ["shop", "shop"]
    assert trace.totals.agents == {}


def test_a_finished_record_beats_a_running_one():
    for trace in every_order(span(1, running=True), span(1, 0, agent("a")), span(2, 1, llm(3))):
        assert (len(trace), trace.totals.running, trace.totals.agents) == (2, 0, {"a": 2})
        assert trace.root.end_ns


def test_parent_cycles_end():
    named = {"session.id": "s"}
    for trace in every_order(span(1, 3, agent("a") | named), span(2, 1, named), span(3, 2, llm(9))):
        assert (trace.session, trace.totals.input_tokens) == ("s", 9)
        assert [row.parent_id for row in trace].count(b"") == 1
    for trace in every_order(span(1, 2, llm(4)), span(2, 1), span(3, 3, llm(5))):
        assert (trace.totals.llm_calls, trace.totals.input_tokens) == (2, 9)


def test_work_follows_what_arrived_in_a_deep_chain():
    chain = rows(span(1, 0, agent("a", 9)), *(span(n, n - 1) for n in range(2, 5000)))
    chain += rows(span(5000, 4999, llm(9)))
    for order in (chain, chain[::-1], chain[::2] + chain[1::2]):
        trace = Trace(TRACE)
        reported = sum(len(trace.add([copy(row)])) for row in order)
        assert reported <= 2 * len(chain)
        assert (trace.totals.agents, trace.totals.input_tokens) == ({"a": 5000}, 9)


CLAUDE_FAILURE = {"span.type": "tool.execution"}
SORTS = [{}, TOOL, llm(), llm(10), agent("a"), agent("b", 100), CLAUDE_FAILURE]
SORTS += [TOOL | {"subagent_type": "c"}, {"gen_ai.operation.name": "create_agent"}]


@st.composite
def forests(draw):
    spans = []
    for number in range(1, draw(st.integers(2, 10))):
        parent = draw(st.sampled_from([0, 99, *range(1, number), max(number - 1, 0)]))
        attrs = draw(st.sampled_from(SORTS)) | draw(
            st.sampled_from([{}, {"session.id": str(number)}])
        )
        fields = {"start_time_unix_nano": START + draw(st.integers(0, 2))}
        spans.append(
            span(number, parent, attrs, error=draw(st.sampled_from([None, "no"])), **fields)
        )
        if draw(st.booleans()):  # Some instrumentors set attributes only at the end.
            spans.append(
                span(number, parent, draw(st.sampled_from([{}, attrs])), running=True, **fields)
            )
    return rows(*spans)


def summary(trace):
    resolved = sorted(trace, key=lambda row: row.span_id)
    return trace.session, trace.totals, trace.constructs_only, trace.root, trace.last_ns, resolved


@settings(max_examples=300)
@given(st.data())
def test_any_order_gives_what_the_finished_spans_give_and_reports_every_change(data):
    incoming = data.draw(forests())
    trace, stored = Trace(TRACE), {}
    for row in data.draw(st.permutations(incoming)):
        stored |= {changed.span_id: copy(changed) for changed in trace.add([copy(row)])}
        assert trace.session
    assert stored == {row.span_id: row for row in trace}
    assert summary(trace) == summary(one_by_one(row for row in incoming if row.end_ns))
    reloaded = Trace(TRACE)
    reloaded.add(stored.values())
    assert summary(reloaded) == summary(trace)


def test_a_trace_whose_root_is_traced_elsewhere_ends_with_the_last_call_into_it():
    def entry(number, parent, **fields):
        return span(number, parent, flags=0x301, end_time_unix_nano=START + number, **fields)

    def outermost(*spans):
        (found,) = {
            trace.outermost and trace.outermost.span_id[-1] for trace in every_order(*spans)
        }
        return found

    assert outermost(entry(2, 1), entry(3, 1), span(4, 3)) == 3
    assert outermost(entry(2, 1), span(3, 2, running=True)) is None
    assert outermost(entry(2, 1), span(3, 1)) is None  # The caller sends its spans here too.
    assert outermost(entry(2, 1), span(3, 1), span(1)) == 1
