use std::{
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tole_core::{Cancel, Delta, Event, Provider, ProviderError, Reply, Request, ScriptedProvider};
use tole_flow::{Error, Runner, Stop};

use crate::{Case, cause, chain, has_python};

fn judge(fields: &str) -> Case {
    let spec = "{prompt: 'Rate {{ x }}.', input_schema: {type: object, properties: {x: {}}}, \
        output_schema: {type: object, required: [n], properties: {n: {type: integer, maximum: 9}}}}";
    let node =
        format!("a llm_judge inputs: {{x: pipeline.input.x}}, signature_spec: {spec}{fields}");
    Case::new(&chain(&[&node]), "")
}

type Heard = Arc<Mutex<Vec<Vec<String>>>>;

/// A runner whose model gives these replies, and the messages of each request.
fn scripted(replies: impl IntoIterator<Item = Reply>) -> (Runner, Heard) {
    let mut replies = Vec::from_iter(replies).into_iter();
    let heard = Heard::default();
    let noted = heard.clone();
    let provider = ScriptedProvider::from_fn(move |request| {
        noted.lock().unwrap().push(request.messages.iter().map(|m| m.text().to_owned()).collect());
        replies.next().ok_or_else(|| ProviderError::Rejected("no reply is left".into()))
    });
    (Runner::new().provider(provider), heard)
}

#[test]
fn a_prompt_takes_values_as_python_writes_them() {
    let (runner, heard) = scripted([Reply::text(r#"{"extra": 1, "n": "3"}"#)]);
    let (_, report) = judge("").run(&runner, json!({"x": {"k": ["é", 1e-7, null]}}));
    assert_eq!(report.result, json!({"a": {"n": 3}}));
    assert_eq!(*heard.lock().unwrap(), [[r#"Rate {"k": ["\u00e9", 1e-07, null]}."#]]);
}

#[test]
fn a_reply_that_breaks_its_schema_gets_one_repair_turn() {
    let (runner, heard) = scripted([Reply::text(r#"{"n": 10}"#), Reply::text(r#"{"n": 9}"#)]);
    assert_eq!(judge("").run(&runner, json!({"x": 1})).1.result, json!({"a": {"n": 9}}));
    assert!(heard.lock().unwrap()[1][2].contains("at /n: must be <=9"), "{heard:?}");

    let (runner, heard) = scripted(["a", "b", r#"{"n": 1}"#].map(Reply::text));
    assert!(cause(&judge("").run(&runner, json!({"x": 1})).1).contains("broke its schema twice"));
    assert_eq!(heard.lock().unwrap().len(), 2);
}

#[test]
fn a_flow_that_needs_a_model_does_not_start_without_one() {
    let case = judge("");
    let started = Runner::new().start(&mut case.session(), &case.flow, json!({"x": 1}));
    assert!(matches!(started, Err(Error::NoModel(_))));
}

/// Answers only once three requests have been open at a time, with the digit in the prompt.
#[derive(Default)]
struct Crowd {
    /// How many are open, and the most that were.
    counts: Mutex<(usize, usize)>,
    changed: Condvar,
}

impl Provider for Crowd {
    fn model(&self) -> &str {
        "crowd"
    }

    fn complete(
        &self,
        request: &Request<'_>,
        _: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError> {
        let mut counts = self.counts.lock().unwrap();
        *counts = (counts.0 + 1, counts.1.max(counts.0 + 1));
        self.changed.notify_all();
        while counts.1 < 3 {
            if cancel.is_cancelled() {
                return Err(ProviderError::Cancelled);
            }
            counts = self.changed.wait_timeout(counts, Duration::from_millis(10)).unwrap().0;
        }
        drop(counts);
        // This gives a fourth request time to show itself.
        std::thread::sleep(Duration::from_millis(20));
        self.counts.lock().unwrap().0 -= 1;
        Ok(Reply::text(format!(r#"{{"n": {}}}"#, &request.messages[0].text()[5..6])))
    }
}

#[test]
fn the_judges_of_a_fan_out_run_together_up_to_the_limit() {
    let crowd = Arc::new(Crowd::default());
    let runner = Runner::new().provider(crowd.clone()).concurrency(3.try_into().unwrap());
    let input = json!({"x": Value::from_iter(0..9)});
    let (_, report) = judge(", fan_out: true, timeout: 30s").run(&runner, input);
    assert_eq!(report.result["a"], Value::from_iter((0..9).map(|n| json!({"n": n}))));
    assert_eq!(crowd.counts.lock().unwrap().1, 3);
}

#[test]
fn a_judge_times_out() {
    let runner = Runner::new().provider(Crowd::default());
    let (_, report) = judge(", timeout: 50ms").run(&runner, json!({"x": 1}));
    assert_eq!(cause(&report), "it timed out after 50ms");
}

fn agent(fields: &str) -> Case {
    let pipeline = format!(
        "name: p\ninput: {{type: T}}\nedges: []\nexit_nodes: [a]\nnodes:
- {{id: a, kind: agent_loop, description: Work., tools: [send], loop_body: [send], {fields}}}
- {{id: send, kind: external_call, description: Send., impl: 'm.py:f', constants: {{mark: '!'}}}}"
    );
    Case::new(
        &pipeline,
        "def f(text, mark): open('effects', 'a').write(text + mark); return {'sent': text}",
    )
}

fn send(text: Value) -> Reply {
    Reply::call("send", json!({"payload": {"text": text, "mark": "?"}}))
}

#[test]
fn a_loop_goes_on_from_its_last_turn_and_is_told_of_errors() {
    if !has_python() {
        return;
    }
    let case = agent("output: 'list[int]'");
    let (mut session, report) =
        case.run(&scripted([send("a".into()), send(1.into())]).0, json!({}));
    assert!(cause(&report).contains("no reply is left"), "{report:?}");

    let submit = |result| Reply::call("submit_result", json!({"result": result}));
    let replies = [submit(json!(["x"])), Reply::text("Done."), submit(json!([1]))];
    let (runner, heard) = scripted(replies.into_iter().chain([Reply::text("Done.")]));
    assert_eq!(runner.resume(&mut session).unwrap().result, json!({"a": [1]}));
    assert_eq!(case.effects(), "a!");
    let last = heard.lock().unwrap().pop().unwrap();
    assert_eq!(last[2], r#"{"sent":"a"}"#);
    assert!(
        last[4].starts_with("Error: TypeError") && last[6].contains("want integer"),
        "{last:?}"
    );
    assert!(last[8].contains("not submitted a valid result"), "{last:?}");
}

#[test]
fn a_loop_that_runs_out_of_turns_fails_and_a_resume_gives_it_more() {
    if !has_python() {
        return;
    }
    let case = agent("termination: {condition: never, max_iterations: 2}, retry: {max: 3}");
    let replies = ["a", "b", "c"].map(|text| send(text.into()));
    let (runner, heard) = scripted(replies.into_iter().chain([Reply::text("Sent.")]));
    let (mut session, report) = case.run(&runner, json!({}));
    assert!(cause(&report).contains("used up its 2 turns"), "{report:?}");
    assert_eq!(heard.lock().unwrap().len(), 2);
    assert_eq!(runner.resume(&mut session).unwrap().result, json!({"a": {"result": "Sent."}}));
    assert_eq!(case.effects(), "a!b!c!");
}

#[test]
fn a_truncated_answer_is_not_a_loops_result() {
    if !has_python() {
        return;
    }
    let mut half = Reply::text("The total is 1");
    half.finish = Some("length".into());
    let (runner, _) = scripted([half.clone(), half, Reply::text("12")]);
    let (mut session, report) = agent("").run(&runner, json!({}));
    assert!(cause(&report).contains("truncated"), "{report:?}");
    assert_eq!(runner.resume(&mut session).unwrap().result, json!({"a": {"result": "12"}}));
}

#[test]
fn a_loop_that_is_cancelled_after_a_call_resumes_without_repeating_it() {
    if !has_python() {
        return;
    }
    let case = agent("");
    let cancel = Cancel::new();
    let handle = cancel.clone();
    let mut is_first = true;
    let builder = case.builder().cancel_handle(cancel).on_event(move |event| {
        if matches!(event, Event::ToolFinished(_)) && std::mem::take(&mut is_first) {
            handle.cancel();
        }
    });
    let mut session = builder.create(&case.store).unwrap();
    let both = send("a".into()).and_call("send", json!({"payload": {"text": "b"}}));
    let (runner, heard) = scripted([both, Reply::text("Sent.")]);
    let report = runner.start(&mut session, &case.flow, json!({})).unwrap();
    assert_eq!(report.stop, Some(Stop::Interrupted));
    assert_eq!(case.effects(), "a!");
    assert_eq!(runner.resume(&mut session).unwrap().result, json!({"a": {"result": "Sent."}}));
    assert_eq!(case.effects(), "a!b!");
    assert_eq!(heard.lock().unwrap()[1][2..], [r#"{"sent":"a"}"#, r#"{"sent":"b"}"#]);
}

#[test]
fn the_loops_of_a_fan_out_talk_at_the_same_time() {
    if !has_python() {
        return;
    }
    let crowd = Arc::new(Crowd::default());
    let case = agent("fan_out: true, inputs: {x: pipeline.input.x}, timeout: 30s");
    let (_, report) = case.run(&Runner::new().provider(crowd.clone()), json!({"x": [1, 2, 3]}));
    assert_eq!(report.result["a"].as_array().map(Vec::len), Some(3), "{report:?}");
    assert_eq!(crowd.counts.lock().unwrap().1, 3);
}

#[test]
fn a_loop_times_out() {
    if !has_python() {
        return;
    }
    let (_, report) =
        agent("timeout: 50ms").run(&Runner::new().provider(Crowd::default()), json!({}));
    assert_eq!(cause(&report), "it timed out after 50ms");
}
