import pytest

from interpose.binaries import demangle
from interpose.binaries.names import parameter_types


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_Z1fPDF16_PKDF16bS_", "f(_Float16*, __bf16 const*, _Float16*)"),
        ("_Z1fIDF16_EvPT_", "void f<_Float16>(_Float16*)"),
        ("_Z9gemmDF16_Pf", "gemmDF16_(float*)"),
        ("_Z4fillIfTnNSt9enable_ifIXeqstT_Li4EEiE4typeELi0EEvPS1_", "void fill<float, 0>(float*)"),
        ("_Z3valI4KindTnT_LS0_1EEvPS1_", "void val<Kind, (Kind)1>(Kind*)"),
        ("_Z2auITnDaLi3ETpTnDaJLj4ELb1EEEvi", "void au<3, 4u, true>(int)"),
        ("_Z2auITnDaLi3ETpTnDaJEEvi", "void au<3>(int)"),
        ("_Z6gemmTnIiTnT_Li1EfEvPT1_S0_", "void gemmTn<int, 1, float>(float*, int)"),
        ("f", "f"),  # which is also how the type float is mangled
        ("_Zbroken", "_Zbroken"),
        ("_Z1fv\0", "_Z1fv\0"),
    ],
)
def test_demangle(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize(
    ("symbol", "types"),
    [
        ("_Z1fv", []),
        ("_Z1f1AIifEPFviiE", ["A<int, float>", "void (*)(int, int)"]),
        ("_ZN12_GLOBAL__N_11fENS_1AEi", ["(anonymous namespace)::A", "int"]),
        ("_Z1fIZ1gvEUliiE_EvT_i", ["g()::{lambda(int, int)#1}", "int"]),
        ("_Z1fPi.intern.123", ["int*"]),
        ("plain", None),
    ],
)
def test_parameter_types(symbol, types):
    assert parameter_types(symbol) == types


@pytest.mark.parametrize("ending", ["", "T_"])
def test_a_name_that_doubles_at_every_step_stays_mangled(ending):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    references = [f"S{digits[step // 36].strip('0')}{digits[step % 36]}_" for step in range(60)]
    symbol = "_Z1f1AIiiE" + "".join(f"S_I{reference}{reference}E" for reference in references) + ending
    assert demangle(symbol) == symbol
    assert demangle(symbol[:20]) == "f(A<int, int>, A<A<int, int>, A<int, int> >)"
