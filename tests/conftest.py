import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from nnspec.catalog.layers import Layer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in an empty folder, from one seed, and leaves no layer registered."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    built_in = dict(Layer.options)
    yield
    Layer.options.clear()
    Layer.options.update(built_in)
