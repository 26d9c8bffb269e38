"""Real Mermaid, from the console's packages, run in Node."""

import json
import subprocess
from xml.etree import ElementTree

from tests.support.browser import CONSOLE

_SCRIPT = """
import { readFileSync } from "node:fs";
import mermaid from "mermaid";
const pictures = [];
for (const text of JSON.parse(readFileSync(0, "utf8"))) {
  await mermaid.parse(text);
  pictures.push((await mermaid.render("flow", text)).svg);
}
console.log(JSON.stringify(pictures));
"""


def render(*diagrams):
    """Each as a parsed SVG. A diagram that Mermaid refuses fails the test."""
    done = subprocess.run(
        ["node", "--input-type=module", "--eval", _SCRIPT],
        input=json.dumps(diagrams),
        capture_output=True,
        encoding="utf-8",
        cwd=CONSOLE,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return [ElementTree.fromstring(svg) for svg in json.loads(done.stdout)]


def labels(picture):
    """The text of each state that has any, without its spaces, since Mermaid wraps lines."""
    nodes = (each for each in picture.iter() if "node" in each.get("class", "").split())
    return [text for node in nodes if (text := squeezed("".join(node.itertext())))]


def squeezed(text):
    return "".join(text.split())
