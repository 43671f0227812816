//! `web_search`, against imitations of SearXNG and Tavily.

use serde_json::json;
use tole_core::{CallStatus, Policy};
use tole_tools::WebSearch;

use crate::support::{Bench, assert_has, response, serve};

fn searching(policy: Policy, set: impl FnOnce(&mut WebSearch)) -> Bench {
    let mut settings = WebSearch::default();
    set(&mut settings);
    Bench::with(policy, |toolbox, _| toolbox.web_search(settings))
}

fn results(urls: &[&str]) -> Vec<u8> {
    let found =
        urls.iter().map(|url| json!({"url": url, "title": "A\ntitle", "content": "Words."}));
    response(
        200,
        "content-type: application/json",
        json!({"results": Vec::from_iter(found)}).to_string(),
    )
}

#[test]
fn searxng_is_asked_with_no_question() {
    let server = serve(|_, _| results(&["https://a.example/x#top", "javascript:alert(1)"]));
    let mut bench =
        searching(Policy::new(), |web| web.searxng_url = Some(format!("{}/s/", server.url)));
    let call = bench.call("web_search", json!({"query": "tea & cake"}));
    assert_eq!(call.output, "1. A title\nhttps://a.example/x\nWords.");
    assert_has(&server.requests.lock().unwrap()[0], "GET /s/search?q=tea+%26+cake&format=json ");
}

#[test]
fn tavily_gets_its_key_and_the_query() {
    let server = serve(|_, _| results(&[]));
    let mut bench = searching(Policy::new(), |web| {
        web.tavily_key_env = Some("CARGO_PKG_NAME".into());
        web.tavily_url = Some(server.url.clone());
    });
    assert_eq!(bench.call("web_search", json!({"query": "tea"})).output, "No results.");
    let request = server.requests.lock().unwrap().remove(0);
    for part in ["POST /search ", "Bearer tole-tools", r#"{"query":"tea","max_results":8}"#] {
        assert_has(&request, part);
    }
}

#[test]
fn a_server_that_is_set_up_wrongly_gets_its_cause() {
    for (status, body, cause) in [
        (403, "Forbidden", "search.formats"),
        (200, "<html>", "did not answer with search results"),
        (200, r#"{"results": [], "unresponsive_engines": [["duck", "CAPTCHA"]]}"#, "CAPTCHA"),
    ] {
        let server = serve(move |_, _| response(status, "x: y", body));
        let mut bench = searching(Policy::new(), |web| web.searxng_url = Some(server.url.clone()));
        assert_has(&bench.call("web_search", json!({"query": "tea"})).output, cause);
    }
}

#[test]
fn only_a_public_result_opens_unasked_and_only_unchanged() {
    let private = serve(|_, _| response(200, "x: y", "private"));
    let private_url = private.url.clone();
    let server =
        serve(move |_, _| results(&["https://a.example/x", "https://b.example/", &private_url]));
    let policy = Policy::new().yes().deny("fetch_url:b.example".parse().unwrap());
    let mut bench = searching(policy, |web| web.searxng_url = Some(server.url.clone()));
    bench.call("web_search", json!({"query": "tea"}));
    for url in ["https://a.example/x?secret=1", "https://b.example/", &private.url] {
        assert_eq!(
            bench.call("fetch_url", json!({"url": url})).status,
            CallStatus::Denied,
            "{url}"
        );
    }
    assert_eq!(private.requests.lock().unwrap().len(), 0);
    // The call is stopped at its start, so that nothing is sent.
    bench.crash_in("fetch_url", json!({"url": "https://a.example/x"}));
    assert_has(&bench.log(), r#""memo":"from_search""#);
}
