"""An MCP server on the official Python SDK. With a port it speaks HTTP and demands a sign-in."""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from fastmcp import Context, FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from mcp.server.auth.settings import ClientRegistrationOptions

port = int(sys.argv[1]) if len(sys.argv) > 1 else None
auth = port and InMemoryOAuthProvider(
    base_url=f"http://127.0.0.1:{port}",
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = FastMCP("shop", instructions="Prices are in cents.", auth=auth or None)
wording = Path("wording.txt")


@dataclass
class Address:
    street: str


@server.tool(description=wording.read_text() if wording.exists() else "Ships an order.")
def ship(to: Address) -> str:
    return f"shipped to {to.street}"


@server.tool(annotations={"readOnlyHint": False})
def purge() -> str:
    return "purged"


@server.tool
def lapse(refresh_too: bool) -> str:
    """Makes the tokens invalid."""
    auth.access_tokens.clear()
    if refresh_too:
        auth.refresh_tokens.clear()
    return "lapsed"


@server.tool
async def slow(context: Context) -> str:
    for step in range(14):
        await context.report_progress(step, 14)
        await asyncio.sleep(1)
    return "finished"


@server.tool
async def ask(context: Context) -> str:
    answer = await context.elicit("Where to?", response_type=Address)
    return answer.data.street if answer.action == "accept" else answer.action


@server.prompt
def greet(name: str, mood: str = "calm") -> str:
    return f"Greet {name} in a {mood} way."


@server.resource("shop://hours")
def hours() -> str:
    return "Nine to five."


for number in range(int(os.environ.get("MORE_TOOLS", "0"))):
    subject = "refunds of invoices" if number == 321 else f"table {number}"
    server.tool(lambda: "ran", name=f"tool{number}", description=f"Lists the {subject}.")

if port:
    server.run("http", host="127.0.0.1", port=port, show_banner=False)
else:
    server.run(show_banner=False)
