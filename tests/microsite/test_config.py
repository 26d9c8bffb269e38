import pytest
from team import HOME, Problem
from team.config import Script, Spec, read

FILES = {Spec: "spec.yaml", Script: "script.yaml"}


@pytest.mark.parametrize(
    ("model", "old", "new", "said"),
    [
        (Spec, "min_words: 120", "min_word: 120", "pages: #1: min_word: Extra"),
        (Spec, "id: about", "id: specs", "page 'specs' is given twice"),
        (Spec, "id: about", "id: ../about", "pages: #6: id"),
        (Spec, "  name: Neap", "  name: Neap\n  name: Ebb", "key 'name' is given twice"),
        (Spec, "pages:", "behavior: deploy\npages:", "behavior: Extra"),
        (Script, "crash-on-receive", "crash", "#4: behavior: Input should be 'submit-pass'"),
        (Script, "    bypass_target: validator\n", "", "needs `bypass_target`"),
        (Script, "gallery-partial.html", "partial.html", "no file 'partial.html'"),
        (Script, "takes_over: science", "takes_over: sciense", "'sciense', which is no earlier"),
        (Script, "needs: [gallery,", "needs: [gallery-followup,", "deploy should need gallery"),
        (Script, "actor: worker-a", "actor: planner", "planner can't take"),
        (Script, "  - actor: worker-b", "\t- actor: worker-b", "line 12"),
    ],
)
def test_a_mistake_is_named(tmp_path, model, old, new, said):
    path = tmp_path / "edited.yaml"
    path.write_text((HOME / FILES[model]).read_text().replace(old, new))
    with pytest.raises(Problem) as caught:
        read(model, path)
    assert said in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    for model, name in FILES.items():
        (tmp_path / name).write_text((HOME / name).read_text(), encoding, newline="\r\n")
        assert read(model, tmp_path / name) == read(model, HOME / name)


def test_words_that_yaml_would_convert_stay_as_typed(tmp_path):
    text = (HOME / "spec.yaml").read_text().replace("Home", "No").replace("id: about", "id: 007")
    (tmp_path / "spec.yaml").write_text(text)
    pages = read(Spec, tmp_path / "spec.yaml").pages
    assert (pages[0].nav_label, pages[5].id) == ("No", "007")
