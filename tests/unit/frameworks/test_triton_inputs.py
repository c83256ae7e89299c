import pytest

from interpose.frameworks.triton_inputs import only_read

HEAD = """module {
  tt.func public @k(%a: !tt.ptr<f32> loc("a"(#loc)), %b: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %p = tt.splat %a : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>> loc(#loc1)
    %q = tt.addptr %b, %i : !tt.ptr<f32>, i32
"""
LOOP = """    %r:2 = scf.for %n = %c0 to %c9 step %c1 iter_args(%x = %p, %y = %q) -> (P, P)  : i32 {
      %v = tt.load %x : P
      %next = tt.addptr %x, %c1 : P, i32
      tt.store %y, %v : P
      scf.yield ORDER : P, P
    }
"""


@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        ("    %v = tt.load %p, %mask : P\n    tt.store %q, %v : P", {0}),
        ("    %v = tt.atomic_rmw fadd, acq_rel, gpu, %p, %one : P", {1}),
        ("    %either = arith.select %c, %p, %q : P\n    tt.store %either, %v : P", set()),
        ("    %number = tt.ptr_to_int %q : P", {0}),
        ("    tt.call @helper(%p) : P", {1}),
        ('    %v = "some.new_operation"(%q) : P', {0}),
        ("    %r = scf.if %c -> (P) {\n      scf.yield %p : P\n    } else {\n      scf.yield %q : P\n    }", set()),
        (LOOP.replace("ORDER", "%next, %y"), {0}),
        (LOOP.replace("ORDER", "%y, %next"), set()),
        (LOOP.replace("ORDER", "%next, %y") + "    tt.store %r#0, %v : P", set()),
    ],
)
def test_a_pointer_is_an_input_only_if_it_leads_to_nothing_but_loads(body, inputs):
    assert only_read(HEAD + body) == inputs


def test_other_text_has_no_inputs():
    assert only_read("") == only_read("something else") == set()
