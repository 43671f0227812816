//! Today's models: effort, true costs, caching, a fallback and daily limits.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use crate::support::{STORES, World};

fn answering() -> Mock {
    Mock::start(|_| Response::text("Hi.").usage(600, 400))
}

#[test]
fn effort_and_extra_fields_are_sent_and_cannot_replace_the_conversation() {
    let world = World::with_mock("jsonl", answering());
    world
        .config("reasoning_effort = 'low'\n[profiles.p.extra_body]\nprovider = { sort = 'price' }");
    world.run(&["run", "--profile", "p", "--effort", "high", "Hi"]).ok();
    let request = world.mock.requests().remove(0);
    assert_eq!(
        json!([request["reasoning_effort"], request["provider"]]),
        json!(["high", {"sort": "price"}])
    );
    world.config("extra_body = { messages = [] }");
    world.run(&["run", "Hi"]).exits(2).says("cannot set `messages`");
}

#[test]
fn a_model_that_takes_tools_only_without_reasoning_is_adapted_to_also_by_doctor() {
    let refusal = "Function tools with reasoning_effort are not supported for gpt-5.6 in \
        /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    let world = World::with_mock(
        "jsonl",
        Mock::start(move |request| {
            match request["tools"].is_array() && request["reasoning_effort"] != "none" {
                true => Response::error(400, json!({"error": {"message": refusal}})),
                false => Response::text("Hi."),
            }
        }),
    );
    world.run(&["run", "Hi"]).ok().says("its reasoning is turned off");
    world.run(&["doctor"]).ok().says("its reasoning is turned off");
}

#[test]
fn every_billed_token_is_in_usage_with_its_price_and_who_served_it() {
    let chunk = |text: &str, usage: Value| {
        let source = json!({"type": "url_citation", "url_citation": {"url": "https://a.example", "title": "A"}});
        let choice =
            json!({"delta": {"content": text, "annotations": [source]}, "finish_reason": "stop"});
        Response::events([
            json!({"id": "r1", "model": "m-2026", "choices": [choice], "usage": usage}),
        ])
    };
    for store in STORES {
        let hidden = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 5110,
            "completion_tokens_details": {"reasoning_tokens": 5000}});
        let own_key = json!({"prompt_tokens": 1, "completion_tokens": 0, "cost": 0,
            "cost_details": {"upstream_inference_cost": 0.5}});
        let world =
            World::new(store, [chunk("", own_key), chunk("<think>Hm.</think>\nYes.", hidden)]);
        world.config("[prices]\nm = { input = 0, output = 1000 }");
        let ran = world.run(&["run", "Hi"]).ok().says("[1] A https://a.example");
        assert_eq!(ran.stdout, "Yes.\n");
        assert_eq!(
            world.sql("SELECT output_tokens AS out, reasoning_tokens AS thought, cost, served_by FROM usage"),
            json!([
                {"out": 0, "thought": null, "cost": 0.5, "served_by": null},
                {"out": 5010, "thought": 5000, "cost": 5.01, "served_by": "m-2026"},
            ])
        );
    }
}

#[test]
fn claude_is_asked_to_cache_and_a_loose_schema_is_not_sent_as_strict() {
    let world = World::with_mock("jsonl", Mock::start(|_| Response::text(r#"{"a": 1}"#)));
    let mut schema =
        json!({"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]});
    for is_strict in [false, true] {
        world
            .run(&[
                "run",
                "-m",
                "anthropic/claude-x",
                "--tools",
                "",
                "--schema",
                &schema.to_string(),
                "Hi",
            ])
            .ok();
        let request = world.mock.requests().pop().unwrap();
        assert_eq!(request["response_format"]["json_schema"]["strict"], is_strict);
        for message in request["messages"].as_array().unwrap() {
            assert_eq!(message["content"][0]["cache_control"], json!({"type": "ephemeral"}));
        }
        schema["additionalProperties"] = false.into();
    }
}

#[test]
fn an_expired_key_is_fetched_again_once() {
    let expired = || Response::error(401, "expired");
    let mut world = World::new("jsonl", [expired(), Response::text("Hi."), expired(), expired()]);
    world.env.push(("TOLE_API_KEY".into(), String::new()));
    world
        .config("api_key_command = 'echo x >> count; echo token-number-$(grep -c x count)-0a1b2c'");
    world.run(&["run", "Hi"]).ok();
    assert_eq!(world.mock.header("authorization").unwrap(), "Bearer token-number-2-0a1b2c");
    world.run(&["run", "Hi"]).exits(1);
    assert_eq!(world.mock.requests().len(), 4);
}

#[test]
fn when_the_server_stays_down_the_fallback_answers_and_that_is_recorded() {
    let world = World::with_mock("sqlite", Mock::start(|_| Response::error(503, "down")));
    let spare = answering();
    world.config(format!(
        "retries = 0\nfallback = 'spare'\n[profiles.spare]\nbase_url = '{}'\nmodel = 's'",
        spare.url()
    ));
    world.pipe(&["chat", "-s", "a"], "One\nTwo\n").ok().says("going on with the profile `spare`");
    assert_eq!([world.mock.requests().len(), spare.requests().len()], [1, 2]);
    assert_eq!(world.sql("SELECT DISTINCT model FROM usage"), json!([{"model": "s"}]));
    assert!(world.run(&["log", "a"]).ok().stdout.contains("to the profile spare"));
    for (own_key, sent) in [("", None), ("api_key = 'sk-spare-77e2'", Some("Bearer sk-spare-77e2"))]
    {
        let mut world = World::with_mock("jsonl", Mock::start(|_| Response::error(503, "down")));
        world.env.push(("TOLE_BASE_URL".into(), String::new()));
        let (first, spare_url) = (world.mock.url(), spare.url());
        world.config(format!(
            "base_url = '{first}'\nretries = 0\nfallback = 'spare'\n\
             [profiles.spare]\nbase_url = '{spare_url}'\n{own_key}"
        ));
        world.run(&["run", "Hi"]).ok();
        assert_eq!(
            spare.header("authorization").as_deref(),
            sent,
            "the first server's key stays there"
        );
    }
    world.config("fallback = 'typo'");
    world.run(&["run", "Hi"]).exits(2).says("no profile `typo`");
}

#[test]
fn a_reply_that_broke_off_counts_towards_the_daily_limit() {
    let broken = |_: &_| Response::text("word ".repeat(1000)).then_hang_up();
    let world = World::with_mock("jsonl", Mock::start(broken));
    world.config("retries = 0\nmax_daily_tokens = 100");
    world.run(&["run", "Hi"]).exits(1);
    world.run(&["run", "Hi"]).exits(1).says("max_daily_tokens");
    assert_eq!(world.mock.requests().len(), 1);
}

#[test]
fn a_daily_limit_holds_over_sessions_and_stores_and_the_turn_can_be_resumed() {
    let world = World::with_mock("jsonl", answering());
    world.run(&["run", "Before any limit"]).ok();
    world.config("max_daily_tokens = 1500");
    world.run(&["run", "--store", "sqlite", "Hi"]).ok();
    world
        .run(&["run", "-s", "late", "Hi"])
        .exits(1)
        .says("today's 2000 tokens")
        .says("tole resume late");
    world.config("max_daily_cost = 1");
    world.run(&["resume", "late"]).exits(2).says("no price for `m`");
    assert_eq!(world.mock.requests().len(), 2);
    world.config("max_daily_cost = 1\n[prices]\nm = { input = 1000, output = 1000 }");
    world.run(&["resume", "late"]).ok();
    world.run(&["run", "Hi"]).exits(1).says("max_daily_cost");
}
