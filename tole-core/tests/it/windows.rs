//! Conversations that outgrow the model's window.

use std::{
    sync::{Arc, Mutex},
    time::SystemTime,
};

use tole_core::{payload::User, *};

use crate::rig::{Rig, call};

const WINDOW_TOKENS: u64 = 2000;

fn small(rig: &Rig) -> SessionBuilder {
    let mut limits = Limits::default();
    limits.window_tokens = Some(WINDOW_TOKENS);
    rig.builder().limits(limits)
}

fn is_summary_request(request: &[String]) -> bool {
    request[0].ends_with("Summarize the conversation above.")
}

fn assert_all_fit(rig: &Rig) {
    for request in rig.requests() {
        assert!(request.concat().len() as u64 / 4 <= WINDOW_TOKENS);
    }
}

/// About a tenth of the window.
fn message(number: usize) -> String {
    format!("message {number} {}", "word ".repeat(160))
}

#[test]
fn older_turns_are_folded_and_the_originals_stay() {
    let (rig, reads) = (Rig::default(), Arc::new(Mutex::new(0)));
    let counted = reads.clone();
    let builder = small(&rig).system_with(move |_| {
        *counted.lock().unwrap() += 1;
        "never push".into()
    });
    let mut session = builder.create(&rig.store).unwrap();
    for number in 0..30 {
        session.send(message(number)).unwrap();
        assert_eq!(rig.last_request().last(), Some(&message(number)));
    }

    assert_all_fit(&rig);
    let kinds = rig.kinds(session.id());
    let summaries = kinds.matches("summary").count();
    assert!((3..=8).contains(&summaries), "{summaries} summaries");
    assert_eq!((kinds.matches("user").count(), *reads.lock().unwrap()), (30, summaries + 1));
    assert!(rig.last_request()[0].starts_with("[Summary of the conversation so far]"));
    // Between summaries, each request starts with the whole of the one before it.
    for pair in rig.requests().windows(2).filter(|pair| !pair.iter().any(|r| is_summary_request(r)))
    {
        assert!(pair[1].starts_with(&pair[0]));
    }
}

#[test]
fn a_long_turn_is_folded_between_calls_and_keeps_the_request_word_for_word() {
    let (rig, mut steps) = (Rig::default(), 0);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let model = ScriptedProvider::from_fn(move |request| {
        if request.tools.is_empty() {
            return Ok(Reply::text("so far so good"));
        }
        assert!(!matches!(request.messages.get(1), Some(Message::Tool { .. })));
        noted.lock().unwrap().push(request.messages[0].text().to_owned());
        steps += 1;
        Ok(if steps < 20 { call("look", &message(steps)) } else { Reply::text("end") })
    });
    let mut session = small(&rig).provider(model).create(&rig.store).unwrap();
    assert_eq!(session.send("the exact request").unwrap().answer, "end");

    assert!(rig.kinds(session.id()).matches("summary").count() >= 3);
    assert!(seen.lock().unwrap().iter().all(|first| first.ends_with("the exact request")));

    let id = rig.crashed(session.id(), "summary", 2);
    small(&rig).open(&rig.store, id).unwrap().resume().unwrap();
    assert_eq!(rig.requests().len(), 1);
    assert!(rig.last_request()[0].ends_with("the exact request"));
}

#[test]
fn a_session_a_hundred_windows_long_takes_one_summary() {
    let (rig, id, now) = (Rig::default(), SessionId::generate(), SystemTime::now());
    let mut scribe = Scribe::new(&rig.store, id).unwrap();
    for number in 0..1000 {
        scribe.write(now, User::new(message(number))).unwrap();
        scribe.write(now, Reply::text("ok")).unwrap();
        scribe.end_turn(now, Outcome::Done).unwrap();
    }
    scribe.finish().unwrap();
    small(&rig).open(&rig.store, id).unwrap().send("and now?").unwrap();

    assert_all_fit(&rig);
    assert_eq!(rig.requests().len(), 2);
    assert!(rig.requests()[0][0].starts_with("[Older messages are left out"));
    assert!(rig.last_request().contains(&message(999)));
}

#[test]
fn an_empty_or_cut_off_summary_is_not_accepted() {
    let mut cut_off = Reply::text("half a summ");
    cut_off.finish = Some("length".into());
    let rig = Rig::new([Reply::text("ok"), Reply::text(" "), cut_off]);
    let mut session = rig.session(Policy::new());
    session.send("one").unwrap();

    assert!(matches!(session.summarize(), Err(Error::BadSummary)));
    session.send("two").unwrap();
    assert_eq!(rig.last_request(), ["one", "ok", "two"]);
    assert!(session.summarize().unwrap() && !session.summarize().unwrap());
}

#[test]
fn an_overflow_teaches_the_window_which_is_remembered() {
    let rig = Rig::default();
    let mut session = rig.session(Policy::new());
    for number in 0..12 {
        session.send(message(number)).unwrap();
    }
    let overflow =
        ProviderError::Overflow { message: "".into(), window_tokens: Some(WINDOW_TOKENS) };
    rig.script([Err(overflow)]);
    assert_eq!(session.send("go on").unwrap().outcome, Outcome::Done);
    let id = session.id();
    drop(session);

    let before = rig.requests().len();
    let mut session = rig.builder().open(&rig.store, id).unwrap();
    for number in 0..12 {
        session.send(message(number)).unwrap();
    }
    assert!(rig.requests()[before..].iter().any(|request| is_summary_request(request)));
}

#[test]
fn a_message_larger_than_the_window_fails_and_does_not_wedge_the_session() {
    let rig = Rig::default();
    let mut session = small(&rig).create(&rig.store).unwrap();
    session.send("before").unwrap();
    let refused = session.send("word ".repeat(10_000));
    assert!(matches!(
        refused,
        Err(Error::MessageExceedsWindow { window_tokens: WINDOW_TOKENS, .. })
    ));

    assert_eq!(session.send("after").unwrap().outcome, Outcome::Done);
    assert_all_fit(&rig);
}

#[test]
fn a_result_larger_than_the_window_is_clipped_in_the_request() {
    let rig = Rig::new([call("look", "huge")]);
    assert_eq!(small(&rig).create(&rig.store).unwrap().send("go").unwrap().answer, "done");
    assert_all_fit(&rig);
}

#[test]
fn the_servers_own_count_brings_a_summary_forward() {
    let mut dense = Reply::text("ok");
    dense.usage = Some(Usage::new(WINDOW_TOKENS, 1));
    let rig = Rig::new([dense]);
    let mut session = small(&rig).create(&rig.store).unwrap();
    session.send(message(0).repeat(3)).unwrap();
    session.send("two").unwrap();
    session.send("three").unwrap();
    assert_eq!(rig.kinds(session.id()).matches("summary").count(), 1);
}
