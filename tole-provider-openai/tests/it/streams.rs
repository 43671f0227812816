//! What servers send.

use super::*;

const HI: &str = r#"{"choices":[{"delta":{"content":"Hi"}}]}"#;
const STOP: &str = r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#;

#[test]
fn recordings_of_llama_cpp_are_read() {
    let call = read(Response::raw(include_str!("../fixtures/llama-tool-call.sse"))).unwrap();
    assert_eq!(call.calls[0].tool, "read_file");
    assert_eq!(call.calls[0].arguments, r#"{"path": "notes.txt"}"#);
    let usage = call.usage.unwrap();
    assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (149, 148, 33));

    let cut = read(Response::raw(include_str!("../fixtures/llama-tool-call-cut-off.sse"))).unwrap();
    assert!(cut.is_truncated());
    assert!(serde_json::from_str::<Value>(&cut.calls[0].arguments).is_err());

    let answer = read(Response::raw(include_str!("../fixtures/llama-answer.sse"))).unwrap();
    assert!(answer.text.contains("secret word"), "{}", answer.text);
}

#[test]
fn every_legal_framing_and_ending_gives_the_reply() {
    for stream in [
        format!(": OPENROUTER PROCESSING\n\ndata: {HI}\n\n: keep-alive\n\ndata: [DONE]\n\n"),
        format!("\u{feff}data:{HI}\r\n\r\ndata:\r\n\r\nevent: x\rid: 1\rdata: {STOP}\r\r"),
        format!("data: {HI}\n\ndata: {STOP}"),
        format!("data: {HI}\n\ndata: [DONE]"),
        format!("data: {HI}\n\ndata: {STOP}\n\ndata: {{\"usa"),
        format!("data: {}\n\ndata: {STOP}\n\n", HI.replace('[', "\ndata: [")),
        r#"{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]}"#.into(),
    ] {
        assert_eq!(read(Response::raw(&*stream)).unwrap().text, "Hi", "{stream}");
    }
}

#[test]
fn characters_survive_being_sent_a_byte_at_a_time() {
    let response = Response::events([
        delta(json!({"content": "你好🦀"})),
        calls(json!([{"function": {"name": "f", "arguments": "{\"a\":\"你好🦀\"}"}}])),
    ]);
    let asked = hi(&client(&Mock::script([response.drip(1, Duration::from_micros(200))])));
    assert_eq!(asked.shown, "你好🦀");
    assert_eq!(asked.result.unwrap().calls[0].arguments, "{\"a\":\"你好🦀\"}");
}

#[test]
fn a_fragment_is_never_taken_for_a_reply() {
    for response in [
        Response::raw(format!("data: {HI}\n\n")),
        Response::raw(""),
        Response::events([]),
        Response::raw(format!("data: {HI}\n\ndata: {{\"choi\n\ndata: {STOP}\n\n")),
        Response::raw(format!("data: {HI}\n\ndata: {STOP}\n\n")).then_hang_up(),
        Response::call("f", json!({})).then_hang_up(),
        Response::events([delta(json!({"content": "Hi"})), finish("error")]),
    ] {
        let result = read(response.clone());
        assert!(matches!(result, Err(ProviderError::Unavailable(_))), "{response:?}: {result:?}");
    }
}

#[test]
fn absent_and_null_fields_erase_nothing() {
    let reply = read(Response::events([
        json!({"id": "", "model": "", "choices": [], "prompt_filter_results": [{}]}),
        json!({"choices": [{"delta": {"content": "Hi", "tool_calls": null}}], "error": null}),
        finish("end"),
        json!({"choices": [{"finish_reason": null, "content_filter_results": {}}], "usage": null}),
    ]));
    let reply = reply.unwrap();
    assert_eq!((&*reply.text, reply.finish.as_deref(), reply.usage), ("Hi", Some("end"), None));
}

/// Each fragment is an index, an id, a name and arguments.
#[track_caller]
fn check_calls(fragments: Value, expected: &[&str]) -> Vec<String> {
    let chunk = |f: &Value| {
        let call =
            json!({"index": f[0], "id": f[1], "function": {"name": f[2], "arguments": f[3]}});
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]})
    };
    let reply = read(Response::events(fragments.as_array().unwrap().iter().map(chunk))).unwrap();
    let calls: Vec<_> = reply.calls.iter().map(|c| format!("{}{}", c.tool, c.arguments)).collect();
    assert_eq!(calls, expected);
    reply.calls.into_iter().map(|call| call.wire_id.unwrap()).collect()
}

#[test]
fn calls_are_joined_by_index_or_id_or_order() {
    let both = [r#"f{"a":1}"#, "g{}"];
    let open = r#"{"a":"#;
    let close = "1}";
    check_calls(json!([[1, "x", "f", open], [2, "y", "g", "{}"], [1, null, null, close]]), &both);
    check_calls(
        json!([[null, "x", "f", open], [null, "y", "g", ""], [null, "x", "", close]]),
        &both,
    );
    check_calls(json!([[null, "x", "f", open], [null, "", "", close], [null, "y", "g"]]), &both);
    check_calls(json!([[0, "x", "f", {"a": 1}], [1, "y", "g", ""]]), &both);
}

#[test]
fn parallel_calls_that_share_an_index_stay_apart_and_get_distinct_ids() {
    let one = r#"{"a":1}"#;
    let two = r#"{"a":2}"#;
    for fragments in [
        json!([[0, "x", "f", one], [0, "y", "f", two]]),
        json!([[0, null, "f", one], [0, " ", "f", two]]),
        json!([[0, "x", "f", one], [0, "x", "f", two]]),
        json!([[0, "x", "f", one], [1, "x", "f", two]]),
        json!([[0, null, "f", ""], [0, null, null, one], [0, null, "f", ""], [0, null, null, two]]),
    ] {
        let ids = check_calls(fragments, &[r#"f{"a":1}"#, r#"f{"a":2}"#]);
        assert_ne!(ids[0], ids[1]);
        assert!(ids[1] == "y" || ids[1].len() == 9, "{ids:?}");
    }
}

#[test]
fn a_repeated_name_or_a_changed_id_continues_the_call() {
    for fragments in [
        json!([
            [0, "x", "f", "{\"a\":"],
            [0, "x", "f", "{}"],
            [0, "x", "f", "}"],
            [0, "x", "f", ""]
        ]),
        json!([[0, "x", "f", "{\"a\":"], [0, "y", null, "{}"], [0, "z", "", "}"]]),
    ] {
        assert_eq!(check_calls(fragments, &[r#"f{"a":{}}"#]), ["x"]);
    }
}

#[test]
fn reasoning_stays_out_of_the_answer_whatever_it_is_called() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]});
    for thought in [
        json!({"reasoning_content": "Hm", "reasoning": "Hm"}),
        json!({"reasoning_content": "", "reasoning": "Hm"}),
        json!({"reasoning_text": "Hm"}),
        json!({"content": [thinking]}),
    ] {
        let parts = delta(json!({"content": [{"type": "text", "text": "H"}]}));
        let events = [delta(thought), parts, delta(json!({"content": "i"}))];
        let reply = read(Response::events(events)).unwrap();
        assert_eq!((&*reply.text, reply.reasoning.as_deref()), ("Hi", Some("Hm")));
    }
}

#[test]
fn the_last_usage_counts_wherever_it_stands() {
    let early = json!({"choices": [{"delta": {"content": "Hi"}}], "usage": {"prompt_tokens": 1}});
    let openai = json!({"prompt_tokens": 9, "completion_tokens": 4, "cost": 0.5,
        "prompt_tokens_details": {"cached_tokens": 6}, "completion_tokens_details": {"reasoning_tokens": 3}});
    let deepseek =
        json!({"prompt_tokens": 9, "completion_tokens": 4, "prompt_cache_hit_tokens": 6});
    for (last, raw) in [
        (json!({"choices": [], "usage": openai}), &openai),
        (json!({"choices": [{"usage": deepseek}]}), &deepseek),
    ] {
        let reply = read(Response::events([early.clone(), finish("stop"), last])).unwrap();
        let usage = reply.usage.unwrap();
        assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (9, 6, 4));
        assert_eq!((usage.cost, usage.raw.as_ref()), (raw["cost"].as_f64(), Some(raw)));
    }
}

#[test]
fn a_truncated_filtered_or_refused_reply_says_so_in_one_word() {
    let call = calls(json!([{"id": "x", "function": {"name": "f", "arguments": "{}"}}]));
    let native = json!({"choices": [{"finish_reason": "stop", "native_finish_reason": "SAFETY"}]});
    for (response, word) in [
        (Response::text("Hi").finish("MAX_TOKENS"), "length"),
        (Response::text("").finish("length"), "length"),
        (
            Response::events([delta(json!({"content": "Hi"})), finish("length"), finish("stop")]),
            "length",
        ),
        (Response::text("").finish("content_filter"), "content_filter"),
        (Response::text("Hi").finish("RECITATION"), "content_filter"),
        (Response::events([call, native]), "content_filter"),
        (Response::events([delta(json!({"refusal": "No."})), finish("stop")]), "refusal"),
    ] {
        let reply = read(response).unwrap();
        assert_eq!((reply.finish.as_deref(), reply.calls.len()), (Some(word), 0));
    }
}

#[test]
fn a_stream_that_adds_nothing_is_given_up() {
    let name = calls(json!([{"index": 0, "function": {"name": "read_file"}}]));
    let comment = format!(": {}\n\n", "x".repeat(1 << 20));
    for stream in [format!("data: {name}\n\n").repeat(1100), comment.repeat(33)] {
        let refusal = read(Response::raw(stream).then_stall()).unwrap_err().to_string();
        assert!(refusal.contains("add nothing to the reply"), "{refusal}");
    }
}

#[test]
fn a_server_that_drops_part_of_the_prompt_earns_one_warning() {
    let counts = [9_000, 4_096, 4_096].map(|tokens| Response::text("Hi").usage(tokens, 1));
    let mock = Mock::script(counts);
    let model = client(&mock);
    let long = [Message::user("word ".repeat(8_000))];
    assert_eq!(say(&model, &long).warnings, [""; 0]);
    assert!(say(&model, &long).warnings[0].contains("OLLAMA_CONTEXT_LENGTH"));
    assert_eq!(say(&model, &long).warnings, [""; 0]);
}

#[test]
fn replies_and_events_have_a_limit() {
    let megabyte = format!("data: {}\n\n", delta(json!({"content": "x".repeat(1 << 20)})));
    let many = (0..1025).map(|index| json!({"index": index, "function": {"name": "f"}}));
    for response in [
        Response::raw(megabyte.repeat(9)),
        Response::raw(format!("data: {}", "x".repeat(16 << 20))),
        Response::events([calls(many.collect())]),
    ] {
        let refusal = read(response.then_stall()).unwrap_err().to_string();
        assert!(refusal.contains("too large"), "{refusal}");
    }
}

#[test]
fn a_call_in_the_old_function_call_form_is_read() {
    let piece = |call| delta(json!({"function_call": call}));
    let name = json!({"name": "f", "arguments": "{\"a\""});
    let rest = json!({"arguments": ":1}"});
    let reply =
        read(Response::events([piece(name), piece(rest), finish("function_call")])).unwrap();
    let calls: Vec<_> = reply.calls.iter().map(|c| (&*c.tool, &*c.arguments)).collect();
    assert_eq!(calls, [("f", r#"{"a":1}"#)]);
}
