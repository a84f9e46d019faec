"""WASI commands, through run_wasm and through the isolated-run interface."""

import pytest

import isolet
from programs.yuyan import assemble, refusal, run

MIB = 1 << 20


def test_a_program_reads_stdin_and_files_and_writes_results(words):
    result = isolet.run_wasm(
        words,
        args=["in/甲.txt"],
        stdin=b"one two " * 20_000,
        env={"REPORT": "out"},
        files={"in/甲.txt": "a b c", "untouched": b""},
        name="words",
    )
    assert (result.error, result.exit_code, result.stdout, result.stderr) == (
        None,
        0,
        "words: words.txt\n",
        "",
    )
    assert result.files == {"out/words.txt": "stdin 40000\nin/甲.txt 3\n".encode()}
    assert result.deleted == ["in/甲.txt"]


def test_no_file_of_the_host_or_of_an_earlier_run_exists(words):
    assert isolet.run_wasm(words, env={"REPORT": "out"}).ok
    for path in (__file__, f"../..{__file__}", "out/words.txt"):
        result = isolet.run_wasm(words, args=[path], env={"REPORT": "out"})
        assert (result.exit_code, result.stderr) == (3, f"cannot open {path}\n")
        assert (result.error.kind, result.error.type) == ("exception", "SystemExit")


def test_a_language_turns_absolute_paths_into_ones_that_wasi_takes(words):
    result = isolet.run_wasm(words, args=["//workspace//a"], env={"REPORT": "/tmp/out"}, files={"a": "b"})
    assert (result.error, result.stdout, result.deleted) == (None, "program.wasm: words.txt\n", ["a"])


@pytest.mark.parametrize(("target", "errno"), [("a", 0), ("/a", 63)])
def test_a_command_cannot_link_to_an_absolute_path(target, errno):
    program = assemble(f"""(module
        (import "wasi_snapshot_preview1" "path_symlink" (func $link (param i32 i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1) (data (i32.const 0) "b{target}")
        (func (export "_start") (call $exit
            (call $link (i32.const 1) (i32.const {len(target)}) (i32.const 3) (i32.const 0) (i32.const 1)))))""")
    assert (isolet.run_wasm(program).exit_code, run(program)["exitCode"]) == (errno, errno)


def test_python_can_link_to_an_absolute_path():
    source = "import os; os.symlink('/workspace/a', 'b'); os.readlink('b'), open('b').read()"
    assert isolet.run(source, files={"a": "text"}).value == ("/workspace/a", "text")


def test_the_isolated_run_interface_takes_a_command(words):
    files = {"/请求/a.txt": "a b c", "/数据/b.txt": "d", "/数据/旧.txt": "旧"}
    result = run(words, {"args": ["/请求/a.txt", "数据/b.txt"], "files": files})
    assert sorted(result.pop("stdout").splitlines()) == ["/程序.wasm: words.txt", "/程序.wasm: 旧.txt"]
    assert result == {
        "ok": True,
        "stderr": "",
        "exitCode": 0,
        "files": {"/数据/旧.txt": "旧", "/数据/words.txt": "stdin 0\n/请求/a.txt 3\n数据/b.txt 1\n"},
    }
    failed = run(words, {"args": ["none"]})
    assert failed == {"ok": False, "stdout": "", "stderr": "cannot open none\n", "exitCode": 3, "files": {}}


@pytest.mark.parametrize(
    ("how", "limits", "kind", "words_"),
    [
        ("spin", {"cpu": 0.03}, "cpu", "0.03"),
        ("sleep", {"wall": 0.05}, "wall", "0.05"),
        ("hoard", {"memory": 32 * MIB}, "memory", "32 MiB"),
        ("spin", {"memory": 1000}, "memory", "limit"),
        ("recurse", {}, "crash", "stack"),
        ("abort", {}, "crash", "unreachable"),
        ("fill", {"files": MIB}, "exception", "code 28"),
    ],
)
def test_a_command_ends_at_each_limit(c_words, how, limits, kind, words_):
    result = isolet.run_wasm(c_words, args=["--", how], files={"数据/a": b""}, limits=isolet.Limits(**limits))
    assert result.error.kind == kind
    assert words_ in result.error.message
    assert result.stats.memory <= limits.get("memory", 512 * MIB)
    assert isolet.run_wasm(c_words, env={"REPORT": "out"}).ok


def test_an_output_flood_is_cut(c_words):
    result = isolet.run_wasm(c_words, args=["--", "flood"], limits=isolet.Limits(output=1000, cpu=0.05))
    assert (result.stdout, result.truncated, result.error.kind) == ("123\n" * 250, True, "cpu")


def test_sockets_are_refused(c_words):
    assert isolet.run_wasm(c_words, args=["--", "send"]).ok


def test_a_command_has_the_isolated_runs_limits(c_words):
    def act(how):
        return {"args": ["--", how]}

    assert refusal(c_words, act("spin"), cpu=0.03)[0] == "cpu_limit"
    assert refusal(c_words, act("hoard"), memory=32 * MIB)[0] == "memory_limit"
    assert refusal(c_words, act("fill"))[0] == "output_files_too_large"
    assert run(c_words, act("flood"))["error"] == "输出超过 64 KB"
    assert run(c_words, act("recurse"))["error"] == "Maximum call stack size exceeded"
    assert run(c_words, act("sleep"))["error"] == "Wasm 执行超过时限"


@pytest.mark.parametrize(
    "files", [{"/a": "", "/a/b": ""}, {"/": ""}, {"/a\0": ""}, {"/数据": ""}, {"x" * 5000: ""}]
)
def test_files_that_are_no_tree_are_refused_for_a_command(c_words, files):
    code, message = refusal(c_words, {"files": files})
    assert code == "files_invalid"
    assert message.startswith("隔离运行输入无效：files 须为路径到文字的对象：")


def test_a_trap_has_a_traceback():
    error = isolet.run_wasm(
        assemble('(module (func $inner unreachable) (func $outer (export "_start") (call $inner)))')
    ).error
    assert (error.kind, error.type) == ("crash", "Trap")
    assert error.traceback.splitlines()[1:3] == ["  function 1, outer", "  function 0, inner"]


@pytest.mark.parametrize("entry", ['(export "_start" (func $throw))', "(start $throw)"])
def test_an_exception_that_escapes_is_a_trap(entry):
    program = assemble(f"""(module (import "wasi_snapshot_preview1" "proc_exit" (func (param i32)))
        (tag $oops) (func $throw (throw $oops)) {entry})""")
    error = isolet.run_wasm(program).error
    assert (error.kind, error.type, error.message) == ("crash", "Trap", "thrown Wasm exception")
    result = run(program)
    assert (result["ok"], result["exitCode"], result["error"]) == (False, 1, "thrown Wasm exception")


@pytest.mark.parametrize(("fields", "words_"), [("", "_start"), ('(import "env" "f" (func))', "env::f")])
def test_a_module_that_is_no_command(fields, words_):
    error = isolet.run_wasm(assemble(f"(module {fields})")).error
    assert (error.kind, error.type) == ("crash", "LinkError")
    assert words_ in error.message


@pytest.mark.parametrize("export", ["", '(tag (export "memory"))', '(memory (export "memory") 0)'])
def test_a_command_without_memory_gets_a_fault_from_wasi(export):
    program = assemble(f"""(module
        (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        {export} (func (export "_start") (call $exit (call $random (i32.const 0) (i32.const 8)))))""")
    assert isolet.run_wasm(program).exit_code == 21


def test_a_command_may_use_the_garbage_collector():
    program = assemble("""(module (type $link (struct (field (ref null $link))))
        (func (export "_start") (local (ref null $link)) (loop (local.set 0 (struct.new $link (local.get 0))) (br 0))))""")
    assert isolet.run_wasm(program, limits=isolet.Limits(memory=16 * MIB)).error.kind == "memory"
