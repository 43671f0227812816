//! Where the old bytes go, and where they must not.

use std::path::PathBuf;

use serde_json::json;
use tole_mock::Response;

use super::{RUN, UNDO, changes, command, expect, files, sh, turn, world};
use crate::support::{KEY, STORES};

#[test]
fn a_copy_is_exact_and_reaches_no_screen_export_or_request() {
    for store in STORES {
        let setup = format!("echo TOKEN=hunter2 > .env; echo key {KEY} > a; echo unseen > b");
        let mut world = world(store, &setup);
        let before = files(&world);
        let overwrite = |path| Response::call("write_file", json!({"path": path, "content": "x"}));
        expect(&mut world, [overwrite(".env"), overwrite("a"), command("echo x > b")]);
        let ran = world.run(&[&RUN[..], &["--allow", "write_file:.env"]].concat()).ok();
        assert_eq!(changes(&world), ["modified .env", "modified a", "modified b"]);

        let diff = world.run(&["diff", "s"]).ok().stdout;
        assert!(diff.contains("+++ .env\n[it may hold secrets") && diff.contains("-unseen"));
        let export = world.run(&["export", "s", "--format", "jsonl"]).ok().stdout;
        assert!(!export.contains("base64") && !export.contains("unseen"));
        let requests = json!(world.mock.requests()).to_string();
        let log = world.run(&["log", "s", "--json"]).ok().stdout;
        for shown in [ran.stdout, ran.stderr, diff, export, requests, log] {
            assert!(!shown.contains("hunter2") && !shown.contains(KEY), "{shown}");
        }
        let holders = [world.files_holding("hunter2"), world.files_holding(KEY)].concat();
        let objects = world.home.join("snapshots/objects");
        assert!(holders.iter().all(|path| path.starts_with(&objects)), "{holders:?}");
        assert_eq!(sh(&world, "find \"$TOLE_HOME/snapshots\" -perm -040 -o -perm -004"), "");

        world.run(&UNDO).ok();
        assert_eq!(files(&world), before);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_script_cannot_read_the_copies() {
    let mut world = world("jsonl", "echo TOKEN=hunter2 > .env");
    world.write("look.sh", format!("cat {}/snapshots/objects/*; true", world.home.display()));
    turn(&mut world, "sh look.sh");
    assert_eq!(world.files_holding("hunter2").len(), 1);
    assert!(!json!(world.mock.requests()).to_string().contains("hunter2"));
}

#[test]
fn removing_a_session_erases_its_copies() {
    for store in STORES {
        let setup = "echo tracked-text > a; git init -q .; git add a; echo untouched-text > b";
        let mut world = world(store, setup);
        turn(&mut world, "echo written-te''xt > a");
        world.run(&UNDO).ok();
        let texts = ["tracked-text", "untouched-text", "written-text"];
        assert_eq!(texts.map(|text| world.files_holding(text).len()), [1, 1, 1]);

        world.run(&["rm", "s", "--yes"]).ok();
        assert_eq!(texts.map(|text| world.files_holding(text)).concat(), Vec::<PathBuf>::new());
        assert_eq!(sh(&world, "cd \"$TOLE_HOME/snapshots\"; find objects mirrors -type f"), "");
    }
}

#[test]
fn a_moved_session_keeps_its_undo_and_a_fork_or_an_import_undoes_only_its_own_turns() {
    let mut world = world("jsonl", "echo 0 > a");
    turn(&mut world, "echo 1 > a");
    world.run(&["fork", "s", "--name", "f"]).ok();
    expect(&mut world, [command("echo 2 > a")]);
    world.run(&["run", "More", "--session", "f", "--yes"]).ok();
    assert_eq!(changes(&world), ["modified a", "modified a"]);
    world.run(&["undo", "f", "--yes"]).ok();
    world.run(&["undo", "f", "--yes"]).ok().says("There is no change to undo");
    assert_eq!(files(&world), "./a:1\n");
    world.run(&["rm", "f", "--yes"]).ok();

    let elsewhere = super::world("sqlite", "true");
    elsewhere.write("s.jsonl", world.run(&["export", "s", "--format", "jsonl"]).ok().stdout);
    elsewhere.run(&["import", "s.jsonl"]).ok();
    elsewhere.run(&UNDO).ok().says("There is no change to undo");
    elsewhere.run(&["verify"]).ok();

    world.run(&["move", "s", "--to", "sqlite"]).ok();
    assert_eq!(changes(&world), ["modified a"]);
    world.run(&UNDO).ok();
    assert_eq!(files(&world), "./a:0\n");
}

#[test]
fn without_its_copy_a_file_is_named_and_left() {
    let mut world = world("sqlite", "echo 0 > a");
    turn(&mut world, "echo 1 > a");
    sh(&world, "rm -r \"$TOLE_HOME/snapshots\"");
    world.run(&UNDO).exits(1).says("a was left alone: there is no copy of it");
    assert_eq!(files(&world), "./a:1\n");
}

/// Its file tools kept their copies in the record.
#[test]
fn what_the_first_release_changed_can_be_undone_and_its_copies_are_not_exported() {
    for (store, version) in [("jsonl", 1), ("sqlite", 2)] {
        let root = env!("CARGO_MANIFEST_DIR");
        let frozen = format!("{root}/../tole-store-{store}/tests/fixtures/v{version}");
        let world = world(store, &format!("cp -R '{frozen}' \"$TOLE_HOME\""));
        let export = world.run(&["export", "frozen", "--format", "jsonl"]).ok().stdout;
        assert!(!export.contains("c3RhbGUK"), "it holds old.txt");
        world.run(&["undo", "frozen", "--yes", "--workspace", "."]).ok();
        assert_eq!(files(&world), "./old.txt:stale\n");
    }
}
