"""Both databases' indexes find the same traces."""

import itertools
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.store.dialect import upsert
from pilothouse.store.schema import traces
from pilothouse.store.store import Store
from tests.support.databases import location

WORDS = st.lists(st.sampled_from(["a", "ab", "abc", "b", "7", "я"]), min_size=1, max_size=8)
LONG = " ".join(f"w{n}" for n in range(30_000))


@pytest.fixture(scope="module")
def finds(tmp_path_factory):
    """Whether a term finds a text, which is indexed as a new trace."""
    keys = itertools.count(1)

    def index_and_find(text, *terms):
        key = next(keys)
        row = (key, str(key), *[0] * (len(traces.c) - 3), b"")
        store.writer.submit(lambda write: upsert(traces).run_many(write.db, [row])).result()
        store.search.add(key, {key: text})
        return [key in store.search.find(term, lambda shard: True) for term in terms]

    with closing(Store(location(tmp_path_factory.mktemp("store")))) as store:
        yield index_and_find


def test_what_counts_as_a_word(finds):
    for text, found, missed in [
        ("The Running dogs", ["the", "RUNNING", "run*", "running do*"], ["run", "dog", "ogs"]),
        ("Crème BRÛLÉE, Straße", ["creme", "brûlee", "cre\u0300me", "STRASSE"], ["crem"]),
        ("mail ann@shop.example/x_y", ["ann@shop.example", "shop", "x_y"], ["shop ann"]),
        ("東京タワーへ 한국어", ["東京", "タワー", "국어"], ["京東"]),
        ("Мой ΟΔΌΣ काम", ["мой", "οδός", "काम"], ["мои", "कीमा"]),
        ("a\0b “it’s” 😀ok", ["a b", "it's", "ok"], ["😀", "*", "'", "\\"]),
        ("not & or | (near) :* <->", ["NOT", "or |", "near)", "not:*"], ["and", "!not near"]),
        ("x" * 5000 + "y", ["x" * 900 + "*"], ["x" * 24, "x" * 900]),
        (LONG, ["w29999", "w6999 w7000", "w7999 w8000 w8001", "w20000 w2000*"], ["w1 w3"]),
    ]:
        terms = found + missed
        assert [t for t, hit in zip(terms, finds(text, *terms), strict=True) if hit] == found


@settings(max_examples=50)
@given(text=WORDS, phrase=WORDS.map(lambda words: words[:2]), gap=st.sampled_from(" \n-—"))
def test_a_phrase_is_found_only_where_its_words_are_in_a_row(finds, text, phrase, gap):
    runs = [" ".join(text[at : at + len(phrase)]) for at in range(len(text))]
    term = " ".join(phrase)
    expected = [term in runs, any(run.startswith(term) for run in runs)]
    assert finds(gap.join(text), term, f"{term}*") == expected
