//! Where a confined child can write.

use std::path::Path;

use serde_json::json;
use tole_core::{Answer, CallStatus, Cancel, Policy, Reply};
use tole_shell::{Confinement, Program, SandboxStatus, sandbox_status};

use crate::support::{Place, assert_has};

fn place() -> Option<Place> {
    let enforced = sandbox_status() == SandboxStatus::Enforced;
    if !enforced {
        eprintln!("skipped: {}", sandbox_status());
    }
    enforced.then(Place::new)
}

fn succeeds(place: &Place, workspace: &Path, confinement: Confinement, script: &str) -> bool {
    let program = Program::new("sh").args(["-c", script]).confine(confinement);
    let finished = program.run(&place.boundary, workspace, &Cancel::new()).unwrap();
    assert!(finished.sandboxed);
    finished.succeeded()
}

#[test]
fn a_reader_can_write_only_to_the_null_device() {
    let Some(place) = place() else { return };
    let can = |script| succeeds(&place, &place.work, Confinement::ReadOnly, script);
    assert!(can("cat a.txt > /dev/null && echo a > /dev/stderr"));
    for script in [
        "echo x > new.txt",
        "echo x >> a.txt",
        "truncate -s 0 a.txt",
        "rm a.txt",
        "mv a.txt c.txt",
        "mkdir new",
        "ln -s a.txt link",
        "mktemp",
    ] {
        assert!(!can(script), "{script}");
    }
    assert_eq!(place.text("a.txt").unwrap(), "text\n");
}

#[test]
fn a_writer_reaches_the_workspace_the_temporary_folder_and_configured_paths() {
    let Some(mut place) = place() else { return };
    let can = |place: &Place, script| succeeds(place, &place.work, Confinement::Workspace, script);
    assert!(can(&place, "mkdir new && mv a.txt new && rm b.txt"));
    assert!(can(&place, r#"file=$(mktemp) && echo x > "$file" && mv "$file" c.txt"#));
    let escapes = [
        "echo x > ../outside/notes.txt",
        "echo x > links/out/new.txt",
        "ln ../outside/notes.txt hard && echo x > hard",
        "rm ../outside/notes.txt",
    ];
    escapes.iter().for_each(|script| assert!(!can(&place, script), "{script}"));
    assert_eq!(place.text("../outside/notes.txt").unwrap(), "text\n");

    place.boundary = place.boundary.clone().writable(place.work.join("../outside"));
    escapes.iter().for_each(|script| assert!(can(&place, script), "{script}"));
}

#[test]
fn a_protected_folder_stays_shut_inside_a_writable_one() {
    let Some(mut place) = place() else { return };
    place.boundary = place.boundary.clone().writable(place.work.join(".."));
    let can = |script| succeeds(&place, &place.work, Confinement::Workspace, script);
    assert!(can("echo x > ../outside/notes.txt"));
    for script in ["echo x > ../home/config.toml", "touch ../home/new", "mv ../home ../old"] {
        assert!(!can(script), "{script}");
    }
}

#[test]
fn a_commit_works_from_a_subfolder_and_from_a_linked_worktree() {
    let Some(place) = place() else { return };
    place.git("worktree add ../linked");
    for folder in ["src", "../linked"] {
        let script = "echo x > new.txt && git add new.txt && git commit -m new";
        assert!(succeeds(&place, &place.work.join(folder), Confinement::Workspace, script));
    }
}

#[test]
fn a_command_is_confined_unless_a_person_saw_it() {
    let Some(place) = place() else { return };
    place.put("script.sh", "echo changed > ../outside/notes.txt");
    let arguments = json!({"command": "sh script.sh"});
    let unseen = place.call(Policy::new().yes(), "run_command", arguments.clone());
    assert_has(&unseen.output, "its sandbox let it write only the workspace");
    assert_eq!(place.text("../outside/notes.txt").unwrap(), "text\n");

    let call = Reply::call("run_command", arguments);
    assert_eq!(place.call_in(&place.work, Policy::new(), Answer::Yes, call).status, CallStatus::Ok);
    assert_eq!(place.text("../outside/notes.txt").unwrap(), "changed\n");
}
