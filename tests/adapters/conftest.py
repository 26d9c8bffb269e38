from tests.adapters.rig import rig  # noqa: F401
