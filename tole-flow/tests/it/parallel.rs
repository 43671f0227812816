//! External calls side by side.

use std::num::NonZeroUsize;

use serde_json::json;
use tole_core::{Answer, Policy, Question, Risk};
use tole_flow::{Runner, Settlement, Stop};

use crate::{Case, chain, has_python};

const FAN: &str = "a external_call impl: 'm.py:f', fan_out: true, inputs: {n: pipeline.input.all}";
/// Each call returns only once three are running, and the first returns last.
const MEET: &str = "import os, time
def f(n):
    with open('effects', 'a') as file: file.write(str(n))
    while os.path.getsize('effects') < 3: time.sleep(0.01)
    time.sleep(0.1 * (3 - n))
    return n * 2";
const THREE: NonZeroUsize = NonZeroUsize::new(3).unwrap();

#[test]
fn calls_overlap_if_they_only_read_or_the_user_says_so() {
    if !has_python() {
        return;
    }
    for (runner, policy) in [
        (Runner::new().risk("a", Risk::ReadOnly), Policy::new()),
        (Runner::new().parallel(THREE), Policy::new().yes()),
    ] {
        let case = Case::new(&chain(&[&format!("{FAN}, timeout: 30s")]), MEET);
        let mut session = case.builder().policy(policy).create(&case.store).unwrap();
        let report = runner.start(&mut session, &case.flow, json!({"all": [0, 1, 2]})).unwrap();
        assert_eq!(report.result, json!({"a": [0, 2, 4]}), "{report:?}");
        assert!(tole_core::verify(&case.store, session.id(), None).unwrap().is_sound());
    }
}

#[test]
fn write_calls_are_one_after_another_by_default() {
    if !has_python() {
        return;
    }
    let python = "import time
def f(n):
    for mark in '<>':
        with open('effects', 'a') as file: file.write(f'{mark}{n}')
        time.sleep(0.05)";
    let case = Case::new(&chain(&[FAN]), python);
    case.run(&Runner::new(), json!({"all": [0, 1, 2]}));
    assert_eq!(case.effects(), "<0>0<1>1<2>2");
}

#[test]
fn each_call_that_gave_no_answer_is_settled_by_itself() {
    if !has_python() {
        return;
    }
    let python = MEET.replace("    return", "    if n != 1: os._exit(1)\n    return");
    let case = Case::new(&chain(&[FAN]), &python);
    let runner = Runner::new().parallel(THREE);
    let (mut session, mut report) = case.run(&runner, json!({"all": [0, 1, 2]}));
    for step in ["a[0]", "a[2]"] {
        assert!(matches!(&report.stop, Some(Stop::Unknown { step: at, .. }) if at == step));
        report = runner.settle(&mut session, None, Settlement::Result(json!(step))).unwrap();
    }
    assert_eq!((report.result, case.effects().len()), (json!({"a": ["a[0]", 2, "a[2]"]}), 3));
}

#[test]
fn a_call_that_only_reads_is_made_again_after_it_gave_no_answer() {
    if !has_python() {
        return;
    }
    let python = "import os
def f():
    with open('effects', 'a') as file: file.write('x')
    return os.path.getsize('effects') == 2 or os._exit(1)";
    let case = Case::new(&chain(&["a external_call impl: 'm.py:f', retry: {max: 1}"]), python);
    assert_eq!(
        case.run(&Runner::new().risk("a", Risk::ReadOnly), json!({})).1.result,
        json!({"a": true})
    );
}

#[test]
fn failing_the_run_makes_no_call_that_was_to_be_retried() {
    if !has_python() {
        return;
    }
    let case = Case::new(&chain(&[FAN]), &MEET.replace("return n * 2", "os._exit(1)"));
    let runner = Runner::new().parallel(THREE);
    let (mut session, _) = case.run(&runner, json!({"all": [0, 1, 2]}));
    runner.settle(&mut session, None, Settlement::Retry).unwrap();
    let report = runner.settle(&mut session, None, Settlement::Fail).unwrap();
    assert!(matches!(&report.stop, Some(Stop::Abandoned { step, .. }) if step == "a[1]"));
    assert_eq!(case.effects().len(), 3);
}

#[test]
fn a_call_that_was_asked_about_ends_before_the_next_question_and_a_no_ends_the_questions() {
    if !has_python() {
        return;
    }
    let python = "def f(n):\n    with open('effects', 'a') as file: file.write('x')";
    let case = Case::new(&chain(&[FAN]), python);
    let effects = case.folder.path().join("effects");
    let approver = move |_: &Question| match effects.exists() {
        false => Answer::Yes,
        true => Answer::No { reason: None },
    };
    let builder = case.builder().policy(Policy::new()).approver(approver);
    let mut session = builder.create(&case.store).unwrap();
    Runner::new()
        .parallel(THREE)
        .start(&mut session, &case.flow, json!({"all": [0, 1, 2]}))
        .unwrap();
    let entries = tole_core::Entries::new(session.record(), 0, tole_core::Direction::Forward);
    let mut kinds: Vec<_> = entries.map(|entry| entry.unwrap().kind).collect();
    kinds.retain(|kind| kind == "approval" || kind == "tool_result");
    assert_eq!(kinds, ["approval", "tool_result", "approval", "tool_result"]);
    assert_eq!(case.effects(), "x");
}
