"""A FastMCP server in code mode, whose programs run in Isolet."""

import asyncio

from fastmcp import Client, FastMCP
from fastmcp.experimental.transforms.code_mode import CodeMode

from isolet.fastmcp import IsoletSandboxProvider

server = FastMCP("shop", transforms=[CodeMode(sandbox_provider=IsoletSandboxProvider())])


@server.tool
def price(item: str) -> float:
    return {"tea": 3.5, "cake": 4.0}[item]


PROGRAM = """
prices = [await call_tool("price", {"item": item}) for item in ("tea", "cake")]
return {"total": sum(price["result"] for price in prices)}
"""


async def main() -> None:
    async with Client(server) as client:
        print((await client.call_tool("execute", {"code": PROGRAM})).data["total"])


asyncio.run(main())
