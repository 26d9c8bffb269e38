"""The runtime's own tests, with a `TemporalExecutor` and a worker in place of their executor."""

import pytest

from tests.runtime.test_approvals import (  # noqa: F401
    send,
    sent,
    test_a_request_is_withdrawn_when_its_run_ends,
    test_an_approval_is_used_once,
    test_an_approved_tool_still_waits_out_a_pause,
    test_answers_reach_the_agents_that_asked,
    test_parallel_requests_each_get_their_own_answer,
    test_task_approval_holds_only_that_task,
)
from tests.runtime.test_budget import (  # noqa: F401
    test_at_the_limit_it_waits_for_one_top_up,
    test_children_share_one_budget,
    test_seconds_can_be_topped_up_again_and_again,
)
from tests.runtime.test_controls import (  # noqa: F401
    test_a_function_with_no_model_calls_is_steered_through_its_prompt,
    test_a_pause_sent_before_the_first_run_holds_its_first_task,
    test_a_paused_run_can_be_rewound_past_a_failure,
    test_a_steer_during_a_tool_batch_is_read_once_by_the_named_agent,
    test_cancel_reaches_a_grandchild_that_catches_exception,
    test_controls_work_while_a_sync_tool_blocks_the_event_loop,
    test_interrupt_stops_the_call_in_flight_and_restarts_with_the_note,
    test_pause_lets_the_call_in_flight_end_and_holds_the_next,
    test_rewind_runs_a_task_and_its_dependants_again,
)
from tests.runtime.test_planning import (  # noqa: F401
    test_a_revision_cannot_get_round_an_approval,
    test_a_revision_keeps_finished_work_and_records_its_diff_and_cause,
    test_a_steer_lets_the_planner_revise_and_the_agent_still_hears_it,
)
from tests.runtime.test_reporting import (  # noqa: F401
    test_a_reported_completion_counts_once_and_dependants_get_the_full_output,
    test_new_work_is_added_once_and_done,
)
from tests.runtime.test_scheduler import (  # noqa: F401
    test_a_failure_cancels_its_dependants_and_no_others,
    test_a_goal_predicate_decides_success,
    test_a_task_starts_without_waiting_for_unrelated_ones,
    test_a_thread_that_outlives_its_timeout_is_refused_at_the_gate,
    test_a_timeout_stops_the_attempt_and_is_retried,
    test_an_invalid_plan_from_a_planner_fails_the_run_before_any_work,
    test_cancelling_the_caller_stops_the_agent_and_ends_the_run,
    test_concurrency_is_limited,
    test_dependants_get_full_outputs,
    test_highest_priority_starts_first_then_plan_order,
    test_max_task_invocations,
    test_retries,
    test_the_given_plan_is_not_changed_and_can_run_again,
    test_whatever_an_agent_raises_fails_only_its_task,
    test_with_no_plan_each_goal_is_a_task,
)
from tests.support.temporal import TemporalRig


@pytest.fixture(autouse=True)
def _on_temporal(request, monkeypatch, temporal):
    rigs = []

    def rig(*arguments, **options):
        rigs.append(TemporalRig(temporal.address, *arguments, **options))
        return rigs[-1]

    monkeypatch.setitem(request.function.__globals__, "Rig", rig)
    monkeypatch.setattr("tests.runtime.test_scheduler.LATENCY", 0.8)
    monkeypatch.setattr("pilothouse.run", lambda agent, words: rig(agent).start(words))
    yield
    assert rigs, "The test did not run on Temporal."
