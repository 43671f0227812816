//! The commands that read and manage the record, end to end.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    thread,
    time::Instant,
};

use crate::support::{Ran, STORES, World};
use serde_json::{Value, json};
use tole_mock::Response;

/// The session `work`, of one turn in which a file is read, written and not deleted. The model has
/// a few more answers left.
fn worked(store: &str) -> World {
    let calls = Response::call("read_file", json!({"path": "notes.txt"}))
        .and_call("write_file", json!({"path": "out.txt", "content": "new\n"}))
        .and_call("delete_file", json!({"path": "notes.txt"}));
    let script = [calls.usage(100, 10), Response::text("It is a walrus.").usage(200, 20)];
    let more = (0..4).map(|_| Response::text("Noted."));
    let world = World::new(store, script.into_iter().chain(more));
    world.write("notes.txt", "walrus \x1b[?1049h\n");
    world.run(&["run", "=Which animal?", "--session", "work", "--yes"]).exits(3);
    world
}

fn out(world: &World, args: &[&str]) -> String {
    world.run(args).ok().stdout
}

fn log_file(world: &World) -> std::path::PathBuf {
    let id = world.run(&["sessions", "--json"]).ok().json()[0]["id"].clone();
    world.home.join(format!("sessions/{}.jsonl", id.as_str().unwrap()))
}

#[track_caller]
fn assert_shows(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
    assert!(!text.contains('\x1b'), "{text:?}");
}

#[test]
fn a_new_home_has_nothing_to_show() {
    let world = World::new("jsonl", []);
    for command in [&["sessions"][..], &["verify"], &["search", "x"], &["usage"]] {
        assert_eq!(out(&world, &[command, &["--json"]].concat()), "[]\n");
        assert_eq!(out(&world, command), "");
    }
    assert_eq!(world.sql("SELECT * FROM tool_calls"), json!([]));
    let missing = world.run(&["log", "nope", "--json"]).exits(1).says("tole sessions");
    assert_eq!(missing.json(), json!({"error": "there is no session `nope`"}));
}

#[test]
fn every_reader_tells_what_happened() {
    for store in STORES {
        let world = worked(store);
        assert_shows(&out(&world, &["sessions"]), &["work", "idle", store, "=Which animal?"]);
        assert_shows(
            &out(&world, &["log", "work"]),
            &[
                "│ =Which animal?",
                "→ read_file {\"path\":\"notes.txt\"}",
                "allowed [write]  write_file · by policy",
                "┊ +new",
                "denied [destructive]  delete_file",
                "turn done",
            ],
        );
        let entries = world.entries("work");
        let last: Value = world.run(&["log", "--tail", "1", "--json"]).ok().json();
        assert_eq!(Some(&last), entries.last());

        let hits = world.run(&["search", "WALRUS", "--json"]).ok().json();
        assert_eq!(hits[0]["session"], world.sql("SELECT id FROM sessions")[0]["id"]);
        assert_eq!(hits.as_array().unwrap().len(), 2);
        assert_shows(&out(&world, &["search", "walrus"]), &["It is a walrus.", "tool_result"]);

        for format in ["md", "html", "jsonl", "openai"] {
            assert_shows(&out(&world, &["export", "work", "--format", format]), &["a walrus."]);
        }
        let mode = |name| fs::metadata(world.home.join(name)).unwrap().permissions().mode() & 0o777;
        assert_eq!(["index", "index/search.db"].map(mode), [0o700, 0o600]);
    }
}

#[test]
fn sql_prints_a_table_csv_or_one_json_value() {
    let world = worked("jsonl");
    let query = "-- a comment\nSELECT text, length(text) AS n, NULL AS x FROM messages LIMIT 1";
    assert_eq!(out(&world, &["sql", query]), "text             n  x\n=Which animal?  14  NULL\n");
    assert_eq!(out(&world, &["sql", "--csv", query]), "text,n,x\n'=Which animal?,14,\n");
    assert_eq!(world.sql(query), json!([{"text": "=Which animal?", "n": 14, "x": null}]));
    assert_shows(&out(&world, &["sql", "SELECT char(27) || '[2J'"]), &["\\x1b[2J"]);

    world.run(&["sql", "SELECT * FROM call"]).exits(1).says("no such table").says("tool_calls");
    world.run(&["sql", "SELECT\u{a0}1"]).exits(1).says("plain spaces");
    assert_eq!(
        world.pipe(&["sql", "--csv", "-"], "\u{feff}SELECT 1 AS a;\r\n").ok().stdout,
        "a\n1\n"
    );
    world.pipe(&["sql", "-"], vec![b' '; 2 << 20]).exits(2).says("limit of 1 MiB");
    world.run(&["sql", "SELECT zeroblob(268435457)"]).exits(1).says("256 MiB");
    let fails_late = "SELECT json(column1) FROM (VALUES ('1'), ('{'))";
    let failed = world.run(&["sql", "--json", fails_late]).exits(1);
    assert_eq!(failed.json(), json!({"error": "malformed JSON"}));
}

#[test]
fn usage_shows_a_cost_only_where_it_is_known() {
    let world = worked("sqlite");
    let table = world.run(&["usage", "--by", "session"]).ok().says("2 requests is unknown").stdout;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["work", "2", "300", "0", "(0%)", "30", "?", &"█".repeat(16)]);
    world.config("[prices.m]\ninput = 1000\noutput = 10000\n");
    assert_eq!(world.run(&["usage", "--by", "model", "--json"]).ok().json()[0]["cost"], 0.6);
}

#[test]
fn follow_goes_on_across_a_compaction() {
    for store in STORES {
        let world = worked(store);
        let mut child = world.tole(&["log", "work", "-f", "-n", "1", "--json"]).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut seen = vec![lines.next().unwrap()];
        let before = world.entries("work");
        world.run(&["compact", "work"]).ok();
        assert_eq!(world.entries("work"), before);
        world.run(&["run", "more", "--session", "work"]).ok();
        let due = &world.entries("work")[before.len() - 1..];
        seen.extend(lines.take(due.len() - 1));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(seen, due.iter().map(Value::to_string).collect::<Vec<_>>());
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let world = worked("jsonl");
    for args in [
        &["log", "work"][..],
        &["log", "work", "--json", "--follow"],
        &["sessions"],
        &["search", "walrus"],
        &["export", "work", "--format", "jsonl"],
        &["sql", "SELECT * FROM entries"],
        &["sql", "SELECT * FROM entries", "--json"],
    ] {
        let writer = std::io::pipe().unwrap().1;
        let ran = Ran::of(world.tole(args).stdout(writer).spawn().unwrap()).ok();
        assert_eq!(ran.stderr, "", "{args:?}");
    }
}

#[test]
fn verify_names_damage_and_salvage_goes_round_it() {
    let world = worked("jsonl");
    world.run(&["run", "a later message", "--session", "work"]).ok();
    let path = log_file(&world);
    let forged = fs::read_to_string(&path).unwrap().replace("It is a walrus", "It is a forger");
    fs::write(&path, &forged).unwrap();

    let report = world.run(&["verify", "work", "--json"]).exits(1).says("tole salvage").json();
    assert_eq!(report["sound"], false);
    assert_shows(report["fault"]["place"].as_str().unwrap(), &[".jsonl"]);
    let log = world.run(&["log", "work"]).exits(1).says("damaged").stdout;
    assert_shows(&log, &["Which animal", "a later message"]);

    world.run(&["salvage", "work", "--name", "saved"]).ok().says("1 gap");
    assert_eq!(fs::read_to_string(&path).unwrap(), forged);
    assert_shows(&world.run(&["verify"]).exits(1).says("1 of 2").stdout, &["  ok  ", "damaged"]);
    world.run(&["run", "go on", "--session", "saved"]).ok();
    let sent = world.mock.requests().pop().unwrap().to_string();
    assert_shows(&sent, &["Which animal", "is missing here", "a later message"]);
    assert!(!sent.contains("forger"));
}

#[test]
fn a_kept_head_hash_shows_a_cut_tail_and_a_torn_one_is_only_reported() {
    let world = worked("jsonl");
    let path = log_file(&world);
    let early = fs::read(&path).unwrap();
    world.run(&["run", "more", "--session", "work"]).ok();
    let head = world.run(&["verify", "work", "--json"]).ok().json()["hash"].clone();
    let check = ["verify", "work", "--head", head.as_str().unwrap()];

    fs::File::options().append(true).open(&path).unwrap().write_all(b"{\"torn").unwrap();
    world.run(&check).ok().says("torn tail");
    fs::write(&path, early).unwrap();
    world.run(&["verify", "work"]).ok();
    world.run(&check).exits(1).says("the tail was cut");
    world.run(&["verify", "--head", check[3]]).exits(2);
}

#[test]
fn names_are_unique_across_stores() {
    let world = worked("jsonl");
    world.run(&["fork", "work", "--name", "work", "--store", "sqlite"]).exits(1).says("is named");
    let id = out(&world, &["fork", "work", "--store", "sqlite"]);
    world.run(&["rename", id.trim(), "work"]).exits(1).says("is named");
    world.run(&["rename", id.trim(), "a\nb"]).exits(2);
    world.run(&["rename", id.trim(), "other"]).ok();
    world.run(&["fork", "work", "--at", "999"]).exits(2).says("no entry at seq 999");
    let names = world.sql("SELECT name FROM sessions ORDER BY name");
    assert_eq!(names, json!([{"name": "other"}, {"name": "work"}]));
    assert_eq!(world.sql("SELECT count(*) n FROM tool_calls")[0]["n"], 3);
}

#[test]
fn a_move_that_is_killed_at_any_moment_loses_nothing() {
    let world = worked("jsonl");
    let entries = world.entries("work");
    let began = Instant::now();
    world.run(&["move", "work", "--to", "sqlite"]).ok();
    let whole = began.elapsed();
    let mut random = fastrand::Rng::with_seed(1);
    for to in STORES.into_iter().cycle().take(12) {
        let mut child = world.tole(&["move", "work", "--to", to]).spawn().unwrap();
        thread::sleep(whole.mul_f64(random.f64()));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(world.entries("work"), entries);
        world.run(&["move", "work", "--to", to]).ok();
        let copies = world.run(&["verify", "--json"]).ok().json();
        assert_eq!((&copies[0]["store"], &copies[1]), (&json!(to), &Value::Null));
    }
}

#[test]
fn rm_asks_first_names_the_forks_and_leaves_no_text() {
    for store in STORES {
        let world = worked(store);
        let session = world.run(&["sessions", "--json"]).ok().json()[0].clone();
        let id = session["id"].as_str().unwrap();
        fs::create_dir_all(world.home.join("history")).unwrap();
        fs::write(world.home.join("history").join(id), "walrus").unwrap();
        world.run(&["fork", "work", "--name", "twin"]).ok();
        world.run(&["search", "walrus"]).ok();
        world.sql("SELECT 1");

        world.run(&["rm", "work"]).exits(2).says("--yes");
        assert_shows(&out(&world, &["rm", "work", "--yes"]), &["still in session", "(twin)"]);
        assert!(!out(&world, &["rm", "twin", "--yes"]).contains("still in"));
        for text in ["alrus", "Which animal"] {
            assert_eq!(world.files_holding(text), Vec::<std::path::PathBuf>::new());
        }
        let kept = world.sql(&format!("SELECT hash FROM removals WHERE session = '{id}'"));
        assert_eq!(kept, json!([{"hash": session["hash"]}]));
    }
}
