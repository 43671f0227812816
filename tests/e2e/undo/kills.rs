//! A kill inside a command, around its snapshot, and inside an undo or a redo.

use std::process::{Command, Stdio};

use super::{REDO, RUN, UNDO, changes, command, expect, files, turn, world};
use crate::support::{STORES, World, binary, detach, installed, wait_until};

const SETUP: &str = "echo clean > clean; echo one > dirty; mkdir d; echo deep > d/a
    git init -q .; git add .; git commit -qm first; echo two >> dirty
    echo 'echo x > dirty; rm -r clean d; echo x > d; mkdir e; echo x > e/new' > change.sh";
/// The system calls between which the files, the copies or the record differ.
const CALLS: [&str; 5] = ["/^rename", "/^unlink", "/^mkdir", "/^link", "/sync$"];

/// Runs tole until a thread's `count`th such system call. Returns whether it got that far.
fn kill_at(world: &World, args: &[&str], call: &str, count: usize) -> bool {
    let mut traced = Command::new("strace");
    world.enter(&mut traced);
    detach(&mut traced);
    let inject = format!("inject={call}:error=EIO:signal=KILL:when={count}");
    traced.args(["-f", "-b", "execve", "-e", &format!("trace={call}"), "-e", &inject, binary()]);
    traced.args(args).stdin(Stdio::null()).output().unwrap().status.code().is_none()
}

/// Calls `trial` for each point at which to kill, until it says that tole was not killed.
fn at_each_point(mut trial: impl FnMut(&str, usize) -> bool) -> usize {
    CALLS.iter().map(|call| (1..).take_while(|count| trial(call, *count)).count()).sum()
}

#[test]
fn after_a_kill_inside_a_command_both_are_told_which_files_differ() {
    for store in STORES {
        let mut world = world(store, SETUP);
        world.write("half.sh", "rm clean; echo half > dirty; sleep 600");
        let before = files(&world);
        expect(&mut world, [command("sh half.sh")]);
        let mut running = world.tole(&RUN).spawn().unwrap();
        wait_until("the command runs", || world.read("dirty").unwrap() == "half\n");
        running.kill().unwrap();
        running.wait().unwrap();

        let evidence = "clean (deleted), dirty (modified)";
        world.run(&["resume", "s"]).ok().says("clean").says("dirty");
        assert!(world.mock.requests()[1].to_string().contains(evidence));
        assert_eq!(changes(&world), ["deleted clean", "modified dirty"]);
        world.run(&UNDO).ok();
        assert_eq!(files(&world), before);
    }
}

#[test]
fn a_kill_anywhere_around_a_command_leaves_it_undoable() {
    if !installed("strace") {
        return;
    }
    let mut changed = 0;
    let kills = at_each_point(|call, count| {
        let mut world = world("jsonl", SETUP);
        let before = files(&world);
        expect(&mut world, []);
        world.run(&RUN).ok();
        expect(&mut world, [command("sh change.sh")]);
        let was_killed = kill_at(&world, &RUN, call, count);
        changed += usize::from(was_killed && files(&world) != before);
        world.run(&UNDO).ok();
        assert_eq!(files(&world), before, "{call} {count}");
        world.run(&["verify"]).ok();
        was_killed
    });
    assert!(changed > 5 && kills > changed + 5, "{kills} kills, {changed} after the command");
}

#[test]
fn an_undo_or_a_redo_that_is_killed_anywhere_is_finished_by_the_next() {
    if !installed("strace") {
        return;
    }
    for is_redo in [false, true] {
        let kills = at_each_point(|call, count| {
            let mut world = world("jsonl", SETUP);
            let before = files(&world);
            turn(&mut world, "sh change.sh");
            let after = files(&world);
            if is_redo {
                world.run(&UNDO).ok();
            }
            let (args, due) = if is_redo { (REDO, &after) } else { (UNDO, &before) };
            let was_killed = kill_at(&world, &args, call, count);
            world.run(&args).ok();
            assert_eq!(&files(&world), due, "{call} {count}");
            // The way back has survived too.
            let (args, due) = if is_redo { (UNDO, &before) } else { (REDO, &after) };
            world.run(&args).ok();
            assert_eq!(&files(&world), due, "{call} {count}");
            was_killed
        });
        assert!(kills > 10, "{kills} kills");
    }
}
