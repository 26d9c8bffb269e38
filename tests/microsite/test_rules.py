"""The validator's seven rules, each broken in a page that is otherwise sound."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from team import ASSETS, HOME
from team.config import Script, Spec, read
from team.validator import RULES, check
from team.worker import render

SPEC = read(Spec, HOME / "spec.yaml").model_dump()
PAGE = render("about.html", "about.html", SPEC)
IMAGE = PAGE[PAGE.index("<img") : PAGE.index(">", PAGE.index("<img")) + 1]
LAST = "<p>A language model"
STORY = PAGE[PAGE.index("<p>A team of") : PAGE.index(LAST)]


def adding(html):
    return LAST, html + LAST


BREAKS = [
    ("parses_cleanly", "<!DOCTYPE html>", ""),
    ("parses_cleanly", *adding("<p><b><i>crossed</b></i></p>")),
    ("parses_cleanly", "</section>", "</span></section>"),
    ("one_h1", "<h1>There is no workshop</h1>", "<!-- <h1>There is no workshop</h1> -->"),
    ("one_h1", *adding("<H1>Another</H1>")),
    ("images_credited", 'alt="Painted houses on a stone quay"', 'alt=" "'),
    ("images_credited", 'data-source-id="herring-quay"', 'data-source-id="nowhere"'),
    ("images_credited", 'data-source-id="herring-quay"', 'data-source-id="saltings"'),
    ("links_resolve", *adding('<a href="shop.html#top">Shop</a>')),
    ("enough_words", STORY, ""),
    ("enough_words", STORY, f"<script>/*{STORY}*/</script><!--{STORY}-->"),
    ("enough_images", IMAGE, ""),
    ("self_contained", *adding('<script src="https://cdn.example/a.js"></script>')),
    ("self_contained", 'href="style.css"', 'href="//cdn.example/style.css"'),
    ("self_contained", *adding("<style>@import 'https://cdn.example/a.css';</style>")),
    ("self_contained", *adding('<p style="background: URL( http://cdn.example/a )"></p>')),
    ("self_contained", *adding('<svg><use xlink:href="https://cdn.example/a#b"/></svg>')),
    ("self_contained", "<img ", '<img srcset="a.svg 1x, https://cdn.example/a.svg 2x" '),
]


def broken(name, text):
    return {rule for rule, _ in check(name, text, SPEC)}


@pytest.mark.parametrize(("rule", "old", "new"), BREAKS, ids=[rule for rule, *_ in BREAKS])
def test_a_page_that_breaks_one_rule_fails_just_that(rule, old, new):
    assert broken("about.html", PAGE.replace(old, new)) == {rule}


def test_every_rule_has_such_a_page():
    assert {rule for rule, *_ in BREAKS} == {rule.__name__ for rule in RULES}


PIECES = [
    *(
        f"<{slash}{tag}>"
        for tag in ("p", "a", "table", "tr", "select", "svg")
        for slash in ("", "/")
    ),
    *("<head>", "</body>", "<frameset>", "<form>", "<input>", "<td>", "<br/>", "<p/>", "<img>"),
    *("<", "</", "<!", "<!--", "<?", "&", "&#0;", "&#x110000;", "%s", '"', "=", "\0", "x"),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_tag_soup_gets_a_verdict(soup):
    assert {"one_h1", "enough_words"} <= broken("about.html", soup)


def test_what_is_harmless_passes():
    links = ("https://example.org/", "mailto:a@example.org", "#top", "./specs.html?a#b")
    more = "".join(f'<a href="{link}">link</a>' for link in links) + "<script>let a</script>"
    assert broken("about.html", PAGE.replace(*adding(more))) == set()


def test_a_stylesheet_may_load_nothing_from_elsewhere():
    assert broken("style.css", "a { background: url(data:,x), url(assets/glass.svg) }") == set()
    assert broken("style.css", '@import url("https://cdn.example/a.css");') == {"self_contained"}


def test_the_two_drafts_really_fall_short():
    faults = {
        source: found
        for step in read(Script, HOME / "script.yaml").steps
        for name, source in (*step.fixtures.items(), *step.fixtures_retry.items())
        if (found := broken(name, render(name, source, SPEC)))
    }
    assert faults == {
        "gallery-partial.html": {"enough_images", "enough_words"},
        "specs-draft.html": {"one_h1"},
    }


def test_every_illustration_is_credited():
    sources = (ASSETS / "SOURCES.yaml").read_text()
    assert [file for file in ASSETS.glob("*.svg") if f"file: {file.name}\n" not in sources] == []


def test_the_specs_words_stay_text():
    spec = SPEC | {"project": {"name": "<h1>A & B", "tagline": "$body <script src=//x>"}}
    assert broken("about.html", render("about.html", "about.html", spec)) == set()
