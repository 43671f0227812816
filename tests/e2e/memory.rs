//! Memory, recall and attached documents, as a person uses them.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::fs;

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use crate::support::{Ran, STORES, World};

fn facts(world: &World) -> Vec<String> {
    let listed = world.run(&["memory", "--json"]).ok().json();
    listed.as_array().unwrap().iter().map(|fact| fact["text"].as_str().unwrap().into()).collect()
}

fn last_request(world: &World) -> Value {
    world.mock.requests().pop().unwrap()
}

fn put_memory(world: &World, text: &str) {
    fs::create_dir_all(&world.home).unwrap();
    fs::write(world.home.join("memory.md"), text).unwrap();
}

#[test]
fn a_corrected_fact_is_the_only_one_next_day_and_leads_to_its_conversation() {
    for store in STORES {
        let correct = Response::call("forget", json!({"text": "Elm"}))
            .and_call("remember", json!({"text": "Lives on Oak Road"}));
        let world = World::new(store, [correct, Response::text("Done."), Response::text("Oak.")]);
        put_memory(&world, "- Lives on Elm Street\n");
        world.run(&["run", "-s", "move", "--yes", "I moved"]).ok();
        world.run(&["run", "Where do I live?"]).ok();
        let sent = last_request(&world).to_string();
        assert!(sent.contains("Oak Road") && !sent.contains("Elm"), "{sent}");

        let source = world.run(&["memory", "--json"]).json()[0]["session"].take();
        assert!(world.run(&["log", source.as_str().unwrap()]).ok().stdout.contains("I moved"));
        assert!(world.run(&["diff", "move"]).ok().stdout.contains("-- Lives on Elm Street"));
        world.run(&["undo", "move", "--yes"]).ok();
        assert_eq!(facts(&world), ["Lives on Elm Street"]);
    }
}

#[test]
fn the_persons_own_changes_are_recorded_and_undone() {
    for store in STORES {
        let mut world = World::new(store, []);
        put_memory(&world, "- tea\n- Elm Street\n");
        world.run(&["memory", "forget", "oak"]).exits(1).says("no remembered fact");
        assert_eq!(
            world.run(&["memory", "forget", "elm", "street"]).ok().stdout,
            "Forgot: Elm Street\n"
        );
        // Another session notes a fact while the editor is open.
        let editor = "echo '- cats' >> \"$TOLE_HOME/memory.md\"; echo '- coffee' >";
        world.env.push(("EDITOR".into(), editor.into()));
        world.run(&["memory", "edit"]).ok();
        assert_eq!(facts(&world), ["coffee", "cats"]);
        assert_eq!(
            world.sql("SELECT tool FROM tool_calls WHERE status = 'ok' ORDER BY seq"),
            json!([{"tool": "forget"}, {"tool": "edit_memory"}])
        );
        world.run(&["memory", "undo"]).ok();
        world.run(&["memory", "undo"]).ok();
        assert_eq!(facts(&world), ["tea", "Elm Street", "cats"]);
        world.run(&["verify"]).ok();
    }
}

#[test]
fn forgetting_in_a_chat_tells_the_model_and_keeps_the_prefix() {
    let world = World::new("jsonl", ["One.", "Two."].map(Response::text));
    put_memory(&world, "- Elm Street\n");
    world.pipe(&["chat"], "Hi\n/memory forget Elm\nAgain\n").ok().says("Forgot: Elm Street");
    let requests = world.mock.requests();
    assert_eq!(requests[0]["messages"][0], requests[1]["messages"][0]);
    assert!(requests[1].to_string().contains("No longer true: Elm Street"));
}

#[test]
fn chats_that_remember_at_once_lose_no_fact() {
    let mock =
        Mock::start(|request| match request["messages"].as_array().unwrap().last().unwrap() {
            last if last["role"] == "tool" => Response::text("Done."),
            last => {
                let text = last["content"].as_str().unwrap().lines().last().unwrap();
                Response::call("remember", json!({"text": text}))
            }
        });
    let world = World::with_mock("jsonl", mock);
    let wanted: Vec<_> = (0..8).map(|n| format!("fact {n}")).collect();
    let runs: Vec<_> =
        wanted.iter().map(|fact| world.tole(&["run", "-y", fact]).spawn().unwrap()).collect();
    runs.into_iter().for_each(|run| drop(Ran::of(run).ok()));
    let mut found = facts(&world);
    found.sort();
    assert_eq!(found, wanted);
}

#[test]
fn a_fact_that_the_prompt_has_no_room_for_is_found_by_search() {
    let search = Response::call("search_history", json!({"query": "locker codes"}));
    let world = World::new("jsonl", [search, Response::text("Done.")]);
    let filler = String::from_iter((0..10_000).map(|n| format!("- Fact {n}\n")));
    put_memory(&world, &format!("- The locker's code is 4711\n{filler}"));
    world.run(&["run", "Go"]).ok();
    assert!(!world.mock.requests()[0].to_string().contains("code is 4711"));
    assert_eq!(
        last_request(&world)["messages"][3]["content"],
        "[memory] - The locker's code is 4711"
    );
}

#[test]
fn a_document_is_attached_as_text_or_refused_with_its_cause() {
    let mut world = World::new("jsonl", [Response::text("0.3")]);
    world.write("bank.xlsx", include_bytes!("../../tole-tools/tests/fixtures/bank.xlsx"));
    world.write("lease.pdf", include_bytes!("../../tole-tools/tests/fixtures/lease.pdf"));
    world.write("old.csv", b"caf\xe9");
    world.run(&["run", "Total @bank.xlsx"]).ok();
    assert!(last_request(&world).to_string().contains("[Sheet 1: November]"));
    world.run(&["run", "Read @old.csv"]).exits(2).says("legacy encoding");
    world.env.push(("PATH".into(), "/nonexistent".into()));
    world.run(&["run", "--file", "lease.pdf", "Read"]).exits(2).says("install poppler-utils");
}

#[test]
fn a_personal_skill_runs_its_script_and_reads_its_files() {
    for folder in [".claude/skills", ".agents/skills", "home/skills"] {
        let mock = Mock::start(|request| {
            let messages = request["messages"].as_array().unwrap();
            let skill = messages[1]["content"].as_str().unwrap();
            let folder = skill.split_once("DIR=").unwrap().1.lines().next().unwrap();
            match messages.len() {
                2 => Response::call("read_file", json!({"path": format!("{folder}/notes.md")}))
                    .and_call(
                        "run_command",
                        json!({"command": format!("sh {folder}/scripts/go.sh")}),
                    )
                    .and_call("read_file", json!({"path": format!("{folder}/.env")})),
                _ => Response::text("Done."),
            }
        });
        let world = World::with_mock("jsonl", mock);
        let skill = "---\ndescription: Use when: asked\n---\nGreet $ARGUMENTS[1].\nDIR=${CLAUDE_SKILL_DIR}\n";
        for (name, text) in [
            ("SKILL.md", skill),
            ("notes.md", "n"),
            ("scripts/go.sh", "echo hi > out"),
            (".env", ""),
        ] {
            world.write(&format!("../{folder}/greet/{name}"), text);
        }
        world.pipe(&["chat", "--yes"], "/greet dear Ada\n").exits(3);
        assert!(last_request(&world).to_string().contains("Greet Ada."));
        let calls = world.sql("SELECT status FROM tool_calls ORDER BY seq");
        assert_eq!(
            calls,
            json!([{"status": "ok"}, {"status": "ok"}, {"status": "denied"}]),
            "{folder}"
        );
        assert_eq!(world.read("out").as_deref(), Some("hi\n"));
    }
}
