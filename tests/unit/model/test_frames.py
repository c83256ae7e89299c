import ctypes
import mmap
import random
import sys

from interpose.agent import python_frames
from interpose.model.frames import best_places


def test_a_wrong_layout_or_a_wild_address_gives_no_frames():
    junk = mmap.mmap(-1, 4096)
    start, generator = ctypes.addressof(ctypes.c_char.from_buffer(junk)), random.Random(1)
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
    own, version = ctypes.pythonapi.PyThreadState_Get(), sys.version.encode()
    for _ in range(100):
        words = [
            generator.choice([0, 8, (1 << 64) - 1, *[start + 8 * generator.randrange(256)] * 9]) for _ in range(512)
        ]
        junk[:] = b"".join(word.to_bytes(8, "little") for word in words)
        assert all(python_frames.python_frames(start, known) == [] for known in python_frames._LAYOUTS)
    assert python_frames.python_frames(own, b"3.6.1") == python_frames.python_frames(own, b"4.0.0") == []
    assert python_frames.python_frames(1, version) == []


def test_reports_prefer_the_users_own_python():
    native = [{"file": "/opt/libmodel.so", "offset": 16, "function": "f"}, {"file": "/lib/libc.so.6", "offset": 1}]
    framework = [{"file": f"/env/site-packages/torch/{name}.py", "line": 5} for name in ("linear", "module")]
    own = [{"file": "/src/model.py", "line": 212, "function": "forward"}]
    assert best_places(native, 3) == ["/opt/libmodel.so+0x10 in f"]
    assert best_places([{"file": "/opt/rocm/lib/librocblas.so.5", "offset": 1}, *native], 3) == best_places(native, 3)
    assert best_places(native + framework, 1) == ["/env/site-packages/torch/linear.py:5"]
    assert best_places(native + framework + own, 3) == ["/src/model.py:212 in forward"]
    checkout = [{"file": f"/src/pytorch/torch/{name}.py", "line": 5} for name in ("_tensor", "nn/modules/linear")]
    assert best_places(checkout + own, 3) == ["/src/model.py:212 in forward"]
