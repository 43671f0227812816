//! Signals in the middle of a reply's calls.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tole_core::{
    CallStatus::{Denied, Ok, Skipped, Unknown},
    Outcome, Payload,
};
use tole_mock::Response;

use super::{call, effect, effects, record, statuses};
use crate::{
    pty::Pty,
    support::{Ran, STORES, World, wait_until},
};

/// A shell and a child of it, which tell their process ids and then wait.
const SLOW: &str = "sleep 600 &\necho $$ $! > pids.new\nmv pids.new pids\nwait\n";
const ALLOW: [&str; 3] = ["--yes", "--allow", "run_command:sh slow.sh"];

/// A process that has died counts as gone before anyone has collected it.
fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    !matches!(state.trim_ascii(), [] | [b'Z', ..])
}

/// Sends `signal` while the slow command runs, and waits until all of that command is gone.
fn interrupt(store: &str, signal: Signal) -> (World, Ran) {
    let three = call("first")
        .and_call("run_command", json!({"command": "sh slow.sh"}))
        .and_call("run_command", effect("third"));
    let world = World::new(store, [three, Response::text("Stopped.")]);
    world.write("slow.sh", SLOW);
    let mut tole = world.tole(&["run", "Go", "--session", "s"]).args(ALLOW).spawn().unwrap();
    wait_until("the command runs", || {
        world.read("pids").is_some() || tole.try_wait().unwrap().is_some()
    });
    let Some(pids) = world.read("pids") else { panic!("{:?}", Ran::of(tole)) };
    assert!(pids.split_whitespace().all(is_running));
    kill_process(Pid::from_child(&tole), signal).unwrap();
    wait_until("the command has ended", || !pids.split_whitespace().any(is_running));
    (world, Ran::of(tole))
}

fn check_resumed(world: &World) {
    let resumed = world.run(&[&["resume", "s"], &ALLOW[..]].concat()).ok();
    assert_eq!(resumed.stdout.trim(), "Stopped.");
    assert_eq!(statuses(&record(world, "s")), [Ok, Unknown, Skipped]);
    assert_eq!(effects(world), ["first"]);
    assert_eq!(world.mock.rejections(), Vec::<String>::new());
}

#[test]
fn a_signal_ends_the_commands_process_group_and_is_recorded() {
    for store in STORES {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let (world, ran) = interrupt(store, signal);
            ran.exits(130);
            let record = record(&world, "s");
            assert_eq!(statuses(&record), [Ok, Unknown, Skipped]);
            let last = record.last();
            assert!(
                matches!(last, Some(Payload::TurnEnd(end)) if end.outcome == Outcome::Cancelled)
            );
            check_resumed(&world);
        }
    }
}

#[test]
fn a_command_does_not_outlive_a_kill_and_its_outcome_is_reported_as_unknown() {
    for store in STORES {
        let (world, ran) = interrupt(store, Signal::KILL);
        assert_eq!(ran.code, None);
        assert_eq!(statuses(&record(&world, "s")), [Ok]);
        check_resumed(&world);
        let told = world.mock.requests().pop().unwrap().to_string();
        assert!(told.contains("outcome unknown") && told.contains("was not run"), "{told}");
    }
}

#[test]
fn a_finished_call_does_not_run_again_after_a_kill_while_the_next_waits_for_a_person() {
    for store in STORES {
        let two = call("first").and_call("delete_file", json!({"path": "notes"}));
        let world = World::new(store, [two, Response::text("Done.")]);
        world.write("notes", "kept");
        let mut tole = Pty::start(&world, &["run", "Go", "--session", "s", "--yes"], |_| {});
        tole.shows("Type yes").signal(Signal::KILL);
        drop(tole);
        assert_eq!(statuses(&record(&world, "s")), [Ok]);

        world.run(&["resume", "s", "--yes"]).exits(3);
        assert_eq!(statuses(&record(&world, "s")), [Ok, Denied]);
        assert_eq!(effects(&world), ["first"]);
        assert_eq!(world.read("notes").unwrap(), "kept");
    }
}
