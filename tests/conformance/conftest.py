from importlib import import_module
from pathlib import Path

import pytest

from tests.conformance.scene import Scene
from tests.support.mock_model import MockModel

FRAMEWORKS = sorted(path.stem for path in (Path(__file__).parent / "harnesses").glob("*.py"))
#: Named here, since importing every framework to ask would slow the collection of any test.
ASYNC_ONLY = {"claude"}
PLACES = [("top", "sync"), ("top", "async"), ("nested", "sync"), ("nested", "async")]


def pytest_generate_tests(metafunc):
    """Each test runs in every place, unless it has a `places` attribute that names some."""
    if "scene" in metafunc.fixturenames:
        places = getattr(metafunc.function, "places", PLACES)
        cases = [
            (framework, place, style)
            for framework in FRAMEWORKS
            for place, style in places
            if style == "async" or framework not in ASYNC_ONLY
        ]
        metafunc.parametrize("scene", cases, indirect=True, ids="-".join)


@pytest.fixture
async def scene(request, tmp_path):
    framework, place, style = request.param
    kind = import_module(f"tests.conformance.harnesses.{framework}").Harness
    with MockModel() as model:
        harness = kind(model.url, tmp_path)
        scene = Scene(harness, model, nested=place == "nested", style=style)
        yield scene
        scene.send("cancel")
        if scene.runner:
            await scene.runner.close()
        await harness.close()
    assert [fault for request in model.requests for fault in request.faults] == []
