import pytest

from tests.bed import hip
from tests.integration.hip.bench import MIDDLE, NEW, OLD, Bench, library_mock


@pytest.fixture(params=[OLD, NEW])
def bench(request, tmp_path):
    return Bench(tmp_path, request.param)


@pytest.fixture(params=hip.EVERY_VERSION)
def every_bench(request, tmp_path):
    """For what each version does in its own way."""
    return Bench(tmp_path, request.param)


@pytest.fixture
def new_bench(tmp_path):
    """For what HIP 5 lacks, and for what the runtime's version has no part in."""
    return Bench(tmp_path, NEW)


@pytest.fixture
def mock_bench(tmp_path):
    """For the library calls that no version here exports."""
    return Bench(tmp_path, MIDDLE, library_mock())
