//! `tole flow emit`, and the command that its workers call. `engines` runs them for real.
#![cfg(all(unix, feature = "jsonl"))]

use std::{io::Write, process::Stdio};

use crate::support::{Ran, World, wait_until};
use serde_json::{Value, json};

const PIPELINE: &str = r#"name: import
description: '"""; raise SystemExit("owned") {0} \'
input: {type: T, required: [seconds]}
nodes: [{id: class, kind: external_call, description: "owned\n$(x)", impl: 'extracted/a.py:act',
         inputs: {seconds: pipeline.input.seconds}}]
edges: []
exit_nodes: [class]
"#;
const ACT: &str = "import time
def act(seconds):
    with open('effects', 'a') as effects:
        effects.write('x')
    time.sleep(seconds)
    return seconds
";

fn world() -> World {
    let world = World::new("jsonl", []);
    world.write("it's \"here\"/pipeline.yaml", PIPELINE);
    world.write("it's \"here\"/extracted/a.py", ACT);
    world
}
const FLOW: &str = "it's \"here\"";

#[test]
fn the_code_is_the_same_for_every_pipeline() {
    let world = world();
    let bridge = include_str!("../../tole-flow/src/emit/bridge.py");
    for (runtime, worker) in [
        ("Temporal", include_str!("../../tole-flow/src/emit/temporal_worker.py")),
        ("dbos", include_str!("../../tole-flow/src/emit/dbos_worker.py")),
    ] {
        world.run(&["flow", "emit", FLOW, "--runtime", runtime, "--out", "deploy/w"]).ok();
        assert_eq!(world.read("deploy/w/worker.py").unwrap(), worker);
        assert_eq!(world.read("deploy/w/bridge.py").unwrap(), bridge);
        let data: Value = serde_json::from_str(&world.read("deploy/w/flow.json").unwrap()).unwrap();
        assert_eq!(
            data,
            json!({"name": "import", "pipeline": format!("../../{FLOW}/pipeline.yaml")})
        );
    }
}

#[test]
fn emitting_again_leaves_an_edited_file_alone_and_says_so() {
    let world = world();
    let emit = ["flow", "emit", FLOW, "--runtime", "dbos", "--json"];
    world.run(&emit).ok();
    let worker = format!("{FLOW}/runtime/dbos/worker.py");
    let original = world.read(&worker);
    world.write(&worker, "# mine\n");
    world.write(&format!("{FLOW}/pipeline.yaml"), PIPELINE.replace("import", "export"));

    let ran =
        world.run(&emit).ok().says("worker.py was edited, and is left alone; tole's version is in");
    let files = ran.json()["files"].as_array().unwrap().clone();
    let changes: Vec<_> = files.iter().map(|file| file["change"].as_str().unwrap()).collect();
    assert_eq!(changes, ["unchanged", "updated", "unchanged", "kept", "created"]);
    assert_eq!(world.read(&worker).unwrap(), "# mine\n");
    assert_eq!(world.read(&format!("{worker}.new")), original);
}

#[test]
fn advance_exits_0_unless_it_is_worth_trying_again() {
    let world = world();
    let advance = |flags: &[&str], order: &str| {
        world.pipe(&[&["flow", "advance", FLOW, "--session", "r"], flags].concat(), order)
    };
    advance(&[], r#"{"order": "resume"}"#).exits(1);
    for hopeless in [r#"{"order": "start", "input": {}}"#, r#"{"order": "start", "input": NaN}"#] {
        assert_eq!(advance(&[], hopeless).ok().json()["outcome"], "failed");
    }
    let start = r#"{"order": "start", "input": {"seconds": 0}}"#;
    assert_eq!(advance(&[], start).ok().json()["stop"]["reason"], "approval");
    let garbled = advance(&[], "[]").ok().json();
    assert!(garbled["outcome"] == "waiting" && garbled["refused"].is_string());
    assert_eq!(world.read("effects"), None);

    std::fs::remove_file(world.work.join(FLOW).join("extracted/a.py")).unwrap();
    world.run(&["flow", "advance", FLOW, "--check"]).exits(2).says("needs extracted/a.py");
    for order in [r#"{"order": "resume"}"#, start] {
        assert_eq!(advance(&["--yes"], order).ok().json()["result"], json!({"class": 0}));
    }
    assert_eq!(world.read("effects").unwrap(), "x");
}

#[test]
fn a_tethered_run_stops_with_its_worker_and_its_call_is_not_repeated() {
    let world = world();
    let start = r#"{"order": "start", "input": {"seconds": 600}}"#;
    let args = ["flow", "advance", FLOW, "--session", "r", "--yes", "--tethered"];
    let mut tole = world.tole(&args).stdin(Stdio::piped()).spawn().unwrap();
    writeln!(tole.stdin.as_mut().unwrap(), "{start}").unwrap();
    wait_until("the call runs", || world.read("effects").is_some_and(|text| text == "x"));
    world.pipe(&args[..6], start).exits(1).says("in use");
    drop(tole.stdin.take());
    Ran::of(tole).exits(130);

    assert_eq!(world.pipe(&args[..6], start).ok().json()["stop"]["reason"], "unknown");
    assert_eq!(world.read("effects").unwrap(), "x");
}
