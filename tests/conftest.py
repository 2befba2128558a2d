import os
import sys
from pathlib import Path

# Set before torch loads: the test processes already fill the cores, as Snakemake's jobs do.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def _forget_users_modules(tmp_path_factory):
    """Test files write modules of the same names, and may follow each other in any order."""
    before = set(sys.modules)
    yield
    folders = str(tmp_path_factory.getbasetemp()), str(Path(__file__).parent / "format1")
    for name in sys.modules.keys() - before:
        origin = getattr(getattr(sys.modules[name], "__spec__", None), "origin", None)
        if str(origin).startswith(folders):
            del sys.modules[name]
