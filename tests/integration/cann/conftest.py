import itertools

import pytest

from tests.bed import cann, product


class Machine:
    """Runs programs under interpose on one layout of the stand-in. `tasks` is what the latest run gave the device."""

    def __init__(self, layout, folder):
        self.layout, self.folder = layout, folder
        self._logs = (folder / f"tasks-{number}.jsonl" for number in itertools.count())

    def preload(self, program, *, soc=None, status=0, **options):
        return self._checked(product.preload(self.folder, program, env=self._environment(soc), **options), status)

    def run(self, program, *flags, soc=None, status=0, **options):
        return self._checked(product.run(self.folder, program, *flags, env=self._environment(soc), **options), status)

    def bare(self, program):
        return self._checked(product.call(*program, env=self._environment(None), cwd=self.folder), 0)

    def _environment(self, soc):
        self._log = next(self._logs)
        return cann.environment(self.layout, self._log, soc=soc) | {"ASCEND_DUMP_SCENE": "aic_err_brief_dump"}

    def _checked(self, result, status):
        assert result.returncode == status, result.stdout + result.stderr
        self.tasks = cann.tasks(self._log)
        return result


@pytest.fixture(params=cann.LAYOUTS)
def either(request, tmp_path):
    return Machine(request.param, tmp_path)


@pytest.fixture
def npu(tmp_path):
    """For behaviour that does not depend on the layout."""
    return Machine("9.2", tmp_path)
