"""Hold tool calls for a person. Here the terminal answers; with `observe`, the console does."""

import pilothouse
from pilothouse import ControlChannel, ControlKind, ControlMessage, Request

channel = ControlChannel()


@pilothouse.tool(approval=True)
def send_email(to: str) -> str:
    return f"Sent to {to}."


@pilothouse.tool
def delete_account(user: str) -> str:
    return f"Deleted {user}."


def agent(prompt: str) -> str:
    print(send_email("ann@example.com"))
    try:
        return delete_account("ann")
    except pilothouse.ToolRejected as refusal:
        return str(refusal)


def ask_in_terminal(request: Request) -> None:
    yes = input(f"{request.prompt} {request.arguments} [y/N] ").strip().lower() == "y"
    kind = ControlKind.APPROVE if yes else ControlKind.REJECT
    channel.send_sync(ControlMessage(kind, approval_id=request.id, author="the terminal"))


runner = pilothouse.wrap(agent, approve="delete_*", control=channel, on_waiting=ask_in_terminal)
print(runner.run_sync("Close Ann's account").output)
