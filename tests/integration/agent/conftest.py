import functools

import pytest

from tests.bed import cann, hip, product


@pytest.fixture
def on_hip(tmp_path):
    """Runs a scenario of scenarios.hip. `repeated` doubles the numbers 0 to 255 ten times, and prints their sum."""

    def run(scenario, **options):
        program = [hip.program(hip.APPS / "scenarios.hip"), scenario]
        return product.preload(tmp_path, program, env=hip.environment("6.3.3") | options.pop("env", {}), **options)

    return run


@pytest.fixture
def on_cann(tmp_path):
    def run(*words, **options):
        program = [cann.scenarios(), cann.add_kernel(), "rtKernelLaunchWithHandleV2", *words]
        return product.preload(tmp_path, program, env=cann.environment("9.2") | options.pop("env", {}), **options)

    return run


@pytest.fixture
def run_example(tmp_path):
    return functools.partial(product.run, tmp_path, cann.example(), env=cann.environment("9.2"))
