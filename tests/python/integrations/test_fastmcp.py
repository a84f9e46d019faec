import asyncio

import pytest
from fastmcp import Client, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.server.middleware import Middleware

import isolet
from isolet.fastmcp import IsoletSandboxProvider

pytestmark = pytest.mark.anyio
provider = IsoletSandboxProvider(limits=isolet.Limits(cpu=1))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("return await double(n)", 8),
        ("for i in range(9):\n    if i == n:\n        return i\nreturn -1", 4),
        ("try:\n    return 1\nexcept BaseException:\n    return 2", 1),
        ("xs = []\ntry:\n    return xs\nfinally:\n    xs.append(1)", [1]),
        ("n += 1\nreturn n, list(inputs)", (5, ["n"])),
        ("count: int = 0\ndef bump():\n    global count\n    count += 1\nbump()\nreturn count", 1),
        ("x = 1\nglobal y\ny = 2\nreturn eval('x + y'), [x + i for i in range(2)]", (3, [1, 2])),
        ("from math import *\nreturn floor(pi)", 3),
        ("from __future__ import annotations\ndef f(x: Later): return x\nreturn f(1)", 1),
        ("import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: int\nreturn P(1)", {"x": 1}),
        ("import asyncio\nreturn await asyncio.gather(double(1), double(2))", [2, 4]),
        ("import asyncio\nasync def main(): return await double(3)\nreturn asyncio.run(main())", 6),
        ("return '''a\n  b'''", "a\n  b"),
        ("```python\nreturn 1\n```", 1),
        ("n * 2", 8),
        ("print('only this')", "only this\n"),
        ("", None),
    ],
)
async def test_a_program_returns_at_its_top_level(code, expected):
    functions = {"double": lambda n: 2 * n}
    assert await provider.run(code, inputs={"n": 4}, external_functions=functions) == expected


async def test_a_traceback_shows_the_programs_own_lines():
    with pytest.raises(ToolError) as raised:
        await provider.run("print('so far')\nreturn 1 / 0")
    assert str(raised.value).splitlines()[:4] == [
        "so far",
        "Traceback (most recent call last):",
        '  File "<program>", line 2, in <module>',
        "    return 1 / 0",
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nreturn (", "(?s)line 2.*SyntaxError"),
        ("yield 1\nx = 1", "outside function"),
        ("while 1: pass", "CPU|cpu"),
    ],
)
async def test_failures(code, message):
    with pytest.raises(ToolError, match=message) as raised:
        await provider.run(code)
    assert "launcher" not in str(raised.value)
    assert "ast.py" not in str(raised.value)


async def test_code_mode():
    server = FastMCP(transforms=[CodeMode(sandbox_provider=provider, wall_clock_timeout_secs=3)])
    cancelled = asyncio.Event()

    @server.tool
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool
    async def wait() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async with Client(server) as client:
        result = await client.call_tool(
            "execute", {"code": "return await call_tool('add', {'a': 1, 'b': 2})"}
        )
        assert result.structured_content == {"result": 3}
        with pytest.raises(ToolError, match="Unknown tool: nothing"):
            await client.call_tool("execute", {"code": "return await call_tool('nothing', {})"})
        with pytest.raises(ToolError, match="wall-clock"):
            await client.call_tool("execute", {"code": "await call_tool('wait', {})"})
        await cancelled.wait()


async def test_the_servers_guards_hold():
    ran = []

    class Refuse(Middleware):
        async def on_call_tool(self, context, call_next):
            if context.message.name == "watched":
                raise ToolError("not allowed")
            return await call_next(context)

    code_mode = CodeMode(sandbox_provider=provider, max_tool_calls=2)
    server = FastMCP(transforms=[code_mode], middleware=[Refuse()], mask_error_details=True)
    for name, options in {
        "free": {},
        "watched": {},
        "disabled": {},
        "private": {"auth": lambda context: False},
        "button": {"meta": {"ui": {"visibility": ["app"]}}},
    }.items():
        server.tool(lambda: ran.append(None), name=name, **options)
    server.disable(names={"disabled"})

    @server.tool
    def fail() -> None:
        raise KeyError("a secret")

    async with Client(server) as client:
        for name in "watched", "disabled", "private", "button", "fail":
            with pytest.raises(ToolError, match=name) as raised:
                await client.call_tool("execute", {"code": f"await call_tool('{name}', {{}})"})
            assert "secret" not in str(raised.value)
        assert ran == []
        with pytest.raises(ToolError, match="limit exceeded"):
            await client.call_tool("execute", {"code": "while True: await call_tool('free', {})"})
        assert len(ran) == 2


@pytest.mark.parametrize("kind", ["bytes", "bytearray"])
async def test_bytes_reach_a_tool_and_the_client(kind):
    server = FastMCP(transforms=[CodeMode(sandbox_provider=provider)])

    @server.tool
    def in_hex(data: bytes) -> str:
        return data.hex()

    code = f"data = {kind}(b'\\xfb\\xff\\xfe')\nreturn [await call_tool('in_hex', {{'data': data}}), data]"
    async with Client(server) as client:
        assert (await client.call_tool("execute", {"code": code})).content[
            0
        ].text == '[{"result":"fbfffe"},"+//+"]'


async def test_check_allows_a_return_and_finds_an_unknown_name():
    checking, options = (
        IsoletSandboxProvider(check=True),
        {"inputs": {"n": 4}, "external_functions": {"same": abs}},
    )
    assert await checking.run("return await same(n)", **options) == 4
    with pytest.raises(ToolError, match="`sme` is not defined"):
        await checking.run("return await sme(n)", **options)
