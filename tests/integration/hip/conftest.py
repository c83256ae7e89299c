import pytest

from tests.bed import hip
from tests.integration.hip.bench import NEW, Bench


@pytest.fixture(params=hip.VERSIONS)
def bench(request, tmp_path):
    return Bench(tmp_path, request.param)


@pytest.fixture
def new_bench(tmp_path):
    """For what only HIP 6 has, and for what the runtime's version has no part in."""
    return Bench(tmp_path, NEW)
