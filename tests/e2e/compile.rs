//! `tole flow compile`, against a scripted model.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use crate::support::{World, wait_until};
use serde_json::json;
use tole_mock::Response;

const PIPELINE: &str = "name: total
input: {type: Sheet, required: [text]}
nodes: [{id: add, kind: pure_function, description: Add up., impl: 'extracted/sums.py:add',
         inputs: {text: pipeline.input.text}}]
edges: []
exit_nodes: [add]
";
const SUMS: &str =
    "import re\ndef add(text):\n    return sum(map(int, re.findall(r'\\d\\d', text)))\n";
const TESTS: &str = "from extracted.sums import add\ndef test_one():\n    assert add('40') == 40\n";

fn draft(sums: &str, text: serde_json::Value) -> Response {
    let samples = json!([{"input": {"text": text}, "expect": {"add": 42}}]).to_string();
    let files = [
        ("pipeline.yaml", PIPELINE),
        ("extracted/sums.py", sums),
        ("tests/test_sums.py", TESTS),
        ("tests/samples.json", &samples),
    ];
    let files = files.map(|(path, content)| json!({"path": path, "content": content}));
    let steps = json!([{"node": "add", "why": "It is\u{1b}[2J arithmetic."}]);
    Response::text(json!({"steps": steps, "files": files}).to_string()).usage(900, 100)
}

fn with_skill(store: &str, script: impl IntoIterator<Item = Response>) -> World {
    let world = World::new(store, script);
    world.write("total/SKILL.md", "Add up the numbers.");
    world
}

#[test]
fn a_conversation_becomes_a_flow_behind_the_gate() {
    let read = Response::call("read_file", json!({"path": "n.txt"})).usage(2000, 10);
    let script = [
        read,
        Response::text("42").usage(2100, 5),
        draft(SUMS, json!({"$recorded": "/calls/0/result"})),
    ];
    let world = World::new("sqlite", script);
    world.write("n.txt", "20 22\n");
    world.run(&["run", "Add up n.txt", "--session", "march"]).ok();

    let compile = ["flow", "compile", "--from-session", "march", "--session", "c", "--json"];
    let stopped = world.run(&compile).exits(3).says("tole resume c --allow 'try_draft'");
    assert_eq!(stopped.json()["outcome"], "waiting");
    world.run(&compile).exits(2).says("named `c` already");
    let report = world.run(&["resume", "c", "--yes"]).ok().stdout;
    assert!(
        report.contains("none for a run; 4115 in the source session; 1000 to compile"),
        "{report}"
    );
    assert!(report.contains("Model calls  none") && !report.contains('\u{1b}'), "{report}");

    let ran =
        world.run(&["flow", "run", "flows/march", "--input", r#"{"text": "10 11"}"#, "--json"]);
    assert_eq!(ran.ok().json()["result"], json!({"add": 21}));
    let calls = "SELECT group_concat(tool || ' ' || status, ', ') AS calls FROM \
                 (SELECT * FROM tool_calls WHERE risk = 'write' ORDER BY seq)";
    assert_eq!(world.sql(calls)[0]["calls"], "try_draft denied, try_draft ok, save_draft ok");
    world.run(&["verify", "c"]).ok();
    assert_eq!(world.mock.rejections(), [""; 0]);
}

#[test]
fn kills_cost_no_reply_that_had_arrived() {
    let held = format!(
        "import os\nwhile not os.path.exists('go'): __import__('time').sleep(0.01)\n{SUMS}"
    );
    let wrong = draft("def add(text):\n    return 40\n", json!("20 22"));
    let world = with_skill("jsonl", [wrong, Response::stall(), draft(&held, json!("20 22"))]);
    let kill_when = |args: &[&str], due: &dyn Fn() -> bool| {
        let mut victim = world.tole(args).spawn().unwrap();
        wait_until("it is time for the kill", due);
        victim.kill().unwrap();
        victim.wait().unwrap();
        assert_eq!(world.run(&["sessions", "--json"]).ok().json()[0]["state"], "interrupted");
    };
    // While the model repairs, and then while the repaired code runs.
    kill_when(&["flow", "compile", "total", "-s", "c", "--yes"], &|| {
        world.mock.requests().len() == 2
    });
    let starts =
        || world.entries("c").iter().filter(|entry| entry["kind"] == "tool_started").count();
    kill_when(&["resume", "c", "--yes"], &|| starts() == 2);
    world.write("go", "");
    world.write("total/SKILL.md", "Something else by now.");

    let done = world.run(&["resume", "c", "--yes", "--json"]).ok().says("was interrupted").json();
    assert_eq!((&done["outcome"], &done["repairs"]), (&json!("done"), &json!(1)));
    let requests = world.mock.requests();
    assert_eq!((requests.len(), &requests[1], starts()), (3, &requests[2], 4));
    assert_eq!(world.read("flows/total/extracted/sums.py"), Some(held));
    world.run(&["verify", "c"]).ok();
}

#[test]
fn a_draft_that_still_fails_exits_1_and_an_edit_is_left_alone() {
    let wrong = || draft("def add(text):\n    return 40\n", json!("20 22"));
    let world = with_skill("jsonl", [wrong(), wrong(), wrong()]);
    let compile = ["flow", "compile", "total", "--repairs", "1", "--yes", "--json"];
    let failed = world.run(&compile).exits(1).says("not finished: it has 1 problem").json();
    assert_eq!(failed["outcome"], "failed");
    assert_eq!(failed["problems"], json!(["sample 1: `add` gave 40, where the sample expects 42"]));
    assert_eq!(world.run(&["sessions", "--json"]).ok().json()[0]["state"], "failed");

    world.write("flows/total/extracted/sums.py", SUMS);
    world.run(&compile).ok().says("sums.py was edited, and is left alone");
    assert_eq!(world.read("flows/total/extracted/sums.py").unwrap(), SUMS);
}

#[test]
fn wrong_usage_leaves_no_session_and_asks_no_model() {
    let mut world = with_skill("jsonl", []);
    world.run(&["flow", "compile", "."]).exits(2).says("neither a SKILL.md");
    world
        .run(&["flow", "compile", "total", "--out", "total/SKILL.md"])
        .exits(2)
        .says("not a folder");
    world.run(&["flow", "compile", "--from-session", "nope"]).exits(1).says("tole sessions");
    world.env.push(("TOLE_PYTHON".into(), "no-such-python".into()));
    world.run(&["flow", "compile", "total"]).exits(2).says("install Python 3");
    assert_eq!(
        (world.run(&["sessions", "--json"]).ok().json(), world.mock.requests().len()),
        (json!([]), 0)
    );
}
