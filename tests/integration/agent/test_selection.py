"""Which launches reach which hooks."""

SELECTIONS = {
    "everything": ("", list(range(10))),
    "window": ("skip=2, count=3", [2, 3, 4]),
    "late": ("skip=8", [8, 9]),
    "demangled": ("'scale(float*, float, int)', count=1", [0]),
    "symbol": ("['nothing', '_Z5scale*'], count=1", [0]),
    "other_kernel": ("'add'", []),
    "other_code": ("code_hash='0' * 16", []),
    "other_rank": ("rank=1", []),
    "unique": ("unique=True", [0]),
    "true": ("when='args[2] == 256 && blocks == 4 && block.x == 64', skip=1, count=2", [1, 2]),
    "false": ("when='grid.y > 1'", []),
}


def test_each_selector(on_hip):
    hooks = (
        f"interpose.on_launch({selectors})(lambda launch: launch.annotate({name!r}, launch.index))"
        for name, (selectors, _) in SELECTIONS.items()
    )
    result = on_hip("repeated", hook="\n".join(hooks))
    assert result.notes == {name: indexes for name, (_, indexes) in SELECTIONS.items() if indexes}


def test_launches_that_no_hook_wants_never_enter_python(on_cann):
    result = on_cann(
        "repeat=1000",
        hook="""
        import sys
        entries = []

        @interpose.on_launch(count=1)
        def start_counting(launch):
            sys.setprofile(lambda frame, event, _: event == "call" and not frame.f_back and entries.append(1))

        @interpose.on_launch(skip=500, count=2)
        def two(launch):
            print(len(entries))

        interpose.on_exit(lambda: print(len(entries) < 10))
        """,
    )
    assert result.stderr.split() == ["1", "2", "True"]


def test_counts_are_exact_across_threads(on_hip):
    result = on_hip("threads", hook="interpose.on_launch(skip=50, count=70)(lambda launch: launch.annotate('x', 1))")
    assert (len(result.launches), len(result.notes["x"])) == (200, 70)


def test_the_configuration_narrows_kernels_and_overrides_counts(on_cann, tmp_path):
    (tmp_path / "own.py").write_text("import interpose\ninterpose.on_launch('add*', count=1)(lambda l: print(l.index))")
    entry = f"[[hook]]\nuse = '{tmp_path}/own.py'\n"
    result = on_cann("repeat=5", config=f"{entry}kernel = '*custom'\nskip = 1\ncount = 2\n{entry}kernel = 'spin'")
    assert result.stderr.split() == ["1", "2"]


def test_a_condition_that_cannot_be_evaluated_skips_only_its_hook(on_cann):
    result = on_cann(
        "repeat=3",
        hook="""
        interpose.on_launch(when="tiling.absent")(lambda launch: print("selected"))
        interpose.on_launch(lambda launch: launch.annotate("seen", launch.index))
        """,
    )
    [message] = result.stderr.splitlines()
    assert "tiling.absent is unknown" in message
    assert result.notes == {"seen": [0, 1, 2]}


def test_a_captured_launch_has_only_what_the_host_knows(on_cann):
    result = on_cann(
        "capture",
        hook="""
        @interpose.on_launch(count=1)
        def read(launch):
            try:
                launch.args[0].array("float32")
            except interpose.Unavailable as error:
                launch.annotate("captured", [launch.captured, launch.tiling, "being captured" in str(error)])
        """,
    )
    assert result.notes == {"captured": [[True, [256, 4], True]]}


def test_a_bare_name_in_a_condition_gets_its_full_spelling(on_hip):
    hook = "interpose.on_launch(when='n > 3')(lambda launch: None)"
    named = on_hip(
        "in-place", hook=hook, config="[[kernel]]\nmatch = 'scale'\nsignature = '(float *x, float a, int n)'"
    )
    assert "n is unknown; did you mean 'args.n'?" in named.stderr
    assert "args.n needs a signature in [[kernel]]" in on_hip("in-place", hook=hook).stderr
