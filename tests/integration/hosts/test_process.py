"""What belongs to the application's process stays as it was, and Python works whatever that is."""

import textwrap

from tests.bed import product
from tests.integration.hosts.hosting import CANN, OWN_STATUS, SUM, SUMMING_HOOK, compare


def state(tmp_path, scenarios, extra_hook="", **options):
    hook = SUMMING_HOOK + textwrap.dedent(extra_hook)
    return compare(tmp_path, [CANN.program("state"), *scenarios.split()], hook=hook, **options)


def test_signals_locale_environment_descriptors_errno_and_keys_are_kept(tmp_path):
    hook = """
    import ctypes, locale, os, signal, subprocess

    @interpose.on_launch
    def busy(launch):
        os.path.exists("/no/such/file")
        locale.setlocale(locale.LC_ALL, "C.UTF-8")
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        launch.annotate("child", subprocess.check_output("cat /proc/self/maps; env", shell=True, text=True))
    """
    env = {"PYTHONHOME": "/nowhere", "PYTHONPATH": tmp_path, "LANG": "C.UTF-8", "OPENBLAS_NUM_THREADS": 4}
    (tmp_path / "numpy.py").write_text("raise SystemExit('the numpy of the application')")
    scenarios = "show_state use_keys keep_errno churn_environment add reuse_descriptors move_away add show_state"
    outcome = state(tmp_path, scenarios, hook, env=env)
    outcome.assert_complete()
    assert "errno 77" in outcome.run.stdout
    children = outcome.run.notes["child"]
    assert len(children) == outcome.launched
    assert all("libinterpose" not in child and "OPENBLAS_NUM_THREADS=1" in child for child in children)


def test_a_hook_computes_a_nan_in_a_program_that_traps_them(tmp_path):
    hook = """
    @interpose.on_launch
    def divide(launch):
        with numpy.errstate(all="ignore"):
            launch.annotate("quotients", str(numpy.arange(2.0) / 0))
        launch.annotate("rounded", len(launch.grid) ** -1)
    """
    outcome = state(tmp_path, "trap_floating_point trap_floating_point", hook)
    outcome.assert_complete()
    assert outcome.run.notes["quotients"] == ["[nan inf]"] * 2
    assert outcome.run.notes["rounded"] == [1 / 3] * 2


def test_frequent_signals_and_closed_standard_streams(tmp_path):
    hook = "interpose.on_launch(lambda launch: print('to nobody'))"
    state(tmp_path, "tick close_input_and_errors add add", hook).assert_complete()


def test_writing_to_a_closed_pipe_or_socket_only_fails(tmp_path):
    hook = """
    import socket

    @interpose.on_launch
    def talk(launch):
        print("to nobody")
        ours, theirs = socket.socketpair()
        theirs.close()
        try:
            ours.sendall(b"to nobody")
        except BrokenPipeError:
            launch.annotate("broken", True)
        ours.close()
    """
    outcome = state(tmp_path, "break_error_pipe add show_state", hook)
    assert (outcome.sums, outcome.run.notes["broken"]) == ([SUM], [True])


def test_relative_paths_outlive_a_change_of_folder(tmp_path):
    (tmp_path / "hooks.toml").write_text('[[hook]]\nuse = "print"\n')
    (tmp_path / "shim").symlink_to(product.shim().rpartition("/")[0])
    env = CANN.environment() | {"LD_PRELOAD": "shim/libinterpose.so", "INTERPOSE_CONFIG": "hooks.toml"}
    result = product.call(CANN.program("state"), "move_away", "add", env=env, cwd=tmp_path)
    assert result.returncode == OWN_STATUS and "add_custom" in result.stderr
    assert list(tmp_path.glob("interpose.out/latest/*/process.json"))


def test_a_library_that_takes_nearly_all_static_tls_still_loads(tmp_path):
    library = CANN.program("static_tls", "-shared", "-DSIZE=1600")
    state(tmp_path, "add open_library add", env={"LIBRARY": library}, flags=()).assert_complete()


def test_what_a_hook_leaves_buffered_is_written_at_exit(tmp_path):
    hook = """
    import atexit

    notes = open("notes", "a")
    interpose.on_launch(lambda launch: notes.write("launch "))
    atexit.register(notes.write, "end")
    """
    outcome = state(tmp_path, "add_at_exit add", hook)
    outcome.assert_complete()
    assert (outcome.folder / "notes").read_text() == "launch launch end"
