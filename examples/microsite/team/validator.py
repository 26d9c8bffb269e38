"""Checks each submitted page against seven rules, as a browser would parse it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import html5lib
import yaml
from html5lib.constants import E as PARSE_ERRORS

from team import ASSETS
from team.peer import Call
from team.wire import Json, Note

#: An address with a scheme or a host. A `data:` one holds its own content.
_ELSEWHERE = re.compile(r"\s*(?:[/\\]{2}|(?!data:)[a-z][a-z\d+.-]*:)", re.I)
_IN_CSS = re.compile(r"""(?:url\(|@import(?!\s*url))\s*["']?([^"')\s]+)""", re.I)
_UNREAD = ("script", "style", "template")


@dataclass
class Page:
    root: Element
    parse_errors: list[str]
    #: Its entry in the spec.
    target: Json
    #: The file names of all the spec's pages.
    known: set[str]
    #: The entries of SOURCES.yaml, by id.
    sources: Json


def parses_cleanly(page: Page) -> Iterator[str]:
    yield from page.parse_errors


def one_h1(page: Page) -> Iterator[str]:
    if (count := len(page.root.findall(".//h1"))) != 1:
        yield f"needs exactly one <h1>, and has {count}"


def images_credited(page: Page) -> Iterator[str]:
    for image in page.root.iter("img"):
        src, source = image.get("src"), page.sources.get(image.get("data-source-id", ""))
        if not image.get("alt", "").strip():
            yield f"{src} has no alt text"
        if not source:
            yield f"{src} has no data-source-id that is in SOURCES.yaml"
        elif src != f"assets/{source['file']}":
            yield f"{src} carries the credit of {source['file']}"


def links_resolve(page: Page) -> Iterator[str]:
    for link in page.root.iter("a"):
        href = link.get("href", "").strip()
        path = unquote(re.split("[?#]", href)[0]).removeprefix("./")
        if path and not _ELSEWHERE.match(href) and path not in page.known:
            yield f"links to {href}, which is no page of the spec"


def enough_words(page: Page) -> Iterator[str]:
    main = page.root.find(".//main")  # The menu and the footer don't count.
    words = " ".join(_text(page.root.find("body") if main is None else main)).split()
    if (count := sum(any(map(str.isalnum, word)) for word in words)) < page.target["min_words"]:
        yield f"needs {page.target['min_words']} words, and has {count}"


def enough_images(page: Page) -> Iterator[str]:
    if (count := len(page.root.findall(".//img"))) < page.target["images_min"]:
        yield f"needs {page.target['images_min']} images, and has {count}"


def self_contained(page: Page) -> Iterator[str]:
    for element in page.root.iter():
        tag = str(element.tag).rpartition("}")[2]
        yield from _css_elsewhere(element.get("style", ""))
        if tag == "style":
            yield from _css_elsewhere(element.text or "")
        for name, value in element.items():
            name = name.rpartition("}")[2]
            if name in ("src", "poster", "data") or (name == "href" and tag not in ("a", "area")):
                yield from _elsewhere([value])
            elif name.endswith("srcset"):
                yield from _elsewhere(value.split(","))


RULES: list[Callable[[Page], Iterator[str]]] = [
    parses_cleanly,
    one_h1,
    images_credited,
    links_resolve,
    enough_words,
    enough_images,
    self_contained,
]


def check(name: str, text: str, spec: Json) -> list[tuple[str, str]]:
    """Each fault of one file: the rule that it breaks, and how."""
    if name.endswith(".css"):
        return [(self_contained.__name__, fault) for fault in _css_elsewhere(text)]
    targets = {f"{page['id']}.html": page for page in spec["pages"]}
    if name not in targets:
        return [("in_spec", "is no page of the spec")]
    parser = html5lib.HTMLParser(namespaceHTMLElements=False)
    root = parser.parse(text)
    errors = [
        f"line {line}: {PARSE_ERRORS.get(code, code) % details}"
        for (line, _), code, details in parser.errors
    ]
    sources = yaml.safe_load((ASSETS / "SOURCES.yaml").read_bytes())["images"]
    page = Page(root, errors, targets[name], set(targets), sources)
    return [(rule.__name__, fault) for rule in RULES for fault in rule(page)]


def handle(call: Call) -> Note:
    files = call.note.data["files"]
    faults = [
        {"file": name, "rule": rule, "detail": detail}
        for name, text in files.items()
        for rule, detail in check(name, text, call.brief["spec"])
    ]
    if faults:
        said = "; ".join(f"{fault['file']} {fault['detail']}" for fault in faults)
        return Note("validate.fail", f"{said}.", {"faults": faults})
    return Note("validate.pass", f"No fault in {', '.join(files)}.", {})


def _text(element: Element | None) -> Iterator[str]:
    if element is not None and isinstance(element.tag, str) and element.tag not in _UNREAD:
        yield element.text or ""
        for child in element:
            yield from _text(child)
            yield child.tail or ""


def _css_elsewhere(css: str) -> Iterator[str]:
    return _elsewhere(_IN_CSS.findall(css))


def _elsewhere(addresses: list[str]) -> Iterator[str]:
    return (f"loads {each.strip()} from elsewhere" for each in addresses if _ELSEWHERE.match(each))
