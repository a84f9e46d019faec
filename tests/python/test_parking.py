"""A run or session that waits for long gives most of its memory back, and cannot tell."""

import asyncio

import pytest

import isolet
from support import in_new_python, linux_only, value_of

STATE = "import json, time\nstate = [json.dumps({i: str(i) * size}) for i in range(300)]\n"
INTACT = "\nall(json.loads(text) == {str(i): str(i) * size} for i, text in enumerate(state))"


async def slow():
    await asyncio.sleep(0.35)
    return "x" * 100


def test_the_state_outlasts_every_kind_of_wait(verified_engine):
    waits = ["time.sleep(0.35)", "assert plain() == 'x' * 100", "await slow()", "await slow()\nawait slow()"]
    tools = [slow, isolet.Tool(slow, name="plain", awaitable=False)]

    async def main():
        sources = [STATE + wait + INTACT for wait in waits]
        runs = [verified_engine.arun(s, inputs={"size": n}, tools=tools) for s in sources for n in (1, 9999)]
        return await asyncio.gather(*runs)

    assert [value_of(result) for result in asyncio.run(main())] == [True] * 8


@pytest.mark.parametrize("restore", ["reset", "cow"])
def test_a_run_that_ends_while_parked_leaves_nothing(restore):
    engine = isolet.Engine(restore=restore, verify=True)
    result = engine.run(STATE + "time.sleep(30)", inputs={"size": 1}, limits=isolet.Limits(wall=0.4))
    assert result.error.kind == "wall"
    assert value_of(engine.run("import time\ntime.sleep(0.001)\n'state' in dir()")) is False


def test_a_parked_turn_can_pause_and_be_saved(session):
    source = STATE + "import asyncio\nawait asyncio.gather(slow(), ask())" + INTACT
    paused = session.run(source, inputs={"size": 1}, tools=[slow, isolet.Tool(name="ask", awaitable=True)])
    for copy in isolet.Session.load(session.dump()), session:
        assert value_of(copy.resume({paused.pending[0].id: None})) is True


IMAGE_PAGES = """
        def image_pages():
            processes = isolet.default_engine().workers or ["self"]
            maps = "".join(open(f"/proc/{each}/smaps").read() for each in processes).split(".image\\n")[1:]
            return sum(int(text.split("Anonymous:")[1].split()[0]) for text in maps)
"""


@linux_only
def test_sessions_in_a_crowd_are_parked_and_can_do_everything():
    source = """
        crowd = [isolet.Session() for _ in range(128)]
        assert all(session.run("pass").ok for session in crowd)
        before = image_pages()
        sessions = [isolet.Session(tools={"ask": None}) for _ in range(6)]
        for number, session in enumerate(sessions):
            pending = session.run(f"x = [{number}, sum(range(10**6))]" + "; ask()" * (number > 3)).pending
        assert image_pages() == before

        plain, forked, saved, stopped, paused, abandoned = sessions
        assert stopped.run("x = 0\\nwhile True: pass", limits=isolet.Limits(cpu=0.01)).rolled_back
        assert paused.resume({pending[0].id: 1}).ok
        abandoned.abandon()
        copies = forked.fork(), isolet.Session.load(saved.dump(portable=False))
        print([session.run("x[0]").value for session in (*sessions, *copies)])
    """
    assert in_new_python(IMAGE_PAGES + source) == "[0, 1, 2, 3, 4, None, 1, 2]\n"


@linux_only
def test_a_waiting_runs_pages_are_given_back():
    source = """
        import asyncio

        def before():
            print(image_pages() > 0)

        async def watch():
            while image_pages():
                await asyncio.sleep(0.05)

        print(isolet.run("before(); await watch()", tools=[before, watch], limits=isolet.Limits(wall=20)).ok)
    """
    assert in_new_python(IMAGE_PAGES + source) == "True\nTrue\n"
