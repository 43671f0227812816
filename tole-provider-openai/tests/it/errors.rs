//! What errors mean, and which are tried again.

use std::time::SystemTime;

use super::*;

/// Gives the same response to a client that is willing to retry three times.
fn persist(response: Response) -> Asked {
    let mock = Mock::start(move |_| response.clone());
    hi(&builder(&mock).retries(3).build().unwrap())
}

#[track_caller]
fn refusal(response: Response) -> ProviderError {
    let asked = persist(response);
    assert_eq!(asked.waits, [], "{asked:?}");
    asked.result.unwrap_err()
}

#[test]
fn overflow_is_known_by_each_servers_wording() {
    for (message, window) in [
        ("Your input exceeds the context window of this model.", None),
        ("This endpoint's maximum context length is 8,192 tokens. You requested 9000.", Some(8192)),
        ("prompt is too long: 213462 tokens > 200000 maximum", Some(200_000)),
        ("The input token count (9) exceeds the maximum number of tokens allowed (8).", Some(8)),
        ("Please reduce the length of the messages or completion.", None),
        (
            "Prompt has 40000 tokens, too large for model with 32768 maximum context length",
            Some(32768),
        ),
        ("This model's maximum prompt length is 131072 but the request has more.", Some(131_072)),
        ("request (5021 tokens) exceeds the available context size (4096 tokens)", Some(4096)),
        ("The number of tokens to keep is greater than the context length", None),
        ("The model is loaded with context length of only 4096 tokens", Some(4096)),
        ("exceeded max context length by 100 tokens", None),
        (
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
            Some(8192),
        ),
        ("Input is too long for requested model.", None),
        ("Your request exceeded model token limit: 131072", Some(131_072)),
        ("Range of input length should be [1, 30720]", Some(30720)),
        ("invalid params, context window exceeds limit (2013)", None),
        (
            "The maximum context length is 4096 tokens. You sent 5000, 900 of image input.",
            Some(4096),
        ),
    ] {
        let error = refusal(error(400, message));
        let is_right = matches!(error, ProviderError::Overflow { window_tokens, .. } if window_tokens == window);
        assert!(is_right, "{error:?}");
    }
    for response in [
        Response::error(400, json!({"error": {"code": "context_length_exceeded"}})),
        Response::error(400, json!({"error": {"code": "1261"}})),
        Response::error(400, ""),
        Response::events([finish("model_context_window_exceeded")]),
        Response::events([json!({"object": "error", "message": "maximum context length"})]),
    ] {
        assert!(matches!(refusal(response), ProviderError::Overflow { window_tokens: None, .. }));
    }
}

#[test]
fn limits_that_waiting_cannot_cure_are_not_retried() {
    let daily =
        json!([{"error": {"details": [{"quotaId": "RequestsPerDay"}, {"retryDelay": "1s"}]}}]);
    for (response, words) in [
        (
            Response::error(
                429,
                json!({"error": {"message": "Pay", "code": "insufficient_quota"}}),
            ),
            "Pay",
        ),
        (Response::error(429, json!({"error": {"message": "Pay", "code": 1113}})), "Pay"),
        (error(402, "Pay"), "Pay"),
        (Response::error(429, daily), "PerDay"),
        (error(400, "Too many tokens per day"), "per day"),
        (
            error(413, "Request too large on tokens per minute: Limit 6000, Requested 9000"),
            "has 9000 tokens and the account's rate limit is 6000",
        ),
        (error(429, "Later").header("retry-after", "3600"), "60 minutes"),
        (error(429, "Please try again in 2m59.5s."), "3 minutes"),
    ] {
        let error = refusal(response);
        assert!(matches!(&error, ProviderError::Quota(why) if why.contains(words)), "{error:?}");
    }
}

#[test]
fn a_stated_wait_is_honoured_and_can_be_cancelled() {
    let gemini = json!([{"error": {"message": "You exceeded your current quota",
        "details": [{"quotaId": "RequestsPerMinute"}, {"retryDelay": "45.8s"}]}}]);
    for (response, milliseconds) in [
        (error(429, "").header("retry-after", "9").header("retry-after-ms", "1500"), 1500),
        (error(503, "").header("retry-after", "2.5"), 2500),
        (error(429, "Rate limit reached: Limit 60, Requested 9. Try again in 4.77s."), 4770),
        (Response::error(429, gemini), 45_800),
    ] {
        let asked = persist(response);
        assert_eq!(asked.result, Err(ProviderError::Cancelled));
        assert_eq!((asked.waits[0].as_secs_f64() * 1000.0).round(), f64::from(milliseconds));
    }
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
    let wait = persist(error(429, "").header("retry-after", date)).waits[0];
    assert!((60..=100).contains(&wait.as_secs()), "{wait:?}");
}

#[test]
fn passing_failures_are_retried_a_bounded_number_of_times() {
    let busy = Response::error(429, json!({"error": {"code": "1302"}}));
    let invited = error(400, "Odd").header("x-should-retry", "true");
    for response in [error(408, ""), error(409, ""), error(500, ""), busy, invited] {
        let asked = persist(response.header("retry-after", "0"));
        assert!(asked.result.is_err());
        assert_eq!(asked.waits, [Duration::ZERO; 3]);
    }
    refusal(error(500, "").header("x-should-retry", "false"));
}

#[test]
fn waits_double_when_the_server_names_none() {
    let waits = persist(error(503, "Loading model").header("retry-after", "soon")).waits;
    let in_range =
        |(wait, most): (&Duration, u128)| (most * 3 / 4..=most).contains(&wait.as_millis());
    assert!(waits.len() == 3 && waits.iter().zip([500, 1000, 2000]).all(in_range), "{waits:?}");
}

#[test]
fn nothing_of_a_failed_attempt_reaches_the_reply() {
    let call = calls(json!([{"id": "x", "function": {"name": "f", "arguments": "{}"}}]));
    let broken = json!({"error": {"code": 502, "message": "Upstream died"}});
    let mock = Mock::script([Response::events([call, broken]), Response::text("Hi")]);
    let asked = hi(&builder(&mock).retries(1).build().unwrap());
    let reply = asked.result.unwrap();
    assert_eq!((&*reply.text, reply.calls.len(), asked.waits.len()), ("Hi", 0, 1));
}

#[test]
fn a_call_that_the_server_itself_refused_is_retried_twice_and_never_run() {
    let body = json!({"error": {"code": "tool_use_failed", "failed_generation": "<function=f>"}});
    let asked = persist(Response::error(400, body));
    assert_eq!(asked.waits.len(), 2);
    assert!(matches!(asked.result, Err(ProviderError::Rejected(_))));
}

#[test]
fn the_cause_is_found_in_any_shape_of_error() {
    let detail = json!({"detail": [{"loc": ["body", "seed"], "msg": "the cause"}]});
    let raw = json!({"error": {"message": "the cause"}}).to_string();
    for body in [
        json!([{"error": {"message": "the cause"}}]).to_string(),
        detail.to_string(),
        json!({"object": "error", "message": detail}).to_string(),
        json!({"error": {"message": "Provider failed", "metadata": {"raw": raw}}}).to_string(),
        json!({"error": "the cause"}).to_string(),
        "the\ncause".into(),
    ] {
        let error = refusal(Response::error(400, body)).to_string();
        assert!(error.ends_with(": the cause"), "{error}");
    }
    let page = refusal(Response::error(400, "\x1b[2J<p>".repeat(100_000))).to_string();
    assert!(page.len() < 800 && !page.contains('\x1b'));
}

#[test]
fn a_wrong_path_names_the_url_and_suggests_the_usual_one() {
    for response in [
        Response::raw(r#"{"error":"Unexpected endpoint or method."}"#),
        Response::raw("<html>Welcome</html>"),
        Response::raw(r#"{"status":"ok"}"#),
        Response::error(404, "page not found"),
    ] {
        let mock = Mock::script([response]);
        let bare = mock.url().replace("/v1", "");
        let error = hi(&OpenAi::builder(&bare, "m").build().unwrap()).result.unwrap_err();
        let ProviderError::NotFound(why) = error else { panic!("{error:?}") };
        assert!(why.contains(&format!("{bare}/chat/completions")) && why.contains("/v1"), "{why}");
    }
}

#[test]
fn a_redirect_is_reported_and_not_followed() {
    let elsewhere = Mock::script([]);
    let error = refusal(Response::error(307, "").header("location", elsewhere.url()));
    assert!(error.to_string().contains(&elsewhere.url()), "{error}");
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn no_secret_appears_in_an_error_or_in_debug_output() {
    let mock = Mock::script([error(401, "Bad sk-SECRET1, SECRET2 or SECRET3")]);
    let settings = OpenAi::builder(format!("{}?key=SECRET2", mock.url()), "m")
        .api_key("sk-SECRET1\n")
        .header("X-Gateway-Token", "Bearer SECRET3");
    let model = settings.clone().build().unwrap();
    let error = hi(&model).result.unwrap_err();
    assert!(matches!(error, ProviderError::Unauthorized(_)));
    assert_eq!(mock.header("authorization").unwrap(), "Bearer sk-SECRET1");

    let unsendable = settings.clone().api_key("sk-SECRET\n1").build().unwrap_err();
    let all = format!("{error} {error:?} {model:?} {settings:?} {unsendable} {unsendable:?}");
    assert!(!all.contains("SECRET"), "{all}");
}

#[test]
fn a_limit_in_bytes_or_on_images_is_never_an_overflow_and_strips_nothing() {
    let messages = [Message::with_images("See", vec![tole_core::Image::new("image/png", "png")])];
    for (status, message, is_about_images) in [
        (413, "", false),
        (413, "Request Entity Too Large", false),
        (413, "The maximum context length is 4096 tokens", false),
        (400, "Request payload size exceeds the limit: 20971520 bytes.", false),
        (400, "Input is too long: the limit is 9MB", false),
        (400, "image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes", true),
        (413, "The image is too large", true),
        (400, "Too many images in request: 21, maximum allowed: 20", true),
        (400, "You uploaded an unsupported image.", true),
        (400, "At most 1 image(s) may be provided in one request.", true),
        (500, "Failed to load image or audio file", true),
    ] {
        let mock = Mock::start(move |_| error(status, message));
        let error = say(&builder(&mock).retries(3).build().unwrap(), &messages).result.unwrap_err();
        match error {
            ProviderError::ImageRefused { .. } if is_about_images => {}
            ProviderError::TooLarge { .. } if !is_about_images => {}
            other => panic!("{message}: {other:?}"),
        }
        assert_eq!(mock.requests().len(), 1, "{message}");
    }
    assert!(matches!(refusal(error(400, "No tool `image`")), ProviderError::Rejected(_)));
}

#[test]
fn a_reply_that_the_server_gave_up_on_is_retried_and_then_fails() {
    for (text, reason, cause) in [
        ("Half", "abort", "abort"),
        ("Half", "insufficient_system_resource", "insufficient_system_resource"),
        ("Half", "error", "error"),
        ("", "MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL"),
        ("", "function_call_filter: MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL"),
        (" ", "stop", "empty"),
    ] {
        let bad = Response::text(text).finish(reason);
        let failure = read(bad.clone()).unwrap_err().to_string();
        assert!(failure.ends_with(cause), "{failure}");

        let mock = Mock::script([bad, Response::text("Whole")]);
        assert_eq!(hi(&builder(&mock).retries(1).build().unwrap()).result.unwrap().text, "Whole");
    }
}
