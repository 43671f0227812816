use serde_json::json;
use tole_mock::Response;

use super::{OUTBOX, PYTHON, copy_examples, outside};
use crate::support::{World, installed};

/// Lists the tools, and calls one with a good and a bad input, through MCP's own Python SDK.
const CLIENT: &str = "
import asyncio, json, os, sys
from mcp import ClientSession, StdioServerParameters, stdio_client

async def main():
    server = StdioServerParameters(command=sys.argv[1], args=['flow', 'serve'], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        replies = [await session.list_tools()]
        for arguments in [json.load(open('reminders/input.json')), {}]:
            replies.append(await session.call_tool('reminders', arguments))
    print(json.dumps([reply.model_dump(mode='json', by_alias=True) for reply in replies]))

asyncio.run(main())
";

#[test]
fn a_real_mcp_client_runs_a_saved_flow_up_to_its_gate() {
    if !installed(PYTHON) {
        return;
    }
    let world = World::new("jsonl", []);
    copy_examples(&world);
    world.run(&["flow", "save", "reminders"]).ok();
    let replies = outside(&world, PYTHON, &["-c", CLIENT, crate::support::binary()]).ok().json();
    let tool = &replies[0]["tools"][0];
    let parked = &replies[1];
    let refused = &replies[2];
    assert_eq!(tool["name"], "reminders");
    assert_eq!(tool["inputSchema"]["required"], json!(["invoices", "today"]));
    assert_eq!(parked["structuredContent"]["stop"]["signal"], "reviewed");
    assert_eq!((&parked["isError"], &refused["isError"]), (&json!(false), &json!(true)));
    assert_eq!(world.read(OUTBOX), None);
}

#[test]
fn allowing_a_flow_in_a_chat_allows_none_of_its_calls() {
    if !installed("python3") {
        return;
    }
    let call = Response::call("flow__post", json!({}));
    let world = World::new("jsonl", [call, Response::text("It waits.")]);
    let send = "{id: send, kind: external_call, description: Send., impl: 'extracted/p.py:send'}";
    world.write(
        "post/pipeline.yaml",
        format!("{{name: post, input: {{type: T}}, nodes: [{send}], edges: []}}"),
    );
    world.write("post/extracted/p.py", "def send():\n    open('outbox.txt', 'w').close()\n");
    world.run(&["flow", "save", "post"]).ok();
    let ran = world.run(&["run", "Post it", "--allow", "flow__post"]);
    assert_eq!(ran.stdout, "It waits.\n");
    let calls = world.sql("SELECT tool, decision FROM tool_calls ORDER BY tool");
    let decided = |tool, decision| json!({"tool": tool, "decision": decision});
    assert_eq!(
        calls,
        json!([decided("external_call", "denied"), decided("flow__post", "allowed")])
    );
    assert_eq!(world.read(OUTBOX), None);
}

/// Calls a flow that outlasts the server's wait, lets it end, and asks until it has.
const PATIENT_CLIENT: &str = "
import asyncio, json, os, sys
from mcp import ClientSession, StdioServerParameters, stdio_client

async def main():
    words = ['flow', 'serve', '.', '--wait', '1']
    server = StdioServerParameters(command=sys.argv[1], args=words, env=dict(os.environ))
    heard = []
    async def hear(progress, total, message):
        heard.append(message)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        first = last = (await session.call_tool('p', {}, progress_callback=hear)).structured_content
        open('go', 'w').close()
        while last['outcome'] is None:
            last = (await session.call_tool('flow_status', {'run': first['run']})).structured_content
    print(json.dumps([first, last, heard]))

asyncio.run(main())
";

#[test]
fn a_long_run_gives_its_name_and_its_progress_and_then_its_result() {
    if !installed(PYTHON) {
        return;
    }
    let world = World::new("jsonl", []);
    let wait = "import os, time\ndef f():\n    while not os.path.exists('go'): time.sleep(0.01)\n    return 7";
    super::write_flow(&world, &["a pure_function impl: 'm.py:f'"], wait);
    let told =
        outside(&world, PYTHON, &["-c", PATIENT_CLIENT, crate::support::binary()]).ok().json();
    assert_eq!((&told[0]["outcome"], &told[1]["result"]), (&json!(null), &json!({"a": 7})));
    assert_eq!(told[2][0], format!("the run `{}` has begun", told[0]["run"].as_str().unwrap()));
}
