"""From the browser to a real run and back: steering, pausing, and answering its requests."""

import asyncio
import re

from playwright.sync_api import expect

import pilothouse
from pilothouse import Budget, Plan, StaticPlanner, StopCause, Task, TaskEdge
from tests.console.sessions import start_run
from tests.support.browser import accessibility_faults
from tests.support.server import Server
from tests.support.waiting import until

PLAN = Plan(
    tasks=[
        Task(id="draft", title="Draft the notice", assignee_agent_id="writer"),
        Task(id="check", title="Check the facts", assignee_agent_id="editor"),
    ],
    edges=[TaskEdge(from_task_id="draft", to_task_id="check")],
)


async def until_steered(prompt):
    """Calls its model again and again, and answers with the first guidance that it reads."""
    while True:
        async with (
            pilothouse.agent("writer"),
            pilothouse.model_call("gpt-4o", input=prompt) as call,
        ):
            await asyncio.sleep(0.1)
            if call.guidance:
                return call.guidance[0]


@pilothouse.tool(approval=True)
async def send_email(to, copies):
    return f"{copies} to {to}"


async def mailer(prompt):
    try:
        return await send_email("all@example.com", 1)
    except pilothouse.ToolRejected as refusal:
        return f"refused: {refusal}"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_status(page, status):
    expect(page.locator("header").get_by_role("status")).to_have_text(status)


def receipt(page, kind):
    return page.get_by_role("list", name="Receipts").get_by_role("listitem").filter(has_text=kind)


def test_a_steer_reaches_the_model_and_gets_its_receipt(page, server):
    outcome = start_run(server, until_steered, "Write a notice", "steer/1 ü")
    page.goto("/sessions/steer%2F1%20%C3%BC")
    expect(page.get_by_role("heading", level=1)).to_have_text("Write a notice")
    expect(page.get_by_role("region", name="Tasks")).to_have_count(0)

    page.get_by_role("textbox", name="Steer").fill("x" * 9000)
    button(page, "Steer").click()
    expect(page.get_by_role("alert")).to_contain_text("8 KiB")

    page.get_by_role("textbox", name="Steer").fill("Keep it short")
    page.get_by_role("combobox", name="Steer whom").select_option("writer")
    page.get_by_role("textbox", name="Steer").press("Enter")
    expect(receipt(page, "Steer to writer").get_by_role("img", name="Applied")).to_be_visible()
    assert "Keep it short" in outcome.result(30).output
    expect_status(page, "Completed")
    expect(button(page, "Steer")).to_be_disabled()
    page.get_by_role("heading", level=1).click()
    until(lambda: page.keyboard.press("d") or "select=intervention." in page.url)


def test_pause_resume_and_cancel_by_key_with_the_plan_in_view(page, server):
    outcome = start_run(
        server, until_steered, "Announce the move", "keys", planner=StaticPlanner(PLAN)
    )
    page.set_viewport_size({"width": 1024, "height": 700})
    page.goto("/sessions/keys")
    tasks = page.get_by_role("region", name="Tasks").get_by_role("listitem")
    expect(tasks).to_contain_text(["Draft the notice", "Check the facts"])
    expect(tasks.first.get_by_role("img", name="Running")).to_be_visible()
    for name in ("Steer", "Pause", "Cancel"):
        expect(button(page, name)).to_be_in_viewport(ratio=1)

    page.keyboard.press("p")
    expect_status(page, "Paused")
    expect(receipt(page, "Pause").get_by_role("img", name="Applied")).to_be_visible()
    tasks.last.click()
    expect(page.get_by_role("complementary")).to_contain_text("Depends onDraft the notice")
    assert accessibility_faults(page) == []
    page.keyboard.press("p")
    expect_status(page, "Running")

    page.keyboard.press("Shift+X")
    expect(button(page, "Cancel the run")).to_be_focused()
    page.keyboard.press("Enter")
    expect_status(page, "Cancelled")
    assert outcome.result(30).session.stop_cause is StopCause.CANCELLED


def test_a_control_that_the_run_declares_unsupported_is_off_with_the_reason(page, server):
    with pilothouse.watch("Plain code", session_id="watched", server_addr=server.addr):
        page.goto("/sessions/watched")
        expect(page.get_by_role("checkbox", name="Interrupt")).to_be_disabled()
        expect(page.get_by_title(re.compile("can't restart it"))).to_be_visible()
        expect(button(page, "Steer")).to_be_enabled()


def test_an_approval_is_edited_in_the_workspace(page, server):
    outcome = start_run(server, mailer, "Send the notice", "edit")
    page.goto("/sessions/edit")
    card = page.get_by_role("form", name=re.compile("send_email"))
    expect(card).to_contain_text("to: all@example.com")
    expect(page).to_have_title(re.compile(r"^\(1\) Send the notice"))
    assert accessibility_faults(page) == []

    button(card, "Edit").click()
    card.get_by_label("copies").fill("two")
    button(card, "Approve").click()
    expect(card.get_by_role("alert")).to_contain_text('"copies" must be JSON')
    card.get_by_label("copies").fill("2")
    button(card, "Approve").click()
    assert outcome.result(30).output == "2 to all@example.com"
    expect(card).to_have_count(0)
    expect(page).to_have_title("Send the notice · Pilothouse")


def test_the_inbox_takes_every_kind_of_request_by_key(page, server):
    async def asker(prompt):
        return await pilothouse.ask_human("Which site?")

    async def spender(prompt):
        for _ in range(3):
            async with pilothouse.model_call("gpt-4o"):
                pass
        return "spent"

    page.goto("/inbox")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    cards = page.get_by_role("form")
    outcomes = []
    for agent, options in [(mailer, {}), (asker, {}), (spender, {"budget": Budget(model_calls=2)})]:
        outcomes.append(
            start_run(server, agent, f"Job of {agent.__name__}", agent.__name__, **options)
        )
        expect(cards).to_have_count(len(outcomes))
    expect(page).to_have_title("(3) Inbox · Pilothouse")
    expect(cards.last).to_contain_text("It has used 2 model calls")
    assert accessibility_faults(page) == []

    page.keyboard.press("j")
    page.keyboard.press("Shift+A")
    page.keyboard.type("Bergen")
    page.keyboard.press("Enter")
    expect(cards).to_have_count(2)
    page.keyboard.press("j")
    page.keyboard.press("Shift+A")
    expect(cards).to_have_count(1)
    expect(cards).to_have_attribute("data-current", "true")
    page.keyboard.press("Shift+R")
    expect(page).to_have_title("Inbox · Pilothouse")
    refused, answered, spent = (outcome.result(30).output for outcome in outcomes)
    assert refused.startswith("refused")
    assert (answered, spent) == ("Bergen", "spent")


def test_the_inbox_works_on_a_phone(page, server):
    outcome = start_run(server, mailer, "A long request " * 20, "phone")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto("/inbox")
    for name in ("Approve", "Edit", "Reject"):
        expect(button(page, name)).to_be_in_viewport(ratio=1)
    assert page.locator(".page").evaluate("page => page.scrollWidth") <= 360
    button(page, "Approve").click()
    assert outcome.result(30).output == "1 to all@example.com"


def test_a_double_click_answers_only_one_request(page, server):
    page.goto("/inbox")
    cards = page.get_by_role("form")
    outcomes = []
    for session in ("first", "second"):
        outcomes.append(start_run(server, mailer, "Send it", session))
        expect(cards).to_have_count(len(outcomes))
    button(cards.first, "Approve").click()
    expect(cards).to_have_count(1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(cards, "Reject").click()
    assert [outcome.result(30).output[:7] for outcome in outcomes] == ["1 to al", "refused"]


def test_the_demo_opens_on_its_run_takes_a_steer_and_starts_again(page, tmp_path):
    with Server(tmp_path, "--speed", 30, command="demo") as demo:
        page.goto(demo.url)
        expect(page.get_by_role("region", name="Demo")).to_contain_text(
            "Only the model is scripted"
        )
        card = page.get_by_role("form")
        expect(card).to_be_visible()
        page.keyboard.press("s")
        page.keyboard.type("Check the mobile app too")
        page.keyboard.press("Enter")
        button(card, "Approve").click()
        expect(page.get_by_role("region", name="Tasks")).to_contain_text("Check the mobile app too")

        first = page.url
        button(page, "Run it again").click()
        expect(page).not_to_have_url(first)
        expect(page.get_by_role("region", name="Tasks")).not_to_contain_text("mobile app")
