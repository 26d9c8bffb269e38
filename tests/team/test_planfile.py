import pytest

from pilothouse.model.errors import UsageError
from pilothouse.workers.planfile import read_order


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "plan.yaml").write_bytes(text.encode(encoding))
        return read_order(tmp_path / "plan.yaml")

    return read


def test_the_example(pytestconfig):
    plan = read_order(pytestconfig.rootpath / "examples/plan.yaml").plan("ann")
    assert plan.edges == [("read", "brief"), ("people", "brief")]
    assert [(t.priority, t.retries, t.timeout) for t in plan.tasks] == [
        (5, 1, None),
        (0, 1, None),
        (0, 1, 120),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_words_stay_as_they_are_typed(read, encoding):
    text = "- id: 1.10\r\n  title: No café\r\n- id: no\r\n  depends_on: 1.10\r\n  priority: 010\r\n"
    first, second = read(text + "  approval: yes\r\n  title:\r\n", encoding).tasks
    assert (first.id, first.title) == ("1.10", "No café")
    assert (second.id, second.depends_on) == ("no", ["1.10"])
    assert (second.priority, second.approval) == (10, True)


def test_comments_are_still_comments(read):
    order = read("prompt: 'Fix #12' #urgent\npriority: 5 #high\ntasks:\n- id: a\n  title: C# # why")
    assert (order.prompt, order.priority, order.tasks[0].title) == ("Fix #12", 5, "C#")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must hold one plan"),
        ("prompt: a\n---\nprompt: b", "must hold one plan"),
        ("tasks:\n- id: a\n  title: b\n  title: c", "line 4: 'title' is given twice"),
        ("tasks:\n\t- id: a", "not tabs"),
        ("prompt:\xa0a\nretries: 1", "no-break spaces"),
        ("- id: a\n  depends-on: b", "task 1: There is no field 'depends-on'. Did you mean"),
        ("- id: a\n  priority: high", "task 1: priority: Input should be a valid integer"),
        ("- id: a\n  depends_on: [b]", "unknown task 'b'"),
        ("retries: 1\nprompt: Fix bug #12 today", "line 2: '#12' would begin a comment"),
        ("- id: a\n  title: #general is down", "line 2: '#general' would begin a comment"),
        ("- Read it", "task 1: 'Read it' must be fields with values: id, title"),
        ("prompt: !!python/name:os.getcwd", "line 1"),
        ("prompt: !!bool x", "does not fit its !!tag"),
        (
            "k0: &a0 x\n" + "".join(f"k{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
        ),
        ("[" * 5000, "Can't read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, words):
    with pytest.raises(UsageError) as refusal:
        read(text)
    assert words in str(refusal.value)
