use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde_json::json;
use tole_core::{Answer, Policy, Question};
use tole_flow::{Error, Outcome, Progress, Report, Runner, Settlement, Stop};

use crate::{Case, cause, chain, has_python};

/// A call that has its effect, and then does `then` the first time.
fn once(fields: &str, then: &str) -> Case {
    let python = format!(
        "import os, time
def f():
    with open('effects', 'a') as file: file.write('x')
    if os.path.getsize('effects') == 1: {then}
    return 'sent'"
    );
    Case::new(&chain(&[&format!("a external_call impl: 'm.py:f', {fields}")]), &python)
}

fn unknown_call(report: &Report) -> String {
    match &report.stop {
        Some(Stop::Unknown { call, .. }) => call.as_str().to_owned(),
        _ => panic!("its outcome is known: {report:?}"),
    }
}

#[test]
fn one_approval_covers_the_retries_of_a_reported_failure() {
    if !has_python() {
        return;
    }
    let case = once("retry: {max: 1, retry_on: [network]}", "raise ConnectionResetError()");
    let questions = Arc::new(AtomicUsize::new(0));
    let asked = questions.clone();
    let approver = move |_: &Question| {
        asked.fetch_add(1, Relaxed);
        Answer::Yes
    };
    let mut session =
        case.builder().policy(Policy::new()).approver(approver).create(&case.store).unwrap();
    let report = Runner::new().start(&mut session, &case.flow, json!({})).unwrap();
    assert_eq!(report.result, json!({"a": "sent"}));
    assert_eq!((questions.load(Relaxed), &*case.effects()), (1, "xx"));
}

#[test]
fn an_error_outside_retry_on_is_tried_again_only_by_a_resume() {
    if !has_python() {
        return;
    }
    let case = once("retry: {max: 3, retry_on: [network]}", "raise ValueError('no')");
    let runner = Runner::new();
    let (mut session, report) = case.run(&runner, json!({}));
    assert!(cause(&report).starts_with("ValueError: no"));
    assert_eq!(runner.start(&mut session, &case.flow, json!({})).unwrap(), report);
    assert_eq!(case.effects(), "x");
    let other = runner.start(&mut session, &case.flow, json!({"other": 1}));
    assert!(matches!(other, Err(Error::Refused(_))));
    assert_eq!(runner.resume(&mut session).unwrap().result, json!({"a": "sent"}));
}

#[test]
fn a_call_that_timed_out_or_was_interrupted_is_not_run_again() {
    if !has_python() {
        return;
    }
    for (timeout, then) in [("2s", "time.sleep(600)"), ("1h", "os._exit(1)")] {
        let case = once(&format!("timeout: {timeout}, retry: {{max: 3}}"), then);
        let (mut session, report) = case.run(&Runner::new(), json!({}));
        assert_eq!(
            unknown_call(&Runner::new().resume(&mut session).unwrap()),
            unknown_call(&report)
        );
        assert_eq!(case.effects(), "x");
    }
}

#[test]
fn a_person_may_retry_it_give_its_result_or_fail_the_run() {
    if !has_python() {
        return;
    }
    for (settlement, result, effects) in [
        (Settlement::Retry, json!({"a": "sent"}), "xx"),
        (Settlement::Result(json!(7)), json!({"a": 7}), "x"),
        (Settlement::Fail, json!(null), "x"),
    ] {
        let case = once("retry: {max: 3}", "os._exit(1)");
        let runner = Runner::new();
        let (mut session, _) = case.run(&runner, json!({}));
        let report = runner.settle(&mut session, None, settlement.clone()).unwrap();
        assert_eq!(report.outcome == Outcome::Failed, settlement == Settlement::Fail);
        assert_eq!(runner.resume(&mut session).unwrap(), report);
        assert_eq!((report.result, &*case.effects()), (result, effects));
        assert!(matches!(runner.settle(&mut session, None, settlement), Err(Error::Refused(_))));
    }
}

#[test]
fn a_repeated_settlement_is_not_taken_for_one_about_the_next_call() {
    if !has_python() {
        return;
    }
    let python = "import os\ndef f():\n    with open('effects', 'a') as file: file.write('x')\n    os._exit(1)";
    let case = Case::new(&chain(&["a external_call impl: 'm.py:f'"]), python);
    let runner = Runner::new();
    let (mut session, report) = case.run(&runner, json!({}));
    let first = unknown_call(&report);
    for _ in 0..2 {
        let report = runner.settle(&mut session, Some(&first), Settlement::Retry).unwrap();
        assert_ne!(unknown_call(&report), first);
        assert_eq!(case.effects(), "xx");
    }
}

#[test]
fn a_run_that_was_cancelled_between_attempts_resumes_in_the_same_process() {
    if !has_python() {
        return;
    }
    let case = once("retry: {max: 1}", "raise OSError()");
    let mut session = case.session();
    let cancel = session.cancel_handle();
    let runner = Runner::new().on_progress(move |progress| {
        if matches!(progress, Progress::Retrying { .. }) {
            cancel.cancel();
        }
    });
    let report = runner.start(&mut session, &case.flow, json!({})).unwrap();
    assert_eq!(report.stop, Some(Stop::Interrupted));
    assert_eq!(case.effects(), "x");
    assert_eq!(runner.resume(&mut session).unwrap().result, json!({"a": "sent"}));
    assert_eq!(case.effects(), "xx");
}

#[test]
fn a_rule_covers_the_node_of_one_pipeline() {
    if !has_python() {
        return;
    }
    let case = once("retry: {max: 0}", "pass");
    let allow = |rule: &str| Policy::new().allow(rule.parse().unwrap());
    for (policy, outcome, effects) in [
        (allow("external_call:other.a"), Outcome::Waiting, ""),
        (allow("external_call:a"), Outcome::Waiting, ""),
        (Policy::new().yes().deny("external_call:a".parse().unwrap()), Outcome::Failed, ""),
        (allow("external_call:p.a"), Outcome::Done, "x"),
    ] {
        let mut session = case.builder().policy(policy).create(&case.store).unwrap();
        let report = Runner::new().start(&mut session, &case.flow, json!({})).unwrap();
        assert_eq!((report.outcome, &*case.effects()), (outcome, effects));
    }
}
