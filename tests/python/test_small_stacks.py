"""Nothing that a guest does overflows a host thread with a stack of 64 KiB."""

import sys
import textwrap

import pytest

from support import in_new_python

# With less, Python 3.14 cannot even parse.
SMALL = (64 if sys.version_info < (3, 14) else 128) << 10
WRAPPERS = ["[v]", "{'k': v}", "(v,)", "frozenset([v])", "{1: v}"]


def nest(wrapper, depth):
    return f"v = 0\nfor _ in range({depth}): v = {wrapper}\n"


def on_small_thread(source, *args, stack=SMALL):
    """Runs an indented host program, whose first engine starts on that thread too."""
    host = f"""
        import concurrent.futures, sys, threading
        threading.stack_size({stack})
        concurrent.futures.ThreadPoolExecutor().submit(exec, {textwrap.dedent(source)!r}, globals()).result()
    """
    return in_new_python(host, *args)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("first", ["", "import greenlet"])
def test_a_value_crosses_and_can_be_used_or_else_arrives_as_text(wrapper, first):
    source = """
        import pickle
        outcomes = []
        for depth in *range(10, 160, 5), 990:
            program = sys.argv[1].replace("DEPTH", str(depth))
            result = isolet.run(program + "v")
            assert result.ok, result.error
            outcomes.append(not result.value_is_repr)
            if not result.value_is_repr:
                echoed = isolet.run(program + "echo(v) == v", tools={"echo": lambda v: v})
                assert echoed.value or "too deep for a host thread" in echoed.error.message
                repr(result), pickle.dumps(result.value)
                exec(program)
                assert result.value == v
            else:
                exec(sys.argv[1].replace("DEPTH", "20"))
                assert result.value.endswith("...") and repr(v).startswith(result.value[:-3]), result
        assert outcomes[0] and not outcomes[-1]
    """
    on_small_thread(f"\n        {first}{source}", nest(wrapper, "DEPTH"))


def test_the_text_of_a_deep_value_is_the_bounded_start_of_its_repr():
    source = """
        for value in "{'a': (1, b'x'), 'b': {2: [3], 4: [{5}, v, 6]}}", "['é' * 99] * 999 + [v]":
            text = isolet.run(sys.argv[1] + value).value
            assert text.endswith("...") and 40 < len(text) <= 10_000
            assert repr(eval(value, {"v": eval("[" * 20 + "]" * 20)})).startswith(text[:-3]), text
        assert isolet.run(sys.argv[1] + "[10 ** 9999, v]").value.endswith("[[...")
    """
    on_small_thread(source, nest("[v]", 990))


@pytest.mark.parametrize(("wrapper", "depth"), [("[v]", 600), ("(v,)", 500), ("{1: v}", 500)])
def test_depth_is_counted_in_pythons_levels(wrapper, depth):
    source = (
        "result = isolet.run(sys.argv[1]); print(result.ok, result.value_is_repr, len(repr(result)) > 999)"
    )
    assert on_small_thread(source, nest(wrapper, depth) + "v", stack=256 << 10) == "True False True\n"


@pytest.mark.parametrize("work", ["", "sum(range(3_000_000))\n"])
def test_a_loop_on_the_main_thread_takes_any_value_whatever_other_threads_get(work):
    source = """
        import asyncio, sys, threading
        threading.stack_size(int(sys.argv[2]))

        async def echo(v):
            return v

        result = asyncio.run(isolet.arun(sys.argv[1], tools=[echo]))
        print(result.error, result.value_is_repr)
    """
    program = f"{nest('[v]', 900)}{work}v = await echo(v)\n{work}v"
    assert in_new_python(source, program, SMALL) == "None False\n"


def test_greenlets_may_switch_while_a_value_is_encoded():
    source = """
        import datetime, gevent

        class Slow(datetime.tzinfo):
            def utcoffset(self, _):
                gevent.sleep(0.001)
                return datetime.timedelta(0)

        inputs = {"day": datetime.datetime(2020, 1, 1, tzinfo=Slow())}
        runs = [gevent.spawn(isolet.run, "day.year", inputs=inputs) for _ in range(2)]
        print([run.get().value for run in runs])
    """
    assert on_small_thread(source, stack=512 << 10) == "[2020, 2020]\n"


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_thread_of_one_mebibyte_takes_any_value(wrapper):
    source = "result = isolet.run(sys.argv[1]); print(result.ok, result.value_is_repr)"
    assert on_small_thread(source, nest(wrapper, 990) + "v", stack=1 << 20) == "True False\n"


def test_brackets_in_strings_are_no_depth():
    source = r"""
        text = '\\"[{' * 999
        assert isolet.run("[text, text]", inputs={"text": text}).value == [text, text]
    """
    on_small_thread(source)


def test_deep_arguments_fail_the_call():
    source = """
        result = isolet.run(sys.argv[1] + "show(v)", tools={"show": repr})
        print(result.error.type, result.error.message, result.calls[0].args)
    """
    printed = on_small_thread(source, nest("[v]", 990))
    assert printed.startswith("ToolError")
    assert "too deep for a host thread" in printed


def test_so_they_do_if_only_the_tool_has_a_small_thread():
    source = """
        import sys, threading
        threading.stack_size(int(sys.argv[2]))
        tool = isolet.Tool(repr, name="show", early=True)
        for call in "show(v)", "show(key=v)":
            assert "too deep for a host thread" in isolet.run(sys.argv[1] + call, tools=[tool]).error.message
        assert isolet.run(sys.argv[1] + "v").ok
    """
    in_new_python(source, nest("[v]", 990), SMALL)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_hosts_own_deep_values_cross(wrapper):
    source = """
        import concurrent.futures, sys, threading
        exec(sys.argv[1])
        threading.stack_size(int(sys.argv[2]))
        run = concurrent.futures.ThreadPoolExecutor().submit(isolet.run, "len(v) + len(get())", inputs={"v": v}, tools={"get": lambda: v})
        print(run.result().value)
    """
    assert in_new_python(source, nest(wrapper, 990), SMALL) == "2\n"


def test_a_long_cycle_is_refused():
    source = """
        v = first = []
        for _ in range(20):
            v = [v]
        first.append(v)
        print(isolet.run("get()", tools={"get": lambda: v}).error.message)
    """
    assert "is a cycle" in on_small_thread(source)


def test_the_library_needs_no_more():
    source = """
        from programs.probe import PROBE
        from programs.yuyan import run

        zoned = "import datetime, decimal, zoneinfo\\ndatetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo('Asia/Tokyo')), decimal.Decimal(1)"
        assert isolet.run(zoned).ok
        assert isolet.run("import os; os.abort()").error.kind == "crash"
        assert isolet.run("def f(): list(map(lambda _: f(), [0]))\\nf()").error.type == "RecursionError"
        assert isolet.Engine(restore="cold").run("1").ok
        with isolet.Session(tools={"ask": None}) as session:
            assert session.run("import os\\nfor _ in range(900): os.mkdir('d'); os.chdir('d')\\nopen('f', 'w').close()").files
            assert session.run("ask()").pending
            isolet.Session.load(session.fork().dump()).close()
        assert run(PROBE)["ok"]
    """
    on_small_thread(source)
