"""Which pointers a Triton kernel only reads through. Its authors do not write `const`, but its IR shows this."""

import re

_VALUE = re.compile(r"%[-\w$.]+")
_OPERATION = re.compile(r'( *)(?:(%[^=]*) = )?"?([\w.]+)(.*)')
_CARRIED = re.compile(r"(%[-\w$.]+) = (%[-\w$.]+)")
_DERIVING = {f"tt.{name}" for name in ("splat", "addptr", "broadcast", "expand_dims", "bitcast", "reshape", "trans")}
_DERIVING |= {"tt.make_tensor_ptr", "tt.advance", "arith.select"}


def only_read(ir: str) -> set[int]:
    """From a .ttir file, the positions of the parameters that lead only to loads. Any other use may be a write."""
    _, _, kernel = ir.partition("tt.func public @")
    signature, *body = kernel.split("\n")
    parameters = _VALUE.findall(signature)
    origins = {name: {position} for position, name in enumerate(parameters)}
    inputs = set(range(len(parameters)))
    carried: dict[int, list[set[int]]] = {}  # by the indentation of a loop's body: the origins of its iter_args

    for indent, results, name, rest in (match.groups("") for match in map(_OPERATION.match, body) if match):
        operands = [origins.get(value, set()) for value in _VALUE.findall(rest)]
        carried[len(indent) + 2] = []
        if name == "scf.for":
            pairs = _CARRIED.findall(rest.partition("iter_args")[2])
            operands = carried[len(indent) + 2] = [origins.get(first, set()) for _, first in pairs]
            origins.update(zip((inner for inner, _ in pairs), operands, strict=True))
        elif name == "scf.yield" and len(expected := carried.get(len(indent), [])) == len(operands):
            inputs.difference_update(*(given - known for given, known in zip(operands, expected, strict=True)))
        elif name not in _DERIVING:
            inputs.difference_update(*operands[name == "tt.load" :])
            operands = []
        origins.update(dict.fromkeys(_VALUE.findall(results), set[int]().union(*operands)))
    return inputs
