//! What scripts rely on: the commands and flags, the shapes of the JSON, and the views.
//!
//! `TOLE_BLESS=1` rewrites the snapshots. Their diff may add a name, and never take one away.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{collections::BTreeSet, env, fs, path::Path};

use crate::support::{STORES, World};
use serde_json::{Value, json};
use tole_mock::Response;

#[track_caller]
fn check(file: &str, actual: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if env::var_os("TOLE_BLESS").is_some() {
        fs::write(&path, actual).unwrap();
    }
    let kept = fs::read_to_string(path).unwrap();
    let absent = |text: &str, from: &str| {
        let lines = text.lines().filter(|line| from.lines().all(|other| other != *line));
        lines.collect::<Vec<_>>().join("\n")
    };
    let gone = absent(&kept, actual);
    let new = absent(actual, &kept);
    assert!(kept == actual, "{file} differs.\nGone:\n{gone}\nNew:\n{new}");
}

fn help_pages(world: &World, words: &[&str], pages: &mut String) {
    let help = world.run(&[words, &["--help"]].concat()).ok().stdout;
    let help = help.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    *pages += &format!("\n## {}\n\n```text\n{help}\n```\n", [&["tole"], words].concat().join(" "));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let lines = listed.map_while(|line| line.strip_prefix("  "));
    for name in lines.filter_map(|line| line.split(' ').next()) {
        if !["", "help"].contains(&name) {
            help_pages(world, &[words, &[name]].concat(), pages);
        }
    }
}

#[test]
fn the_page_of_commands_is_what_help_prints() {
    let mut pages = "# Commands\n\nGenerated from `--help`. A session is named by its name, its \
        id, or at least four characters that only its id holds. Results go to stdout, and progress \
        and warnings to stderr. `--json` prints one JSON value and nothing else, also on a \
        failure; `log --json` prints one a line.\n"
        .to_owned();
    help_pages(&World::new("jsonl", []), &[], &mut pages);
    check("../docs/commands.md", &pages);
}

/// Adds a line for each field of `value`, with its type.
fn add_shape(path: &str, value: &Value, shapes: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| add_shape(&format!("{path}[]"), item, shapes));
            "array"
        }
        Value::Object(fields) => {
            // A tool's schema and its marks are data, whose keys are not promised.
            if !path.ends_with(".parameters") && !path.ends_with(".marks") {
                fields.iter().for_each(|(key, v)| add_shape(&format!("{path}.{key}"), v, shapes));
            }
            "object"
        }
    };
    shapes.insert(format!("{path}: {kind}\n"));
}

const PIPELINE: &str = "name: sign-off
input: {type: Nothing}
nodes: [{id: ok, kind: hitl_gate, description: Who signs?, signal: signed, timeout: 1d}]
edges: []
exit_nodes: [ok]";

#[test]
fn the_json_keeps_its_shapes_on_each_store() {
    for store in STORES {
        let calls = Response::call("write_file", json!({"path": "a.txt", "content": "plum\n"}))
            .and_call("delete_file", json!({"path": "a.txt"}));
        let script = [calls, Response::error(400, "No."), Response::text("Done.")];
        let world = World::new(store, script);
        world.write("pipeline.yaml", PIPELINE);
        world.write("old.json", r#"[{"role": "user", "content": "Hi"}]"#);
        let mut shapes = BTreeSet::new();
        for (name, line, code) in [
            ("run", "run Hi --session s --yes --tools write_file,delete_file", 1),
            ("resume", "resume s --tools write_file,delete_file", 0),
            ("sessions", "sessions", 0),
            ("search", "search plum", 0),
            ("usage", "usage", 0),
            ("verify", "verify s", 0),
            ("import", "import old.json", 0),
            ("fork", "fork s", 0),
            ("explain", "explain ls", 0),
            ("flow check", "flow check pipeline.yaml", 0),
            ("flow run", "flow run pipeline.yaml --input {} --session f", 4),
            ("flow status", "flow status f", 0),
            ("flow signal", "flow signal f signed --payload {}", 0),
            ("a failure", "verify absent", 1),
        ] {
            let words: Vec<_> = line.split(' ').chain(["--json"]).collect();
            add_shape(&format!("{name} $"), &world.run(&words).exits(code).json(), &mut shapes);
        }
        for entry in world.entries("s") {
            add_shape(&format!("log {} $", entry["kind"].as_str().unwrap()), &entry, &mut shapes);
        }
        check("../tests/e2e/contract/json.txt", &shapes.into_iter().collect::<String>());
    }
}

#[test]
fn the_views_keep_their_columns_on_each_store() {
    let views = "sessions entries messages tool_calls file_changes approvals usage \
        unapproved_destructive";
    for store in STORES {
        let world = World::new(store, [Response::text("Hello.")]);
        world.run(&["run", "Hi"]).ok();
        let columns = |view| {
            let query = format!("SELECT * FROM {view} LIMIT 0");
            let head = world.run(&["sql", &query, "--csv"]).ok().stdout;
            head.trim_end()
                .split(',')
                .map(|column| format!("{view}.{column}\n"))
                .collect::<String>()
        };
        check(
            "../tests/e2e/contract/views.txt",
            &views.split(' ').map(columns).collect::<String>(),
        );
    }
}
