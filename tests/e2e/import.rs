//! `tole import`, on the real stores.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use crate::support::{KEY, STORES, World};
use serde_json::json;
use tole_mock::{Mock, Response};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tole-import/tests/fixtures");
const FILES: [&str; 5] =
    ["openai.json", "pi.jsonl", "claude-code.jsonl", "codex.jsonl", "chatgpt.json"];

fn fixture(name: &str) -> String {
    format!("{FIXTURES}/{name}")
}

#[test]
fn each_format_can_be_searched_and_continued_on_a_strict_server() {
    for store in STORES {
        let world = World::with_mock(store, Mock::start(|_| Response::text("Going on.")));
        for file in FILES {
            let report =
                world.run(&["import", &fixture(file), "--name", file, "--json"]).ok().json();
            let hits = world.run(&["search", "plum", "--json"]).ok().json();
            let found =
                hits.as_array().unwrap().iter().any(|hit| hit["session"] == report["session"]);
            assert!(found, "{file}: {hits}");

            let answer = world.run(&["run", "And now?", "--session", file]).ok().stdout;
            assert_eq!(answer.trim(), "Going on.");
            let sent = world.mock.requests().pop().unwrap();
            assert!(sent["messages"].as_array().unwrap().len() > 3, "{file}: {sent}");
            world.run(&["verify", file]).ok();
        }
        assert_eq!(world.mock.rejections(), [""; 0]);
    }
}

#[test]
fn an_imported_call_is_marked_and_never_run() {
    for store in STORES {
        let world = World::new(store, []);
        world.write("menu.txt", "plum cake");
        world
            .run(&["import", &fixture("openai.json"), "--name", "old"])
            .ok()
            .says("Skipped images: 1");
        world.run(&["resume", "old", "--yes"]).ok();

        assert_eq!(world.read("menu.txt").unwrap(), "plum cake");
        assert_eq!(world.mock.requests().len(), 0);
        let calls =
            world.sql("SELECT decided_by, status FROM tool_calls WHERE tool = 'delete_file'");
        assert_eq!(calls, json!([{"decided_by": "import", "status": "unknown"}]));
        assert_eq!(world.sql("SELECT * FROM unapproved_destructive"), json!([]));
    }
}

#[test]
fn a_file_is_imported_once_whatever_the_store_until_it_is_removed() {
    for [first, second] in [STORES, [STORES[1], STORES[0]]] {
        let world = World::new(first, []);
        let file = fixture("codex.jsonl");
        assert!(world.run(&["import", &file, "--name", "old"]).ok().stdout.starts_with("Imported"));
        let again = world.pipe(&["import", "-", "--store", second], std::fs::read(&file).unwrap());
        assert!(again.ok().stdout.starts_with("Already here"));
        assert_eq!(world.run(&["sessions", "--json"]).ok().json().as_array().unwrap().len(), 1);

        world.run(&["rm", "old", "--yes"]).ok();
        assert!(world.run(&["import", &file]).ok().stdout.starts_with("Imported"));
    }
}

#[test]
fn an_export_comes_back_with_the_same_hashes_and_an_edited_one_does_not() {
    for [from, to] in [STORES, [STORES[1], STORES[0]]] {
        let write = Response::call("write_file", json!({"path": "a.txt", "content": "new"}));
        let source = World::new(from, [write, Response::text("Written.")]);
        source.write("a.txt", "old");
        source.run(&["run", "Write it.", "--session", "work", "--yes"]).ok();
        let export = source.run(&["export", "work", "--format", "jsonl"]).ok().stdout;

        let world = World::new(to, []);
        world
            .pipe(&["import", "-"], export.replace("Written.", "Refused."))
            .exits(1)
            .says("its hash");
        assert_eq!(world.run(&["sessions", "--json"]).ok().json(), json!([]));

        world.pipe(&["import", "-"], &export).ok();
        let original = source.entries("work");
        assert_eq!(world.entries("work")[..original.len()], original);
        world.run(&["verify", "work"]).ok();
    }
}

#[test]
fn a_bad_file_gets_its_cause_and_a_title_stays_text() {
    let world = World::new(STORES[0], []);
    world.write("diary.txt", "Dear diary");
    world.run(&["import", "absent.json"]).exits(1).says("absent.json: cannot read");
    world.run(&["import", "."]).exits(1).says("Skipped ./diary.txt");
    let failed = world.run(&["import", "diary.txt", "--json"]).exits(1).json();
    assert!(failed["error"].as_str().unwrap().contains("is not an export"));

    let file = json!([{"role": "user", "content": "\x1b[2JHi"}, {"role": "\x1b[2J"}]);
    let ran = world.pipe(&["import", "-"], file.to_string()).ok();
    assert!(ran.stdout.contains("Hi") && !(ran.stdout + &ran.stderr).contains('\x1b'));
}

#[test]
fn a_known_secret_is_neither_stored_nor_sent_from_a_log_or_an_export() {
    const TOKEN: &str = "tk-77c1e09ab3d4";
    for store in STORES {
        // Its home does not know the token, so its export holds it.
        let source = World::new(store, [Response::text("Noted."), Response::text("Again.")]);
        source.write("a.txt", TOKEN);
        source.run(&["run", &format!("Keep {TOKEN}"), "--session", "work"]).ok();
        source.pipe(&["chat", "--session", "work"], "Read @a.txt\n").ok();
        let export = source.run(&["export", "work", "--format", "jsonl"]).ok().stdout;
        assert!(export.contains(TOKEN));

        let world = World::with_mock(store, Mock::start(|_| Response::text("Going on.")));
        world.config(format!("[mcp.shop]\ncommand = 'false'\nenv = {{ SHOP_TOKEN = '{TOKEN}' }}"));
        let log = json!([{"role": "user", "content": format!("Use {KEY} and {TOKEN}")}]);
        for (name, file) in [("log", log.to_string()), ("export", export)] {
            world.pipe(&["import", "-", "--name", name], file).ok();
            world.run(&["run", "And now?", "--session", name, "--tools", "read_file"]).ok();
            world.run(&["verify", name]).ok();
        }
        let sent = json!(world.mock.requests()).to_string();
        assert!(sent.contains("Use [redacted] and [redacted]") && !sent.contains(TOKEN));
        assert!(world.files_holding(KEY).is_empty());
        assert_eq!(world.files_holding(TOKEN), [world.home.join("config.toml")]);
    }
}

#[test]
fn an_import_that_loses_a_message_exits_1_each_time() {
    let world = World::new(STORES[0], []);
    let whole = std::fs::read_to_string(fixture("codex.jsonl")).unwrap();
    world.write("log.jsonl", whole.replace("Working.", "Work\n"));
    world.run(&["import", "log.jsonl"]).exits(1).says("it lacks broken records");
    let report = world.run(&["import", "log.jsonl", "--json"]).exits(1).json();
    assert_eq!(report["lost"], json!({"broken records": 2}));
    assert_eq!(report["sessions"][0]["is_new"], false);
}

#[test]
fn a_folder_gives_each_log_once_and_names_the_other_files() {
    let world = World::new("sqlite", []);
    for file in FILES {
        world.write(&format!("logs/deep/{file}"), std::fs::read(fixture(file)).unwrap());
    }
    world.write("logs/notes.md", "# Notes");
    std::os::unix::fs::symlink("..", world.work.join("logs/circle")).unwrap();
    let first = world.run(&["import", "logs", "--json"]).ok().says("Skipped logs/notes.md").json();
    assert_eq!(first["files"].as_array().unwrap().len(), FILES.len());
    let count = first["sessions"].as_array().unwrap().len();
    world.run(&["import", "logs"]).ok().prints(&format!("0 new, 0 grown, {count} already here"));
    world.run(&["report", "-f", "md"]).ok().prints(&format!("- sessions: {count}\n"));
    world.run(&["import", "logs/deep", "logs/notes.md"]).exits(1);
}
