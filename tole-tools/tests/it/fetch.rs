use std::{thread, time::Duration};

use serde_json::json;
use tole_core::{CallStatus, Policy};

use crate::support::{Bench, KEY, assert_has, response, serve};

fn allowed() -> Bench {
    Bench::with(Policy::new().allow("fetch_url:127.0.0.1".parse().unwrap()), |toolbox, _| toolbox)
}

fn fetched(answer: Vec<u8>) -> String {
    let server = serve(move |_, _| answer.clone());
    allowed().call("fetch_url", json!({"url": server.url})).output
}

#[test]
fn a_page_becomes_readable_text() {
    let page =
        b"<style>p{}</style><script>alert(1)</script><h1>Caf\xe9</h1><p>A &amp; <a href=/b>B</a>";
    let text = fetched(response(200, "content-type: text/html; charset=ISO-8859-1", page));
    assert_eq!(text, "# Café\n\nA & [B][1]\n\n[1]: /b\n");
    assert_eq!(fetched(response(200, "content-type: application/json", "[\"<b>\"]")), "[\"<b>\"]");
}

#[test]
fn deep_nesting_exhausts_neither_the_stack_nor_the_memory() {
    let page = format!("{}deep", "<span><b>".repeat(3000));
    assert_has(&fetched(response(200, "content-type: text/html", page)), "deep");
    let page = format!("{}{}", "<blockquote>".repeat(300), "word ".repeat(1000));
    assert_has(&fetched(response(200, "content-type: text/html", page)), "nested too deeply");
}

#[test]
fn a_host_needs_approval_even_under_a_blanket_yes() {
    let server = serve(|_, _| response(200, "x: y", "hello"));
    let call = Bench::new().call("fetch_url", json!({"url": server.url}));
    assert_eq!(call.status, CallStatus::Denied);
    assert_eq!(call.suggested, ["fetch_url:127.0.0.1".parse().unwrap()]);
    assert!(server.requests.lock().unwrap().is_empty());
}

#[test]
fn a_redirect_is_followed_only_on_the_same_server() {
    let other = serve(|_, _| response(200, "x: y", "elsewhere"));
    let elsewhere = other.url.replace("127.0.0.1", "localhost");
    let away = format!("location: {elsewhere}/");
    let server = serve(move |head, _| match head.split(' ').nth(1).unwrap() {
        "/a/old" => response(301, "location: ../new", ""),
        "/new" => response(200, "x: y", "moved here"),
        "/loop" => response(302, "location: /loop", ""),
        _ => response(302, &away, ""),
    });
    let mut bench = allowed();
    let mut get = |url: String| bench.call("fetch_url", json!({"url": url}));

    assert_eq!(get(format!("{}/a/old", server.url)).output, "moved here");
    assert_has(&get(format!("{}/loop", server.url)).output, "more than 10 times");
    assert_has(
        &get(format!("{}/away", server.url)).output,
        &format!("fetch_url with {elsewhere}/"),
    );
    assert_eq!(get(elsewhere).status, CallStatus::Denied);
    assert!(other.requests.lock().unwrap().is_empty());
}

#[test]
fn what_cannot_be_shown_gets_an_error_that_says_why() {
    assert_has(&fetched(response(404, "x: y", "no such page")), "HTTP 404 Not Found. no such page");
    assert_has(&fetched(response(200, "content-type: image/png", "\0")), "its type is image/png");
    assert_has(
        &fetched(response(200, "content-length: 9999999999", "")),
        "more than 67108864 bytes",
    );
    assert_has(&fetched(response(200, "x: y", vec![b'x'; 6 << 20])), "more than 5242880 bytes");
    assert_has(&fetched(response(200, "content-length: 100", "short")), "broke off");

    let server = serve(|_, _| Vec::new());
    for url in [server.url.replace("http", "ftp"), server.url.replace("//", "//me@"), "page".into()]
    {
        assert_has(&allowed().call("fetch_url", json!({"url": url})).output, "Bad url");
    }
}

#[test]
fn a_stalled_request_can_be_cancelled() {
    let mut bench = allowed();
    let cancel = bench.session().cancel_handle();
    let server = serve(move |_, _| {
        cancel.cancel();
        thread::sleep(Duration::from_secs(60));
        Vec::new()
    });
    assert_has(&bench.call("fetch_url", json!({"url": server.url})).output, "cancelled");
}

#[test]
fn a_page_is_read_in_the_encoding_that_it_declares_and_none_is_guessed() {
    let html = "content-type: text/html";
    assert_eq!(fetched(response(200, html, b"<meta charset='gbk'>\xc4\xe3\xba\xc3")), "你好\n");
    assert_has(
        &fetched(response(200, html, b"caf\xe9")),
        "names no encoding, and it is not valid UTF-8",
    );
}

#[test]
fn a_secret_is_taken_out_before_a_page_or_an_error_is_cut() {
    for (status, header, before) in
        [(200, "x: y", (48 << 10) - 12), (404, "x: y", 488), (200, "content-type: text/html", 390)]
    {
        let body = format!("{}{KEY}{}", "x".repeat(before), "x".repeat(100));
        assert_has(&fetched(response(status, header, body)), "x[redacted]");
    }
}
