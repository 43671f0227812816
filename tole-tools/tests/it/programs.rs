//! The cora and uteke tools, on the real programs.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};
use tole_core::{CallStatus, Policy, Risk};

use crate::support::{Bench, KEY, assert_has, response, serve};

/// A bench on which `name` keeps all its data in the scratch folder.
fn bench_with(name: &str, variables: &str) -> Option<Bench> {
    let program = tole_mock::program(name)?;
    Some(Bench::with(Policy::new().yes(), |toolbox, root| {
        let home = root.display();
        let program = program.display();
        let homes = format!("HOME={home} CODECORA_HOME={home}/c UTEKE_HOME={home}/u");
        let script = format!("#!/bin/sh\n{homes} {variables} exec {program} \"$@\"\n");
        fs::write(root.join(name), script).unwrap();
        fs::set_permissions(root.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        toolbox
    }))
}

fn git(bench: &Bench, args: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(args.split(' '));
    assert!(git.current_dir(bench.path("")).output().unwrap().status.success(), "git {args}");
}

fn uteke(embeds: bool) -> Option<Bench> {
    let embedder = serve(move |_, request| {
        let count = request["input"].as_array().map_or(1, Vec::len);
        let vector = |index| json!({"index": index, "embedding": [0.5, 0.5, 0.5, 0.5]});
        let answer = json!({"data": (0..count).map(vector).collect::<Vec<_>>()});
        response(
            if embeds { 200 } else { 400 },
            "content-type: application/json",
            answer.to_string(),
        )
    });
    let base_url = format!("BASE_URL={}/v1", embedder.url);
    let settings = ["BACKEND=openai", "API_KEY=x", "MODEL=m", "DIMS=4", &base_url];
    bench_with("uteke", &settings.map(|setting| format!("UTEKE_EMBEDDING_{setting}")).join(" "))
}

#[test]
fn without_the_programs_their_tools_are_not_offered() {
    let mut bench = Bench::new();
    assert!(
        !bench.session().tools().any(|t| t.name.starts_with("cora") || t.name.starts_with("uteke"))
    );
}

#[test]
fn cora_finds_code_as_it_is_now() {
    let Some(mut bench) = bench_with("cora", "") else { return };
    git(&bench, "init -b main");
    bench.put("src/lib.rs", "pub fn parse_invoice() {}\n");
    let hit = bench.call("cora_search", json!({"query": "parse_invoice"})).output;
    assert_has(&hit, r#"{"file":"src/lib.rs","line":1,"kind":"function","name":"parse_invoice""#);

    bench.put("src/mail.rs", "pub fn send_reminder() {}\n");
    assert_has(
        &bench.call("cora_brain", json!({"query": "--send reminder"})).output,
        "src/mail.rs",
    );
    assert_eq!(bench.call("cora_search", json!({"query": "zebra"})).output, "No hits.");
}

#[test]
fn cora_reviews_changes_most_severe_first_and_quotes_no_secret_file() {
    let Some(mut bench) = bench_with("cora", "") else { return };
    git(&bench, "init -b main");
    git(&bench, "commit --allow-empty -m start");
    assert_eq!(bench.call("cora_review", json!({})).output, "There are no changes to review.");

    git(&bench, "switch -c work");
    bench.put("a.py", "eval(input())\npassword = \"correct-horse-9\"\n");
    bench.put("a.rs", "// TODO: later\nfn main() { dbg!(parse().unwrap()); }\n");
    bench.put("secrets.yaml", "password = \"hunter2-hunter2\"\n");
    git(&bench, "add a.py a.rs secrets.yaml");
    let staged = bench.call("cora_review", json!({}));
    git(&bench, "commit -m work");
    assert_eq!(bench.call("cora_review", json!({"base": "main"})).output, staged.output);

    assert_eq!(staged.risk, Some(Risk::ReadOnly));
    let findings: Vec<Value> = staged.output.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(findings[0]["severity"], "critical", "{}", staged.output);
    assert_ne!(findings.last().unwrap()["severity"], "critical", "{}", staged.output);
    assert_has(&staged.output, r#""file":"secrets.yaml","line":1,"withheld_as_secret":true}"#);
    assert_has(
        &bench.call("cora_review", json!({"base": "--output=x"})).output,
        "name of a branch",
    );
}

#[test]
fn a_review_asks_if_the_repository_would_have_cora_do_more_than_read() {
    let Some(mut bench) = bench_with("cora", "") else { return };
    bench.put(".cora.yaml", "review:\n  static_analysis:\n    auto_clippy: true\n");
    assert_eq!(bench.call("cora_review", json!({})).status, CallStatus::Denied);
}

#[test]
fn uteke_recalls_a_note_even_without_an_embedder() {
    for embeds in [true, false] {
        let Some(mut bench) = uteke(embeds) else { return };
        let stored = bench.call("uteke_remember", json!({"text": "--Deploys are on Tuesday"}));
        assert_eq!((stored.risk, stored.status), (Some(Risk::Write), CallStatus::Ok), "{stored:?}");
        let recalled = bench.call("uteke_recall", json!({"query": "deploys"}));
        assert_eq!(recalled.risk, Some(Risk::ReadOnly));
        assert_has(&recalled.output, r#""content":"--Deploys are on Tuesday""#);
    }
}

#[test]
fn a_document_is_saved_and_read_freely_but_deleted_only_by_a_person() {
    let Some(mut bench) = uteke(true) else { return };
    let save = json!({"action": "save", "slug": "runbook", "content": "# Runbook\nRestart it."});
    let get = json!({"action": "get", "slug": "runbook"});
    let delete = json!({"action": "delete", "slug": "runbook"});
    assert_eq!(bench.call("uteke_document", save).status, CallStatus::Ok);
    assert_eq!(bench.call("uteke_document", delete.clone()).status, CallStatus::Denied);
    assert_eq!(bench.call("uteke_document", get.clone()).output, "# Runbook\nRestart it.");
    assert_has(
        &bench.call("uteke_document", json!({"action": "list"})).output,
        r#""slug":"runbook""#,
    );

    let mut bench = bench.say_yes();
    assert_eq!(bench.call("uteke_document", delete).risk, Some(Risk::Destructive));
    assert_eq!(bench.call("uteke_document", get).status, CallStatus::Error);
}

#[test]
fn a_write_that_fails_may_have_happened_and_its_error_holds_no_part_of_a_secret() {
    let noise = format!("{}{KEY}{}", "x".repeat(990), "x".repeat(3000));
    for (ending, status) in [
        ("exit 1", CallStatus::Unknown),
        ("kill -9 $$", CallStatus::Unknown),
        ("exit 2", CallStatus::Error),
        ("echo Stored.", CallStatus::Ok),
    ] {
        let mut bench = Bench::with(Policy::new().yes(), |toolbox, root| {
            fs::write(root.join("uteke"), format!("#!/bin/sh\necho {noise} >&2\n{ending}\n"))
                .unwrap();
            fs::set_permissions(root.join("uteke"), fs::Permissions::from_mode(0o755)).unwrap();
            toolbox
        });
        let call = bench.call("uteke_remember", json!({"text": "A note"}));
        assert_eq!(call.status, status, "{ending}: {}", call.output);
        assert!(!call.output.contains("sk-0"), "{}", call.output);
    }
}
