//! Conversations that outgrow the model's window.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::SystemTime,
};

use tole_core::{payload::User, *};

use crate::rig::{Rig, call, on};

const WINDOW_TOKENS: u64 = 2000;

fn with_window(rig: &Rig, window_tokens: u64) -> SessionBuilder {
    let mut limits = Limits::default();
    limits.window_tokens = Some(window_tokens);
    rig.builder().limits(limits)
}

fn small(rig: &Rig) -> SessionBuilder {
    with_window(rig, WINDOW_TOKENS)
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
    let rig = Rig::default();
    let reads = Arc::new(Mutex::new(0));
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
    let rig = Rig::default();
    let mut steps = 0;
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

/// A session of a hundred windows.
fn long_session(rig: &Rig) -> SessionId {
    let id = SessionId::generate();
    let now = SystemTime::now();
    let mut scribe = Scribe::new(&rig.store, id).unwrap();
    for number in 0..1000 {
        scribe.write(now, User::new(message(number))).unwrap();
        scribe.write(now, Reply::text("ok")).unwrap();
        scribe.end_turn(now, Outcome::Done).unwrap();
    }
    scribe.finish().unwrap();
    id
}

#[test]
fn a_session_a_hundred_windows_long_takes_one_summary_of_eight_passes() {
    let rig = Rig::default();
    small(&rig).open(&rig.store, long_session(&rig)).unwrap().send("and now?").unwrap();

    assert_all_fit(&rig);
    assert_eq!(rig.requests().len(), 9);
    assert!(rig.requests()[0][0].starts_with("[Older messages are left out"));
    assert!(rig.last_request().contains(&message(999)));
}

#[test]
fn an_empty_or_truncated_summary_is_not_accepted() {
    let mut truncated = Reply::text("half a summ");
    truncated.finish = Some("length".into());
    let rig = Rig::new([Reply::text("ok"), Reply::text(" "), truncated]);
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

/// The summary's own request overflowed twice, and every later message failed in the same way.
#[test]
fn a_server_that_never_names_its_small_window_does_not_wedge_a_long_session() {
    let rig = Rig::default();
    let model = ScriptedProvider::from_fn(|request| {
        let bytes: usize = request.messages.iter().map(|message| message.text().len()).sum();
        if bytes as u64 / 4 > WINDOW_TOKENS {
            return Err(ProviderError::Overflow { message: "".into(), window_tokens: None });
        }
        Ok(Reply::text("ok"))
    });
    let mut session = rig.builder().provider(model).open(&rig.store, long_session(&rig)).unwrap();
    let sent = session.send("and now?");
    assert_eq!(sent.or_else(|_| session.resume().map(Option::unwrap)).unwrap().answer, "ok");
}

#[test]
fn a_server_that_refuses_every_size_is_asked_only_a_few_times() {
    let rig = Rig::default();
    rig.script(vec![Err(ProviderError::Overflow { message: "".into(), window_tokens: None }); 9]);
    let sent = rig.builder().open(&rig.store, long_session(&rig)).unwrap().send("and now?");
    assert!(matches!(sent, Err(Error::Provider(ProviderError::Overflow { .. }))), "{sent:?}");
    assert_eq!(rig.requests().len(), 6);
}

#[test]
fn a_summary_takes_in_the_one_before_it_and_forgets_the_marks_that_it_folds() {
    let replies = ["ok", "the first summary", "ok", "the second"].map(Reply::text);
    let rig = Rig::new([call("look", "mark")].into_iter().chain(replies));
    let mut session = rig.session(Policy::new());
    for text in ["one", "two"] {
        session.send(text).unwrap();
        session.summarize().unwrap();
    }
    assert!(rig.last_request()[0].contains("the first summary\n\nUser: two"));

    rig.script([Ok(call("look", "mark"))]);
    assert_eq!(session.send("three").unwrap().tool_calls[0].output, "new");
}

#[test]
fn a_count_from_before_a_summary_brings_no_second_one() {
    let mut dense = Reply::text("ok");
    dense.usage = Some(Usage::new(WINDOW_TOKENS, 1));
    let rig = Rig::new([dense]);
    let mut session = small(&rig).create(&rig.store).unwrap();
    session.send(message(0).repeat(3)).unwrap();
    for number in 1..5 {
        session.send(message(number)).unwrap();
    }
    assert_eq!(rig.kinds(session.id()).matches("summary").count(), 1);
}

#[test]
fn a_bad_summary_does_not_fail_a_turn_that_still_fits() {
    let rig = Rig::new(["ok", "", ""].map(Reply::text));
    let mut session = small(&rig).create(&rig.store).unwrap();
    session.send(message(0).repeat(8)).unwrap();
    assert_eq!(session.send("two").unwrap().answer, "done");
    assert_eq!((rig.requests().len(), rig.last_request().len()), (4, 3));
}

#[test]
fn an_overflow_without_a_figure_teaches_an_upper_bound() {
    let rig = Rig::default();
    let mut session = rig.session(Policy::new());
    for number in 0..12 {
        session.send(message(number)).unwrap();
    }
    rig.script([Err(ProviderError::Overflow { message: "".into(), window_tokens: None })]);
    for number in 0..12 {
        session.send(message(number)).unwrap();
    }
    assert_eq!(rig.kinds(session.id()).matches("summary").count(), 2);
}

#[test]
fn the_server_is_asked_for_its_window_once_and_only_when_it_matters() {
    struct Telling(Mutex<u32>);

    impl Provider for Telling {
        fn model(&self) -> &str {
            "telling"
        }

        fn complete(
            &self,
            _: &Request<'_>,
            _: &mut dyn FnMut(Delta<'_>),
            _: &Cancel,
        ) -> Result<Reply, ProviderError> {
            Ok(Reply::text("ok"))
        }

        fn context_window(&self, _: &Cancel) -> Option<u64> {
            *self.0.lock().unwrap() += 1;
            Some(2 * WINDOW_TOKENS)
        }
    }

    let rig = Rig::default();
    let model = Arc::new(Telling(Mutex::new(0)));
    let mut session = rig.builder().provider(model.clone()).create(&rig.store).unwrap();
    session.send("short").unwrap();
    assert_eq!(*model.0.lock().unwrap(), 0);
    for number in 0..18 {
        session.send(message(number)).unwrap();
    }
    let summaries = rig.kinds(session.id()).matches("summary").count();
    assert_eq!((*model.0.lock().unwrap(), summaries), (1, 1));
}

fn all_summary_requests(rig: &Rig) -> String {
    rig.requests().into_iter().filter(|request| is_summary_request(request)).flatten().collect()
}

#[test]
fn the_first_message_is_summarized_and_stays_word_for_word_after_many_large_reads() {
    let rule = "Never touch the production database";
    let rig = Rig::default();
    let mut session = rig.session(Policy::new());
    session.send(rule).unwrap();
    for _ in 0..22 {
        rig.script([Ok(call("look", "20000 bytes"))]);
        session.send("read on").unwrap();
    }

    assert!(all_summary_requests(&rig).contains(&format!("User: {rule}")));
    let first = rig.last_request().remove(0);
    assert!(first.contains(&format!("[An earlier message of the user]\n{rule}")), "{first}");
}

#[test]
fn a_switch_to_a_small_model_reads_every_message_in_passes() {
    let rig = Rig::default();
    let mut session = rig.session(Policy::new());
    for number in 0..40 {
        session.send(message(number).repeat(7)).unwrap();
    }
    let id = session.id();
    drop(session);
    with_window(&rig, 16_000).open(&rig.store, id).unwrap().send("and now?").unwrap();

    let read = all_summary_requests(&rig) + &rig.last_request().concat();
    assert_eq!((0..40).filter(|number| !read.contains(&format!("message {number} "))).count(), 0);
    assert!(rig.requests()[40..].iter().all(|request| request.concat().len() < 4 * 16_000));
}

#[test]
fn after_a_refused_paste_the_conversation_goes_on_as_before() {
    for window_tokens in [None, Some(128_000)] {
        let rig = Rig::default();
        let mut session = rig.session(Policy::new());
        for text in ["one", "two", "three"] {
            session.send(text).unwrap();
        }
        rig.script([Err(ProviderError::Overflow { message: "".into(), window_tokens })]);
        session.send("word ".repeat(126_000)).unwrap_err();
        session.send("four").unwrap();
        let expected = ["one", "done", "two", "done", "three", "done", "four"];
        assert_eq!(rig.last_request(), expected);

        let id = rig.crashed(session.id(), "user", 4);
        rig.builder().open(&rig.store, id).unwrap().resume().unwrap();
        assert_eq!(rig.last_request(), expected);
    }
}

#[test]
fn the_model_sees_each_of_nine_large_results_clipped() {
    let reply = (0..9).fold(Reply::default(), |reply, _| reply.and_call("look", on("48000 bytes")));
    let rig = Rig::new([reply]);
    rig.session(Policy::new()).send("go").unwrap();

    assert_eq!(rig.requests().len(), 2);
    let results = rig.last_request().split_off(2);
    assert_eq!(results.len(), 9);
    assert!(results.iter().all(|text| text.len() > 20_000 && text.contains("bytes left out")));
}

#[test]
fn a_skill_is_sent_again_after_each_summary_however_long_the_history() {
    for messages in [0, 200] {
        let rig = Rig::new([call("look", "skill")]);
        let mut session = rig.session(Policy::new());
        session.send(Prompt::new("go").attach_pinned("tidy", "Sort the imports.")).unwrap();
        for number in 0..messages {
            session.send(message(number)).unwrap();
        }
        let id = session.id();
        drop(session);

        let mut session = small(&rig).open(&rig.store, id).unwrap();
        for _ in 0..2 {
            assert!(session.summarize().unwrap());
            session.send("and now?").unwrap();
            let summary = rig.last_request().remove(0);
            assert!(summary.contains("[In use: tidy]\nSort the imports."), "{summary}");
            assert!(summary.contains("[In use: review]\nRead the diff twice."), "{summary}");
        }
    }
}

/// The passes were made smaller and tried again, without end.
#[test]
fn a_summary_that_leaves_no_room_for_the_next_pass_fails_the_turn() {
    let rig = Rig::default();
    let mut requests = 0;
    let model = ScriptedProvider::from_fn(move |request| {
        requests += 1;
        assert!(requests < 20);
        if request.messages[0].text().len() > 8_000 {
            return Err(ProviderError::Overflow { message: "".into(), window_tokens: None });
        }
        Ok(Reply::text("word ".repeat(1_600)))
    });
    let mut session = small(&rig).provider(model).open(&rig.store, long_session(&rig)).unwrap();
    assert!(matches!(session.send("go"), Err(Error::Provider(ProviderError::Overflow { .. }))));
}

/// A session whose server judges the sizes of a request's images, and those sizes for each request.
fn with_images(
    rig: &Rig,
    judge: fn(&[usize]) -> Result<(), ProviderError>,
) -> (SessionBuilder, mpsc::Receiver<Vec<usize>>) {
    let (sender, requests) = mpsc::channel();
    let model = ScriptedProvider::from_fn(move |request| {
        let mut sizes = Vec::new();
        for message in request.messages {
            if let Message::User { images, .. } = message {
                sizes.extend(images.iter().map(|image| image.bytes.len()));
            }
        }
        sender.send(sizes.clone()).unwrap();
        judge(&sizes).map(|()| Reply::text("ok"))
    });
    (rig.builder().provider(model), requests)
}

fn image(bytes: usize) -> Prompt {
    Prompt::new("look").attach_image("a.png", "image/png", vec![0; bytes])
}

#[test]
fn a_limit_in_bytes_leaves_old_images_out_for_good_and_the_window_alone() {
    let rig = Rig::default();
    let judge = |sizes: &[usize]| match sizes.len() {
        ..4 => Ok(()),
        _ => Err(ProviderError::TooLarge { message: "413".into() }),
    };
    let (builder, requests) = with_images(&rig, judge);
    let mut session = builder.create(&rig.store).unwrap();
    for bytes in 1..=4 {
        session.send(image(bytes)).unwrap();
    }
    assert_eq!(requests.try_iter().skip(3).collect::<Vec<_>>(), [vec![1, 2, 3, 4], vec![4]]);
    let id = session.id();
    drop(session);

    let (builder, requests) = with_images(&rig, judge);
    let mut session = builder.open(&rig.store, id).unwrap();
    session.send(image(5)).unwrap();
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), [[4, 5]]);
    assert_eq!(session.window_use().unwrap().1, 128_000);
    assert!(!rig.kinds(id).contains("summary"));
}

#[test]
fn one_refused_image_is_never_sent_again_and_costs_no_other() {
    let rig = Rig::default();
    let (builder, requests) = with_images(&rig, |sizes| match sizes.iter().max() {
        Some(100..) => Err(ProviderError::ImageRefused { message: "too large".into() }),
        _ => Ok(()),
    });
    let mut session = builder.create(&rig.store).unwrap();
    session.send(image(1)).unwrap();
    session.send(image(100)).unwrap();
    assert_eq!(requests.try_iter().last().unwrap(), [1]);

    session.send(image(2)).unwrap();
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), [[1, 2]]);
}
