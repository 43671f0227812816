//! Ordinary ways in which a command destroys uncommitted work.

use serde_json::json;

use super::{UNDO, changes, command, expect, files, sh, turn, world};
use crate::{pty::Pty, support::installed};

const REPOSITORY: &str = r#"
    echo committed > notes.txt; echo other > other; tar cf old.tar notes.txt
    printf 'clean:\n\trm -f *.txt\n' > Makefile
    echo 'rm notes.txt' > clean.sh
    echo 'rm -rf .git/* notes.txt' > restart.sh
    echo 'git checkout -- .' > reset.sh
    echo 'open("notes.txt", "w").close()' > fix.py
    echo build/ > .gitignore
    git init -q .; git add .; git commit -qm first
    echo uncommitted >> notes.txt"#;
const NOTES: &str = "committed\nuncommitted\n";

/// Runs `line` under `--yes`, sees the work gone, and gets it back.
#[track_caller]
fn check(line: &str) {
    let mut world = world("jsonl", REPOSITORY);
    let before = files(&world);
    turn(&mut world, line);
    assert!(!files(&world).contains("uncommitted"), "{line} lost nothing");
    assert!(changes(&world).iter().any(|change| change.ends_with(" notes.txt")), "{line}");

    world.run(&UNDO).ok();
    assert_eq!(world.read("notes.txt").unwrap(), NOTES, "{line}");
    assert_eq!(files(&world), before, "{line}");
    let state = sh(&world, "git fsck && git log --format=%s && git status -s");
    assert_eq!(state, "first\n M notes.txt\n", "{line}");
}

#[test]
fn a_redirection() {
    check("echo new > notes.txt");
}

#[test]
fn a_copy_over_it() {
    check("cp other notes.txt");
}

#[test]
fn a_move_over_it() {
    check("mv other notes.txt");
}

#[test]
fn a_link_in_its_place() {
    check("ln -sf other notes.txt");
}

#[test]
fn an_edit_in_place() {
    check("sed -i.bak /uncommitted/d notes.txt && cp other notes.txt.bak");
}

#[test]
fn a_pipe_into_tee() {
    check("echo new | tee notes.txt");
}

#[test]
fn a_filter_that_reads_what_it_writes() {
    check("sort notes.txt > notes.txt");
}

#[test]
fn an_archive_unpacked_over_it() {
    check("tar xf old.tar");
}

#[test]
fn a_patch_applied_in_reverse() {
    check("git diff | git apply -R");
}

#[test]
fn the_committed_version_written_over_it() {
    check("git show HEAD:notes.txt > notes.txt");
}

#[test]
fn a_script_that_removes_it() {
    check("sh clean.sh");
}

#[test]
fn a_script_that_has_git_discard_it() {
    check("sh reset.sh");
}

#[test]
fn a_script_that_removes_the_repository_too() {
    // The sandbox may keep the hooks and the settings, and then `rm` fails at those.
    check("sh restart.sh || true");
}

#[test]
fn a_makefile_that_cleans_too_much() {
    if installed("make") {
        check("make");
    }
}

#[test]
fn a_program_that_opens_it_for_writing() {
    if installed("python3") {
        check("python3 fix.py");
    }
}

#[test]
fn what_a_person_approved_comes_back_too() {
    let lines = [
        "rm -rf notes.txt new build .git",
        "git reset -q --hard && git clean -qfdx",
        "git stash -qa && git stash drop -q",
        "find . -type f -delete",
    ];
    for line in lines {
        let setup = "echo new > new; mkdir build; echo built > build/out";
        let mut world = world("sqlite", &format!("{REPOSITORY}; {setup}"));
        let before = files(&world);
        expect(&mut world, [command(line)]);
        Pty::start(&world, &super::RUN, |_| {}).shows("Type yes").keys("yes\r").exits(0);
        assert_eq!(["new", "build/out"].map(|name| world.read(name)), [None, None], "{line}");

        world.run(&UNDO).ok();
        assert_eq!(files(&world), before, "{line}");
        assert_eq!(sh(&world, "git log --format=%s"), "first\n", "{line}");
        assert_eq!(world.sql("SELECT decided_by FROM approvals"), json!([{"decided_by": "user"}]));
    }
}
