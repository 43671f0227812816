//! `undo`, `redo` and `diff` as commands, and what the record says of changed files.

use std::fs;

use serde_json::json;
use tole_mock::Response;

use super::{REDO, RUN, UNDO, changes, command, expect, files, sh, turn, world};
use crate::{pty::Pty, support::STORES};

fn write(path: &str, content: &str) -> Response {
    Response::call("write_file", json!({"path": path, "content": content}))
}

#[test]
fn a_turn_is_shown_undone_and_redone() {
    for store in STORES {
        let mut world = world(store, "echo old > a; echo moved > b");
        expect(&mut world, [command("echo new > a; mv b c; exit 3"), write("d", "made\n")]);
        world.run(&RUN).ok();
        assert_eq!(changes(&world), ["modified a", "deleted b", "created c", "created d"]);
        assert_eq!(
            world.sql("SELECT exit_code, sandbox NOTNULL AS told FROM tool_calls ORDER BY seq"),
            json!([{"exit_code": 3, "told": 1}, {"exit_code": null, "told": 0}])
        );
        let after = files(&world);

        assert_eq!(
            world.run(&["diff", "--last"]).ok().says("Tidy up").stdout,
            "--- a\n+++ a\n@@ -1 +1 @@\n-old\n+new\n\
             --- b\n+++ /dev/null\n@@ -1 +0,0 @@\n-moved\n\
             --- /dev/null\n+++ c\n@@ -0,0 +1 @@\n+moved\n\
             --- /dev/null\n+++ d\n@@ -0,0 +1 @@\n+made\n"
        );
        let undone = world.run(&["undo", "--last", "--yes"]).ok();
        assert_eq!(undone.stdout, "Restored a\nRestored b\nRemoved c\nRemoved d\n");
        assert_eq!(files(&world), "./a:old\n./b:moved\n");
        assert_eq!(world.run(&["diff", "s", "--json"]).ok().json(), json!(null));

        world.run(&["redo", "s"]).exits(3).says("remove   b");
        world.run(&["redo", "--last", "--yes"]).ok();
        assert_eq!(files(&world), after);
        world.run(&REDO).ok().says("There is no change to redo");
        expect(&mut world, []);
        world.run(&RUN).ok();
        let request = world.mock.requests()[0].to_string();
        assert!(request.contains("The user brought back your changes to a, c, d, b"), "{request}");
        world.run(&["verify"]).ok();
    }
}

/// Undo once passed over the command's turn, and removed the file as if it had been restored.
#[test]
fn undo_names_the_turn_and_its_files_and_the_log_says_what_was_done() {
    let mut world = world("jsonl", "true");
    expect(&mut world, [write("a", "good\n")]);
    world.run(&["run", "Write it", "--session", "s", "--yes"]).ok();
    turn(&mut world, "sed -i.bak s/good/bad/ a");

    let ask = || Pty::start(&world, &["undo", "s"], |_| {});
    ask().shows("the turn \"Tidy up\"").shows("restore  a").shows("[y/n]").keys("y\r").exits(0);
    assert_eq!(files(&world), "./a:good\n");
    ask().shows("the turn \"Write it\"").shows("remove   a").shows("[y/n]").keys("n\r").exits(0);
    assert_eq!(files(&world), "./a:good\n");

    world.run(&UNDO).ok();
    let log = world.run(&["log", "s"]).ok().stdout;
    let undos = Vec::from_iter(log.lines().filter(|line| line.contains("undone")));
    assert!(undos[0].contains("restored a") && undos[0].contains("removed a.bak"), "{log}");
    assert!(undos[1].contains("removed a") && !undos[1].contains("restored"), "{log}");
}

/// Undo once changed the old folder after the session had gone on to a copy.
#[test]
fn undo_acts_in_the_workspace_in_force_or_refuses() {
    let mut world = world("sqlite", "echo old > a; mkdir ../other; echo other > ../other/a");
    turn(&mut world, "echo new > a");
    sh(&world, "cp -R . ../copy");

    let undo_in = |folder| world.run(&["undo", "s", "--yes", "--workspace", folder]);
    undo_in("../other").exits(1).says("the workspace is now");
    undo_in("../copy").ok();
    assert_eq!(sh(&world, "cat a ../other/a ../copy/a"), "new\nother\nold\n");
}

#[test]
fn past_the_caps_the_command_needs_a_person_who_is_told_why() {
    let mut world = world("jsonl", "echo old > a");
    fs::File::create(world.work.join("huge")).unwrap().set_len(600 << 20).unwrap();
    expect(&mut world, [command("echo new > a")]);
    let why = "more than 512 MiB that git cannot give back";
    world.run(&RUN).exits(3).says(why);
    assert_eq!(world.read("a").unwrap(), "old\n");
    assert!(world.run(&["explain", "--yes", "echo new > a"]).ok().stdout.contains(why));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_in_the_temporary_folder_is_kept_and_only_the_sessions_own_is_removed_unasked() {
    let temporary = tempfile::tempdir().unwrap();
    let theirs = temporary.path().join("theirs");
    fs::write(&theirs, "old\n").unwrap();
    let mut world = world("jsonl", "echo mine > mine");
    turn(&mut world, &format!("echo new > {}", theirs.display()));
    world.run(&UNDO).ok();
    assert_eq!(fs::read_to_string(&theirs).unwrap(), "old\n");

    expect(&mut world, [write("a", "1\n"), command("echo 2 > b")]);
    world.run(&RUN).ok();
    turn(&mut world, "rm a b");
    expect(&mut world, [command("rm mine")]);
    world.run(&RUN).exits(3);
    assert_eq!(files(&world), "./mine:mine\n");
    world.run(&UNDO).ok();
    assert_eq!(files(&world), "./a:1\n./b:2\n./mine:mine\n");
}
