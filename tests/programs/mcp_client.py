"""mcp_client.py MODE CALLS SERVER...: makes the calls through the official client, and prints the results."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(mode, calls, command, *arguments):
    server = StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        results = [
            [tool.name for tool in (await client.list_tools()).tools],
            client.protocol_version,
        ]
        fork = None
        for name, given in json.loads(calls):
            result = await client.call_tool(
                name, given | ({"sandbox": fork} if "sandbox" in given else {})
            )
            fork = result.structured_content["names"][0] if name == "fork" else fork
            results.append(result.structured_content)
    print(json.dumps(results))


asyncio.run(main(*sys.argv[1:]))
