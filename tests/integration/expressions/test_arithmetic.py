from interpose.expressions import Expression
from tests.bed.cache import check, tool


def test_arithmetic_is_that_of_c(tmp_path):
    signs = ["+", "-", "*", "/", "%", "<", "<=", ">", ">=", "==", "!=", "&&", "||", "&", "|", "^"]
    numbers = ["7L", "-7L", "2L", "-2L", "0x7fffffffffffffffL"]
    sources = [f"{left} {sign} {right}" for left in numbers for sign in signs for right in numbers]
    sources += ["2 + 3 * 4 - 10 / 3 % 2", "1 << 2 + 1", "-9 >> 1", "!0 + ~5", "1 || 0 && 0", "0 ? 1 : 0 ? 2 : 3"]
    prints = "".join(f'printf("%ld\\n", (long)({source}));' for source in sources)
    (tmp_path / "main.c").write_text(f"#include <stdio.h>\nint main(void) {{ {prints} }}")
    check(tool("gcc"), "-w", "-fwrapv", tmp_path / "main.c", "-o", tmp_path / "main")
    assert [str(Expression(source).evaluate({})) for source in sources] == check(tmp_path / "main").split()
