//! What keeps a run from repeating an effect, starting in vain, or storing too much.

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use super::{APPROVED, outside, write_flow};
use crate::support::{KEY, Ran, STORES, World, binary, installed};

const PAY: &str = "pay external_call impl: 'extracted/m.py:pay'";
const PYTHON: &str = "def pay():
    with open('paid', 'a') as paid:
        paid.write('x')
    return 'paid'
";

#[test]
fn answering_a_message_anew_does_not_make_a_run_pay_again() {
    for store in STORES.into_iter().filter(|_| installed("python3")) {
        let world = World::with_mock(store, Mock::start(|_| Response::text("A payment.")));
        write_flow(&world, &[PAY], PYTHON);
        world.run(&["flow", "run", ".", "-s", "r"]).exits(3);
        world.run(&["run", "-s", "r", "what is this?"]).ok();
        world.run(&["resume", "r", "--yes"]).ok();
        world.pipe(&["chat", "-s", "r"], "/retry\n").ok();
        let again = world.run(&["resume", "r", "--yes", "--json"]).ok().json();
        assert_eq!(again["result"], json!({"pay": "paid"}));
        assert_eq!(world.read("paid").unwrap(), "x");
    }
}

#[test]
fn a_command_typed_in_the_session_is_no_step_of_the_run() {
    if !installed("python3") {
        return;
    }
    for node in ["chat hitl_gate signal: ok", "chat external_call impl: 'extracted/m.py:pay'"] {
        let world = World::new("jsonl", []);
        write_flow(&world, &[node], PYTHON);
        let stopped = world.run(&["flow", "run", ".", "-s", "r"]).code.unwrap();
        world.pipe(&["chat", "-s", "r"], "!echo hi\n").ok();
        world.run(&["resume", "r"]).exits(stopped);
        let status = world.run(&["flow", "status", "r", "--json"]).ok().json();
        assert_eq!(status["nodes"][0]["state"], "waiting");
        if stopped == 4 {
            let done = world.run(&["flow", "signal", "r", "ok", "-p", APPROVED, "--json"]).ok();
            assert_eq!(done.json()["result"], json!({"chat": {"approved": true}}));
        }
    }
}

#[test]
fn two_runs_of_one_name_pay_once_whatever_their_stores() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    write_flow(&world, &[PAY], PYTHON);
    for round in 1..=4 {
        let name = format!("order-{round}");
        let start = |store| {
            let args = ["flow", "run", ".", "-s", &name, "--store", store, "--yes", "--json"];
            world.tole(&args).spawn().unwrap()
        };
        for ran in STORES.map(start).map(Ran::of) {
            assert!(ran.code == Some(0) || ran.json()["busy"] == true, "{ran:?}");
        }
        assert_eq!(world.read("paid").unwrap(), "x".repeat(round));
    }
}

#[test]
fn check_refuses_a_mandatory_node_that_can_be_skipped() {
    let world = World::new("jsonl", []);
    let gate = "ok hitl_gate signal: s";
    let guarded = "b hitl_gate signal: t, when: ok.output";
    write_flow(&world, &[gate, &format!("{guarded}, mandatory: true")], "");
    world.run(&["flow", "check", "."]).exits(2).says("the `when` of `b` can skip it");
    write_flow(&world, &[gate, guarded, "c hitl_gate signal: u, mandatory: true"], "");
    world.run(&["flow", "check", "."]).exits(2).says("`c` is `mandatory`");
}

#[test]
fn a_run_that_could_never_finish_does_not_start() {
    if !installed("python3") {
        return;
    }
    let python = format!("{PYTHON}def todo():\n    raise NotImplementedError\n");
    for (node, words) in [
        ("b pure_function impl: 'extracted/m.py:todo'", "is a stub"),
        ("b pure_function impl: 'extracted/m.py:absent'", "does not define `absent`"),
        ("b external_call impl: 'extracted/m.py:pay', constants: {n: 1}", "does not take"),
        ("b external_call mcp: {server: bank, tool: pay}", "`bank`, which is not set up"),
        ("b agent_loop tools: [t], tool_servers: {t: bank}", "`bank`, which is not set up"),
    ] {
        let world = World::new("jsonl", []);
        write_flow(&world, &[PAY, node], &python);
        world.run(&["flow", "check", "."]).ok().says("warning").says(words);
        world.run(&["flow", "run", ".", "--yes"]).exits(2).says(words);
        assert_eq!(world.read("paid"), None);
        assert_eq!(world.run(&["sessions", "--json"]).ok().json(), json!([]));
    }
    let world = World::new("jsonl", []);
    write_flow(&world, &[PAY, "b agent_loop tools: [raed_file]"], PYTHON);
    world.run(&["flow", "run", ".", "--yes"]).exits(2).says("needs the tool `raed_file`");
    write_flow(&world, &[PAY, "b pure_function impl: 'extracted/m.py:todo'"], &python);
    world.run(&["flow", "run", ".", "--yes", "--allow-stubs"]).exits(1).says("NotImplemented");
    assert_eq!(world.read("paid").unwrap(), "x");
}

#[test]
fn only_the_code_that_a_pipeline_names_can_run() {
    let world = World::new("jsonl", []);
    world.write("extracted/v2/m.py", PYTHON);
    world.write("m.py", PYTHON);
    for path in ["extracted/v2/m.py", "old/extracted/m.py", "m.py"] {
        write_flow(&world, &[&format!("pay external_call impl: '{path}:pay'")], PYTHON);
        world.run(&["flow", "run", ".", "--yes"]).exits(2).says(&format!("{path} would not run"));
    }

    write_flow(&world, &[PAY], PYTHON);
    world.write("extracted/old.py", "");
    world.run(&["flow", "save", "."]).ok();
    std::fs::remove_file(world.work.join("extracted/old.py")).unwrap();
    world.run(&["flow", "save", ".", "--force"]).ok();
    let saved = world.home.join("flows/p/extracted");
    assert!(saved.join("m.py").exists() && !saved.join("old.py").exists());
}

#[test]
fn a_look_at_a_run_under_a_fast_clock_does_it_no_harm() {
    if !installed("faketime") {
        return;
    }
    let world = World::new("jsonl", []);
    write_flow(&world, &["ok hitl_gate signal: s"], "");
    world.run(&["flow", "run", ".", "-s", "r"]).exits(4);
    let late =
        outside(&world, "faketime", &["-f", "+30d", binary(), "flow", "status", "r", "--json"]);
    assert_eq!(late.ok().json()["stop"]["reason"], "abandoned");
    world.run(&["flow", "signal", "r", "s", "-p", APPROVED]).ok();
}

#[test]
fn a_key_is_refused_on_the_way_in_and_an_output_is_the_same_straight_or_resumed() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    let nodes = [
        "read pure_function impl: 'extracted/m.py:read'",
        "now pure_function impl: 'extracted/m.py:size', inputs: {text: read.output}",
        "ok hitl_gate signal: s",
        "later pure_function impl: 'extracted/m.py:size', inputs: {text: read.output}",
    ];
    // The key straddles the place at which an entry's short text ends.
    let python = "def read(): return 'x' * 172 + open('key.txt').read()
def size(text): return len(text)
";
    world.write("key.txt", KEY);
    write_flow(&world, &nodes, &format!("{python}KEY = '{KEY}'\n"));
    world.run(&["flow", "run", "."]).exits(2).says("extracted/m.py holds one of your keys");
    write_flow(&world, &nodes, python);
    let keyed = json!({"key": KEY}).to_string();
    world
        .run(&["flow", "run", ".", "-i", &keyed])
        .exits(2)
        .says("the input holds one of your keys");

    world.run(&["flow", "run", ".", "-s", "r"]).exits(4).says("`read` holds one of your keys");
    world.run(&["flow", "signal", "r", "s", "-p", &keyed]).exits(2).says("the payload holds");
    let result = world.run(&["flow", "signal", "r", "s", "--json"]).ok().json()["result"].take();
    assert_eq!(result["now"], 182);
    assert_eq!(result["later"], 182);
    assert_eq!(world.files_holding(&KEY[..12]), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_fan_out_records_a_shared_input_once() {
    if !installed("python3") {
        return;
    }
    let model = Mock::start(|request| {
        Response::text(json!({"whole": request.to_string().contains("needle")}).to_string())
    });
    let world = World::with_mock("jsonl", model);
    let each = "fan_out: true, inputs: {n: list.output, catalog: pipeline.input.catalog}";
    let spec = "{prompt: '{{ n }} {{ catalog }}', input_schema: {type: object}, \
                output_schema: {type: object, properties: {whole: {type: boolean}}}}";
    let nodes = [
        "list pure_function impl: 'extracted/m.py:numbers'",
        &format!("call external_call impl: 'extracted/m.py:size', {each}"),
        &format!("judge llm_judge signature_spec: {spec}, {each}"),
        &format!("agent agent_loop tools: [read_file], {each}"),
    ];
    let python = "def numbers(): return list(range(10))\ndef size(n, catalog): return len(catalog)";
    write_flow(&world, &nodes, python);
    let input = json!({"catalog": "x".repeat(20_000) + "needle"}).to_string();
    let done = world.run(&["flow", "run", ".", "-s", "r", "-i", &input, "--yes", "--json"]).ok();
    let result = &done.json()["result"];
    assert_eq!(result["call"], Value::from(vec![20_006; 10]));
    assert_eq!(result["judge"][9], json!({"whole": true}));
    assert_eq!(result["agent"][9], json!({"result": r#"{"whole":true}"#}));
    let copies = world.sql("SELECT count(*) AS n FROM entries WHERE payload LIKE '%xneedle%'");
    assert_eq!(copies, json!([{"n": 1}]));
    world.run(&["verify", "r"]).ok();
}

#[test]
#[cfg(target_os = "linux")]
fn the_status_of_a_run_takes_less_memory_than_its_outputs() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    let nodes = [
        "big pure_function impl: 'extracted/m.py:f', fan_out: true, inputs: {n: pipeline.input.ns}",
        "ok hitl_gate signal: s",
    ];
    write_flow(&world, &nodes, "def f(n): return 'x' * (256 << 10)");
    let input = json!({"ns": Vec::from_iter(0..160)}).to_string();
    world.run(&["flow", "run", ".", "-s", "r", "-i", &input]).exits(4);
    // The outputs are 40 MiB.
    let capped = ["-c", r#"ulimit -d 30000; exec "$0" flow status r --json"#, binary()];
    assert_eq!(outside(&world, "sh", &capped).ok().json()["nodes"][0]["state"], "done");
}

#[test]
fn a_result_that_no_entry_can_hold_fails_the_run() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    let node = "big pure_function impl: 'extracted/m.py:f', fan_out: true, \
                inputs: {n: pipeline.input.ns}";
    write_flow(&world, &[node], "def f(n): return 'x' * (13 << 20)");
    let args = ["flow", "run", ".", "-s", "r", "-i", r#"{"ns": [1, 2, 3, 4, 5]}"#, "--json"];
    let stop = world.run(&args).exits(1).json()["stop"].take();
    assert!(stop["cause"].as_str().unwrap().contains("over the limit of 64 MiB"), "{stop}");
    assert_eq!(world.run(&["sessions", "--json"]).ok().json()[0]["state"], "failed");
}

#[test]
fn a_saved_flow_has_its_packages_and_its_data_files() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    let python = "from pathlib import Path
from extracted.money.tax import RATE
def f(): return [RATE, (Path(__file__).parent / 'data/names.txt').read_text()]";
    write_flow(&world, &["a pure_function impl: 'extracted/m.py:f'"], python);
    world.write("extracted/money/tax.py", "RATE = 19");
    world.write("extracted/data/names.txt", "Jo");
    world.run(&["flow", "save", "."]).ok();
    std::fs::remove_dir_all(world.work.join("extracted")).unwrap();
    assert_eq!(world.run(&["flow", "run", "p"]).ok().json(), json!({"a": [19, "Jo"]}));
}

#[test]
fn a_judge_in_python_reaches_its_model_with_its_key() {
    if !installed("python3") {
        return;
    }
    let mut world = World::new("jsonl", []);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    world.env.push(("ANTHROPIC_API_KEY".into(), "the-judges-own".into()));
    write_flow(&world, &["a llm_judge signature: 'signatures/s.py:Ask'"], "");
    let python = format!(
        "import os, socket
AskInput = dict
class Ask:
    def forward(self, _):
        socket.create_connection(('127.0.0.1', {port})).close()
        return len(os.environ['ANTHROPIC_API_KEY'])"
    );
    world.write("signatures/s.py", python);
    assert_eq!(world.run(&["flow", "run", "."]).ok().json(), json!({"a": 14}));
}
