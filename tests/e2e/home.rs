//! Several stores in one home: names, moves, erasure, backups, and answers that are whole.
#![cfg(all(target_os = "linux", feature = "jsonl", feature = "sqlite"))]

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tole_mock::{Mock, Response};

use crate::support::{Ran, STORES, World, binary, installed};

const NO_FILES: [PathBuf; 0] = [];
/// The calls between which a kill leaves different files behind.
const STEPS: [&str; 4] = ["fsync", "fdatasync", "unlink", "rename"];

fn world(store: &str) -> World {
    World::with_mock(store, Mock::start(|_| Response::text("Noted.")))
}

fn run(world: &World, line: &str) -> Ran {
    world.run(&line.split(' ').collect::<Vec<_>>())
}

/// `tole LINE`, started by another program.
fn under(world: &World, program: &[&str], line: &str) -> Command {
    let mut command = Command::new(program[0]);
    world.enter(&mut command);
    command.args(&program[1..]).arg(binary()).args(line.split(' '));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Kills `tole LINE` as it makes `call` for the `n`th time, and returns whether it got that far.
fn killed_at(world: &World, line: &str, call: &str, n: usize) -> bool {
    let inject = format!("inject={call}:signal=KILL:when={n}");
    let strace = ["strace", "-o", "/dev/null", "-e", call, "-e", &inject];
    Ran::of(under(world, &strace, line).spawn().unwrap()).code != Some(0)
}

/// Runs the lines at once, each with its flushes slowed so that they overlap.
fn together(world: &World, lines: &[&str]) -> Vec<Ran> {
    let slowed = ["strace", "-o", "/dev/null", "-e", "inject=fsync,fdatasync:delay_enter=20000"];
    let children: Vec<_> =
        lines.iter().map(|l| under(world, &slowed, l).spawn().unwrap()).collect();
    children.into_iter().map(Ran::of).collect()
}

fn said(world: &World) -> Vec<String> {
    let rows = world.sql("SELECT text FROM messages WHERE role = 'user' ORDER BY text");
    rows.as_array().unwrap().iter().map(|row| row["text"].as_str().unwrap().into()).collect()
}

/// The store of each copy of each session, all of which must verify.
fn copies(world: &World) -> Vec<Value> {
    let checks = run(world, "verify --json").ok().json();
    checks.as_array().unwrap().iter().map(|check| check["store"].clone()).collect()
}

fn id_of(world: &World, name: &str) -> String {
    run(world, &format!("verify {name} --json")).ok().json()["session"].as_str().unwrap().into()
}

fn log_file(world: &World, name: &str) -> PathBuf {
    world.home.join(format!("sessions/{}.jsonl", id_of(world, name)))
}

/// What a plain copy of `tole.db` holds.
fn said_in_a_copy(from: &World) -> Vec<String> {
    let elsewhere = world("sqlite");
    fs::create_dir(&elsewhere.home).unwrap();
    fs::copy(from.home.join("tole.db"), elsewhere.home.join("tole.db")).unwrap();
    said(&elsewhere)
}

#[test]
fn a_name_is_claimed_once_whichever_store_and_command_want_it() {
    if !installed("strace") {
        return;
    }
    let world = world("jsonl");
    run(&world, "run one -s first").ok();
    run(&world, "run two -s second --store sqlite").ok();
    world.write("old.json", r#"[{"role": "user", "content": "Old"}]"#);
    let pairs = [
        ["fork first --name a --store jsonl", "fork first --name a --store sqlite"],
        ["salvage first --name b --store jsonl", "import old.json --name b --store sqlite"],
        ["run hi -s c --store jsonl", "run hi -s c --store sqlite"],
        ["rename first d", "rename second d"],
    ];
    for pair in pairs {
        let ran = together(&world, &pair);
        assert!(ran.iter().any(|ran| ran.code == Some(0)), "{ran:?}");
    }
    let sessions = run(&world, "sessions --json").ok().json();
    for name in ["a", "b", "c", "d"] {
        let holders = sessions.as_array().unwrap().iter().filter(|info| info["name"] == name);
        assert_eq!(holders.count(), 1, "{name}: {sessions}");
    }
}

#[test]
fn moves_turns_and_queries_at_once_keep_one_copy_with_every_message() {
    if !installed("strace") {
        return;
    }
    let world = world("jsonl");
    run(&world, "run m -s s").ok();
    let mut accepted = vec!["m".to_owned()];
    let count = "sql --json SELECT(count(*))AS[n]FROM[messages]WHERE[text]='m'";
    for round in 0..6 {
        let message = format!("m{round}");
        let turn = format!("run {message} -s s");
        let ran = together(&world, &["move s --to sqlite", "move s --to jsonl", &turn, count]);
        accepted.extend((ran[2].code == Some(0)).then_some(message));
        assert_eq!((ran[3].code, ran[3].json()), (Some(0), json!([{"n": 1}])), "{ran:?}");
        assert_eq!(copies(&world).len(), 1);
        assert_eq!(said(&world), accepted);
    }
}

#[test]
fn the_next_command_finishes_a_killed_move() {
    if !installed("strace") {
        return;
    }
    let world = world("jsonl");
    run(&world, "run hi -s s").ok();
    for (from, to) in [("jsonl", "sqlite"), ("sqlite", "jsonl")] {
        for call in STEPS {
            for n in 1.. {
                run(&world, &format!("move s --to {from}")).ok();
                let was_killed = killed_at(&world, &format!("move s --to {to}"), call, n);
                assert_eq!(copies(&world).len(), 1, "to {to}, at {call} {n}");
                if !was_killed {
                    break;
                }
            }
        }
    }
    assert_eq!(said(&world), ["hi"]);
}

#[test]
fn copies_that_differ_are_reported_and_only_one_takes_writes() {
    let world = world("jsonl");
    run(&world, "run a -s s").ok();
    let log = log_file(&world, "s");
    let early = fs::read(&log).unwrap();
    run(&world, "run aside -s s").ok();
    let other_way = fs::read(&log).unwrap();
    fs::write(&log, &early).unwrap();
    for line in ["move s --to sqlite", "run b -s s", "run c -s s"] {
        run(&world, line).ok();
    }

    fs::write(&log, &early).unwrap();
    run(&world, "run d -s s --store jsonl").ok();
    assert_eq!(fs::read(&log).unwrap(), early);
    assert_eq!(said(&world), ["a", "b", "c", "d"]);
    run(&world, "sessions").ok().says("the one in the jsonl store is behind");
    run(&world, "verify s").exits(1).says("two copies that differ");

    fs::write(&log, other_way).unwrap();
    for line in ["sessions", "sql SELECT(1)", "search a", "usage", "verify s"] {
        run(&world, line).exits(1).says("has entries that are not in the one in the sqlite store");
    }
    assert!(run(&world, "verify").exits(1).stdout.contains("two copies that differ"));
}

#[test]
fn the_database_file_alone_is_whole_after_every_kind_of_exit() {
    let world = world("sqlite");
    let children = ["a", "b", "c", "d"].map(|text| world.tole(&["run", text]).spawn().unwrap());
    children.into_iter().for_each(|child| drop(Ran::of(child).ok()));
    assert_eq!(said_in_a_copy(&world), ["a", "b", "c", "d"]);

    for (signal, text) in [("-TERM", "e"), ("-KILL", "f")] {
        let mut chat = world.tole(&["chat", "-s", text]).stdin(Stdio::piped()).spawn().unwrap();
        let mut input = chat.stdin.take().unwrap();
        writeln!(input, "{text}").unwrap();
        world.mock.wait_for_requests(if text == "e" { 5 } else { 6 });
        Command::new("kill").args([signal, &chat.id().to_string()]).status().unwrap();
        chat.wait().unwrap();
        if signal == "-KILL" {
            assert!(!said_in_a_copy(&world).contains(&text.into()));
            run(&world, "run elsewhere --store jsonl").ok();
        }
        assert_eq!(said_in_a_copy(&world).last().unwrap(), text);
    }
}

#[test]
fn a_wal_that_a_kill_left_does_not_damage_a_restored_backup() {
    let world = world("sqlite");
    let database = world.home.join("tole.db");
    run(&world, "run kept").ok();
    let backup = fs::read(&database).unwrap();
    for _ in 0..4 {
        run(&world, &format!("run {}", "later".repeat(2000))).ok();
    }
    let mut chat = world.tole(&["chat"]).stdin(Stdio::piped()).spawn().unwrap();
    writeln!(chat.stdin.as_mut().unwrap(), "last").unwrap();
    world.mock.wait_for_requests(6);
    chat.kill().unwrap();
    chat.wait().unwrap();

    // The whole home, copied, has a database that is newer than its WAL too.
    let copy = self::world("sqlite");
    fs::create_dir(&copy.home).unwrap();
    for name in ["tole.db-wal", "tole.db"] {
        fs::copy(world.home.join(name), copy.home.join(name)).unwrap();
    }
    assert_eq!(said(&copy).len(), 6);

    fs::write(&database, backup).unwrap();
    assert_eq!(said(&world), ["kept"]);
    assert_eq!(copies(&world), ["sqlite"]);
}

#[test]
fn the_next_command_finishes_a_killed_erasure() {
    if !installed("strace") {
        return;
    }
    for store in STORES {
        let world = world(store);
        run(&world, "run other").ok();
        let mut finished = 0;
        for call in STEPS {
            for n in 1.. {
                run(&world, "run walrus -s s").ok();
                let id = id_of(&world, "s");
                fs::create_dir_all(world.home.join("history")).unwrap();
                fs::write(world.home.join("history").join(&id), "walrus").unwrap();
                run(&world, "search walrus").ok();
                let was_killed = killed_at(&world, "rm s --yes", call, n);
                let next = run(&world, if n % 2 == 0 { "sessions" } else { "rm s --yes" });
                finished += usize::from(next.stderr.contains("is now finished"));
                if run(&world, "log s").code == Some(0) {
                    // The kill came before anything was done.
                    assert!(world.home.join("history").join(&id).exists());
                    run(&world, "rm s --yes").ok();
                }
                assert_eq!(world.files_holding("walrus"), NO_FILES, "{store}, {call} {n}");
                if !was_killed {
                    break;
                }
            }
        }
        assert!(finished >= 5, "{finished}");
        assert_eq!(said(&world), ["other"]);
    }
}

#[test]
fn half_of_a_killed_fork_does_not_outlive_its_source() {
    if !installed("strace") {
        return;
    }
    let world = world("sqlite");
    run(&world, "run walrus -s s").ok();
    run(&world, "run other --store jsonl").ok();
    assert!(killed_at(&world, "fork s --store jsonl", "fdatasync", 1));
    let drafts = world.home.join("sessions/drafts");
    assert!(world.files_holding("walrus").iter().any(|file| file.starts_with(&drafts)));
    run(&world, "rm s --yes").ok();
    assert_eq!(world.files_holding("walrus"), NO_FILES);
}

#[test]
fn a_session_that_was_moved_is_erased_from_its_old_store_too() {
    let world = world("sqlite");
    for _ in 0..6 {
        run(&world, &format!("run {} -s s", "walrus".repeat(100))).ok();
        run(&world, &format!("run {} -s other", "otter".repeat(100))).ok();
    }
    run(&world, "move s --to jsonl").ok();
    run(&world, "rm s --yes").ok();
    assert_eq!(world.files_holding("walrus"), NO_FILES);
}

#[test]
fn erasing_works_on_a_full_disk() {
    let may_mount = || Command::new("unshare").args(["-rm", "true"]).status().unwrap().success();
    if !installed("unshare") {
        return;
    }
    if !may_mount() {
        tole_mock::skip("this system lets no user mount a small disk");
        return;
    }
    let script = r#"set -e
        mkdir "$TOLE_HOME"; mount -t tmpfs -o size=8m none "$TOLE_HOME"
        "$0" run other -s other
        for i in 1 2 3 4 5 6 7 8; do yes walrus | head -c 90000 | "$0" run -s s - ; done
        cat /dev/zero > "$TOLE_HOME/filler" || true
        "$0" rm s --yes
        "$0" log s && exit 9
        rm "$TOLE_HOME/filler"
        "$0" verify
        grep -rl walrus "$TOLE_HOME" && exit 8
        "$0" sql --csv 'SELECT count(*) AS removed FROM removals'"#;
    for store in STORES {
        let mut world = world(store);
        world.env.push(("TOLE_CONTEXT_WINDOW".into(), "9000000".into()));
        let mut shell = under(&world, &["unshare", "-rm", "sh", "-c", script], "-");
        let ran = Ran::of(shell.spawn().unwrap()).ok().says("1 session checked");
        assert!(ran.stdout.ends_with("removed\n1\n"), "{ran:?}");
    }
}

#[test]
fn rm_names_the_facts_and_the_searches_that_hold_its_text() {
    let script = [
        Response::text("Hello."),
        Response::call("remember", json!({"text": "Likes a walrus"})),
        Response::text("Noted."),
        Response::call("search_history", json!({"query": "walrus"})),
        Response::text("Found."),
    ];
    let world = World::new("jsonl", script);
    for line in ["run hi -s stranger", "run walrus -s s --yes", "run look -s seeker"] {
        run(&world, line).ok();
    }
    run(&world, "rename s renamed").ok();
    let told = run(&world, "rm renamed --yes").ok().stdout;
    assert!(told.contains("(seeker), which quotes it") && told.contains("memory.md"), "{told}");
    assert!(!told.contains("stranger"), "{told}");
}

/// Replaces text in a log, and gives each line the checksum that it then needs.
fn forge(log: &str, from: &str, to: &str) -> String {
    let mend = |line: &str| match line.replace(from, to).rsplit_once(r#","crc":"#) {
        Some((body, _)) => {
            format!("{body},\"crc\":\"{:08x}\"}}\n", crc32fast::hash(body.as_bytes()))
        }
        None => format!("{line}\n"),
    };
    log.lines().map(mend).collect()
}

#[test]
fn the_index_takes_no_forged_entry() {
    let world = world("jsonl");
    run(&world, "run honest -s s").ok();
    let log = log_file(&world, "s");
    let good = fs::read_to_string(&log).unwrap();
    fs::write(&log, forge(&good, r#""text":"honest""#, r#""text":"forged""#)).unwrap();
    for line in ["sql --json SELECT[text]FROM[messages]", "search forged --json"] {
        let ran = run(&world, line).exits(1).says("does not match its hash");
        assert!(!ran.json().to_string().contains("forged"), "{ran:?}");
    }
    fs::write(&log, good).unwrap();
    assert_eq!(said(&world), ["honest"]);
    assert_eq!(run(&world, "search honest --json").ok().json()[0]["snippet"], "honest");
}

#[test]
fn an_index_that_was_changed_is_rebuilt() {
    if !installed("sqlite3") {
        return;
    }
    let world = world("jsonl");
    run(&world, "run honest -s s").ok();
    let index = world.home.join("index/sql.db");
    let edit = |sql: &str| {
        assert_eq!(said(&world), ["honest"]);
        assert!(Command::new("sqlite3").arg(&index).arg(sql).status().unwrap().success());
    };
    edit("DELETE FROM entries WHERE kind = 'user'");
    for sql in [
        "DELETE FROM entries WHERE kind = 'user'",
        "UPDATE sessions SET title = 'forged'",
        "DROP VIEW messages; CREATE VIEW messages AS SELECT 'user' role, 'forged' text",
    ] {
        edit(sql);
        // Without its stamp, only the comparison with the record can tell.
        let _ = fs::remove_file(index.with_extension("stamp"));
        run(&world, "verify").ok().says("index/sql.db differed from the record");
    }
    assert!(!run(&world, "verify").ok().stderr.contains("warning"));

    let sound = fs::read(&index).unwrap();
    for page in (0..sound.len()).step_by(4096) {
        let mut bytes = sound.clone();
        bytes[page..page + 4096].fill(0);
        fs::write(&index, bytes).unwrap();
        let _ = fs::remove_file(index.with_extension("stamp"));
        assert_eq!(said(&world), ["honest"], "page at {page}");
    }
}

#[test]
fn an_answer_that_lacks_a_store_or_a_session_exits_1() {
    let world = world("jsonl");
    run(&world, "run a -s a").ok();
    run(&world, "run b -s b --store sqlite").ok();
    let readers = ["sql SELECT(count(*))FROM[unapproved_destructive]", "search a", "usage"];
    let database = world.home.join("tole.db");
    for (file, cause) in [(database, "tole.db"), (log_file(&world, "a"), "is left out")] {
        let good = fs::read(&file).unwrap();
        fs::write(&file, "garbage\n".repeat(1000)).unwrap();
        for line in readers {
            run(&world, line).exits(1).says("the answer is incomplete").says(cause);
        }
        if cause == "tole.db" {
            assert_eq!(run(&world, "sessions --json").exits(1).json()[0]["name"], "a");
        }
        fs::write(&file, good).unwrap();
        assert_eq!(said(&world), ["a", "b"]);
    }
    run(&world, "sql SELECT(1) --store postgres").exits(1).says("the postgres store needs");
    run(&world, "sql SELECT*FROM[blobs]").exits(1);
}

#[test]
fn no_changed_byte_hides_a_removal() {
    let world = world("jsonl");
    run(&world, "run a -s a").ok();
    run(&world, "rm a --yes").ok();
    let file = world.home.join("sessions/removals");
    let good = fs::read(&file).unwrap();
    for at in (0..good.len()).step_by(9).chain([good.len() - 2, good.len() - 1]) {
        let mut bytes = good.clone();
        bytes[at] ^= 1;
        fs::write(&file, bytes).unwrap();
        run(&world, "sql SELECT*FROM[removals]").exits(1).says("removals:1");
    }
    assert!(run(&world, "verify").exits(1).stdout.contains("removals:1"));

    // A removal that a crash tore never took place.
    run(&world, "run b -s b").ok();
    let torn = format!("\n{{\"id\":\"{}\",\"at\":\"20", id_of(&world, "b"));
    fs::write(&file, [&good, torn.as_bytes()].concat()).unwrap();
    assert_eq!(world.sql("SELECT count(*) n FROM removals"), json!([{"n": 1}]));
}

#[test]
fn last_means_used_last_whatever_the_clock_says() {
    if !installed("faketime") {
        return;
    }
    let at = |world: &World, time: &str, line: &str| {
        Ran::of(under(world, &["faketime", "-f", time], line).spawn().unwrap())
    };
    for store in STORES {
        let world = world(store);
        run(&world, "run one -s earlier").ok();
        at(&world, "-2d", "run two -s later").ok();
        let last = || run(&world, "verify --last --json").ok().json()["session"].clone();
        assert_eq!(last(), id_of(&world, "later"));
        let export = run(&world, "export --last --format jsonl").ok().stdout;
        assert!(export.lines().next().unwrap().contains(r#""name":"later""#), "{export}");
        assert_eq!(run(&world, "fork --last --json").ok().json()["source"], id_of(&world, "later"));
        at(&world, "-1d", "run three -s earlier").ok();
        assert_eq!(last(), id_of(&world, "earlier"));

        for line in ["run four", "run four -s later", "fork later", "rename later other"] {
            at(&world, "@1960-01-01 00:00:00", line).exits(1).says("before 1970");
        }
    }
}
