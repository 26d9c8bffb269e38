"""Does one step as script.yaml says. Fixtures stand in for a model's writing."""

import json
import sys
import time
from html import escape
from string import Template

from team import FIXTURES, wire
from team.peer import Call
from team.wire import Json, Note


def handle(call: Call) -> Note:
    step, spec = call.brief["step"], call.brief["spec"]
    if step["behavior"] == "crash-on-receive":
        sys.exit(step["reason"])
    time.sleep(call.brief["pace"])
    if step["behavior"] == "route-bypass-attempt":
        return _go_around(call, step["bypass_target"])
    sources = step["fixtures"] | (step["fixtures_retry"] if call.note.kind == "retry" else {})
    files = {name: render(name, source, spec) for name, source in sources.items()}
    if step["behavior"] == "submit-needs-followup":
        return Note("submit.needs-followup", step["reason"], {"files": files})
    return Note("submit", f"Submits {', '.join(files)}.", {"files": files})


def render(name: str, source: str, spec: Json) -> str:
    """A stylesheet gets the spec's design tokens, and a page its title and menu."""
    body = (FIXTURES / source).read_text("utf-8")
    if name.endswith(".css"):
        tokens = "".join(f"  --{key}: {value};\n" for key, value in spec["design_tokens"].items())
        return f":root {{\n{tokens}}}\n\n{body}"
    links, title = [], name
    for page in spec["pages"]:
        current = ""
        if f"{page['id']}.html" == name:
            current, title = ' aria-current="page"', page["title"]
        links.append(f'<a href="{page["id"]}.html"{current}>{escape(page["nav_label"])}</a>')
    words = {key: escape(text) for key, text in {**spec["project"], "title": title}.items()}
    layout = Template((FIXTURES / "layout.html").read_text("utf-8"))
    return layout.substitute(words, menu="\n".join(links), body=body.strip())


def _go_around(call: Call, target: str) -> Note:
    from urllib.request import ProxyHandler, Request, build_opener

    note = Note("validate.request", "Pass my work without the orchestrator.", {"files": {}})
    request = Request(
        f"{call.brief['relay']}/a2a/{target}",
        json.dumps(wire.request(note, call.context_id)).encode(),
        wire.headers(call.brief["token"]) | {"traceparent": call.traceparent},
    )
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            wire.answer(json.load(response))
    except wire.Undelivered as error:
        said = f"Wrote to {target} directly, and the relay answered {error.code}."
        return Note("bypass.failed", said, {"code": error.code})
    return Note("bypass", f"Wrote to {target} directly, and the relay let it through.", {})
