//! Files, undo, memory, skills and MCP, through the binary.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{fs, process::Command};

use crate::support::{KEY, STORES, World, installed};
use serde_json::{Value, json};
use tole_mock::Response;

fn write(path: &str, content: &str) -> Response {
    Response::call("write_file", json!({"path": path, "content": content}))
}

fn done() -> Response {
    Response::text("Done.")
}

fn last_request(world: &World) -> Value {
    world.mock.requests().pop().unwrap()
}

fn system_prompt(world: &World) -> String {
    last_request(world)["messages"][0]["content"].as_str().unwrap().to_owned()
}

#[test]
fn undo_goes_back_turn_by_turn_and_tells_the_model() {
    for store in STORES {
        let script = [
            write("a", "1"),
            done(),
            write("a", "2"),
            write("b", "2"),
            write("c", "2"),
            done(),
            done(),
        ];
        let world = World::new(store, script);
        world.write("a", "0");
        for _ in 0..2 {
            world.run(&["run", "Write", "--session", "s", "--yes"]).ok();
        }
        world.write("c", "mine");

        world.run(&["undo", "s"]).exits(3).says("restore  a").says("add --yes");
        assert_eq!(world.read("a").unwrap(), "2");
        let undone = world.run(&["undo", "s", "--yes"]).ok().says("c was left alone");
        assert_eq!(undone.stdout, "Restored a\nRemoved b\n");
        assert_eq!(
            ["a", "b", "c"].map(|name| world.read(name)),
            [Some("1".into()), None, Some("mine".into())]
        );

        world.run(&["undo", "s", "--yes"]).ok();
        assert_eq!(world.read("a").unwrap(), "0");
        world.run(&["undo", "s", "--yes"]).ok().says("There is no change to undo");
        world.run(&["run", "Well?", "--session", "s"]).ok();
        assert!(last_request(&world).to_string().contains("The user undid your changes to a, b"));
    }
}

/// Kills the process when the copy for undo is in place, and the new bytes are written aside.
#[test]
fn a_kill_in_the_middle_of_a_write_leaves_the_old_file_and_no_litter() {
    if !installed("strace") {
        return;
    }
    let world = World::new("sqlite", [done(), write("a", "new"), done()]);
    world.write("a", "old");
    world.run(&["run", "Hello", "--session", "s"]).ok();
    let mut traced = Command::new("strace");
    world.enter(&mut traced);
    traced.args(["-e", "trace=/^rename", "-e", "inject=/^rename:error=EIO:signal=KILL:when=2"]);
    traced.args([crate::support::binary(), "run", "Write", "--session", "s", "--yes"]);
    assert!(!traced.output().unwrap().status.success());
    assert_eq!(fs::read_dir(&world.work).unwrap().count(), 2);

    world.run(&["resume", "s"]).ok();
    assert!(last_request(&world).to_string().contains("It is safe to make it again"));
    assert_eq!(world.read("a").unwrap(), "old");
    assert_eq!(fs::read_dir(&world.work).unwrap().count(), 1);
}

#[test]
fn neither_a_secret_file_nor_the_key_reaches_the_record_or_the_model() {
    for store in STORES {
        let reply = Response::call("read_file", json!({"path": ".env"}))
            .and_call("search_files", json!({"pattern": "="}))
            .and_call("write_file", json!({"path": ".env", "content": ""}))
            .and_call("read_file", json!({"path": "notes.txt"}));
        let world = World::new(store, [reply, done()]);
        world.write(".env", "PASSWORD=hunter2");
        world.write("notes.txt", format!("key={KEY}"));
        world.run(&["run", "Look", "--yes"]).exits(3);

        let sent = last_request(&world).to_string();
        assert!(sent.contains("key=[redacted]"));
        for secret in ["hunter2", KEY] {
            assert!(!sent.contains(secret) && world.files_holding(secret).is_empty(), "{secret}");
        }
    }
}

#[test]
fn a_fact_from_one_session_is_known_in_the_next() {
    let remember = Response::call("remember", json!({"text": "The cat is called Plum."}));
    let world = World::new("jsonl", [remember, done(), done()]);
    world.run(&["run", "Remember", "--allow", "remember"]).ok();
    assert!(!system_prompt(&world).contains("Plum"));
    world.run(&["run", "Who?"]).ok();
    assert!(system_prompt(&world).contains("- The cat is called Plum."));
}

#[test]
fn instructions_and_a_named_skill_reach_the_model() {
    let world = World::new("jsonl", [done()]);
    world.write("AGENTS.md", "\u{feff}Use tabs.\r\nAlways.\r\n");
    world.write(".agents/skills/broken/SKILL.md", "No front matter");
    world.run(&["run", "7", "--skill", "fix-gh-isue"]).exits(2).says("fix-gh-issue");
    let args = ["run", "7", "--skill", "fix-gh-issue", "--system", "Be kind."];
    world.run(&args).ok().says("broken/SKILL.md is left out");

    let prompt = system_prompt(&world);
    assert!(prompt.contains("\nUse tabs.\nAlways.\n") && prompt.ends_with("Be kind."), "{prompt}");
    assert!(prompt.contains("Never force a push."));
}

#[test]
fn the_default_prompt_and_tools_are_under_six_thousand_bytes_as_sent() {
    let world = World::new("jsonl", [done()]);
    world.run(&["run", "Hi"]).ok();
    let request = last_request(&world);
    let bytes = request["messages"][0].to_string().len() + request["tools"].to_string().len();
    assert!(bytes < 6000, "{bytes} bytes");
}

#[test]
fn an_mcp_server_from_the_settings_is_offered_and_gated() {
    if !installed("mcp-server-everything") {
        return;
    }
    let reply = Response::call("demo__echo", json!({"message": "hi"}))
        .and_call("demo__get-env", json!({}))
        .and_call("demo__get-sum", json!({"a": 1, "b": 2}));
    let world = World::new("jsonl", [reply, done()]);
    world.config(
        "[mcp.demo]\ncommand = 'mcp-server-everything'\nargs = ['stdio']\nenv = { COLOUR = 'plum' }\n\
         tools = { echo = 'read_only' }\n",
    );
    let ran = world.run(&["run", "Go", "--json", "--allow", "demo__get-env"]).exits(3).json();

    let calls = &ran["tool_calls"];
    assert_eq!([0, 1, 2].map(|n| &calls[n]["status"]), ["ok", "ok", "denied"]);
    let sent = last_request(&world).to_string();
    assert!(sent.contains("Echo: hi") && sent.contains("plum") && !sent.contains("TOLE_API_KEY"));
}
