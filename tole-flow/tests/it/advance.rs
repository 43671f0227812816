//! An engine may send each order any number of times.
#![cfg(unix)]

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use tole_core::{MemoryStore, Policy, Session};
use tole_flow::{EngineReport, Error, Flow, Outcome, Runner, Stop};

const ACT: &str = "import os
def act(how):
    with open('effects', 'a') as effects:
        effects.write('x')
    if how == 'die':
        os._exit(1)
    return 'é' * int(how)
";
const CALL: &str = "nodes: [{id: act, kind: external_call, description: Act.,
  impl: 'extracted/a.py:act', inputs: {how: pipeline.input.how}}]
edges: []
exit_nodes: [act]";

struct Engine {
    folder: TempDir,
    session: Session,
}

impl Engine {
    fn new(graph: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let pipeline = format!("name: n\ninput: {{type: T}}\n{graph}");
        fs::write(folder.path().join("pipeline.yaml"), pipeline).unwrap();
        fs::create_dir(folder.path().join("extracted")).unwrap();
        fs::write(folder.path().join("extracted/a.py"), ACT).unwrap();
        let builder = Session::builder().workspace(folder.path()).policy(Policy::new().yes());
        Self { session: builder.create(&MemoryStore::new()).unwrap(), folder }
    }

    fn send(&mut self, order: Value) -> Result<EngineReport, Error> {
        let order = serde_json::from_value(order).unwrap();
        Runner::new().advance(&mut self.session, &Flow::load(self.folder.path())?, order)
    }

    /// Sends it twice, as an engine does that lost the first answer.
    fn twice(&mut self, order: Value) -> EngineReport {
        let first = self.send(order.clone()).unwrap();
        let second = self.send(order).unwrap();
        assert_eq!(first.report, second.report);
        second
    }

    fn effects(&self) -> usize {
        fs::read(self.folder.path().join("effects")).unwrap().len()
    }
}

#[test]
fn a_run_begins_once_and_only_with_its_own_input() {
    let mut engine = Engine::new(CALL);
    let latest = engine.twice(json!({"order": "start", "input": {"how": "1"}}));
    assert_eq!((latest.report.result, engine.effects()), (json!({"act": "é"}), 1));
    let other = engine.send(json!({"order": "start", "input": {"how": "2"}}));
    assert!(other.unwrap_err().to_string().contains("another run"));
}

#[test]
fn a_failed_call_gets_no_new_attempt() {
    let mut engine = Engine::new(CALL);
    let latest = engine.twice(json!({"order": "start", "input": {"how": "badly"}}));
    engine.twice(json!({"order": "resume"}));
    assert_eq!((latest.report.outcome, engine.effects()), (Outcome::Failed, 1));
    assert!(latest.text.starts_with("`act` failed: ValueError"));
}

#[test]
fn one_choice_to_retry_makes_one_call_even_if_that_is_interrupted_too() {
    let mut engine = Engine::new(CALL);
    let first = engine.twice(json!({"order": "start", "input": {"how": "die"}}));
    let call = |latest: &EngineReport| json!(latest)["stop"]["call"].clone();
    let stray = engine.twice(json!({"order": "settle", "choice": "retry", "call": "other"}));
    assert!(stray.refused.unwrap().contains("no call `other`"));
    assert_eq!(engine.effects(), 1);

    let second = engine.twice(json!({"order": "settle", "choice": "retry", "call": call(&first)}));
    assert!(matches!(second.report.stop, Some(Stop::Unknown { .. })));
    let order = json!({"order": "settle", "choice": "result", "result": 7, "call": call(&second)});
    assert_eq!((engine.twice(order).report.result, engine.effects()), (json!({"act": 7}), 2));
}

#[test]
fn one_signal_answers_one_of_two_gates_and_a_bad_one_none() {
    let mut engine = Engine::new(
        "nodes:
  - {id: a, kind: hitl_gate, description: A., signal: ok, timeout: 1h, output: {by: str}}
  - {id: b, kind: hitl_gate, description: B., signal: ok}
edges: [{from: a, to: b}]
exit_nodes: [a, b]",
    );
    let signal = |payload, at: &EngineReport| json!({"order": "signal", "signal": "ok", "payload": payload, "seen": at.seen});
    let at_a = engine.twice(json!({"order": "start", "input": {}}));
    assert!((3000.0..=3600.0).contains(&at_a.wait_seconds));
    assert!(
        engine.twice(signal(json!({"by": 1}), &at_a)).refused.unwrap().contains("does not fit")
    );

    let at_b = engine.twice(signal(json!({"by": "Jo"}), &at_a));
    assert_eq!(
        (at_b.report.stop.as_ref().unwrap().step(), at_b.wait_seconds),
        (Some("b"), 86_400.0)
    );
    let done = engine.twice(signal(json!({"by": "Jo"}), &at_b));
    assert_eq!(done.report.result, json!({"a": {"by": "Jo"}, "b": {"by": "Jo"}}));
}

#[test]
fn a_result_too_large_for_an_engine_stays_in_the_record() {
    let mut engine = Engine::new(CALL);
    let latest = engine.twice(json!({"order": "start", "input": {"how": "300000"}}));
    assert_eq!((latest.report.outcome, latest.clipped), (Outcome::Done, true));
    assert_eq!(latest.report.result, Value::Null);
    let whole = Runner::new().resume(&mut engine.session).unwrap().result;
    assert_eq!(whole["act"].as_str().unwrap().len(), 600_000);
}
