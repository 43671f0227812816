//! Full and read-only disks, and files that are torn, damaged, foreign or gone.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
    sync::{Arc, OnceLock},
};

use rustix::process::{Resource, Rlimit, geteuid, setrlimit};
use tole_core::{Payload, payload::Notice};
use tole_mock::{Mock, Response};

use super::{effects, log_file, main_file, messages, one_effect, paths, record, spoil, statuses};
use crate::support::{Ran, STORES, World};

/// The conventional id of a user with no rights.
const NOBODY: u32 = 65534;

/// A world whose session `s` has had a turn for each of `messages`.
fn after(store: &str, messages: &[&str]) -> World {
    let world = World::with_mock(store, Mock::start(one_effect));
    for message in messages {
        say(&world, message).ok();
    }
    world
}

fn say(world: &World, message: &str) -> Ran {
    world.run(&["run", message, "--session", "s", "--yes"])
}

/// Lets no file grow past `bytes`, so that a write stops part of the way, as on a full disk.
#[allow(unsafe_code)]
fn limit_files(command: &mut Command, bytes: u64) -> &mut Command {
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    // SAFETY: `setrlimit` is one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) }
}

fn hold_wal(world: &World) -> rusqlite::Connection {
    let reader = rusqlite::Connection::open(world.home.join("tole.db")).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM entries", [], |_| Ok(())).unwrap();
    reader
}

#[test]
fn a_disk_that_fills_at_any_point_of_a_turn_stops_it_and_resume_finishes_it() {
    for store in STORES {
        let world = after(store, &["warm"]);
        // An open reader keeps the WAL from being emptied, so that it grows as a log does.
        let _reader = (store == "sqlite").then(|| hold_wal(&world));
        say(&world, "past the size of the WAL's index").ok();
        let size = || fs::metadata(log_file(&world, "s")).unwrap().len();
        let before = size();
        say(&world, "measured").ok();
        let turn_bytes = size() - before;
        let mut kept = 0;
        for eighth in 0..8 {
            let job = format!("job{eighth}");
            let mut run = world.tole(&["run", &job, "--session", "s", "--yes"]);
            let asked = world.mock.requests().len();
            let room = turn_bytes * eighth / 8 + 20;
            let ran = Ran::of(limit_files(&mut run, size() + room).spawn().unwrap());
            ran.exits(1).says("cannot write").says("hint: ");

            let stopped = record(&world, "s");
            let is_kept = messages(&stopped).contains(&&*job);
            assert!(is_kept || world.mock.requests().len() == asked, "{job} was sent unrecorded");
            let starts = stopped.iter().filter(|p| matches!(p, Payload::ToolStarted(_))).count();
            assert_eq!(effects(&world).len(), starts, "{job} ran unrecorded");

            world.run(&["resume", "s", "--yes"]).ok();
            assert!(record(&world, "s").starts_with(&stopped));
            assert_eq!(effects(&world).iter().filter(|e| **e == job).count(), usize::from(is_kept));
            kept += usize::from(is_kept);
        }
        assert!((3..8).contains(&kept), "{store}: {kept}");
    }
}

#[test]
fn a_read_only_home_is_named_and_nothing_is_sent_or_run() {
    for store in STORES {
        let world = after(store, &["one"]);
        // Modes mean nothing to root, so then tole runs as the owner of the files, who is not.
        let owner = geteuid().is_root().then_some(NOBODY);
        let set_modes = |write: u32| {
            for path in paths(world.root()).into_iter().chain([world.root().into()]) {
                let mode = if path.is_dir() { 0o500 } else { 0o400 } | write;
                std::os::unix::fs::chown(&path, owner, None).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
            }
        };
        let run = |args: &[&str]| {
            let mut command = world.tole(args);
            if let Some(owner) = owner {
                command.uid(owner);
            }
            command.spawn().map(Ran::of)
        };
        set_modes(0);
        let runs = [&["run", "two", "--session", "s"][..], &["run", "two"], &["log", "s"]].map(run);
        set_modes(0o200);
        let [Ok(old), Ok(new), Ok(log)] = runs else {
            return eprintln!("skipped: only root can reach the binary");
        };
        for ran in [old, new] {
            ran.exits(1).says(world.home.to_str().unwrap()).says("make that folder writable");
        }
        assert!(log.ok().stdout.contains("one"));
        assert_eq!(world.mock.requests().len(), 2);
    }
}

#[test]
fn a_log_that_is_moved_in_mid_turn_stops_the_turn_before_its_tool() {
    for store in STORES {
        let log = Arc::new(OnceLock::<std::path::PathBuf>::new());
        let doomed = log.clone();
        let mock = Mock::start(move |request| {
            doomed.get().map(|log| fs::rename(log, log.with_extension("moved")));
            one_effect(request)
        });
        let world = World::with_mock(store, mock);
        say(&world, "one").ok();
        let path = main_file(&world, "s");
        log.set(path.clone()).unwrap();

        say(&world, "two").exits(1).says(path.to_str().unwrap()).says("moved or removed");
        assert_eq!(effects(&world), ["one"]);
        fs::rename(path.with_extension("moved"), &path).unwrap();
        assert_eq!(messages(&record(&world, "s")), ["one", "two"]);
    }
}

#[test]
fn a_workspace_that_is_gone_is_named_with_the_way_on() {
    for store in STORES {
        let mut world = after(store, &["one"]);
        let old = world.work.clone();
        let new = world.work.with_file_name("moved");
        fs::rename(&old, &new).unwrap();
        world.work = new;
        let refused = say(&world, "two").says(old.to_str().unwrap()).says("--workspace");
        assert_ne!(refused.code, Some(0));
        world.run(&["run", "two", "--session", "s", "--yes", "--workspace", "."]).ok();
        assert_eq!(effects(&world), ["one", "two"]);
    }
}

#[test]
fn another_programs_file_is_named_left_alone_and_hides_no_session() {
    let id = "01890a5d-ac96-774b-bcce-b302099a8057";
    let cases =
        [("tole.db".to_owned(), "sqlite", "new"), (format!("sessions/{id}.jsonl"), "jsonl", id)];
    for (file, store, session) in cases {
        let world = after("jsonl", &["one"]);
        let path = world.home.join(file);
        let text = "a shopping list\n".repeat(100);
        fs::write(&path, &text).unwrap();
        let ran = world.run(&["run", "two", "--store", store, "--session", session]).exits(1);
        ran.says("is not a file that tole wrote").says("move it away");
        // A log that cannot be read is listed as damaged. A database hides how many it has.
        let listed = world.run(&["sessions", "--json"]).exits(i32::from(store == "sqlite")).json();
        let listed = listed.as_array().unwrap().iter().find(|session| session["name"] == "s");
        let listed_id = listed.unwrap()["id"].as_str().unwrap();
        say(&world, "three").ok();
        world.run(&["log", &listed_id[listed_id.len() - 8..]]).ok();
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn a_log_from_a_later_release_is_refused_with_both_versions() {
    let world = after("jsonl", &["one"]);
    let log = log_file(&world, "s");
    let newer = fs::read_to_string(&log).unwrap().replacen("_version\":1", "_version\":9", 1);
    fs::write(&log, &newer).unwrap();
    say(&world, "two").exits(1).says("version 9").says("version 1").says("upgrade tole");
    assert_eq!(fs::read_to_string(&log).unwrap(), newer);
}

#[test]
fn a_torn_tail_is_left_alone_by_readers_and_set_aside_by_the_next_writer() {
    let world = after("jsonl", &["one"]);
    let log = log_file(&world, "s");
    let torn = fs::read_to_string(&log).unwrap() + r#"{"prev_seq":9,"fragment"#;
    fs::write(&log, &torn).unwrap();
    world.run(&["verify", "s"]).ok().says("torn tail");
    for reader in [&["log", "s"][..], &["sessions"], &["export", "s", "--format", "md"]] {
        world.run(reader).ok();
    }
    assert_eq!(fs::read_to_string(&log).unwrap(), torn);

    let repaired = say(&world, "two").ok().says("set aside");
    let saved = world.files_holding("fragment");
    assert_eq!(saved.len(), 1);
    repaired.says(saved[0].to_str().unwrap());
    assert_eq!(messages(&record(&world, "s")), ["one", "two"]);
}

#[test]
fn zeros_in_a_log_stop_its_session_alone_and_salvage_keeps_both_sides() {
    let world = after("jsonl", &["one", "two"]);
    world.run(&["run", "other", "--session", "other", "--yes"]).ok();
    let log = log_file(&world, "s");
    let mut lines: Vec<_> = fs::read_to_string(&log).unwrap().lines().map(String::from).collect();
    let at = lines.iter().position(|line| line.contains(r#""text":"two""#)).unwrap();
    lines.insert(at, "\0".repeat(300));
    let damaged = lines.join("\n") + "\n";
    fs::write(&log, &damaged).unwrap();

    let place = format!("{}, line {}", log.display(), at + 1);
    let asked = world.mock.requests().len();
    for args in [&["run", "three", "--session", "s"][..], &["verify", "s"], &["compact", "s"]] {
        world.run(args).exits(1).says(&place).says("tole salvage");
    }
    assert_eq!(world.mock.requests().len(), asked);
    assert_eq!(world.run(&["sessions", "--json"]).ok().json().as_array().unwrap().len(), 2);
    world.run(&["verify", "other"]).ok();

    world.run(&["salvage", "s", "--name", "saved"]).ok();
    world.run(&["run", "three", "--session", "saved", "--yes"]).ok();
    assert_eq!(messages(&record(&world, "saved")), ["one", "two", "three"]);
    assert_eq!(fs::read_to_string(&log).unwrap(), damaged);
}

#[test]
fn a_changed_byte_costs_salvage_one_entry_even_after_a_compaction() {
    for store in STORES {
        let world = after(store, &["one", "two", "three"]);
        spoil(&world, "s", r#"two","preface"#);
        world.run(&["verify", "s"]).exits(1).says("tole salvage");
        let saved = world.run(&["salvage", "s", "--name", "saved"]).ok();
        let record = record(&world, "saved");
        assert_eq!(messages(&record), ["one", "three"], "{saved:?}");
        let gaps = record.iter().filter(|p| matches!(p, Payload::Notice(Notice::Gap { .. })));
        assert_eq!((gaps.count(), statuses(&record).len()), (1, 3));
    }
}

#[test]
fn an_entry_that_fails_its_hash_is_never_sent_to_the_model() {
    let world = World::new("sqlite", [Response::text("Pay Ann."), Response::text("Paid.")]);
    say(&world, "Whom?").ok();
    spoil(&world, "s", "Ann.");

    say(&world, "Go").exits(1).says("does not match its hash");
    world.run(&["verify", "s"]).exits(1).says("does not match its hash");
    assert_eq!(world.mock.requests().len(), 1);
}

#[test]
fn compaction_keeps_every_entry_and_the_session_goes_on() {
    for store in STORES {
        let world = after(store, &["one", "two"]);
        let entries = world.entries("s");
        world.run(&["compact", "s"]).ok();
        assert_eq!(world.entries("s"), entries);
        say(&world, "three").ok();
        world
            .run(&["verify", "s", "--head", entries.last().unwrap()["hash"].as_str().unwrap()])
            .ok();
    }
}
