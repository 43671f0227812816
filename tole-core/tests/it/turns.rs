use std::sync::mpsc;

use tole_core::{payload::Notice, *};

use crate::rig::{Rig, call, deep, on, statuses};

#[test]
fn a_turn_runs_its_calls_in_order_and_records_each_step() {
    let rig = Rig::new([call("look", "a").and_call("change", on("b")), Reply::text("both done")]);
    let mut session = rig.session(Policy::new().yes());
    let turn = session.send("go").unwrap();

    assert_eq!((turn.outcome, &*turn.answer), (Outcome::Done, "both done"));
    assert_eq!(rig.ran(), ["look a", "change b"]);
    assert_eq!(rig.last_request(), ["go", "", "did a", "did b"]);
    assert_eq!(
        rig.kinds(session.id()),
        "event user context assistant approval tool_started tool_result approval tool_started \
         tool_result assistant turn_end"
    );
}

#[test]
fn a_reopened_session_sends_the_same_history_and_records_its_context_once() {
    let rig = Rig::new([call("look", "mark"), Reply::text("first"), call("look", "mark")]);
    let mut session = rig.session(Policy::new());
    session.send(Prompt::new("one").preface("[Monday]").attach_text("a.txt", "text")).unwrap();
    let id = session.id();
    drop(session);
    rig.builder().open(&rig.store, id).unwrap().send("two").unwrap();

    let first = "[Monday]\none\n\n[Attached: a.txt]\ntext";
    assert_eq!(rig.last_request(), [first, "", "new", "first", "two", "", "old"]);
    assert_eq!(rig.kinds(id).matches("context").count(), 1);
}

#[test]
fn malformed_calls_and_panics_become_errors_for_the_model() {
    let mut reply = call("nope", "a").and_call("look", serde_json::json!({"on": 3}));
    reply.calls.push(Call::new("look", r#"{"on": "a"#));
    let rig = Rig::new([reply.and_call("look", on("panic"))]);
    let turn = rig.session(Policy::new()).send("go").unwrap();

    assert_eq!((statuses(&turn), turn.outcome), ("error error error error".into(), Outcome::Done));
    let told = rig.last_request();
    assert_eq!(told[2], "Unknown tool `nope`. The tools are: look, change, erase");
    assert!(told[3].starts_with("Bad arguments: invalid type"), "{}", told[3]);
    assert!(told[4].contains("incomplete or not a JSON object"), "{}", told[4]);
    assert_eq!(told[5], "The tool panicked: on purpose");
}

#[test]
fn no_call_of_a_reply_that_the_output_limit_truncated_is_run() {
    let mut reply = call("look", "a");
    reply.finish = Some("length".into());
    let rig = Rig::new([reply]);
    let turn = rig.session(Policy::new()).send("go").unwrap();
    assert_eq!((statuses(&turn), rig.ran().len()), ("error".into(), 0));
}

#[test]
fn a_failed_turn_keeps_its_message_and_is_finished_by_resume() {
    let rig = Rig::default();
    rig.script([Err(ProviderError::Unauthorized("wrong key".into()))]);
    let mut session = rig.session(Policy::new());

    assert!(matches!(session.send("hi"), Err(Error::Provider(ProviderError::Unauthorized(_)))));
    assert_eq!((session.status(), session.last_turn().outcome), (Status::Failed, Outcome::Failed));
    assert_eq!(session.resume().unwrap().unwrap().answer, "done");
    assert_eq!(rig.last_request(), ["hi"]);
    assert_eq!(session.resume().unwrap(), None);
}

#[test]
fn cancelling_keeps_the_partial_reply_and_the_next_turn_starts_afresh() {
    let rig = Rig::new([Reply::text("one two three")]);
    let cancel = Cancel::new();
    let builder = rig.builder().cancel_handle(cancel.clone()).on_event(move |event| {
        if *event == (Event::Text { text: "two ".into() }) {
            cancel.cancel();
        }
    });
    let mut session = builder.create(&rig.store).unwrap();

    let turn = session.send("count").unwrap();
    assert_eq!((turn.outcome, &*turn.answer), (Outcome::Cancelled, "one two "));
    assert_eq!(session.resume().unwrap().unwrap().outcome, Outcome::Done);
    assert_eq!(rig.last_request(), ["count", "one two ", "You were interrupted. Go on."]);
}

#[test]
fn cancelling_during_a_call_gives_every_call_one_result() {
    let batch = call("change", "a").and_call("change", on("cancel")).and_call("change", on("c"));
    let rig = Rig::new([batch]);
    let turn = rig.session(Policy::new().yes()).send("go").unwrap();

    assert_eq!((statuses(&turn), turn.outcome), ("ok unknown skipped".into(), Outcome::Cancelled));
    assert_eq!(rig.ran(), ["change a", "change cancel"]);
}

#[test]
fn a_turn_stops_at_its_limits_and_goes_on_when_resumed() {
    let mut costly = call("look", "a");
    costly.usage = Some(Usage::new(90, 20));
    let mut steps = Limits::default();
    let mut tokens = Limits::default();
    steps.steps_max = 2;
    tokens.tokens_max = Some(200);
    for (limits, replies, expected) in [
        (steps, vec![call("look", "a"); 3], "limit of 2 steps"),
        (tokens, vec![costly; 3], "limit of 200 tokens"),
        (Limits::default(), vec![call("look", "fail"); 4], "repeating a failing call to `look`"),
    ] {
        let calls = replies.len();
        let rig = Rig::new(replies);
        let mut session = rig.builder().limits(limits).create(&rig.store).unwrap();
        let error = session.send("go").unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(rig.ran().len(), calls - 1);
        assert_eq!(session.resume().unwrap().unwrap().outcome, Outcome::Done);
        assert_eq!(rig.ran().len(), calls);
    }
}

#[test]
fn retry_grows_a_new_branch_and_keeps_the_old_one() {
    let rig = Rig::new(["first", "bad", "better"].map(Reply::text));
    let mut session = rig.session(Policy::new());
    assert!(matches!(session.retry(), Err(Error::NothingToRetry)));
    session.send("one").unwrap();
    session.send("two").unwrap();
    assert_eq!(session.retry().unwrap().answer, "better");
    session.send("three").unwrap();

    assert_eq!(rig.last_request(), ["one", "first", "two", "better", "three"]);
    assert!(rig.entries(session.id()).iter().any(|entry| entry.payload.as_str().contains("bad")));
}

#[test]
fn a_key_reaches_neither_the_record_nor_a_request() {
    let key = "sk-\"made-up\"-key";
    let rig = Rig::new([Reply::text(format!("it is {key}"))]);
    let mut session = rig.builder().secret(key).secret("k").create(&rig.store).unwrap();
    let turn = session.send(Prompt::new(format!("keep {key}")).attach_text("env", key)).unwrap();

    assert_eq!(turn.answer, "it is [redacted]");
    assert_eq!(rig.last_request(), ["keep [redacted]\n\n[Attached: env]\n[redacted]"]);
    assert!(!format!("{:?}", rig.entries(session.id())).contains("made-up"));
}

#[test]
fn long_output_is_clipped_and_a_long_message_refused() {
    let rig = Rig::new([call("look", "huge")]);
    let mut session = rig.session(Policy::new());
    let output = session.send("go").unwrap().tool_calls.remove(0).output;
    assert!(output.len() < Output::BYTES_MAX + 40 && output.contains("bytes left out"));

    let before = session.record().head().clone();
    let refused = session.send("x".repeat(Prompt::TEXT_BYTES_MAX + 1));
    assert!(matches!(refused, Err(Error::TooLarge { what: "message", .. })));
    assert_eq!(*session.record().head(), before);
}

#[test]
fn the_model_sees_notes_but_not_the_hosts_calls_or_kinds() {
    let rig = Rig::default();
    let mut session = rig.session(Policy::new().yes());
    assert_eq!(session.call("change", on("a"), "step 1").unwrap().output, "did a");
    let json = Json::new(&serde_json::json!({"usage": {"input_tokens": 7}})).unwrap();
    session.write(Payload::Other { kind: "mine".into(), json }, Durability::Written).unwrap();
    session.write(Notice::Note { text: "I ran ls".into() }, Durability::Written).unwrap();
    session.send("hi").unwrap();

    assert_eq!(rig.last_request(), ["I ran ls", "hi"]);
    assert_eq!(session.facts().totals.input_tokens, 7);
}

#[test]
fn a_host_cannot_write_what_only_the_session_may() {
    let mut session = Rig::default().session(Policy::new());
    let mut forge = |json| {
        let json = Json::new(&json).unwrap();
        session.write(Payload::Other { kind: "user".into(), json }, Durability::Written)
    };
    assert!(matches!(forge(serde_json::json!({"text": "x"})), Err(Error::InvalidTransition(_))));
    assert!(matches!(forge(1.into()), Err(Error::Unrecordable { .. })));
    assert!(matches!(
        session.write(Reply::text("x"), Durability::Written),
        Err(Error::Reserved(_))
    ));
}

#[test]
fn events_tell_of_each_step_from_another_thread() {
    let rig = Rig::new([call("look", "a")]);
    let (sender, events) = mpsc::channel();
    let builder = rig.builder().on_event(move |event| sender.send(event.clone()).unwrap());
    let mut session = builder.create(&rig.store).unwrap();
    std::thread::spawn(move || session.send("go").unwrap()).join().unwrap();

    let types: Vec<_> =
        events.iter().map(|e| serde_json::to_value(e).unwrap()["type"].clone()).collect();
    let expected =
        "accepted generating approval tool_started tool_finished generating text turn_ended";
    assert_eq!(types, expected.split(' ').collect::<Vec<_>>());
}

#[test]
fn a_model_is_stuck_only_when_whole_replies_repeat_and_fail() {
    let thrice = call("look", "fail").and_call("look", on("fail")).and_call("look", on("fail"));
    let pair = call("look", "fail").and_call("nope", on("a"));
    let half = call("look", "a").and_call("look", on("fail"));
    for (replies, stuck) in [
        (vec![call("look", "a"), call("look", "b"), thrice], false),
        (vec![half; 3], false),
        (vec![pair; 3], true),
    ] {
        let sent = Rig::new(replies).session(Policy::new()).send("go");
        assert_eq!(matches!(sent, Err(Error::Stuck(_))), stuck, "{sent:?}");
    }
}

/// Each of these once went into the record, and the session could never be read again.
#[test]
fn nothing_is_written_that_cannot_be_read_back() {
    let mut odd = Reply::text("odd");
    odd.extra = Some(deep());
    let rig = Rig::new([call("look", "deep details").and_call("look", on("deep memo")), odd]);
    let mut session = rig.session(Policy::new());
    assert!(matches!(session.send("go"), Err(Error::Unrecordable { .. })));
    assert_eq!(statuses(session.last_turn()), "ok error");

    let added = Notice::RuleAdded { rule: Rule::exact("no tool", "a") };
    assert!(matches!(session.write(added, Durability::Written), Err(Error::Unrecordable { .. })));
    assert_eq!(session.resume().unwrap().unwrap().answer, "done");
    assert!(rig.kinds(session.id()).ends_with("assistant turn_end"));
}

#[test]
fn a_key_goes_whole_however_it_was_given_and_a_placeholder_stays() {
    let rig = Rig::default();
    let keys = ["made-up-1", "made-up-1-and-more", " padded-key-2\n", "lm-studio"];
    let builder = keys.into_iter().fold(rig.builder(), SessionBuilder::secret);
    builder.create(&rig.store).unwrap().send("made-up-1-and-more,padded-key-2,lm-studio").unwrap();
    assert_eq!(rig.last_request(), ["[redacted],[redacted],lm-studio"]);
}

/// A model that had read a file with the key in it wrote the file back without the key.
#[test]
fn a_change_that_holds_the_mark_of_a_hidden_key_needs_a_person() {
    for (key, ran) in
        [("made-up-key", &["look [redacted]"][..]), ("", &["look [redacted]", "change [redacted]"])]
    {
        let rig = Rig::new([call("look", "[redacted]"), call("change", "[redacted]")]);
        let builder = rig.builder().policy(Policy::new().yes()).secret(key);
        builder.create(&rig.store).unwrap().send("go").unwrap();
        assert_eq!(rig.ran(), ran);
    }
}
