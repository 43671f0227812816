//! What the user chooses about a run: calls side by side, a node's model, and notices.

use serde_json::json;
use tole_mock::{Mock, Response};

use super::write_flow;
use crate::support::{STORES, World, installed, wait_until};

#[test]
fn a_kill_leaves_exactly_the_calls_in_flight_unknown() {
    let python = "import time
def f(n):
    with open('effects', 'a') as file: file.write(str(n))
    time.sleep(0 if n in (1, 3, 5, 6) else 600)
    return n";
    let fan = "a external_call impl: 'm.py:f', fan_out: true, inputs: {n: pipeline.input.all}";
    for store in STORES.into_iter().filter(|_| installed("python3")) {
        let world = World::new(store, []);
        write_flow(&world, &[fan], python);
        let input = r#"{"all": [0, 1, 2, 3, 4, 5, 6]}"#;
        let run = ["flow", "run", ".", "-i", input, "-s", "r", "--parallel", "3", "--yes"];
        let mut running = world.tole(&run).spawn().unwrap();
        wait_until("five calls have begun", || world.read("effects").is_some_and(|e| e.len() == 5));
        running.kill().unwrap();
        running.wait().unwrap();
        for step in ["a[0]", "a[2]", "a[4]"] {
            let stop = &world.run(&["resume", "r", "--yes", "--json"]).exits(3).json()["stop"];
            assert_eq!((&stop["reason"], &stop["step"]), (&json!("unknown"), &json!(step)));
            world.run(&["flow", "settle", "r", "--result", "-1", "--yes"]);
        }
        let result = world.run(&["resume", "r"]).ok().json();
        assert_eq!(result, json!({"a": [-1, 1, -1, 3, -1, 5, 6]}));
        assert_eq!(world.read("effects").unwrap().len(), 7);
        let statuses =
            world.sql("SELECT status, count(*) AS n FROM tool_calls GROUP BY 1 ORDER BY 1");
        assert_eq!(statuses, json!([{"status": "ok", "n": 4}, {"status": "unknown", "n": 3}]));
        let other = if store == "jsonl" { "sqlite" } else { "jsonl" };
        world.run(&["fork", "r"]).ok();
        world.run(&["move", "r", "--to", other]).ok();
        world.run(&["verify"]).ok();
    }
}

#[test]
fn a_node_asks_the_model_or_the_profile_that_the_settings_give_it() {
    let answer =
        |request: &serde_json::Value| Response::text(json!({"by": request["model"]}).to_string());
    let world = World::with_mock("jsonl", Mock::start(answer));
    let elsewhere = Mock::start(answer);
    let spec = "llm_judge signature_spec: {input_schema: {type: object}, prompt: Who?, \
                output_schema: {type: object, properties: {by: {type: string}}}}";
    write_flow(&world, &[&format!("a {spec}"), &format!("b {spec}")], "");
    world.config(format!(
        "[flows.p]\na.model = 'small'\nb.profile = 'far'\nc.risk = 'read_only'\n\
         [profiles.far]\nbase_url = '{}'\nmodel = 'large'",
        elsewhere.url()
    ));
    let ran = world.run(&["flow", "run", "."]).ok().says("[flows.p.c] is ignored");
    assert_eq!(ran.json(), json!({"a": {"by": "small"}, "b": {"by": "large"}}));
    assert_eq!((elsewhere.requests().len(), elsewhere.header("authorization")), (1, None));

    world.config("[flows.p]\nc.risk = 'destructive'");
    for command in ["check", "run"] {
        world.run(&["flow", command, "."]).exits(2).says("[flows.p.c] sets `risk`");
    }
}

#[test]
fn a_gate_with_notify_reaches_the_inbox_once_and_a_signal_flag_answers_it() {
    for store in STORES {
        let world = World::new(store, []);
        let gate = "ok hitl_gate signal: signed, inputs: {sum: pipeline.input.sum}, \
                    notify: {channel: slack, target: x, message_template: 'Pay {sum} to {whom}?'}";
        write_flow(&world, &[gate], "");
        let run = ["flow", "run", ".", "-i", r#"{"sum": 12}"#, "-s", "bill"];
        for _ in 0..2 {
            world.run(&run).exits(4);
        }
        let inbox = world.run(&["inbox", "--json"]).ok();
        assert_eq!(inbox.json().as_array().unwrap().len(), 1, "{}", inbox.stdout);
        inbox.prints("Pay 12 to {whom}?").prints("tole flow signal bill signed");
        let answered = world.run(&[&run[..], &["--signal", r#"signed={"by": "Jo"}"#]].concat());
        assert_eq!(answered.ok().json(), json!({"ok": {"by": "Jo"}}));
        world.run(&[&run[..], &["--signal", "signed={}"]].concat()).exits(2).says("another answer");
        world.run(&["rm", "bill", "--yes"]).ok().prints("schedule/gate-");
    }
}

#[test]
fn what_does_not_work_as_written_is_named() {
    if !installed("python3") {
        return;
    }
    let world = World::new("jsonl", []);
    let judge = "b llm_judge signature_spec: {input_schema: {type: object}, \
                 output_schema: {type: object}, prompt: '{% if x %}a{% endif %}'}";
    write_flow(&world, &["a pure_function impl: 'm.py:f'", judge], "def f(): open('x', 'w')");
    world
        .run(&["flow", "check", "."])
        .ok()
        .says("`{% if x %}` is sent to the model as it is written");
    if cfg!(target_os = "linux") {
        world.run(&["flow", "run", "."]).exits(1).says("only an external_call may write a file");
    }
}
