from importlib import import_module
from pathlib import Path

import pytest

from tests.conformance.scene import Scene
from tests.support.mock_model import MockModel

FRAMEWORKS = sorted(path.stem for path in (Path(__file__).parent / "harnesses").glob("*.py"))
PLACES = [("top", "sync"), ("top", "async"), ("nested", "sync"), ("nested", "async")]


def _harness(framework):
    return import_module(f"tests.conformance.harnesses.{framework}").Harness


def pytest_generate_tests(metafunc):
    """Each test runs in every place, unless it has a `places` attribute that names some."""
    if "scene" in metafunc.fixturenames:
        places = getattr(metafunc.function, "places", PLACES)
        cases = [(framework, *place) for framework in FRAMEWORKS for place in places]
        metafunc.parametrize("scene", cases, indirect=True, ids="-".join)


@pytest.fixture
async def scene(request, tmp_path):
    framework, place, style = request.param
    kind = _harness(framework)
    if style not in kind.styles:
        pytest.skip(f"{framework} has no {style} tools")
    with MockModel() as model:
        harness = kind(model.url, tmp_path)
        scene = Scene(harness, model, nested=place == "nested", style=style)
        yield scene
        scene.send("cancel")
        if scene.runner:
            await scene.runner.close()
        await harness.close()
    assert [fault for request in model.requests for fault in request.faults] == []
