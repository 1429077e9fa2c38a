"""What tests need from outside the project: real datasets and servers."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MIRROR = Path(os.environ.get("MLGYM_TEST_DATA", ROOT.parent / "shared" / "data"))


def require(present, why):
    """Skip without it, but fail in CI, where everything must be there."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


def shared_data(name):
    """The folder of a real dataset. Its parent serves as DATASTACK_MIRROR."""
    require((MIRROR / name).is_dir(), f"the real {name} files are not in {MIRROR}; set MLGYM_TEST_DATA")
    return MIRROR / name
