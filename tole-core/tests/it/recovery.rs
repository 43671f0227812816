//! What resuming does with each state that a crash can leave.

use tole_core::{payload::Notice, *};

use crate::rig::{Rig, call, on, statuses};

/// Runs `reply` to its end, and resumes a copy that stops after the `nth` entry of `kind`.
fn resumed(reply: Reply, kind: &str, nth: usize, then: &[Reply]) -> (Rig, Session, Turn) {
    let rig = Rig::new([reply]);
    let mut whole = rig.builder().approver(|_: &Question| Answer::Yes).create(&rig.store).unwrap();
    whole.send("go").unwrap();
    let id = rig.crashed(whole.id(), kind, nth);
    rig.script(then.iter().cloned().map(Ok));
    let mut session = rig.builder().policy(Policy::new().yes()).open(&rig.store, id).unwrap();
    assert_eq!(session.status(), Status::Interrupted);
    let turn = session.resume().unwrap().unwrap();
    assert_eq!(turn.outcome, Outcome::Done);
    rig.entries(id);
    (rig, session, turn)
}

fn three(second: &str, subject: &str) -> Reply {
    call("change", "a").and_call(second, on(subject)).and_call("change", on("c"))
}

#[test]
fn an_unanswered_message_is_sent_again() {
    let (rig, _, turn) = resumed(Reply::text("lost"), "user", 0, &[]);
    assert_eq!((rig.last_request(), &*turn.answer), (vec!["go".to_owned()], "done"));
}

#[test]
fn a_finished_call_never_runs_again_and_an_open_question_is_asked_again() {
    let (rig, _, turn) = resumed(three("erase", "b"), "event", 2, &[]);
    assert_eq!((statuses(&turn), rig.ran()), ("denied ok".into(), vec!["change c".to_owned()]));
}

#[test]
fn a_read_in_flight_runs_again() {
    let (rig, _, turn) = resumed(three("look", "b"), "tool_started", 1, &[]);
    assert_eq!(statuses(&turn), "ok ok");
    assert_eq!(rig.ran(), ["look b", "change c"]);
}

#[test]
fn a_read_that_keeps_crashing_is_given_up() {
    let (rig, session, _) = resumed(call("look", "a"), "tool_started", 0, &[]);
    let mut id = session.id();
    for (start, expected) in [(1, "ok"), (2, "error")] {
        id = rig.crashed(id, "tool_started", start);
        let turn = rig.builder().open(&rig.store, id).unwrap().resume().unwrap().unwrap();
        assert_eq!(statuses(&turn), expected);
    }
    assert!(rig.ran().is_empty());
}

#[test]
fn a_write_in_flight_is_never_repeated() {
    for (subject, expected, ran) in
        [("b", "unknown skipped", 0), ("untouched", "skipped skipped", 0), ("landed", "ok ok", 1)]
    {
        let (rig, _, turn) = resumed(three("change", subject), "tool_started", 1, &[]);
        assert_eq!((statuses(&turn), rig.ran().len()), (expected.into(), ran));
    }
}

#[test]
fn after_an_unknown_outcome_every_write_needs_a_person_until_the_next_message() {
    let again = call("change", "b").and_call("look", on("b"));
    let (rig, mut session, turn) = resumed(call("change", "b"), "tool_started", 0, &[again]);
    assert_eq!(statuses(&turn), "unknown denied ok");

    rig.script([Ok(call("change", "b"))]);
    assert_eq!(statuses(&session.send("do it").unwrap()), "ok");
}

#[test]
fn a_new_message_settles_an_unfinished_turn_without_running_it() {
    let rig = Rig::new([three("change", "b")]);
    let mut whole = rig.session(Policy::new().yes());
    whole.send("go").unwrap();
    let id = rig.crashed(whole.id(), "tool_started", 1);
    let mut session = rig.builder().policy(Policy::new().yes()).open(&rig.store, id).unwrap();
    let turn = session.send("never mind").unwrap();

    assert!(rig.ran().is_empty());
    assert_eq!(statuses(&turn), "unknown");
    let told = rig.last_request();
    assert!(told[3].contains("outcome unknown") && told[4].contains("not run"), "{told:?}");
    assert!(rig.kinds(id).ends_with("tool_result tool_result turn_end user assistant turn_end"));
}

#[test]
fn a_hosts_call_in_flight_is_settled_without_a_model() {
    let rig = Rig::default();
    let mut whole = rig.session(Policy::new().yes());
    whole.call("change", on("a"), "").unwrap();
    let id = rig.crashed(whole.id(), "tool_started", 0);
    let mut session = Session::builder().open(&rig.store, id).unwrap();

    assert_eq!(statuses(&session.resume().unwrap().unwrap()), "unknown");
    assert_eq!(session.status(), Status::Idle);
}

/// A session that was killed in its first call, opened by a host that allows every Write call.
fn killed(reply: Reply) -> (Rig, Session) {
    let rig = Rig::new([reply]);
    let mut whole = rig.session(Policy::new().yes());
    whole.send("go").unwrap();
    let id = rig.crashed(whole.id(), "tool_started", 0);
    let session = rig.builder().policy(Policy::new().yes()).open(&rig.store, id).unwrap();
    (rig, session)
}

#[test]
fn caution_outlasts_a_failure_a_restart_and_a_retry() {
    let (rig, mut session) = killed(call("change", "b"));
    rig.script([Err(ProviderError::Unavailable("down".into())), Ok(call("change", "b"))]);
    session.resume().unwrap_err();
    let id = session.id();
    drop(session);

    let mut session = rig.builder().policy(Policy::new().yes()).open(&rig.store, id).unwrap();
    assert_eq!(statuses(&session.resume().unwrap().unwrap()), "denied");
    rig.script([Ok(call("change", "b"))]);
    assert_eq!(statuses(&session.retry().unwrap()), "denied");
    assert!(rig.ran().is_empty());
}

#[test]
fn under_caution_no_rule_is_offered_because_none_would_hold() {
    let (rig, session) = killed(call("change", "b"));
    let id = session.id();
    drop(session);
    rig.script([Ok(call("change", "b"))]);
    let turn = rig.builder().open(&rig.store, id).unwrap().resume().unwrap().unwrap();
    assert_eq!((statuses(&turn), turn.tool_calls[1].suggested.len()), ("unknown denied".into(), 0));
}

#[test]
fn settling_finds_out_what_became_of_the_call_in_flight() {
    let (rig, mut session) = killed(call("change", "landed"));
    session.send("and now?").unwrap();
    assert_eq!(rig.last_request(), ["go", "", "it had landed", "and now?"]);
}

#[test]
fn open_calls_never_run_in_another_workspace() {
    let (rig, mut session) = killed(call("look", "a").and_call("change", on("b")));
    let moved = Notice::WorkspaceChanged { workspace: "/elsewhere".into() };
    session.write(moved, Durability::Written).unwrap();
    session.resume().unwrap();
    assert!(rig.ran().is_empty());
}

#[test]
fn open_calls_are_resumed_in_the_order_in_which_they_were_made() {
    let subjects: Vec<_> = (0..12).map(|number| number.to_string()).collect();
    let reply =
        subjects.iter().fold(Reply::default(), |r, subject| r.and_call("look", on(subject)));
    let (rig, mut session) = killed(reply);
    session.resume().unwrap();
    assert_eq!(rig.ran(), subjects.iter().map(|s| format!("look {s}")).collect::<Vec<_>>());
}

#[test]
fn what_a_call_saves_is_stored_and_named_by_its_start() {
    let rig = Rig::default();
    let mut session = rig.session(Policy::new().yes());
    session.call("change", on("saved"), "").unwrap();
    let named: Vec<_> =
        rig.entries(session.id()).iter().flat_map(|entry| entry.read().unwrap().blobs()).collect();
    assert_eq!(named, [Digest::of("before")]);
}

/// A script that was killed in a payment, and run again as cron would, paid twice.
#[test]
fn only_a_message_after_the_unknown_outcome_was_reported_ends_the_caution() {
    let (rig, mut session) = killed(call("change", "pay"));
    rig.script([Ok(call("change", "pay"))]);
    let turn = session.send("go").unwrap();
    assert_eq!(statuses(&turn), "unknown denied");
    assert_eq!(turn.tool_calls[0].arguments, r#"{"on":"pay"}"#);
    assert!(rig.ran().is_empty());

    // The second run is killed too, before it can report anything.
    let id = rig.crashed(session.id(), "user", 1);
    let mut again = rig.builder().policy(Policy::new().yes()).open(&rig.store, id).unwrap();
    rig.script([Ok(call("change", "pay"))]);
    assert_eq!(statuses(&again.send("go").unwrap()), "unknown denied");

    rig.script([Ok(call("change", "pay"))]);
    assert_eq!(statuses(&session.send("it did not go through").unwrap()), "ok");
}

#[test]
fn nothing_that_comes_between_keeps_an_unknown_outcome_from_being_reported() {
    let between: [fn(&mut Session); 3] = [
        |session| assert!(session.summarize().unwrap()),
        |session| drop(session.call("look", on("a"), "").unwrap()),
        |session| session.write(Notice::Note { text: "a".into() }, Durability::Written).unwrap(),
    ];
    for step in between {
        let (rig, mut session) = killed(call("change", "pay"));
        step(&mut session);
        rig.script([Ok(call("change", "pay"))]);
        assert_eq!(statuses(&session.send("go").unwrap()), "unknown denied");
    }
    let (rig, mut session) = killed(call("change", "pay"));
    rig.script([Ok(call("change", "pay"))]);
    assert_eq!(statuses(&session.retry().unwrap()), "unknown denied");
}

#[test]
fn a_retry_tells_the_model_of_the_old_branchs_effects_and_repeats_none_unasked() {
    let rig = Rig::new([call("change", "pay"), Reply::text("paid"), call("change", "pay")]);
    let mut session = rig.session(Policy::new().yes());
    session.send("go").unwrap();
    assert_eq!(statuses(&session.retry().unwrap()), "denied");
    assert!(rig.last_request()[1].contains(r#"change {"on":"pay"} (ok)"#));
}
