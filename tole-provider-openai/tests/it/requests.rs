//! What is sent.

use tole_core::{Call, Image, MemoryStore, Session, ToolSpec};

use super::*;

fn obliging() -> Mock {
    Mock::start(|_| Response::text("Hi"))
}

fn last(mock: &Mock) -> Value {
    mock.requests().pop().unwrap()
}

/// A message, `reply` as it comes back from the record, and a result for each of its calls.
fn history(reply: &Reply) -> Vec<Message> {
    let mut reply: Reply = serde_json::from_value(json!(reply)).unwrap();
    let mut results = Vec::new();
    for (at, call) in reply.calls.iter_mut().enumerate() {
        call.id = format!("own{at}").as_str().into();
        results.push(Message::result(call.id.clone(), "plum"));
    }
    [Message::user("Go"), reply.into()].into_iter().chain(results).collect()
}

/// Refuses with `message` whenever a request holds `unwanted`.
fn picky(unwanted: &'static str, status: u16, message: &'static str) -> Mock {
    Mock::start(move |body| match body.to_string().contains(unwanted) {
        true => error(status, message),
        false => Response::call("f", json!({})).reasoning("Hm"),
    })
}

#[test]
fn a_request_holds_only_what_is_needed() {
    let mock = obliging();
    ask(&client(&mock), &Request::new("Be brief.", &[Message::user("Hi")])).result.unwrap();
    let messages =
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]);
    let expected = json!({"model": "mock", "messages": messages, "stream": true,
        "stream_options": {"include_usage": true}});
    assert_eq!(last(&mock), expected);
    assert_eq!(mock.header("authorization"), None);
}

#[test]
fn settings_tools_schemas_and_images_are_sent() {
    let mock = obliging();
    let model = OpenAi::builder(format!("{}/d/x/?api-version=1", mock.url()), "m")
        .api_key("key1")
        .auth_header("api-key")
        .header("x-workspace", "w")
        .temperature(0.7)
        .max_tokens(9);
    let images = vec![Image::new("image/png", "png")];
    let messages = [Message::with_images("See", images), Message::user("it")];
    let schema = json!({"type": "object"});
    let tools = [ToolSpec::new("f", "Does", schema.clone())];
    let mut request = Request::new("", &messages);
    request.tools = &tools;
    request.temperature = Some(0.0);
    request.response_schema = Some(("verdict", &schema));
    ask(&model.build().unwrap(), &request).result.unwrap();

    let seen = mock.seen().remove(0);
    assert_eq!(seen.path, "/v1/d/x/chat/completions?api-version=1");
    let headers = ["api-key", "x-workspace", "authorization"].map(|name| seen.header(name));
    assert_eq!(headers, [Some("key1"), Some("w"), None]);
    let body = seen.body;
    assert_eq!((&body["temperature"], &body["max_tokens"]), (&json!(0.0), &json!(9)));
    let function = json!({"name": "f", "description": "Does", "parameters": schema});
    assert_eq!(body["tools"], json!([{"type": "function", "function": function}]));
    assert_eq!(
        body["response_format"]["json_schema"],
        json!({"name": "verdict", "schema": schema, "strict": false})
    );
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}});
    assert_eq!(
        body["messages"][0]["content"],
        json!([{"type": "text", "text": "See\n\nit"}, image])
    );
}

#[test]
fn any_order_of_messages_suits_a_strict_server_and_loses_nothing() {
    let mock = obliging();
    let model = client(&mock);
    for order in 0..4_u32.pow(4) {
        let mut messages = Vec::new();
        for place in 0..4 {
            let word = format!("word{place}");
            match order / 4_u32.pow(place) % 4 {
                0 => messages.push(Message::user(word)),
                1 => messages.push(Reply::text(word).into()),
                2 => messages.push(Reply::text(" ").into()),
                _ => messages.extend(history(&Reply::call("f", json!({word: 1}))).split_off(1)),
            }
        }
        say(&model, &messages).result.unwrap();
        let count = |text: String| text.matches("word").count();
        assert_eq!(count(last(&mock).to_string()), count(format!("{messages:?}")));
    }
}

#[test]
fn a_garbled_or_foreign_call_goes_back_in_a_form_that_every_server_takes() {
    let mut reply = Reply::default();
    reply.calls = vec![Call::new("web.run!", r#"{"path": "cut"#), Call::new("", "[1]")];
    reply.calls[0].wire_id = Some("x".repeat(60));
    let mock = obliging();
    for _ in 0..2 {
        say(&client(&mock), &history(&reply)).result.unwrap();
    }

    let body = last(&mock);
    assert_eq!(mock.requests()[0], body);
    let calls = &body["messages"][1]["tool_calls"];
    assert_eq!(calls[0]["function"], json!({"name": "web_run_", "arguments": "{}"}));
    assert_eq!(calls[1]["function"], json!({"name": "unnamed", "arguments": "{}"}));
    let id = calls[0]["id"].as_str().unwrap();
    assert!(id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()), "{id}");
}

#[test]
fn ids_reasoning_and_signatures_go_back_to_their_maker_alone() {
    let signature = json!({"google": {"thought_signature": "sig"}});
    let piece = |piece: Value| delta(json!({"reasoning_details": [piece]}));
    let thoughtful = Response::events([
        delta(json!({"reasoning": "Hm"})),
        piece(json!({"type": "reasoning.text", "index": 0, "text": "H", "signature": ""})),
        piece(json!({"type": "reasoning.text", "index": 0, "text": "m", "format": "v1"})),
        piece(json!({"type": "reasoning.text", "index": 0, "signature": "s", "format": null})),
        piece(json!({"type": "reasoning.encrypted", "index": 0, "data": "e"})),
        calls(json!([{"id": "f:0", "function": {"name": "f"}, "extra_content": signature}])),
    ]);
    let mock = Mock::start(move |_| thoughtful.clone());
    let messages = history(&hi(&client(&mock)).result.unwrap());

    say(&client(&mock), &messages).result.unwrap();
    let expected = json!({"role": "assistant", "content": null, "reasoning": "Hm",
        "reasoning_details": [
            {"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "s", "format": "v1"},
            {"type": "reasoning.encrypted", "index": 0, "data": "e"}],
        "tool_calls": [{"id": "f:0", "type": "function", "extra_content": signature,
            "function": {"name": "f", "arguments": "{}"}}]});
    assert_eq!(last(&mock)["messages"][1], expected);

    let elsewhere = obliging();
    for (server, model) in [(&mock, "another"), (&elsewhere, "mock")] {
        say(&OpenAi::builder(server.url(), model).build().unwrap(), &messages).result.unwrap();
        let sent = last(server).to_string();
        assert!(
            ["reasoning", "signature", "f:0"].iter().all(|word| !sent.contains(word)),
            "{sent}"
        );
    }
}

#[test]
fn a_refused_field_is_dropped_and_that_is_remembered_across_a_restart() {
    let mock = picky("reasoning_content", 400, "property 'reasoning_content' is unsupported");
    let model = client(&mock);
    let first = history(&hi(&model).result.unwrap());
    let second = history(&say(&model, &first).result.unwrap());
    assert_eq!(mock.requests().len(), 3);

    say(&model, &first).result.unwrap();
    say(&client(&mock), &second).result.unwrap();
    assert_eq!(mock.requests().len(), 5);
}

#[test]
fn each_objection_to_a_setting_is_met_once() {
    let images = vec![Image::new("image/png", "png")];
    let messages = [Message::with_images("See", images)];
    let schema = json!({"x-mark": 1});
    let mut request = Request::new("", &messages);
    request.response_schema = Some(("verdict", &schema));
    for (unwanted, status, message, instead, warnings) in [
        (
            "\"max_tokens",
            400,
            "'max_tokens' is out. Use 'max_completion_tokens'.",
            "max_completion_tokens\":9",
            0,
        ),
        ("stream_options", 422, "extra_forbidden: stream_options", "stream", 0),
        ("response_format", 400, "This response_format type is unavailable", "x-mark", 0),
        ("temperature", 400, "'temperature' does not support 0.5 with this model", "See", 1),
        ("image_url", 500, "image input is not supported", "cannot see", 1),
    ] {
        let mock = picky(unwanted, status, message);
        let asked = ask(&builder(&mock).temperature(0.5).max_tokens(9).build().unwrap(), &request);
        assert!(asked.result.is_ok() && asked.warnings.len() == warnings, "{asked:?}");
        assert_eq!(mock.requests().len(), 2);
        assert!(last(&mock).to_string().contains(instead));
    }

    let stubborn = picky("", 400, "stream_options, image and temperature are not supported");
    assert!(matches!(hi(&client(&stubborn)).result, Err(ProviderError::Rejected(_))));
    assert_eq!(stubborn.requests().len(), 2);
}

#[test]
fn foreign_calls_suit_servers_that_demand_reasoning_or_signatures() {
    let messages = history(&Reply::call("f", json!({"a": 1})));

    let demand = error(400, "The `reasoning_content` must be passed back to the API.");
    let deepseek = Mock::script([demand, Response::text("Hi")]);
    say(&client(&deepseek), &messages).result.unwrap();
    assert_eq!(last(&deepseek)["messages"][1]["reasoning_content"], "");

    let gemini = picky("tool_calls", 400, "Function call is missing a thought_signature");
    say(&client(&gemini), &messages).result.unwrap();
    let sent = &last(&gemini)["messages"];
    assert_eq!(sent[1]["content"], r#"[I called f with {"a":1}]"#);
    assert_eq!(sent[2], json!({"role": "user", "content": "[The call returned]\nplum"}));
}

#[test]
fn the_list_of_models_gives_names_and_windows() {
    let mock = obliging();
    let window =
        |name| OpenAi::builder(mock.url(), name).build().unwrap().context_window(&Cancel::new());
    assert_eq!(window("mock"), None);

    let list = json!({"data": [{"id": "a", "meta": {"n_ctx_train": 9, "n_ctx": 4096}},
        {"id": "b", "context_length": 200}, {"id": "c", "max_model_len": 300}]});
    mock.on_get("/v1/models", Response::raw(list.to_string()));
    assert_eq!(client(&mock).models().unwrap(), ["a", "b", "c"]);
    assert_eq!(["a", "b", "c", "d"].map(window), [Some(4096), Some(200), Some(300), None]);

    mock.on_get("/v1/models", error(401, "No"));
    assert!(matches!(client(&mock).models(), Err(ProviderError::Unauthorized(_))));
}

#[test]
fn an_id_that_the_server_uses_again_is_another_call() {
    let call = Response::events([calls(json!([{"id": "f:0", "function": {"name": "f"}}]))]);
    let mock = Mock::script([call.clone(), call, Response::text("Hi")]);
    let session = Session::builder().provider(client(&mock)).create(&MemoryStore::new());
    let made = session.unwrap().send("Go").unwrap().tool_calls;

    assert!(made.len() == 2 && made[0].call != made[1].call, "{made:?}");
    let sent = &last(&mock)["messages"];
    assert_eq!([&sent[2]["tool_call_id"], &sent[4]["tool_call_id"]], ["f:0"; 2]);
}
