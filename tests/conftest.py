import os

import pytest
from hypothesis import settings

from support.outside import MIRROR

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests run side by side, and never download.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.update(DATASTACK_OFFLINE="1", DATASTACK_MIRROR=str(MIRROR), AWS_EC2_METADATA_DISABLED="true")


REGISTERED_BY_FILE = {}


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """All test files are imported before any test runs. What one registers then is for its own tests alone."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    from mlgym.core.registry import components

    before = dict(components())
    report = yield
    REGISTERED_BY_FILE[collector.path] = dict(components())
    components().clear()
    components().update(before)
    return report


@pytest.fixture(scope="module", autouse=True)
def files_registry(request):
    from mlgym.core.registry import components

    before = dict(components())
    components().update(REGISTERED_BY_FILE[request.path])
    yield
    components().clear()
    components().update(before)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def outside_the_home_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["DATASTACK_STORAGE"] = str(tmp_path_factory.mktemp("datastack"))


@pytest.fixture(autouse=True)
def own_registry():
    """What a test registers, or loads from a plugin file, is gone after it."""
    from mlgym.config import plugins
    from mlgym.core import registry

    before = dict(registry.components())
    yield
    registry.components().clear()
    registry.components().update(before)
    plugins.unload_plugins()
