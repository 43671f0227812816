"""Drives `tole acp` with the protocol's Python SDK: a turn with a question, and then a load.

It prints what the client saw, as JSON.
"""

import asyncio
import json
import os
import sys
from typing import Any

import acp
from acp import schema


class Editor:
    """Allows each call once, and keeps the kinds of the updates."""

    def __init__(self) -> None:
        self.updates: list[str] = []

    async def request_permission(self, **_: Any) -> Any:
        outcome = schema.AllowedOutcome(outcome="selected", option_id="allow_once")
        return schema.RequestPermissionResponse(outcome=outcome)

    async def session_update(self, update: Any, **_: Any) -> None:
        self.updates.append(update.session_update)


async def main(command: list[str]) -> None:
    info = schema.Implementation(name="sdk", version="1")
    async with acp.spawn_agent_process(Editor(), *command, env=os.environ) as (agent, _):
        await agent.initialize(protocol_version=1, client_info=info)
        session = (await agent.new_session(cwd=os.getcwd(), mcp_servers=[])).session_id
        text = schema.TextContentBlock(type="text", text="Delete it")
        turn = await agent.prompt(session_id=session, prompt=[text])

    editor = Editor()
    async with acp.spawn_agent_process(editor, *command, env=os.environ) as (agent, _):
        await agent.initialize(protocol_version=1, client_info=info)
        listed = await agent.list_sessions(cwd=os.getcwd())
        await agent.load_session(cwd=os.getcwd(), session_id=session, mcp_servers=[])
        await agent.set_config_option(session_id=session, config_id="mode", value="edits")
        titles = [info.title for info in listed.sessions]
        print(json.dumps({"stop": turn.stop_reason, "titles": titles, "updates": editor.updates}))


asyncio.run(main(sys.argv[1:]))
