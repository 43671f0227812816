use tole_core::{
    payload::{Approval, Notice},
    *,
};

use crate::rig::{Rig, call, on, statuses};

fn rule(text: &str) -> Rule {
    text.parse().unwrap()
}

fn approvals(rig: &Rig, session: &Session) -> Vec<String> {
    let describe = |entry: Entry| match entry.read().unwrap() {
        Payload::Approval(Approval { decision, decided_by, .. }) => {
            Some(format!("{decision} by {decided_by}"))
        }
        _ => None,
    };
    rig.entries(session.id()).into_iter().filter_map(describe).collect()
}

#[test]
fn every_decision_is_recorded_with_who_made_it() {
    let subjects = ["docs/a", "secret", "yes", "no"];
    let batch =
        subjects.iter().fold(call("look", "a"), |r, subject| r.and_call("change", on(subject)));
    let rig = Rig::new([batch]);
    let policy = Policy::new().allow(rule("change:docs/**")).deny(rule("change:secret"));
    let person = |question: &Question| match &*question.title {
        "yes" => Answer::Yes,
        _ => Answer::No { reason: Some("not now".into()) },
    };
    let mut session = rig.builder().policy(policy).approver(person).create(&rig.store).unwrap();
    session.send("go").unwrap();

    assert_eq!(
        approvals(&rig, &session),
        [
            "allowed by policy",
            "allowed by rule",
            "denied by rule",
            "allowed by user",
            "denied by user"
        ]
    );
    assert_eq!(rig.ran(), ["look a", "change docs/a", "change yes"]);
    assert_eq!(rig.last_request()[6], "The user denied this call, and said: not now");
}

#[test]
fn no_policy_covers_a_destructive_call() {
    let rig = Rig::new([call("erase", "a")]);
    let policy = Policy::new().yes().allow(rule("*")).allow(rule("erase:a"));
    let turn = rig.session(policy).send("go").unwrap();

    assert_eq!((statuses(&turn), rig.ran().len()), ("denied".into(), 0));
    assert!(turn.tool_calls[0].unattended && turn.tool_calls[0].suggested.is_empty());
}

#[test]
fn always_keeps_a_narrow_rule_across_restarts_but_never_for_a_destructive_call() {
    let rig = Rig::new([call("change", "a").and_call("erase", on("a")), Reply::text("ok")]);
    let mut session =
        rig.builder().approver(|_: &Question| Answer::Always).create(&rig.store).unwrap();
    session.send("go").unwrap();
    assert_eq!(session.facts().rules, [rule("change:a")]);
    let id = session.id();
    drop(session);

    rig.script([Ok(call("change", "a").and_call("change", on("b")).and_call("erase", on("a")))]);
    let turn = rig.builder().open(&rig.store, id).unwrap().send("again").unwrap();
    assert_eq!(statuses(&turn), "ok denied denied");
    assert_eq!(turn.tool_calls[1].suggested, [rule("change:b")]);
}

#[test]
fn a_yes_that_comes_after_a_cancel_runs_nothing() {
    let rig = Rig::new([call("erase", "a")]);
    let cancel = Cancel::new();
    let builder = rig.builder().cancel_handle(cancel.clone()).approver(move |_: &Question| {
        cancel.cancel();
        Answer::Yes
    });
    let turn = builder.create(&rig.store).unwrap().send("go").unwrap();
    assert_eq!((statuses(&turn), turn.outcome), ("skipped".into(), Outcome::Cancelled));
    assert!(rig.ran().is_empty());
}

#[test]
fn the_threshold_can_be_lowered_to_reading() {
    let rig = Rig::new([call("look", "a").and_call("look", on("b"))]);
    let policy = Policy::new().ask_from(AskFrom::ReadOnly).allow(rule("look:b"));
    assert_eq!(statuses(&rig.session(policy).send("go").unwrap()), "denied ok");
}

#[test]
fn a_denied_destructive_call_is_not_even_put_to_a_person() {
    let rig = Rig::new([call("erase", "a")]);
    let builder = rig.builder().policy(Policy::new().deny(rule("erase")));
    let mut session = builder.approver(|_: &Question| Answer::Yes).create(&rig.store).unwrap();
    session.send("go").unwrap();
    assert_eq!(approvals(&rig, &session), ["denied by rule"]);
}

#[test]
fn a_yes_holds_for_one_call_and_its_tool_knows_that_a_person_gave_it() {
    let rig = Rig::new([call("change", "seen").and_call("look", on("seen"))]);
    let mut session =
        rig.builder().approver(|_: &Question| Answer::Yes).create(&rig.store).unwrap();
    session.send("go").unwrap();

    assert_eq!(rig.last_request()[2..], ["true", "false"]);
    assert_eq!(session.facts().rules, []);
}

#[test]
fn a_rule_that_is_taken_back_allows_nothing_more() {
    let rig = Rig::default();
    let rule = rule("change");
    let mut session = rig.session(Policy::new());
    for (notice, expected) in [
        (Notice::RuleAdded { rule: rule.clone() }, CallStatus::Ok),
        (Notice::RuleRemoved { rule }, CallStatus::Denied),
    ] {
        session.write(notice, Durability::Written).unwrap();
        assert_eq!(session.call("change", on("a"), "").unwrap().status, expected);
    }
}

#[test]
fn read_only_mode_denies_every_change_whatever_the_rules_and_asks_nobody() {
    let rig = Rig::new([call("look", "a").and_call("change", on("a")).and_call("erase", on("a"))]);
    let policy = Policy::new().yes().allow(rule("*")).with_mode(Mode::ReadOnly);
    let builder = rig.builder().policy(policy).approver(|_: &Question| Answer::Yes);
    let mut session = builder.create(&rig.store).unwrap();
    let turn = session.send("go").unwrap();

    assert_eq!(
        approvals(&rig, &session),
        ["allowed by policy", "denied by policy", "denied by policy"]
    );
    assert_eq!(rig.ran(), ["look a"]);
    assert!(turn.tool_calls[1].output.contains("answer with a plan"));
    assert!(!turn.tool_calls[1].unattended);
}

#[test]
fn a_change_of_mode_is_recorded_and_ends_with_the_process() {
    let rig = Rig::default();
    let mut session = rig.session(Policy::new());
    session.set_mode(Mode::Yes).unwrap();
    let last = rig.entries(session.id()).pop().unwrap();
    assert_eq!(last.read().unwrap(), Notice::ModeChanged { mode: Mode::Yes }.into());
    assert_eq!(session.call("change", on("a"), "").unwrap().status, CallStatus::Ok);

    let id = session.id();
    drop(session);
    assert_eq!(rig.builder().open(&rig.store, id).unwrap().policy().mode(), Mode::Ask);
}
