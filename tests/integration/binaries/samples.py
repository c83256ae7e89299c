"""Device code from real compilers, and writers for the formats that no available tool writes."""

import hashlib
import struct
import zlib
from functools import cache
from pathlib import Path

import msgpack
import zstandard

from interpose.binaries import inspect
from tests.bed import corpus
from tests.bed.cache import cached, check, tool

SOURCE = Path(__file__).with_name("kernels.hip")
MIXED = "_Z5mixedcPKfs4PairDF16_Pf"
SYMBOLS = {MIXED, "plain", "_Z7nothingv"}
DEVICE_ONLY = "--cuda-device-only"
BARE = (DEVICE_ONLY, "--no-gpu-bundle-output")
ZLIB, ZSTD = 0, 1


def compiled(version, targets, *flags, environment=()):
    """kernels.hip, compiled by this version of clang."""
    command = ["env", *environment, tool(f"clang-{version}"), "-x", "hip", "-nogpuinc", "-nogpulib", "-O1", "-fPIC"]
    command += [*(f"--offload-arch={target}" for target in targets.split()), *flags, "-c"]
    return (
        cached("device-code", [SOURCE, command], lambda folder: check(*command, SOURCE, "-o", folder / "k.o")) / "k.o"
    )


@cache
def code_object(target="gfx906"):
    return compiled(22, target, *BARE).read_bytes()


def images_in(path):
    return [image for binary in inspect(path) for image in binary.images]


def unbundled(path, target, folder, version=22):
    """One entry of a bundle, as clang-offload-bundler extracts it."""
    bundler = [tool(f"clang-offload-bundler-{version}"), "--type=o", f"--input={path}"]
    (entry,) = [entry for entry in check(*bundler, "--list").split() if entry.endswith(f"-{target}")]
    check(*bundler, "--unbundle", f"--targets={entry}", f"--output={folder / 'entry'}")
    return (folder / "entry").read_bytes()


def host_object(folder, sections):
    """A real host object with these sections added."""
    path = folder / "host.o"
    check(tool("gcc"), "-c", "-x", "c", "-", "-o", path, input="int host;")
    for name, contents in sections.items():
        (folder / "section").write_bytes(contents)
        check(tool("objcopy"), f"--add-section={name}={folder / 'section'}", path)
    return path


def ascend_file(operator, soc="ascend910b", package="ops-rec"):
    return corpus.files(package, f"{soc}/*/{operator}_*.o")[0]


def bundle(entries):
    at = 32 + sum(24 + len(name.encode()) for name in entries)
    table = b""
    for name, contents in entries.items():
        table += struct.pack("<QQQ", at, len(contents), len(name.encode())) + name.encode()
        at += len(contents)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)) + table + b"".join(entries.values())


def bundle_of(*targets):
    return bundle({f"hipv4-amdgcn-amd-amdhsa--{target}": code_object() for target in targets})


def compressed(plain, version, method, size=None):
    stream = zlib.compress(plain) if method == ZLIB else zstandard.compress(plain)
    size = len(plain) if size is None else size
    if version == 1:
        sizes = struct.pack("<I", size)
    else:
        sizes = (
            struct.pack("<II", 24 + len(stream), size) if version == 2 else struct.pack("<QQ", 32 + len(stream), size)
        )
    return b"CCOB" + struct.pack("<HH", version, method) + sizes + hashlib.md5(plain).digest()[:8] + stream


def offload_binary_v2(images):
    """images maps each processor to its code."""
    strings_at = 32 + 40 * len(images)
    heap_at = strings_at + 48 * len(images)
    entries = strings = heap = b""
    for processor, code in images.items():
        entries += struct.pack("<HHIQQQQ", 1, 4, 0, strings_at + len(strings), 2, heap_at + len(heap), len(code))
        heap += code
        for key, value in (("triple", "amdgcn-amd-amdhsa"), ("arch", processor)):
            at = heap_at + len(heap)
            strings += struct.pack("<QQQ", at, at + len(key) + 1, len(value))
            heap += f"{key}\0{value}\0".encode()
    return (
        b"\x10\xff\x10\xad" + struct.pack("<IQQQ", 2, heap_at + len(heap), 32, len(images)) + entries + strings + heap
    )


def kpack(contents, scheme="zstd-per-kernel"):
    """contents maps each (key, target) to its code."""
    body = b"" if scheme == "none" else struct.pack("<I", len(contents))
    toc = {"compression_scheme": scheme, "toc": {}, "blobs": [], "zstd_offset": 16}
    for ordinal, ((key, target), code) in enumerate(contents.items()):
        toc["toc"].setdefault(key, {})[target] = {"ordinal": ordinal, "original_size": len(code)}
        toc["blobs"].append({"offset": 16 + len(body), "size": len(code)})
        frame = zstandard.compress(code)
        body += code if scheme == "none" else struct.pack("<I", len(frame)) + frame
    return b"KPAK" + struct.pack("<IQ", 1, 16 + len(body)) + body + msgpack.packb(toc)


def ascend_container(entries):
    """entries maps each type (0 mix, 1 vector, 2 cube) to its kernel file."""
    data = struct.pack("<II", 1, len(entries))
    for kind, code in entries.items():
        padded = code + bytes(-len(code) % 4)
        data += struct.pack("<III", kind, len(padded), len(code)) + padded
    return data


def strict_reader(data):
    """Stands in for memory that ends where the image does."""

    def read(offset, size):
        assert offset + size <= len(data), f"read {size} bytes at {offset}, past the end at {len(data)}"
        return data[offset : offset + size]

    return read
