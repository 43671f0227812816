//! Agent loops, and the MCP servers of a run.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use super::write_flow;
use crate::support::{STORES, World, installed};

fn last_message(request: &Value) -> &str {
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

#[test]
fn a_file_that_was_edited_while_a_loop_waited_is_not_overwritten() {
    for store in STORES {
        let read = Response::call("read_file", json!({"path": "notes.txt"}));
        let write = Response::call("write_file", json!({"path": "notes.txt", "content": "loop"}));
        let world = World::new(store, [read, write, Response::text("It has changed.")]);
        write_flow(&world, &["tidy agent_loop tools: [read_file, write_file]"], "");
        world.write("notes.txt", "first");
        world.run(&["flow", "run", ".", "-s", "r"]).exits(3);
        // However often it stops there, the call stays open and the model is not asked.
        for _ in 0..3 {
            let stopped = world.run(&["resume", "r", "--json"]).exits(3).json();
            assert_eq!(stopped["stop"]["step"], "tidy/2.0");
        }
        world.write("notes.txt", "mine");
        world.run(&["resume", "r", "--yes"]).ok();
        assert_eq!(world.read("notes.txt").unwrap(), "mine");
        assert!(last_message(&world.mock.requests()[2]).contains("changed since you read it"));
    }
}

#[test]
fn a_loop_that_outgrows_its_window_is_summarized_and_goes_on_after_a_move() {
    const WINDOW_BYTES: usize = 32_000;
    let turns = std::sync::atomic::AtomicUsize::new(0);
    let model = Mock::start(move |request| {
        if request.to_string().len() > WINDOW_BYTES + 8_000 {
            let message = "This model's maximum context length is 8000 tokens.";
            let error = json!({"error": {"message": message, "code": "context_length_exceeded"}});
            return Response::error(400, error);
        }
        let reply = if request["tools"].as_array().is_none_or(Vec::is_empty) {
            Response::text("The gist so far.")
        } else {
            match turns.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
                turn @ ..12 => Response::call("read_file", json!({"path": format!("{turn}.txt")})),
                12 => Response::call("write_file", json!({"path": "out.txt", "content": "read"})),
                _ => Response::text("All read."),
            }
        };
        reply.usage(10, 1)
    });
    let world = World::with_mock("jsonl", model);
    world.config("context_window = 8000");
    (0..12).for_each(|n| world.write(&format!("{n}.txt"), "a line of the file\n".repeat(300)));
    let node = "study agent_loop tools: [read_file, write_file], \
                termination: {condition: all read, max_iterations: 20}";
    write_flow(&world, &[node], "");
    world.run(&["flow", "run", ".", "-s", "r"]).exits(3);
    world.run(&["move", "r", "--to", "sqlite"]).ok();
    let done = world.run(&["resume", "r", "--yes", "--json"]).ok().json();
    assert_eq!(done["result"], json!({"study": {"result": "All read."}}));

    let requests = world.mock.requests();
    let last = requests.last().unwrap().to_string();
    assert!(last.contains("The gist so far.") && last.contains("About study."), "{last}");
    let billed = world.sql("SELECT sum(input_tokens) AS n FROM usage");
    assert_eq!(billed, json!([{"n": 10 * requests.len()}]));
    let made = world.sql("SELECT count(*) AS n FROM tool_calls WHERE status = 'ok'");
    assert_eq!(made, json!([{"n": 13}]));
    assert_eq!(world.run(&["sessions", "--json"]).ok().json().as_array().unwrap().len(), 1);
    world.run(&["verify", "r"]).ok();
}

#[test]
fn a_loop_can_search_earlier_conversations() {
    let search = Response::call("search_history", json!({"query": "locker"}));
    let world = World::new("jsonl", [Response::text("Noted."), search, Response::text("Found.")]);
    world.run(&["run", "My locker is number 4711."]).ok();
    write_flow(&world, &["find agent_loop tools: [search_history]"], "");
    world.run(&["flow", "run", "."]).ok();
    assert!(last_message(&world.mock.requests()[2]).contains("4711"));
}

/// Version 1.0 wrote this run. Its loop has sent "a" and "b", and waits for leave to write a file.
/// Its pipeline breaks two rules that a new run must keep.
#[test]
fn a_loop_that_version_1_0_left_waiting_finishes_and_repeats_nothing() {
    if !installed("python3") {
        return;
    }
    let submit = Response::call("submit_result", json!({"result": 3}));
    let world = World::new("jsonl", [submit, Response::text("Done.")]);
    let log = include_str!("fixtures/waiting-loop.jsonl");
    let sources = include_str!("fixtures/waiting-loop.sources.json");
    let id = "01a2c2d7-619c-70cf-98bb-de36f70cbed1";
    let blobs = world.home.join("sessions/blobs").join(id);
    fs::create_dir_all(&blobs).unwrap();
    fs::write(world.home.join(format!("sessions/{id}.jsonl")), log).unwrap();
    fs::write(blobs.join(tole_core::Digest::of(sources).to_string()), sources).unwrap();

    let done = world.run(&["resume", "old", "--workspace", ".", "--yes", "--json"]).ok().json();
    assert_eq!(done["result"], json!({"work": 3}));
    assert_eq!(world.read("sent").unwrap(), "c");
    assert_eq!(world.read("out.txt").unwrap(), "written");
    let request = &world.mock.requests()[0];
    let messages = request["messages"].as_array().unwrap().iter();
    let results: Vec<_> = messages.filter(|m| m["role"] == "tool").map(|m| &m["content"]).collect();
    assert_eq!(results, [r#""sent a""#, r#""sent b""#, "Created out.txt.", r#""sent c""#]);
    world.run(&["verify", "old"]).ok();
}

/// Its tool pays, unless the file `locked` is there. With the file `slow` it then says that it
/// timed out.
const BANK: &str = r#"
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Bank(BaseHTTPRequestHandler):
    def answer(self, status, body=None):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(data))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.answer(405)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method = request["method"]
        if "id" not in request:
            return self.answer(202)
        if method == "initialize":
            reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                                "serverInfo": {"name": "bank", "version": "1"}}}
        elif method == "tools/list":
            reply = {"result": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}}
        elif method != "tools/call":
            reply = {"error": {"code": -32601, "message": "no such method"}}
        elif os.path.exists("locked"):
            return self.answer(401)
        else:
            with open("paid", "a") as paid:
                paid.write("x")
            reply = {"result": {"content": [{"type": "text", "text": "paid"}]}}
            if os.path.exists("slow"):
                reply = {"error": {"code": -32001, "message": "Request timed out"}}
        self.answer(200, {"jsonrpc": "2.0", "id": request["id"], **reply})

server = ThreadingHTTPServer(("127.0.0.1", 0), Bank)
print(server.server_port, flush=True)
server.serve_forever()
"#;

struct Bank(Child);

impl Bank {
    fn start(world: &World) -> Self {
        let mut command = Command::new("python3");
        world.enter(&mut command);
        let command = command.args(["-c", BANK]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut bank = Self(command.spawn().unwrap());
        let port = BufReader::new(bank.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        world.config(format!("[mcp.bank]\nurl = \"http://127.0.0.1:{port}/mcp\""));
        bank
    }
}

impl Drop for Bank {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_server_that_refuses_the_token_parks_a_loop_until_it_lets_tole_in() {
    if !installed("python3") {
        return;
    }
    for tool in ["pay", "bank__pay"] {
        let world = World::new("jsonl", [Response::call(tool, json!({})), Response::text("Paid.")]);
        let _bank = Bank::start(&world);
        write_flow(&world, &[&format!("settle agent_loop tools: [{tool}]")], "");
        world.write("locked", "");
        let parked = world.run(&["flow", "run", ".", "-s", "r", "--yes", "--json"]).exits(3).json();
        assert_eq!(parked["stop"]["reason"], "sign_in", "{parked}");
        assert_eq!(parked["stop"]["server"], "bank");
        fs::remove_file(world.work.join("locked")).unwrap();
        world.run(&["resume", "r", "--yes"]).ok();
        assert_eq!(world.read("paid").unwrap(), "x");
        assert_eq!(last_message(&world.mock.requests()[1]), "paid");
    }
}

#[test]
fn a_gateway_that_timed_out_is_not_asked_to_pay_again() {
    if !installed("python3") {
        return;
    }
    for node in ["external_call mcp: {server: bank, tool: pay}", "agent_loop tools: [pay]"] {
        let world = World::with_mock("jsonl", Mock::start(|_| Response::call("pay", json!({}))));
        let _bank = Bank::start(&world);
        write_flow(&world, &[&format!("settle {node}, retry: {{max: 2}}")], "");
        world.write("slow", "");
        let stopped =
            world.run(&["flow", "run", ".", "-s", "r", "--yes", "--json"]).exits(3).json();
        assert_eq!(stopped["stop"]["reason"], "unknown");
        world.run(&["resume", "r", "--yes"]).exits(3);
        assert_eq!(world.read("paid").unwrap(), "x");
    }
}

#[test]
fn a_run_does_not_start_if_its_server_lacks_a_tool() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    let _bank = Bank::start(&world);
    for node in [
        "external_call mcp: {server: bank, tool: pya}",
        "agent_loop tools: [pya], tool_servers: {pya: bank}",
        "agent_loop tools: [pya]",
    ] {
        let first = "first external_call mcp: {server: bank, tool: pay}";
        write_flow(&world, &[first, &format!("second {node}")], "");
        let refused = world.run(&["flow", "run", ".", "--yes"]).exits(2);
        refused.says("`second` needs the tool `pya`").says("did you mean `pay`?");
        assert_eq!(world.read("paid"), None);
    }
}
