use serde_json::json;
use tole_flow::{Error, NodeState, Outcome, RunStatus, Runner, Stop};

use crate::{Case, cause, chain, has_python};

#[test]
fn a_payload_must_fit_what_is_declared_and_what_is_read() {
    let nodes =
        ["a hitl_gate signal: s, output: {n: int}", "b hitl_gate signal: t, when: a.output.go"];
    let case = Case::new(&chain(&nodes), "");
    let runner = Runner::new();
    let (mut session, _) = case.run(&runner, json!({}));
    for (signal, payload, words) in [
        ("s", json!({"n": "x", "go": 1}), "want integer"),
        ("s", json!({"n": 1}), "'go'"),
        ("s", json!(null), "cannot be null"),
        ("ss", json!({}), "did you mean `s`?"),
    ] {
        let error = runner.signal(&mut session, signal, payload).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let report = runner.signal(&mut session, "s", json!({"n": 1, "go": true})).unwrap();
    assert_eq!(report.stop.unwrap().step(), Some("b"));
}

#[test]
fn a_refusal_opens_the_gate_unless_when_skips_the_node_and_what_depends_on_it() {
    for (when, next) in [("", Some("b")), (", when: a.output.approved", None)] {
        let b = format!("b hitl_gate signal: t{when}");
        let case = Case::new(&chain(&["a hitl_gate signal: s", &b, "c hitl_gate signal: u"]), "");
        let (mut session, _) = case.run(&Runner::new(), json!({}));
        let report = Runner::new().signal(&mut session, "s", json!({"approved": false})).unwrap();
        assert_eq!(report.stop.as_ref().and_then(Stop::step), next);
        if next.is_none() {
            assert_eq!(report.result, json!({"a": {"approved": false}, "b": null, "c": null}));
            let nodes = RunStatus::read(session.record(), false).unwrap().nodes;
            let states: Vec<_> = nodes.iter().map(|node| node.state).collect();
            assert_eq!(states, [NodeState::Done, NodeState::Skipped, NodeState::Skipped]);
        }
    }
}

#[test]
fn a_when_on_a_whole_answer_skips_its_node_if_that_answer_refuses() {
    let nodes = ["a hitl_gate signal: s", "b hitl_gate signal: t, when: a.output"];
    let case = Case::new(&chain(&nodes), "");
    for (answer, runs) in [
        (json!({"approved": false}), false),
        (json!({"approved": "No", "by": "Jo"}), false),
        (json!({"decision": "rejected", "urgent": true}), false),
        (json!({"rejected": true}), false),
        (json!({"send": false, "by": "Jo"}), false),
        (json!("denied"), false),
        (json!({"approved": true, "urgent": false}), true),
        (json!({"rejected": false, "by": "Jo"}), true),
        (json!({"by": "Jo"}), true),
    ] {
        let (mut session, _) = case.run(&Runner::new(), json!({}));
        let report = Runner::new().signal(&mut session, "s", answer.clone()).unwrap();
        assert_eq!(report.stop.as_ref().and_then(Stop::step), runs.then_some("b"), "{answer}");
    }
}

#[test]
fn an_early_signal_is_kept() {
    let case = Case::new(&chain(&["a hitl_gate signal: s", "b hitl_gate signal: t"]), "");
    let (mut session, first) = case.run(&Runner::new(), json!({}));
    assert_eq!(Runner::new().signal(&mut session, "t", json!(2)).unwrap(), first);
    let report = Runner::new().signal(&mut session, "s", json!(1)).unwrap();
    assert_eq!(report.result, json!({"a": 1, "b": 2}));
}

#[test]
fn a_repeated_signal_answers_no_second_gate_if_it_names_its_own() {
    let case = Case::new(&chain(&["a hitl_gate signal: s", "b hitl_gate signal: s"]), "");
    let runner = Runner::new();
    let (mut session, _) = case.run(&runner, json!({}));
    for _ in 0..2 {
        let report = runner.signal_gate(&mut session, "s", Some("a"), json!(1)).unwrap();
        assert_eq!(report.stop.unwrap().step(), Some("b"));
    }
    for _ in 0..2 {
        assert_eq!(
            runner.signal(&mut session, "s", json!(2)).unwrap().result,
            json!({"a": 1, "b": 2})
        );
    }
    assert!(matches!(runner.signal(&mut session, "s", json!(3)), Err(Error::Refused(_))));
}

#[test]
fn the_timeout_is_applied_by_whatever_comes_next_and_is_final() {
    let case = Case::new(&chain(&["a hitl_gate signal: s, timeout: 0s"]), "");
    let runner = Runner::new();
    for way in ["signal", "resume", "status"] {
        let (mut session, report) = case.run(&runner, json!({}));
        assert_eq!(report.outcome, Outcome::Waiting);
        let seq = session.record().head().seq;
        match way {
            "signal" => drop(runner.signal(&mut session, "s", json!({})).unwrap()),
            "resume" => drop(runner.resume(&mut session).unwrap()),
            _ => {}
        }
        assert_eq!(session.record().head().seq == seq, way == "status");
        let stop = RunStatus::read(session.record(), false).unwrap().stop;
        assert!(matches!(stop, Some(Stop::Abandoned { .. })), "{way}: {stop:?}");
        assert_eq!(runner.signal(&mut session, "s", json!({})).unwrap().stop, stop);
    }
}

#[test]
fn a_wrong_answer_can_be_replaced_until_an_effect_has_followed() {
    if !has_python() {
        return;
    }
    let nodes = [
        "a hitl_gate signal: s",
        "b pure_function impl: 'm.py:double', inputs: {n: a.output.n}",
        "c pure_function impl: 'm.py:share', inputs: {n: b.output}",
        "d external_call impl: 'm.py:send', inputs: {n: c.output}",
        "e hitl_gate signal: t",
    ];
    let python = "def double(n): return n * 2
def share(n): return 12 // n
def send(n):
    with open('effects', 'a') as file: file.write(str(n))";
    let case = Case::new(&chain(&nodes), python);
    let runner = Runner::new();
    let (mut session, _) = case.run(&runner, json!({}));
    let report = runner.signal(&mut session, "s", json!({"n": 0})).unwrap();
    assert!(cause(&report).starts_with("ZeroDivisionError"));
    let report = runner.signal(&mut session, "s", json!({"n": 2})).unwrap();
    assert_eq!((report.stop.unwrap().step(), &*case.effects()), (Some("e"), "3"));
    let refused = runner.signal(&mut session, "s", json!({"n": 3})).unwrap_err();
    assert!(refused.to_string().contains("`d` has acted on its answer"), "{refused}");
}

#[test]
fn answers_that_are_given_at_the_start_are_checked_before_anything_is_written() {
    let case = Case::new(&chain(&["a hitl_gate signal: s, output: {n: int}"]), "");
    for (signal, payload) in [("s", json!({"n": "x"})), ("t", json!({"n": 1}))] {
        let mut session = case.session();
        let started =
            Runner::new().answer(signal, payload).start(&mut session, &case.flow, json!({}));
        assert!(matches!(started, Err(Error::Refused(_))) && session.facts().job.is_none());
    }
    let runner = Runner::new().answer("s", json!({"n": 1}));
    let (mut waiting, _) = case.run(&Runner::new(), json!({}));
    let again = runner.start(&mut waiting, &case.flow, json!({})).unwrap();
    for report in [again, case.run(&runner, json!({})).1] {
        assert_eq!(report.result, json!({"a": {"n": 1}}));
    }
}
