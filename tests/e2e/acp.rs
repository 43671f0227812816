//! `tole acp`, with a client of the tests' own and two real ones. The agent's every message is
//! checked against the published schema.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use crate::support::{Ran, STORES, World, binary, detach, installed};

const HELPERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/acp");

struct Editor {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// The method of each request, by its id.
    methods: Vec<String>,
    seen: Vec<Value>,
    /// The option that it picks. With none it leaves a question open, and cancels.
    choice: Option<&'static str>,
    session: Value,
    cwd: Value,
}

impl Editor {
    fn start(world: &World) -> Self {
        let mut child =
            world.tole(&["acp"]).stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut editor = Self {
            child,
            lines,
            methods: Vec::new(),
            seen: Vec::new(),
            choice: Some("allow_once"),
            session: Value::Null,
            cwd: json!(world.work),
        };
        let info = json!({"name": "Zed", "version": "1"});
        editor.call("initialize", json!({"protocolVersion": 1, "clientInfo": info}));
        editor
    }

    fn in_new_session(world: &World) -> Self {
        let mut editor = Self::start(world);
        editor.session = editor.open("session/new")["result"]["sessionId"].clone();
        editor
    }

    fn open(&mut self, method: &str) -> Value {
        self.call(method, json!({"cwd": self.cwd, "mcpServers": []}))
    }

    fn write(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn send(&mut self, method: &str, mut params: Value) -> usize {
        params["sessionId"] = self.session.clone();
        let id = self.methods.len();
        self.methods.push(method.to_owned());
        self.write(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        id
    }

    fn cancel(&mut self) {
        self.write(json!({"method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message: Value = self.lines.next().unwrap().unwrap().parse().unwrap();
            self.seen.push(message.clone());
            if message["method"] == "session/request_permission" {
                let outcome = json!({"outcome": "selected", "optionId": self.choice});
                match self.choice {
                    Some(_) => {
                        self.write(json!({"id": message["id"], "result": {"outcome": outcome}}))
                    }
                    None => self.cancel(),
                }
            } else if is_wanted(&message) {
                return message;
            }
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.until(|message| message["id"] == id)
    }

    fn prompt(&mut self, text: &str) -> Value {
        self.call("session/prompt", words(text))["result"]["stopReason"].clone()
    }

    fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.seen.iter().map(|message| &message["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn text(&self, kind: &str) -> String {
        self.updates(kind)
            .iter()
            .map(|update| update["content"]["text"].as_str().unwrap())
            .collect()
    }

    fn end(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
        let method = |message: &Value| match message["id"].as_u64() {
            Some(id) if message["method"].is_null() => json!(self.methods[id as usize]),
            _ => message["method"].clone(),
        };
        validate(self.seen.iter().map(|message| json!([method(message), message])).collect());
    }
}

fn validate(messages: Value) {
    if installed("acp-python") {
        let mut command = Command::new("acp-python");
        let mut child =
            command.arg(format!("{HELPERS}/validate.py")).stdin(Stdio::piped()).spawn().unwrap();
        write!(child.stdin.take().unwrap(), "{messages}").unwrap();
        assert!(child.wait().unwrap().success());
    }
}

fn words(text: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": text}]})
}

fn write_file() -> Response {
    Response::call("write_file", json!({"path": "b.txt", "content": "plum\n"}))
}

fn delete_file() -> Response {
    Response::call("delete_file", json!({"path": "a.txt"}))
}

fn decisions(world: &World) -> Vec<String> {
    let rows = world.sql("SELECT concat_ws(' ', tool, decision, decided_by, via) AS line FROM approvals ORDER BY seq");
    rows.as_array().unwrap().iter().map(|row| row["line"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_session_goes_from_an_editor_to_a_terminal_and_back() {
    for store in STORES {
        let texts = ["Written.", "From a terminal.", "Back."].map(Response::text);
        let world = World::new(store, [write_file().reasoning("Hm.")].into_iter().chain(texts));
        world.config("acp_clients = ['zed']");
        let mut editor = Editor::in_new_session(&world);
        assert_eq!(editor.prompt("Write"), "end_turn");
        assert_eq!(
            editor.text("agent_thought_chunk") + &editor.text("agent_message_chunk"),
            "Hm.Written."
        );
        let path = world.work.join("b.txt");
        let diff = json!({"type": "diff", "path": path, "oldText": null, "newText": "plum\n"});
        for call in [editor.updates("tool_call")[0], editor.updates("tool_call_update")[1]] {
            assert_eq!((&call["kind"], &call["content"][0]), (&json!("edit"), &diff));
            assert_eq!(call["locations"], json!([{"path": path}]));
        }
        assert_eq!(decisions(&world), ["write_file allowed user acp:Zed"]);

        let session = editor.session.as_str().unwrap().to_owned();
        world.pipe(&["chat", "--last"], "Second\n").ok();
        assert_eq!(editor.prompt("Third"), "end_turn");
        assert!(world.mock.requests()[3].to_string().contains("From a terminal."));
        editor.prompt("/undo");
        assert_eq!(world.read("b.txt"), None);

        editor.seen.clear();
        editor.open("session/load");
        assert_eq!(editor.text("user_message_chunk"), "WriteSecondThird");
        assert_eq!(editor.text("agent_message_chunk"), "Written.From a terminal.Back.");
        assert_eq!(editor.updates("tool_call")[0]["status"], "completed");
        let listed = editor.call("session/list", json!({"cwd": world.work}));
        assert_eq!(listed["result"]["sessions"][0]["sessionId"], session);
        editor.end();
    }
}

#[test]
fn a_client_that_is_not_listed_is_no_person() {
    let script = [write_file(), Response::text("Fine."), write_file(), delete_file()];
    let world = World::new("jsonl", script);
    world.write("a.txt", "a");
    let mut editor = Editor::in_new_session(&world);
    editor.choice = Some("reject_once");
    editor.prompt("Write");
    editor.choice = Some("allow_once");
    assert_eq!(editor.prompt("Write and delete"), "end_turn");
    editor.call("session/set_mode", json!({"modeId": "yes"}));
    assert_eq!(editor.prompt("/resume"), "end_turn");
    let said = editor.text("agent_message_chunk");
    assert!(said.contains("tole resume ") && said.contains("acp_clients = [\"Zed\"]"), "{said}");
    assert_eq!(
        decisions(&world),
        ["write_file denied policy acp:Zed", "write_file allowed policy acp:Zed"]
    );
    assert_eq!(world.read("a.txt").unwrap(), "a");
    assert_eq!(world.sql("SELECT state FROM sessions"), json!([{"state": "waiting"}]));
    editor.end();
}

#[test]
fn a_command_shows_its_output_live_and_after_a_kill_is_unknown() {
    let command = json!({"command": "echo x >> paid; echo begun; sleep 60"});
    let world = World::new("sqlite", [Response::call("run_command", command)]);
    let mut first = Editor::in_new_session(&world);
    first.send("session/prompt", words("Pay"));
    first.until(|message| {
        message["params"]["update"]["content"][0]["content"]["text"] == "```\nbegun\n```"
    });
    first.child.kill().unwrap();
    first.child.wait().unwrap();

    let mut second = Editor::start(&world);
    second.session = first.session;
    second.open("session/load");
    let title = second.updates("tool_call")[0]["title"].as_str().unwrap();
    assert!(title.ends_with("(outcome unknown)"), "{title}");
    assert_eq!((world.read("paid").unwrap(), world.mock.requests().len()), ("x\n".into(), 1));
    second.end();
}

#[test]
fn a_cancellation_ends_a_question_or_a_stream_and_no_other_session() {
    let world =
        World::new("jsonl", [Response::stall(), write_file(), Response::text("Still here.")]);
    let mut editor = Editor::in_new_session(&world);
    let stalled = editor.session.clone();
    let id = editor.send("session/prompt", words("Wait"));
    world.mock.wait_for_requests(1);

    editor.session = editor.open("session/new")["result"]["sessionId"].clone();
    editor.choice = None;
    assert_eq!(editor.prompt("Write"), "cancelled");
    assert_eq!(editor.prompt("Again"), "end_turn");
    assert!(editor.seen.iter().all(|message| message["id"] != id || !message["method"].is_null()));
    editor.session = stalled;
    editor.cancel();
    assert_eq!(editor.until(|message| message["id"] == id)["result"]["stopReason"], "cancelled");
    assert_eq!(world.read("b.txt"), None);
    editor.end();
}

#[test]
fn a_bad_message_gets_an_error_and_the_agent_goes_on() {
    let mut world = World::new("jsonl", []);
    world.env.push(("TOLE_MODEL".into(), String::new()));
    let mut editor = Editor::start(&world);
    for (line, code) in [("{", -32700), ("[]", -32600), (&"x".repeat(65 << 20), -32600)] {
        editor.write(line);
        assert_eq!(editor.until(|_| true)["error"]["code"], code);
    }
    editor.write("\r\n{\"method\": \"unheard/of\"}\n{\"id\": 77, \"result\": {}}");
    assert_eq!(editor.call("unheard/of", json!({}))["error"]["code"], -32601);
    assert_eq!(editor.call("session/new", json!({"cwd": "here"}))["error"]["code"], -32602);
    let message = editor.open("session/new")["error"]["message"].to_string();
    assert!(message.contains("tole init"), "{message}");
    editor.session = json!("nowhere");
    assert_eq!(editor.call("session/prompt", words("Hi"))["error"]["code"], -32002);
    assert_eq!(editor.open("session/load")["error"]["code"], -32002);
    editor.end();
}

#[test]
fn attachments_modes_models_and_commands_reach_the_session() {
    let world = World::with_mock("jsonl", Mock::start(|_| Response::text("Seen.").usage(7, 2)));
    world.config("[profiles.big]\nmodel = 'large'");
    world.write(".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nTidy.");
    world.write("linked file.txt", "quince");
    let mut editor = Editor::in_new_session(&world);
    let set = |id, value| json!({"configId": id, "value": value});
    editor.call("session/set_config_option", set("mode", "read-only"));
    let options = editor.call("session/set_config_option", set("model", "big"));
    let current = |index: usize| options["result"]["configOptions"][index]["currentValue"].clone();
    assert_eq!([current(0), current(1)], ["read-only", "big"]);
    let link = format!("file://{}/linked%20file.txt", world.work.display());
    let blocks = json!([
        {"type": "text", "text": "Compare"},
        {"type": "resource_link", "name": "linked", "uri": link},
        {"type": "resource", "resource": {"uri": "file:///unsaved.txt", "text": "medlar"}},
        {"type": "image", "mimeType": "image/png", "data": "cG5n"},
    ]);
    editor.call("session/prompt", json!({"prompt": blocks}));
    let request = world.mock.requests().remove(0);
    assert_eq!(request["model"], "large");
    for part in ["quince", "medlar", "data:image/png;base64,cG5n"] {
        assert!(request.to_string().contains(part), "{part}");
    }
    let secret =
        json!([{"type": "resource", "resource": {"uri": "file:///a/.env", "text": "A=1"}}]);
    assert!(editor.call("session/prompt", json!({"prompt": secret}))["error"].is_object());

    editor.prompt("/status");
    editor.prompt("/new");
    let said = editor.text("agent_message_chunk");
    assert!(
        said.contains("mode       read-only") && said.contains("only in `tole chat`"),
        "{said}"
    );
    let commands = editor.updates("available_commands_update")[0].to_string();
    assert!(commands.contains("\"undo\"") && commands.contains("\"tidy\""), "{commands}");
    assert!(editor.updates("usage_update")[0]["used"].as_u64().unwrap() > 0);
    editor.end();
}

#[test]
fn the_servers_that_a_client_names_are_offered_as_write() {
    if !installed("mcp-server-everything") {
        return;
    }
    let echo = Response::call("all__echo", json!({"message": "hi"}));
    let world = World::new("jsonl", [echo, Response::text("Done.")]);
    let mut editor = Editor::start(&world);
    let server = json!({"name": "all", "command": "mcp-server-everything", "args": [], "env": []});
    let opened = editor.call("session/new", json!({"cwd": world.work, "mcpServers": [server]}));
    editor.session = opened["result"]["sessionId"].clone();
    editor.prompt("Echo");
    let call = world.sql("SELECT risk, output FROM tool_calls");
    assert_eq!(call, json!([{"risk": "write", "output": "Echo: hi"}]));
    editor.end();
}

/// Runs a real client on an agent whose traffic is kept, and checks that traffic.
fn drive(world: &World, program: &str, args: impl FnOnce(&str) -> Vec<String>) -> Ran {
    let folder = world.root().display();
    let script = format!("tee {folder}/$$.in | {} acp | tee {folder}/$$.out\n", binary());
    let agent = world.root().join("agent.sh");
    fs::write(&agent, script).unwrap();
    let mut command = Command::new(program);
    world.enter(&mut command);
    detach(command.args(args(agent.to_str().unwrap())));
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let ran = Ran::of(child.unwrap());
    let read = |path| {
        let text = fs::read_to_string(path).unwrap();
        text.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>()
    };
    let files = fs::read_dir(world.root()).unwrap().map(|file| file.unwrap().path());
    for path in files.filter(|path| path.extension().is_some_and(|ending| ending == "out")) {
        let sent = read(path.with_extension("in"));
        let method = |message: &Value| {
            let request =
                sent.iter().find(|own| own["id"] == message["id"] && own["method"].is_string());
            message.get("method").unwrap_or_else(|| &request.unwrap()["method"]).clone()
        };
        validate(read(path).iter().map(|message| json!([method(message), message])).collect());
    }
    ran
}

#[test]
fn acpx_that_approves_all_leaves_the_file_in_place() {
    if !installed("acpx") {
        return;
    }
    let world = World::new("jsonl", [write_file(), delete_file()]);
    world.write("a.txt", "a");
    let ran = drive(&world, "acpx", |agent| {
        ["--agent", &format!("sh {agent}"), "--approve-all", "exec", "Go"].map(String::from).into()
    });
    assert!(ran.ok().stdout.contains("acp_clients = [\"acpx\"]"));
    assert_eq!([world.read("a.txt").unwrap(), world.read("b.txt").unwrap()], ["a", "plum\n"]);
    assert_eq!(decisions(&world), ["write_file allowed policy acp:acpx"]);
}

#[test]
fn the_python_sdk_takes_a_turn_and_loads_it() {
    if !installed("acp-python") {
        return;
    }
    let world = World::new("sqlite", [delete_file(), Response::text("Gone.")]);
    world.config("acp_clients = ['sdk']");
    world.write("a.txt", "a");
    let ran = drive(&world, "acp-python", |agent| {
        vec![format!("{HELPERS}/sdk_client.py"), "sh".into(), agent.into()]
    });
    let seen = ran.ok().json();
    assert_eq!((&seen["stop"], &seen["titles"]), (&json!("end_turn"), &json!(["Delete it"])));
    let replayed = ["user_message_chunk", "tool_call", "agent_message_chunk"];
    assert_eq!(seen["updates"].as_array().unwrap()[..3], replayed);
    assert_eq!(world.read("a.txt"), None);
    assert_eq!(decisions(&world), ["delete_file allowed user acp:sdk"]);
}
