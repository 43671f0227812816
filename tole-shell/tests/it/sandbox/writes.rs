//! Where a confined command can write, and what happens when it cannot.

use tole_core::{CallStatus, Cancel, Policy};
use tole_shell::{Confinement, Program};

use super::machine::{everywhere, everywhere_in};
use crate::support::assert_has;

#[test]
fn a_confined_reader_can_write_only_to_the_null_device() {
    everywhere(|machine| {
        let can = |script| {
            let program = Program::new("sh").args(["-c", script]).confine(Confinement::ReadOnly);
            program.run(&machine.boundary, &machine.work, &Cancel::new()).unwrap().succeeded()
        };
        assert!(can("cat a.txt > /dev/null && echo a > /dev/stderr"));
        let writes =
            ["echo x > new", "echo x >> a.txt", "truncate -s 0 a.txt", "rm a.txt", "mktemp"];
        writes.iter().for_each(|script| assert!(!can(script), "{script}"));
        assert_eq!(machine.text("a.txt").unwrap(), "text\n");
    });
}

#[test]
fn a_writer_reaches_the_workspace_the_temporary_folder_and_configured_paths() {
    everywhere(|mut machine| {
        machine.assert_passes("mkdir new; mv a.txt new; ln -s ../outside out");
        machine.assert_passes(r#"file=$(mktemp -p /tmp); echo x > "$file"; mv "$file" c.txt"#);
        let escapes = [
            "echo x > ../outside/notes.txt",
            "echo x > out/new.txt",
            "ln ../outside/notes.txt hard && echo x > hard",
            "rm ../outside/notes.txt",
        ];
        escapes.iter().for_each(|script| machine.assert_fails(script));
        assert_eq!(machine.text("../outside/notes.txt").unwrap(), "text\n");

        machine.boundary = machine.boundary.clone().writable(machine.home.join("outside"));
        escapes.iter().for_each(|script| machine.assert_passes(script));
    });
}

#[test]
fn a_protected_or_secret_folder_stays_shut_inside_a_writable_one() {
    everywhere(|mut machine| {
        machine.boundary = machine.boundary.clone().writable(&machine.home);
        machine.assert_passes("echo x > ../outside/notes.txt");
        for script in ["touch ~/.tole/new", "mv ~/.tole ~/old", "cat ~/.ssh/id_ed25519"] {
            machine.assert_fails(script);
        }
    });
}

#[test]
fn a_home_in_the_temporary_folder_stays_shut() {
    everywhere_in("/tmp", |machine| {
        let log = format!("{}.log", machine.home.parent().unwrap().display());
        let call = machine.unseen(&format!("echo x > {log}"));
        assert_eq!(machine.text(&log).as_deref(), Some("x\n"), "{}", call.output);
        std::fs::remove_file(log).unwrap();
        machine.assert_passes("rm $(mktemp); echo x > new.txt; git add new.txt; git commit -m new");
        for script in ["touch ~/new", "touch ~/.tole/new", "cat ~/.ssh/id_ed25519"] {
            machine.assert_fails(script);
        }
    });
}

#[test]
fn a_stopped_command_is_reported_and_next_comes_before_the_person() {
    everywhere(|machine| {
        machine.put("backup", "#!/bin/sh\necho ran >> count\ncp a.txt ~/outside/'a copy'\n");
        let ran = machine.session(Policy::new().yes(), &["./backup", "./backup", "ls", "./backup"]);
        let levels: Vec<_> =
            ran.calls.iter().map(|call| call.sandbox.as_deref().unwrap()).collect();
        let level = machine.level.as_str();
        assert_eq!(levels, [level, "none", level, level]);
        assert_eq!(ran.calls[0].exit_code, Some(1));
        assert_eq!(ran.calls[1].status, CallStatus::Ok);
        assert_eq!(machine.text("count").unwrap(), "ran\nran\nran\n");

        let cause =
            format!("the sandbox kept it from writing {}/outside/a copy", machine.home.display());
        assert_has(&ran.warnings[0], &cause);
        assert_has(&ran.warnings[0], "/outside to sandbox_writable");
        assert_has(&ran.calls[0].output, "repeat the same command");
        assert_eq!(ran.questions.len(), 1);
        assert_has(&ran.questions[0], &format!("{cause} last time, and a yes runs it unconfined"));
    });
}

#[test]
fn a_failure_of_the_commands_own_is_not_blamed_on_the_sandbox() {
    everywhere(|machine| {
        machine.put("test", "#!/bin/sh\n./a.txt\ncat ~/outside/missing\n");
        let ran = machine.session(Policy::new().yes(), &["./test", "./test"]);
        assert_has(&ran.calls[1].output, "Permission denied");
        assert_eq!([ran.warnings, ran.questions].concat(), [""; 0]);
    });
}
