"""The bounds check inside one allocation, where the user declares the sizes."""

from tests.bed import hip, product
from tests.integration.checks.planted import HERE

CONFIG = """
[[hook]]
use = "bounds"
[[kernel]]
match = "scale"
signature = "void (const float *in, float *out, float *other, int count)"
args = { in = { shape = [100] }, out = { size = "400" } }
"""
DAMAGE = "out was written up to 112 bytes past the end of its tensor of 400 bytes, at offset 12,000 of alloc1"


def run(folder, on_a_second_stream):
    program = [hip.program(HERE / "pool.hip"), int(on_a_second_stream)]
    result = product.preload(folder, program, config=CONFIG, env=hip.environment("6.3.3"))
    assert result.returncode == 0, result.stderr
    return result


def test_a_write_past_a_declared_tensor_names_the_one_that_it_hit(tmp_path):
    [finding] = run(tmp_path, on_a_second_stream=False).events("finding")
    assert finding["launch"] == 2
    assert (
        finding["message"] == f"{DAMAGE} (4,194,304 bytes): 56 changed; it hit the argument in, a float32[100] tensor"
    )


def test_with_a_second_stream_it_is_only_a_warning(tmp_path):
    result = run(tmp_path, on_a_second_stream=True)
    [warning] = result.events("warning")
    assert result.events("finding") == [] and DAMAGE in warning["message"]
