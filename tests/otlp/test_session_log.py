import pytest

from pilothouse.model.spans import SpanKind
from pilothouse.otlp import content, dates
from pilothouse.otlp.problems import BadRequest
from pilothouse.otlp.session_log import to_request
from tests.support.traces import decode

MOMENT = 1_805_985_000 * 10**9  # 25 March 2027, 14:30 UTC


@pytest.mark.parametrize(
    "written",
    [
        "2027-03-25T14:30:00Z",
        " 2027-03-25 14:30 ",
        "2027-03-25T16:30:00.000000000+02:00",
        "2027-03-25 14:30:00 UTC",
        "2027/03/25 14:30:00",
        "20270325T143000Z",
        "Thu, 25 Mar 2027 14:30:00 GMT",
        "Thu Mar 25 2027 16:30:00 GMT+0200 (Eastern European Time)",
        "March 25, 2027 2:30 PM",
        "25.03.2027 14:30",
        "3/25/27 2:30:00 PM",
        1_805_985_000,
        1_805_985_000.0,
        "1805985000000",
        1_805_985_000_000_000,
        MOMENT,
        {"secs_since_epoch": 1_805_985_000, "nanos_since_epoch": 0},
    ],
)
def test_spellings_of_one_time(written):
    assert dates.nanoseconds(written, dates.day_comes_first([written])) == MOMENT


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("01/02/2027 10:00", "--day-first"),
        ("2027-03-25 14:30 CST", "offset"),
        ("14:30:00", "not a date"),
        ("March 2027", "not a date"),
        ("...", "not a date"),
        (12, "not a date"),
        ("1960-01-01", "1970"),
    ],
)
def test_a_time_is_never_guessed(written, cause):
    with pytest.raises(ValueError, match=cause):
        dates.nanoseconds(written)


def call(**fields):
    return {"tool_name": "t", "start_time": "2027-03-25T14:30:00Z", "status": "success"} | fields


def imported(*calls, day_first=None):
    request = to_request({"session_id": "s", "tools": list(calls)}, day_first)
    return decode(request.SerializeToString())


def test_one_clear_date_settles_the_others():
    unclear, clear = call(start_time="01/04/2027 14:30"), call(start_time="25/03/2027 14:30")
    week_later = MOMENT + 7 * 86_400 * 10**9
    assert imported(unclear, clear).rows[0].start_ns == week_later
    assert imported(unclear, day_first=True).rows[0].start_ns == week_later


@pytest.mark.parametrize("value", [{"a": [1, "é"]}, "text", "", 7, 0.5, False, [1, 2]])
def test_params_and_results_come_back_as_they_were(value):
    [(_, raw), _] = imported(call(params=value, result=value)).spans
    found = content.read(raw, SpanKind.TOOL)
    assert (found.arguments, found.result) == (value, value)


def test_a_log_that_has_grown_keeps_its_ids():
    before, after = imported(call()).rows, imported(call(), call()).rows
    assert {(r.trace_id, r.span_id) for r in before} < {(r.trace_id, r.span_id) for r in after}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tool_name": None}, "tool_name is missing"),
        ({"status": "maybe"}, "status is 'maybe'"),
        ({"end_time": "soon"}, 'end_time "soon" is not a date'),
        ({"end_time": "2027-03-24"}, "end_time is before"),
    ],
)
def test_a_fault_names_its_call(fields, cause):
    with pytest.raises(BadRequest, match=f"In tool call 2, {cause}"):
        imported(call(), call(**fields))
