"""MCP tools, through FastMCP's client.

MCP_NAME_URL, with MCP_NAME_TOKEN, or MCP_NAME_COMMAND says where the server NAME is.
"""

import asyncio
import json
import os
import shlex
from importlib import import_module
from typing import Any

from .models import Tool
from .steps import FlowError, Json


def setting(server: str, part: str) -> "str | None":
    return os.environ.get(f"MCP_{server.upper()}_{part}")


def is_set(server: str) -> bool:
    return bool(setting(server, "URL") or setting(server, "COMMAND"))


def connect(server: str, url: "str | None") -> Any:
    """The pipeline's own `url` counts only if none is set, and gets no token."""
    fastmcp = import_module("fastmcp")
    if own := setting(server, "URL"):
        return fastmcp.Client(own, auth=setting(server, "TOKEN"))
    if command := setting(server, "COMMAND"):
        program, *arguments = shlex.split(command)
        transports = import_module("fastmcp.client.transports")
        return fastmcp.Client(transports.StdioTransport(program, arguments, keep_alive=False))
    if url:
        return fastmcp.Client(url)
    raise FlowError(f"set MCP_{server.upper()}_URL or MCP_{server.upper()}_COMMAND")


async def describe(client: Any, name: str) -> Json:
    for tool in await client.list_tools():
        if tool.name == name:
            described: Json = tool.model_dump(by_alias=True)
            return described
    raise FlowError(f"its MCP server has no tool `{name}`")


def call(
    server: str, url: "str | None", name: str, arguments: Json, timeout: "float | None"
) -> Any:
    """The result's structured content, or else its text blocks, each as JSON if it is JSON."""

    async def ask() -> tuple[Json, Json]:
        async with connect(server, url) as client:
            tool = await describe(client, name)
            try:
                result = await client.call_tool_mcp(name, arguments, timeout=timeout)
            except Exception as error:
                raise FlowError(f"the outcome of `{name}` is unknown: {error}") from error
            return tool, result.model_dump(by_alias=True)

    tool, result = asyncio.run(ask())
    texts = [block["text"] for block in result["content"] if block["type"] == "text"]
    if result.get("isError"):
        raise RuntimeError(f"{name} reported an error: {' '.join(texts)}")
    if (structured := result.get("structuredContent")) is not None:
        is_wrapped = (tool.get("outputSchema") or {}).get("x-fastmcp-wrap-result")
        return structured["result"] if is_wrapped else structured
    values = [parse(text) for text in texts]
    return values[0] if len(values) == 1 else values or None


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def tool(server: str, url: "str | None", name: str, timeout: "float | None") -> Tool:
    async def ask() -> Json:
        async with connect(server, url) as client:
            return await describe(client, name)

    found = asyncio.run(ask())
    return Tool(
        name.replace(".", "_").replace("/", "_"),
        found.get("description") or "",
        found["inputSchema"],
        lambda arguments: call(server, url, name, arguments, timeout),
    )
