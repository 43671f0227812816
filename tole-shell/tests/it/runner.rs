//! A child cannot wait for a person, flood the memory or outlive its time.

use std::{thread, time::Duration};

use serde_json::json;
use tole_core::{Answer, CallReport, CallStatus, Cancel, Policy, Reply};
use tole_shell::{Exit, Finished, Program};

use crate::support::{Place, assert_ends, assert_has};

fn approved(place: &Place, command: &str, seconds: u32) -> CallReport {
    let call = Reply::call("run_command", json!({"command": command, "timeout_seconds": seconds}));
    place.call_in(&place.work, Policy::new(), Answer::Yes, call)
}

fn sh(script: &str) -> Program {
    Program::new("sh").args(["-c", script])
}

fn run(place: &Place, program: Program) -> Finished {
    program.run(&place.boundary, &place.work, &Cancel::new()).unwrap()
}

#[test]
fn output_comes_in_order_with_how_the_command_ended() {
    let place = Place::new();
    for (command, status, output) in [
        ("echo a; echo b >&2; echo c", CallStatus::Ok, "a\nb\nc\n"),
        ("true", CallStatus::Ok, "[exit code 0, no output]"),
        ("sh -c 'echo FAILED; exit 3' | tail -n 1", CallStatus::Error, "FAILED\n[exit code 3]"),
        ("yes | head -n 1", CallStatus::Ok, "y\n"),
        ("false | cat; echo a | tail # b", CallStatus::Ok, "a\n"),
        ("false | wc -l", CallStatus::Ok, "0\n"),
        ("cat <<'END'\na | tail\nEND", CallStatus::Ok, "a | tail\n"),
        ("printf half; exit 7", CallStatus::Error, "half\n[exit code 7]"),
        ("kill -s TERM $$", CallStatus::Error, "[killed by signal 15]"),
        (r"printf 'a\377b'", CallStatus::Ok, "a\u{fffd}b"),
    ] {
        let report = approved(&place, command, 60);
        assert_eq!((report.status, &*report.output), (status, output));
    }
}

#[test]
fn a_flood_keeps_its_start_and_its_end() {
    let flood = "echo start; head -c 200000000 /dev/zero; echo end";
    let output = approved(&Place::new(), flood, 120).output;
    assert!(
        output.starts_with("start\n")
            && output.contains("end\n[to read")
            && output.len() < 33 << 10
    );
    assert_has(&output, &format!("\n[{} bytes left out]\n", 200_000_010 - (32 << 10)));
}

#[test]
fn output_is_cut_between_characters() {
    let place = Place::new();
    let text = "日本語🦀".repeat(4);
    for bytes_max in 0..text.len() - 1 {
        let cat = Program::new("cat").stdin_bytes(&*text).output_bytes_max(bytes_max);
        let Finished { stdout, left_out_bytes, .. } = run(&place, cat);
        let (start, end) =
            stdout.split_once(&format!("\n[{left_out_bytes} bytes left out]\n")).unwrap();
        assert!(text.starts_with(start) && text.ends_with(end), "{stdout}");
        assert_eq!(start.len() + left_out_bytes as usize + end.len(), text.len());
    }
}

#[test]
fn a_timeout_ends_the_whole_group_even_if_it_ignores_the_request() {
    for start in ["", "trap '' TERM;"] {
        let place = Place::new();
        let command = format!("{start} echo so far; sh -c 'echo $$ > id; exec sleep 600' | cat");
        let report = approved(&place, &command, 2);
        assert_eq!(report.output, "so far\n[timed out after 2 s, and was stopped]");
        assert_ends(&place.text("id").unwrap());
    }
}

#[test]
fn a_cancel_lets_the_child_clean_up() {
    let place = Place::new();
    let cancel = Cancel::new();
    let program = sh("trap 'echo tidied; exit' TERM; echo > ready; while :; do sleep 0.05; done");
    let finished = thread::scope(|scope| {
        let child = scope.spawn(|| program.run(&place.boundary, &place.work, &cancel).unwrap());
        while place.text("ready").is_none() && !child.is_finished() {
            thread::sleep(Duration::from_millis(5));
        }
        cancel.cancel();
        child.join().unwrap()
    });
    assert_eq!((finished.exit, &*finished.stdout), (Exit::Cancelled, "tidied\n"));
}

#[test]
fn nothing_waits_for_a_person() {
    let place = Place::new();
    assert_eq!(approved(&place, "cat /dev/stdin", 60).output, "[exit code 0, no output]");
    place.git("config core.editor sleep${IFS}600;");
    place.git("switch -c topic");
    place.put("a.txt", "topic\n");
    place.git("commit -am topic");
    place.git("switch main");
    place.put("a.txt", "main\n");
    place.git("commit -am main");
    let rebase = "git rebase topic; echo both > a.txt; git add a.txt; git rebase --continue";
    assert_eq!(approved(&place, rebase, 60).status, CallStatus::Ok);
    let log = approved(&place, "git --paginate log --format=%s", 60);
    assert_eq!(log.output, "main\ntopic\nstart\n");
}

#[test]
fn a_hidden_variable_is_not_inherited() {
    let mut place = Place::new();
    let show = || sh("echo ${CARGO_PKG_NAME-hidden}");
    assert_eq!(run(&place, show()).stdout, "tole-shell\n");
    place.boundary = place.boundary.clone().hide_env("CARGO_PKG_NAME");
    assert_eq!(run(&place, show()).stdout, "hidden\n");
}

#[test]
fn a_missing_program_or_folder_is_told_apart() {
    let place = Place::new();
    let kind = |program: Program| {
        program.run(&place.boundary, &place.work, &Cancel::new()).unwrap_err().kind()
    };
    assert_eq!(kind(Program::new("no-such-program")), std::io::ErrorKind::NotFound);
    assert_eq!(kind(sh("true").cwd("gone")), std::io::ErrorKind::NotADirectory);
}
