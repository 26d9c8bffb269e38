"""The agent whose runs are in the stored journals."""

import pilothouse
from pilothouse import Plan, StaticPlanner, Task, TaskEdge

PLAN = Plan(
    tasks=[Task("look", "Look up the order"), Task("refund", "Refund it")],
    edges=[TaskEdge("look", "refund")],
)


@pilothouse.tool
def look_up(order: int) -> str:
    return f"Order {order}: naïve café 開始"


@pilothouse.tool(approval=True)
def refund(amount: int) -> str:
    return f"Refunded {amount}."


def clerk(before_task=lambda task_id: None, **options):
    def agent(task, session, tools):
        before_task(task.id)
        with pilothouse.model_call("gpt-4o", input=task.title) as call:
            call.record(output="On it.", input_tokens=120, output_tokens=40)
        text = look_up(7) if task.id == "look" else refund(12)
        return pilothouse.InvocationResult(task_id=task.id, text=text)

    return pilothouse.wrap(agent, planner=StaticPlanner(PLAN), **options)
