//! A session stays with its model's server.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use serde_json::json;
use tole_mock::{Mock, Response};

use crate::{
    pty::Pty,
    support::{STORES, World},
};

/// No name under `.invalid` exists. The tests stop before a request to it, or send that to the mock
/// as its proxy.
const HOSTED: &str = "http://hosted.invalid/v1";

fn answering(text: &'static str) -> Mock {
    Mock::start(move |_| Response::text(text))
}

fn world_with_local_profile(store: &str) -> (World, Mock) {
    let world = World::with_mock(store, answering("default"));
    let local = answering("local");
    let profile = |name, url| format!("[profiles.{name}]\nbase_url = '{url}'\nmodel = '{name}'\n");
    world.config(profile("local", local.url()) + &profile("usual", world.mock.url()));
    (world, local)
}

#[test]
fn a_session_keeps_its_profile_until_a_flag_or_a_command_says_otherwise() {
    for store in STORES {
        let (world, _local) = world_with_local_profile(store);
        let answer = |args: &[&str]| world.run(&[&["run", "Hi"], args].concat()).ok().stdout;
        assert_eq!(answer(&["-s", "s", "--profile", "local"]), "local\n");
        assert_eq!(answer(&["-s", "s"]), "local\n");
        assert_eq!(answer(&["-s", "s", "--model", "other"]), "local\n");
        world.run(&["fork", "s", "--name", "copy"]).ok();
        assert_eq!(answer(&["-s", "copy"]), "local\n");
        let chat = world.pipe(&["chat"], "Hi\n/sessions s\nHi\n/new\nHi\n").ok();
        assert_eq!(chat.stdout, "default\nlocal\ndefault\n");
        let chat = world.pipe(&["chat", "--profile", "usual"], "/sessions s\nHi\n").ok();
        assert_eq!(chat.stdout, "local\n");

        world.run(&["run", "Hi", "-s", "s", "--profile", "usual"]).ok().says("and now goes to");
        assert_eq!(answer(&["-s", "s"]), "default\n");
        world.pipe(&["chat", "-s", "s"], "/model local\nHi\n").ok();
        assert_eq!(answer(&["-s", "s"]), "local\n");
    }
}

#[test]
fn a_run_of_a_flow_keeps_its_profile_too() {
    let (world, _local) = world_with_local_profile("jsonl");
    let pipeline = "name: p
input: {type: T}
nodes:
  - {id: ok, kind: hitl_gate, description: Go on?, signal: signed}
  - {id: think, kind: agent_loop, description: Think., tools: [read_file]}
edges: [{from: ok, to: think}]
exit_nodes: [think]";
    world.write("pipeline.yaml", pipeline);
    world.run(&["flow", "run", ".", "-s", "r", "--profile", "local"]).exits(4);
    let done = world.run(&["flow", "signal", "r", "signed"]).ok().json();
    assert_eq!(done, json!({"think": {"result": "local"}}));
}

#[test]
fn a_conversation_does_not_leave_this_machine_unasked() {
    let mut world = World::with_mock("jsonl", answering("local"));
    world.run(&["run", "Private", "-s", "s"]).ok();
    let proxy = world.mock.url().trim_end_matches("/v1").to_owned();
    world.env = vec![("TOLE_BASE_URL".into(), HOSTED.into()), ("HTTP_PROXY".into(), proxy)];

    let refused = world.run(&["run", "More", "-s", "s", "--yes"]).exits(3);
    refused.says("would now go to hosted.invalid; nothing was sent");
    for line in ["/retry\n", "/summarize\n"] {
        world.pipe(&["chat", "-s", "s"], line).exits(3);
    }
    let mut chat = Pty::chat(&world, &["-s", "s"]);
    chat.keys("More\r").shows("Send it to hosted.invalid?").enter("n", "nothing was sent").leave();
    assert_eq!(world.mock.connections(), 1);
    assert_eq!(world.sql("SELECT count(*) AS n FROM messages"), json!([{"n": 2}]));
}

#[test]
fn every_credential_in_the_settings_is_a_secret() {
    let secrets = ["mcp-token-51f0c2", "header-key-77ab01", "idle-key-90cd34"];
    let read = Response::call("read_file", json!({"path": "log.txt"}));
    let mut world = World::new("jsonl", [read, Response::text("Done.")]);
    world.env.push(("BANK".into(), secrets[0].into()));
    world.config(format!(
        "tools = ['read_file']\n[mcp.bank]\ncommand = 'true'\ntoken_env = 'BANK'\n\
         [profiles.a]\nheaders = {{ x-api-key = '{}' }}\napi_key = '{}'\n",
        secrets[1], secrets[2]
    ));
    world.write("log.txt", secrets.join("\n"));
    world.run(&["run", "Read"]).ok();
    let sent = world.mock.requests().pop().unwrap().to_string();
    assert_eq!(sent.matches("[redacted]").count(), 3, "{sent}");
    assert!(world.files_holding(secrets[0]).is_empty());
}
