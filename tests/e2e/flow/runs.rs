use std::fs;

use serde_json::{Value, json};
use tole_mock::Response;

use super::{APPROVED, OUTBOX, copy_examples, write_flow};
use crate::{
    pty::Pty,
    support::{STORES, World, installed, wait_until},
};

const REMIND: [&str; 7] =
    ["flow", "run", "reminders", "--input", "@reminders/input.json", "--session", "march"];
const POST: &str = "name: post
input: {type: Nothing}
nodes:
  - {id: send, kind: external_call, description: Send., impl: 'extracted/post.py:send', retry: {max: 3}}
  - {id: ok, kind: hitl_gate, description: Arrived?, signal: arrived}
edges: [{from: send, to: ok}]
exit_nodes: [send]
";
const SEND: &str = "import time
def send():
    with open('effects', 'a') as effects:
        effects.write('sent\\n')
    time.sleep(600)
";

fn states(status: &Value) -> Vec<&str> {
    status["nodes"].as_array().unwrap().iter().map(|node| node["state"].as_str().unwrap()).collect()
}

#[test]
fn a_parked_run_outlives_its_file_and_is_a_session_like_any_other() {
    for store in STORES.into_iter().filter(|_| installed("python3")) {
        let world = World::new(store, []);
        copy_examples(&world);
        world.run(&REMIND).exits(4).says("tole flow signal march reviewed");
        fs::remove_dir_all(world.work.join("reminders")).unwrap();
        assert_eq!(world.run(&["sessions", "--json"]).ok().json()[0]["state"], "waiting");
        let status = world.run(&["flow", "status", "march", "--json"]).ok().json();
        assert_eq!(states(&status), ["done", "done", "waiting", "pending"]);

        // The signal opens the gate, and approves no call.
        world.run(&["flow", "signal", "march", "reviewed", "--payload", APPROVED]).exits(3);
        assert_eq!(world.read(OUTBOX), None);
        let done =
            world.run(&["resume", "march", "--allow", "external_call:reminders.*", "--json"]);
        assert_eq!(done.ok().json()["outcome"], "done");
        let outbox = world.read(OUTBOX).unwrap();
        assert_eq!(outbox.matches("Bakery").count(), 1, "{outbox}");
        assert_eq!(outbox.matches("Garage").count(), 1, "{outbox}");

        let calls = world.sql("SELECT risk, decided_by, status FROM tool_calls ORDER BY seq");
        let call = |by, status| json!({"risk": "write", "decided_by": by, "status": status});
        assert_eq!(
            calls,
            json!([call("policy", "denied"), call("rule", "ok"), call("rule", "ok")])
        );
        world.run(&["verify", "march"]).ok();
        assert!(world.run(&["log", "march"]).ok().stdout.contains("reviewed"));
        assert!(world.run(&["export", "march", "--format", "md"]).ok().stdout.contains("Garage"));
    }
}

#[test]
fn a_call_that_was_killed_in_flight_waits_for_a_person() {
    for store in STORES.into_iter().filter(|_| installed("python3")) {
        let world = World::new(store, []);
        world.write("pipeline.yaml", POST);
        world.write("extracted/post.py", SEND);
        let mut running = world.tole(&["flow", "run", ".", "-s", "p", "--yes"]).spawn().unwrap();
        wait_until("the call runs", || world.read("effects").is_some_and(|e| e == "sent\n"));
        world.run(&["flow", "signal", "p", "arrived"]).exits(1).says("try again");
        running.kill().unwrap();
        running.wait().unwrap();

        for _ in 0..2 {
            let stopped = world.run(&["resume", "p", "--yes", "--json"]).exits(3).json();
            assert_eq!(stopped["stop"]["reason"], "unknown");
        }
        world.run(&["flow", "settle", "p", "--result", "7"]).exits(4);
        let done = world.run(&["flow", "signal", "p", "arrived", "--json"]).ok().json();
        assert_eq!(done["result"], json!({"send": 7}));
        assert_eq!(world.read("effects").unwrap(), "sent\n");
        assert_eq!(world.sql("SELECT status FROM tool_calls"), json!([{"status": "unknown"}]));
    }
}

#[test]
fn a_kill_in_a_loop_costs_neither_a_judge_nor_a_turn() {
    if !installed("python3") {
        return;
    }
    let judged = Response::text(r#"{"section": "Added"}"#).usage(10, 1);
    let world = World::new(
        "jsonl",
        [
            judged,
            Response::call("fits", json!({"payload": {"sentence": "New."}})).usage(20, 2),
            Response::stall(),
            Response::call("submit_result", json!({"result": "New."})).usage(30, 3),
            Response::text("Done.").usage(40, 4),
        ],
    );
    copy_examples(&world);
    let input = r#"{"version": "2", "commits": ["Add CSV"]}"#;
    let args = ["flow", "run", "release-notes", "--input", input, "--session", "r"];
    let mut running = world.tole(&args).spawn().unwrap();
    world.mock.wait_for_requests(3);
    running.kill().unwrap();
    running.wait().unwrap();

    world.run(&["resume", "r", "--yes"]).ok();
    let requests = world.mock.requests();
    assert_eq!((requests.len(), &requests[3]), (5, &requests[2]));
    assert!(world.read("notes-2.md").unwrap().contains("New."));
    assert_eq!(world.sql("SELECT sum(input_tokens) AS n FROM usage"), json!([{"n": 100}]));
}

#[test]
fn at_a_terminal_the_gate_and_each_call_ask() {
    if !installed("python3") {
        return;
    }
    let world = World::new("sqlite", []);
    copy_examples(&world);
    let mut run = Pty::start(&world, &REMIND, |_| {});
    run.shows("approved [y/n]").keys("y\r").shows("Allow? [y/n").keys("y\r");
    run.wait("a second question", |text| text.matches("Allow? [y/n").count() == 2).keys("y\r");
    run.exits(0);
    let by = world.sql("SELECT decided_by, count(*) AS n FROM tool_calls GROUP BY 1");
    assert_eq!(by, json!([{"decided_by": "user", "n": 2}]));
}

#[test]
fn at_a_terminal_a_no_that_nothing_reads_leaves_the_run_waiting() {
    let world = World::new("jsonl", []);
    write_flow(&world, &["first hitl_gate signal: s", "second hitl_gate signal: t"], "");
    let mut run = Pty::start(&world, &["flow", "run", ".", "-s", "r"], |_| {});
    run.shows("Approve? [y/n").keys("n\r").shows("a no leaves the run waiting").exits(4);
    let status = world.run(&["flow", "status", "r", "--json"]).ok().json();
    assert_eq!(states(&status), ["waiting", "pending"]);
}

#[test]
fn check_prints_waves_a_graph_or_each_mistake_with_its_line() {
    let world = World::new("jsonl", []);
    world.write("pipeline.yaml", POST);
    let unfinished = world.run(&["flow", "check", "pipeline.yaml"]).ok().says("extracted/post.py");
    assert!(unfinished.stdout.starts_with("post is well-formed, but cannot run yet.\nwave 1"));
    world.write("extracted/post.py", SEND);
    let sound = world.run(&["flow", "check", "pipeline.yaml"]).ok();
    assert_eq!(
        sound.stdout,
        "post is sound.\nwave 1: send\nwave 2: ok\n\nexternal_call  send\nhitl_gate      ok\n\
         roteness       100% of the nodes need no model\n"
    );
    let graph = world.run(&["flow", "check", ".", "--graph"]).ok().stdout;
    assert!(graph.starts_with("flowchart") && graph.contains("-->"), "{graph}");
    world.write("pipeline.yaml", POST.replace("to: ok", "to: oj"));
    world.run(&["flow", "check", "pipeline.yaml"]).exits(2).says("pipeline.yaml:6: error:");
}
