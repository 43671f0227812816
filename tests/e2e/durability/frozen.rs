//! The frozen home of each store and version, and the recording that makes one.
//!
//! A fixture is never changed once its version is released. For a new version, run these tests with
//! `TOLE_TEST_FREEZE` naming an empty folder: the session is recorded there, so its paths are under
//! that folder, and the fixture that is missing is written.

use std::{
    collections::BTreeSet,
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use serde_json::json;
use tole_core::{
    CallStatus::{Skipped, Unknown},
    Payload,
    payload::Notice,
};
use tole_mock::{Mock, Response};

use super::{effect, effects, log_file, paths, record, spoil, statuses};
use crate::{
    pty::Pty,
    support::{Ran, STORES, World, wait_until},
};

const NAME: &str = "frozen";
const TOOLS: [&str; 2] = ["--tools", "read_file,write_file,delete_file,run_command"];
/// The kinds of entry, with each `event` under its type. Only a log can be `repaired`.
const KINDS: &str = "user assistant host_call approval tool_started tool_result summary turn_end \
    context begun resumed rewound asked attempt_failed renamed workspace_changed rule_added \
    rule_removed window_learned note undone gap";
/// A second session, which holds the event `job` and a host's own kinds.
const PIPELINE: &str = "name: sign-off
input: {type: Nothing}
nodes: [{id: ok, kind: hitl_gate, description: Who signs?, signal: signed}]
edges: []
exit_nodes: [ok]
";

/// The folders of a store's fixtures, oldest first. No database stays at version 1.
fn fixtures(store: &str) -> Vec<PathBuf> {
    let versions = match store {
        "jsonl" => 1..=tole_store_jsonl::STORAGE_VERSION,
        _ => 2..=tole_store_sqlite::STORAGE_VERSION,
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    versions.map(|v| root.join(format!("tole-store-{store}/tests/fixtures/v{v}"))).collect()
}

/// Copies what a backup must hold: no lock, and nothing that tole can rebuild.
fn copy_home(from: &Path, to: &Path) {
    let kept = ["head", "tole.db", "tole.db-wal", "sessions/removals", "sessions/blobs"];
    for path in paths(from).into_iter().filter(|path| path.is_file()) {
        let name = path.strip_prefix(from).unwrap();
        if kept.iter().any(|kept| name.starts_with(kept))
            || name.extension() == Some("jsonl".as_ref())
        {
            fs::create_dir_all(to.join(name).parent().unwrap()).unwrap();
            fs::copy(&path, to.join(name)).unwrap();
        }
    }
}

fn tole(world: &mut World, args: &[&str], script: impl IntoIterator<Item = Response>) -> Ran {
    world.mock = Mock::script(script);
    world.run(&[args, &TOOLS].concat())
}

/// Begins the session as the salvage of a damaged one, which is then removed.
fn salvage(world: &mut World) {
    for (message, reply) in [("Hello", "Hello."), ("Which fruit?", "Plums."), ("Why?", "Ripe.")] {
        tole(world, &["run", message, "--session", "first"], [Response::text(reply)]).ok();
    }
    spoil(world, "first", "Plums.");
    world.run(&["salvage", "first", "--name", "saved"]).ok();
    world.run(&["rm", "first", "--yes"]).ok();
}

/// Has a person attach, allow, deny, undo, retry and fold at a terminal.
fn converse(world: &mut World) {
    let write = Response::call("read_file", json!({"path": "list.txt"}))
        .and_call("write_file", json!({"path": "list.txt", "content": "eggs\nmilk\n"}))
        .reasoning("Milk is missing.");
    let delete = || Response::call("delete_file", json!({"path": "old.txt"}));
    world.mock = Mock::script([
        Response::error(503, "Busy").header("retry-after", "0"),
        write,
        Response::text("Added."),
        delete(),
        delete().and_call("read_file", json!({"path": "absent.txt"})),
        Response::text("Gone."),
        Response::text("Welcome 日本語 🦀 \u{0}\u{2028}\\ é"),
        Response::text("Any time."),
        Response::text("They kept a list of groceries."),
    ]);
    world.write("list.txt", "eggs\n");
    world.write("old.txt", "stale\n");
    world.write("shop/hours.txt", "9 to 5\n");
    let mut chat = Pty::chat(world, &[&["--session", "saved"], &TOOLS[..]].concat());
    chat.keys("Add milk, and see @shop/hours.txt\r").shows("[y/n/a/s]").enter("a", "Added.");
    chat.enter("/rules remove write_file:list.txt", "Removed");
    chat.keys("/undo\r").shows("Undo these changes?").enter("y", "Restored");
    chat.keys("Delete old.txt\r").shows("Type yes").keys("n\r");
    chat.wait("a second question", |text| text.matches("Type yes").count() == 2);
    chat.enter("yes", "Gone.").enter("Thanks 日本語 🦀", "Welcome").enter("/retry", "Any time.");
    chat.enter("/summarize", "stands in").enter("/cd shop", "/shop").leave();
    world.run(&["rename", "saved", NAME]).ok();
    world.pipe(&[&["chat", "--session", NAME], &TOOLS[..]].concat(), "!cat hours.txt\n").ok();
}

/// Records a session with every kind of entry, and kills tole in the first of two commands.
fn record_session(world: &mut World) {
    world.write("pipeline.yaml", PIPELINE);
    world.run(&["flow", "run", "pipeline.yaml", "--input", "{}", "--session", "gate"]).exits(4);
    salvage(world);
    converse(world);
    let overflow = Response::error(400, "This model's maximum context length is 32768 tokens.");
    let refused = Response::error(401, "Bad key");
    tole(world, &["run", "Is it open?", "--session", NAME], [refused]).exits(1);
    world.run(&["compact", NAME]).ok();
    if world.store == "jsonl" {
        let log = fs::OpenOptions::new().append(true).open(log_file(world, NAME));
        log.unwrap().write_all(br#"{"prev_seq":"#).unwrap();
    }
    let yes = Response::text("Until five.");
    tole(world, &["resume", NAME], [overflow, yes.clone(), yes]).ok();

    let order = Response::call("run_command", json!({"command": "sh order.sh"}));
    world.mock = Mock::script([order.and_call("run_command", effect("paid"))]);
    world.write("shop/order.sh", ": > ordered\nsleep 600\n");
    let args = ["run", "Order it", "--session", NAME, "--allow", "run_command:sh order.sh"];
    let mut running = world.tole(&args).args(TOOLS).spawn().unwrap();
    wait_until("the command runs", || world.read("shop/ordered").is_some());
    running.kill().unwrap();
    running.wait().unwrap();
    let verified = world.run(&["verify", NAME, "--json"]).ok().json();
    fs::write(world.home.join("head"), format!("{}\n", verified["hash"].as_str().unwrap()))
        .unwrap();
}

/// Opens, verifies and resumes a copy of `home`.
fn check(store: &str, home: &Path) {
    let world = World::new(store, [Response::text("Please check the order.")]);
    copy_home(home, &world.home);
    let head = fs::read_to_string(home.join("head")).unwrap();
    assert_eq!(world.run(&["verify", NAME, "--json"]).ok().json()["hash"], head.trim());
    assert_eq!(world.run(&["sessions", "--json"]).ok().json()[0]["state"], "interrupted");

    let before = record(&world, NAME);
    let is_unread = |payload: &&Payload| {
        matches!(payload, Payload::Other { .. } | Payload::Notice(Notice::Unknown))
    };
    assert_eq!(before.iter().find(is_unread), None);
    let entries = world.entries(NAME);
    let kinds = entries.iter().map(|e| e["payload"]["type"].as_str().or(e["kind"].as_str()));
    let kinds: BTreeSet<_> = kinds.flatten().filter(|kind| *kind != "model_chosen").collect();
    let due = KINDS.split_whitespace().chain((store == "jsonl").then_some("repaired"));
    assert_eq!(kinds, due.collect());
    let query = "SELECT status, count(*) AS calls FROM tool_calls GROUP BY 1 ORDER BY 1";
    let counts = [("denied", 1), ("error", 1), ("ok", 4), ("pending", 2)];
    let counts = counts.map(|(status, calls)| json!({"status": status, "calls": calls}));
    assert_eq!(world.sql(query), json!(counts));
    assert_eq!(world.sql("SELECT count(*) AS n FROM removals"), json!([{"n": 1}]));
    let changes = json!([{"path": "list.txt", "change": "modified"}, {"path": "old.txt", "change": "deleted"}]);
    let changes_query = "SELECT path, change FROM file_changes ORDER BY seq";
    assert_eq!(world.sql(changes_query), changes);
    let exits_query = "SELECT tool, exit_code FROM tool_calls WHERE sandbox IS NOT NULL";
    let exits = json!([{"tool": "run_command", "exit_code": 0}]);
    assert_eq!(world.sql(exits_query), exits);

    world.write("order.sh", "echo ordered >> effects");
    let args = ["resume", NAME, "--workspace", ".", "--allow", "run_command"];
    assert_eq!(world.run(&args).ok().stdout, "Please check the order.\n");
    let after = record(&world, NAME);
    assert!(after.starts_with(&before));
    assert_eq!(statuses(&after[before.len()..]), [Unknown, Skipped]);
    assert_eq!(effects(&world), Vec::<String>::new());
    assert!(world.mock.requests()[0].to_string().contains("Order it"));
    world.run(&["verify", NAME, "--head", head.trim()]).ok();
    // The resume has migrated the store.
    assert_eq!(world.sql(changes_query), changes);
    assert_eq!(world.sql(exits_query), exits);

    let args = ["flow", "signal", "gate", "signed", "--payload", r#"{"by":1}"#, "--workspace", "."];
    let signed = world.run(&[&args[..], &["--json"]].concat()).ok().json();
    assert_eq!(signed["result"], json!({"ok": {"by": 1}}));
    world.run(&["verify"]).ok();
}

#[test]
fn the_frozen_home_of_each_version_opens_verifies_and_resumes() {
    for store in STORES {
        fixtures(store).iter().for_each(|home| check(store, home));
    }
}

#[test]
fn a_home_that_is_recorded_today_holds_the_same_and_resumes_alike() {
    for store in STORES {
        let mut world = World::new(store, []);
        let freeze = env::var_os("TOLE_TEST_FREEZE").map(PathBuf::from);
        if let Some(folder) = &freeze {
            world.home = folder.join("tole");
            world.work = folder.join("groceries");
            fs::create_dir(&world.work).unwrap();
        }
        record_session(&mut world);
        check(store, &world.home);
        if freeze.is_some() {
            let newest = fixtures(store).pop().filter(|folder| !folder.exists());
            newest.inspect(|folder| copy_home(&world.home, folder));
            fs::remove_dir_all(&world.home).and(fs::remove_dir_all(&world.work)).unwrap();
        }
    }
}
