//! Runs each example.
#![allow(clippy::unwrap_used)]

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;
use tole_mock::{Mock, Response};

fn run(program: &str, folder: &Path, arguments: &[&str], typed: &str) -> String {
    let mut command = Command::new(program);
    command.current_dir(folder).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{program} failed");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_assistants_converse_and_the_audit_finds_what_they_did() {
    let folder = tempfile::tempdir().unwrap();
    let add = Response::call("add_item", json!({"name": "milk"}));
    let mock = Mock::script([
        Response::text("Hello."),
        Response::text("Again."),
        add,
        Response::text("Added."),
    ]);
    let say =
        |program, message, typed| run(program, folder.path(), &[&mock.url(), "m", message], typed);

    assert_eq!(say(env!("CARGO_BIN_EXE_smallest"), "Hi", ""), "Hello.\n");
    assert_eq!(say(env!("CARGO_BIN_EXE_smallest"), "More", ""), "Again.\n");
    assert_eq!(mock.requests()[1]["messages"][1]["content"], "Hello.");
    assert_eq!(say(env!("CARGO_BIN_EXE_custom_tool"), "Buy milk", "y\n"), "Added.\n");
    assert_eq!(fs::read_to_string(folder.path().join("list.txt")).unwrap(), "milk\n");
    assert_eq!(
        run(env!("CARGO_BIN_EXE_audit"), folder.path(), &[], ""),
        "Hi: sound=true\nBuy milk: sound=true\nadd_item,write,user,ok\n"
    );
}

#[test]
fn the_guides_first_program_is_the_assistant_of_the_users_settings() {
    let source = include_str!("../src/bin/assistant.rs").split_once("\n\n").unwrap().1;
    assert!(include_str!("../../docs/library.md").contains(source));

    let folder = tempfile::tempdir().unwrap();
    let mock = Mock::script([
        Response::call("read_file", json!({"path": "a.txt"})),
        Response::text("Plums."),
    ]);
    let home = folder.path().join("home");
    fs::create_dir(&home).unwrap();
    fs::write(home.join("config.toml"), format!("base_url = '{}'\nmodel = 'm'", mock.url()))
        .unwrap();
    fs::write(folder.path().join("a.txt"), "three plums").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_assistant"));
    command.current_dir(&folder).env_clear().env("TOLE_HOME", &home).arg("What is in a.txt?");
    assert_eq!(command.output().unwrap().stdout, b"Plums.\n");
    assert!(mock.requests()[1].to_string().contains("three plums"));
}

#[test]
fn the_desktop_host_approves_one_call_and_stops_at_the_next() {
    let dialog = "Dialog: empty_trash is destructive";
    assert_eq!(
        run(env!("CARGO_BIN_EXE_desktop"), tempfile::tempdir().unwrap().path(), &[], ""),
        format!("{dialog}\nThe trash is empty.[done]\n{dialog}\n[cancelled]\n")
    );
}

#[test]
fn a_third_partys_store_conforms() {
    let said = run(env!("CARGO_BIN_EXE_custom_store"), Path::new("."), &[], "");
    assert_eq!(said, "The store passes the conformance suite.\n");
}
