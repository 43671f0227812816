//! Steering, progress, a schema, parking and cancelling.

use std::{
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::SystemTime,
};

use serde_json::{Value, json};
use tole_core::*;

use crate::rig::{Rig, call, on, statuses};

/// A ReadOnly tool named `hook`, which runs a closure.
struct Hook<F>(ToolSpec, F);

fn hook(run: impl Fn(&ToolContext<'_>) -> Output + Send + Sync) -> impl Tool {
    Hook(ToolSpec::new("hook", "", json!({})), run)
}

impl<F: Fn(&ToolContext<'_>) -> Output + Send + Sync> Tool for Hook<F> {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn plan(&self, _: &Value, _: &ToolContext<'_>) -> Result<Plan, ToolError> {
        Ok(Plan::new(Risk::ReadOnly, "hook", "it hooks"))
    }

    fn run(&self, _: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        Ok(self.1(context))
    }
}

/// Returns once `text` is in the only session of `store`.
fn wait_until_recorded(store: &MemoryStore, text: &str) {
    let id = store.list().unwrap()[0].id;
    for _ in 0..60_000 {
        let record = store.read(id).unwrap();
        if Branch::new(&*record).any(|entry| entry.unwrap().payload.as_str().contains(text)) {
            return;
        }
        thread::sleep(std::time::Duration::from_millis(1));
    }
    panic!("{text} was never recorded");
}

/// A turn of two calls, during the first of which the person sends "use b".
fn steered() -> (Rig, Session, Turn) {
    let rig = Rig::new([Reply::call("hook", json!({})).and_call("change", on("a"))]);
    let steering = Arc::new(OnceLock::<Steering>::new());
    let handle = steering.clone();
    let store = rig.store.clone();
    let tool = hook(move |_| {
        handle.get().unwrap().send(Prompt::new("use b").attach_text("b", "text")).unwrap();
        wait_until_recorded(&store, "use b");
        "hooked".into()
    });
    let builder = rig.builder().tool(tool).policy(Policy::new().yes());
    let mut session = builder.create(&rig.store).unwrap();
    steering.set(session.steering()).unwrap();
    let turn = session.send("go").unwrap();
    (rig, session, turn)
}

const STEER: &str = "use b\n\n[Attached: b]\ntext";

#[test]
fn a_steer_is_recorded_while_the_call_runs_and_overtakes_the_rest_of_the_batch() {
    let (rig, _, turn) = steered();
    assert_eq!(statuses(&turn), "ok skipped");
    assert_eq!(rig.ran(), [""; 0]);
    let skipped = "The call was not run, because the user sent a new message first.";
    assert_eq!(rig.last_request(), ["go", "", "hooked", skipped, STEER]);
}

#[test]
fn a_steer_outlasts_a_kill_however_the_session_goes_on() {
    let (rig, session, _) = steered();
    let steers = || rig.last_request().iter().filter(|text| *text == STEER).count();
    let open = |id| rig.builder().policy(Policy::new().yes()).open(&rig.store, id).unwrap();

    open(rig.crashed(session.id(), "event", 1)).resume().unwrap();
    assert_eq!(steers(), 1);
    open(rig.crashed(session.id(), "tool_result", 1)).send("and now?").unwrap();
    assert_eq!(steers(), 1);
    open(rig.crashed(session.id(), "user", 1)).resume().unwrap();
    assert_eq!(steers(), 1);
    assert_eq!(rig.ran(), [""; 0]);
}

#[test]
fn a_copy_of_a_killed_turn_keeps_its_steer() {
    let (rig, session, _) = steered();
    let id = SessionId::generate();
    let mut scribe = Scribe::new(&rig.store, id).unwrap();
    scribe.put_blob(b"text").unwrap();
    for entry in rig.entries(session.id()).into_iter().take_while(|e| e.kind != "tool_result") {
        scribe.copy(entry).unwrap();
    }
    scribe.end_turn(SystemTime::now(), Outcome::Cancelled).unwrap();
    scribe.finish().unwrap();

    rig.builder().open(&rig.store, id).unwrap().send("and now?").unwrap();
    assert_eq!(rig.last_request()[4..], [STEER, "and now?"]);
}

#[test]
fn a_steer_during_the_answer_keeps_the_turn_going_and_a_late_one_is_handed_back() {
    let rig = Rig::new(["first", "second"].map(Reply::text));
    let steering = Arc::new(OnceLock::<Steering>::new());
    let handle = steering.clone();
    let builder = rig.builder().on_event(move |event| match event {
        Event::Text { text } if text == "first" => handle.get().unwrap().send("also").unwrap(),
        Event::TurnEnded { .. } => handle.get().unwrap().send("late").unwrap(),
        _ => {}
    });
    let mut session = builder.create(&rig.store).unwrap();
    steering.set(session.steering()).unwrap();

    assert_eq!(session.send("go").unwrap().answer, "second");
    assert_eq!(rig.last_request(), ["go", "first", "also"]);
    assert_eq!(rig.kinds(session.id()).matches("turn_end").count(), 1);
    assert_eq!(session.steering().take_unsent(), Some(Prompt::new("late")));
}

#[test]
fn a_steer_is_recorded_while_a_question_is_open_and_overtakes_its_call() {
    let rig = Rig::new([call("erase", "a").and_call("erase", on("b"))]);
    let steering = Arc::new(OnceLock::<Steering>::new());
    let handle = steering.clone();
    let store = rig.store.clone();
    let builder = rig.builder().approver(move |_: &Question| {
        handle.get().unwrap().send("no, stop").unwrap();
        wait_until_recorded(&store, "no, stop");
        Answer::Yes
    });
    let mut session = builder.create(&rig.store).unwrap();
    steering.set(session.steering()).unwrap();

    assert_eq!(statuses(&session.send("go").unwrap()), "skipped skipped");
    assert_eq!(rig.last_request().last().unwrap(), "no, stop");
}

/// What the person sees of a call that reports these pieces, and the session's entries.
fn progress(secrets: &[&str], pieces: Vec<String>) -> (Vec<String>, String) {
    let rig = Rig::default();
    let (sender, shown) = mpsc::channel();
    let tool = hook(move |context| {
        pieces.iter().for_each(|piece| context.progress(piece));
        "hooked".into()
    });
    let builder = rig.builder().tool(tool).on_event(move |event| {
        if let Event::ToolProgress { text, .. } = event {
            sender.send(text.clone()).unwrap();
        }
    });
    let builder = secrets.iter().fold(builder, |builder, secret| builder.secret(*secret));
    let mut session = builder.create(&rig.store).unwrap();
    session.call("hook", json!({}), "").unwrap();
    (shown.try_iter().collect(), format!("{:?}", rig.entries(session.id())))
}

#[test]
fn progress_is_shown_as_it_comes_and_never_recorded() {
    let pieces = ["compiling\n", "was sk", "ipped\n", "sk-"].map(String::from);
    let (shown, entries) = progress(&["sk-made-up-77"], pieces.into());
    assert_eq!(shown, ["compiling\n", "was ", "skipped\n", "sk-"]);
    assert!(!entries.contains("compiling"));
}

#[test]
fn progress_shows_no_part_of_a_secret_wherever_its_pieces_end() {
    let secrets = ["made-up-1", "made-up-1-and-more", "äb7-çd9-äb7"];
    let text: Vec<_> = "made-up-1-and-more, äb7-çd9-äb7, made-up, made-up-1".chars().collect();
    for chars in 1..text.len() {
        let (shown, _) = progress(&secrets, text.chunks(chars).map(String::from_iter).collect());
        assert_eq!(shown.concat(), "[redacted], [redacted], made-up, [redacted]", "{chars}");
    }
}

#[test]
fn the_end_of_a_background_job_is_told_and_one_that_a_kill_took_is_told_as_lost() {
    let rig = Rig::new([Reply::call("hook", json!({}))]);
    let (sender, notifiers) = mpsc::channel();
    let tool = hook(move |context| {
        sender.send(context.job_notifier()).unwrap();
        Output::ok("started").background("make")
    });
    let mut session = rig.builder().tool(tool).create(&rig.store).unwrap();
    session.send("go").unwrap();
    let killed = rig.crashed(session.id(), "turn_end", 0);

    notifiers.recv().unwrap().ended("make exited with 0");
    session.send("and?").unwrap();
    assert_eq!(rig.last_request()[4..], ["[make exited with 0]", "and?"]);
    assert!(session.facts().background.is_empty());

    rig.builder().open(&rig.store, killed).unwrap().send("and?").unwrap();
    let lost = "[The background job `make` was lost, and is no longer running]";
    assert_eq!(rig.last_request()[4..], [lost, "and?"]);
}

fn parked() -> (Rig, SessionId) {
    let rig = Rig::new([call("look", "a").and_call("erase", on("b")).and_call("look", on("c"))]);
    let builder = rig.builder().approver(|_: &Question| Answer::Park);
    let mut session = builder.create(&rig.store).unwrap();
    let sent = session.send("go");
    assert!(matches!(&sent, Err(Error::Parked(question)) if question.title == "b"), "{sent:?}");
    (rig, session.id())
}

#[test]
fn a_parked_turn_waits_without_a_process_and_is_asked_again_when_resumed() {
    let (rig, id) = parked();
    assert_eq!(rig.store.list().unwrap()[0].state, Status::Waiting);
    assert_eq!(rig.ran(), ["look a"]);

    let open = |answer: Answer| {
        rig.builder().approver(move |_: &Question| answer.clone()).open(&rig.store, id).unwrap()
    };
    assert!(matches!(open(Answer::Park).resume(), Err(Error::Parked(_))));
    assert_eq!(rig.store.list().unwrap()[0].state, Status::Waiting);
    let turn = open(Answer::Yes).resume().unwrap().unwrap();
    assert_eq!(turn.tool_calls[0].decided_by, Some(DecidedBy::User));
    assert_eq!(rig.ran(), ["look a", "erase b", "look c"]);
    assert_eq!(rig.store.list().unwrap()[0].state, Status::Idle);
}

#[test]
fn neither_a_blanket_yes_nor_a_new_message_answers_a_parked_question() {
    let (rig, id) = parked();
    let copy = rig.crashed(id, "event", 2);
    let open = |id| rig.builder().policy(Policy::new().yes()).open(&rig.store, id).unwrap();

    open(copy).send("yes").unwrap();
    assert_eq!(rig.ran(), [""; 0]);
    assert_eq!(statuses(&open(id).resume().unwrap().unwrap()), "denied ok");
}

#[test]
fn a_cancellation_stops_one_operation_and_none_that_follows() {
    let rig = Rig::new([call("change", "cancel")]);
    let mut session = rig.session(Policy::new().yes());
    assert_eq!(session.send("go").unwrap().outcome, Outcome::Cancelled);
    let handle = session.cancel_handle();

    handle.cancel();
    assert_eq!(session.resume().unwrap().unwrap().outcome, Outcome::Done);
    handle.cancel();
    assert_eq!(session.call("look", on("a"), "").unwrap().status, CallStatus::Ok);
    handle.cancel();
    assert_eq!(session.retry().unwrap().outcome, Outcome::Done);
    handle.cancel();
    assert!(session.summarize().unwrap());
}

#[test]
fn the_token_of_a_cancelled_operation_stays_cancelled() {
    let rig = Rig::new([Reply::call("hook", json!({}))]);
    let handle = Cancel::new();
    let person = handle.clone();
    let (sender, tokens) = mpsc::channel();
    let tool = hook(move |context| {
        sender.send(context.cancel().clone()).unwrap();
        person.cancel();
        "hooked".into()
    });
    let mut session = rig.builder().tool(tool).cancel_handle(handle).create(&rig.store).unwrap();
    assert_eq!(session.send("go").unwrap().outcome, Outcome::Cancelled);
    assert_eq!(session.send("again").unwrap().outcome, Outcome::Done);

    let token = tokens.recv().unwrap();
    assert!(token.is_cancelled() && token.token().is_cancelled());
}

#[test]
fn a_token_that_was_cancelled_early_stops_the_turn_and_keeps_its_message() {
    let rig = Rig::default();
    let mut session = rig.session(Policy::new());
    let token = Cancel::new().token();
    session.set_cancel_handle(token.clone());
    token.cancel();
    assert_eq!(session.send("go").unwrap().outcome, Outcome::Cancelled);
    assert_eq!(rig.requests().len(), 0);

    session.set_cancel_handle(Cancel::new());
    session.resume().unwrap();
    assert_eq!(rig.requests(), [["go"]]);
}

#[cfg(feature = "validation")]
mod schema {
    use super::*;

    fn asking() -> Prompt {
        let schema = json!({"properties": {"n": {"type": "integer"}}, "required": ["n"]});
        Prompt::new("count").schema(&Schema::new(schema).unwrap())
    }

    #[test]
    fn the_answer_follows_calls_and_may_be_fenced() {
        let rig = Rig::new([call("look", "a"), Reply::text("```json\n{\"n\": 3}\n```")]);
        let mut session = rig.session(Policy::new());
        let turn = session.send(asking()).unwrap();
        assert_eq!(turn.value, Some(json!({"n": 3})));
        assert_eq!(turn.answer, r#"{"n":3}"#);
        assert!(rig.last_request()[0].ends_with(r#""required":["n"]}"#));

        assert_eq!(session.send("thanks").unwrap().value, None);
    }

    #[test]
    fn one_misfit_is_repaired_and_a_second_fails_the_turn_until_it_is_resumed() {
        let rig = Rig::new([r#"{"n": "3"}"#, "{}", "three", r#"{"n": 3}"#].map(Reply::text));
        let mut session = rig.session(Policy::new());
        let error = session.send(asking()).unwrap_err();
        assert!(matches!(&error, Error::AnswerDoesNotFit(why) if why.contains("'n'")), "{error}");
        assert_eq!(rig.requests().len(), 2);
        assert!(rig.last_request()[2].contains("at /n: want integer"), "{:?}", rig.last_request());

        assert_eq!(session.resume().unwrap().unwrap().value, Some(json!({"n": 3})));
    }

    #[test]
    fn a_kill_loses_neither_the_schema_nor_that_the_repair_is_spent() {
        let rig = Rig::new(["three", r#"{"n": 3}"#].map(Reply::text));
        let mut whole = rig.session(Policy::new());
        whole.send(asking()).unwrap();
        let resume = |id| rig.builder().open(&rig.store, id).unwrap().resume();

        rig.script(["four", r#"{"n": 4}"#].map(|text| Ok(Reply::text(text))));
        let turn = resume(rig.crashed(whole.id(), "user", 0)).unwrap().unwrap();
        assert_eq!(turn.value, Some(json!({"n": 4})));

        rig.script(["five", r#"{"n": 5}"#].map(|text| Ok(Reply::text(text))));
        let resumed = resume(rig.crashed(whole.id(), "event", 1));
        assert!(matches!(resumed, Err(Error::AnswerDoesNotFit(_))), "{resumed:?}");
    }

    #[test]
    fn with_tools_the_server_is_given_the_schema_only_for_the_repair() {
        let (sender, given) = mpsc::channel();
        let model = ScriptedProvider::from_fn(move |request| {
            sender.send(request.response_schema.is_some()).unwrap();
            Ok(Reply::text(if request.response_schema.is_some() { r#"{"n":1}"# } else { "one" }))
        });
        let rig = Rig::default();
        rig.builder().provider(model).create(&rig.store).unwrap().send(asking()).unwrap();
        assert_eq!(given.try_iter().collect::<Vec<_>>(), [false, true]);
    }
}
