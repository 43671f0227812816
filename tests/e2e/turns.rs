//! A conversation with tools, end to end: run, kill, resume, and the record afterwards.
#![cfg(all(unix, feature = "jsonl", feature = "sqlite"))]

use std::{
    fs,
    io::Write,
    net::TcpListener,
    process::{Command, Stdio},
    time::Duration,
};

use crate::support::{KEY, Ran, STORES, World, installed, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tole_core::{
    Durability, Session,
    payload::{Job, JobStatus, Notice},
};
use tole_mock::Response;

fn write(path: &str) -> Response {
    Response::call("write_file", json!({"path": path, "content": "new\n"}))
}

/// The last request's messages after the system prompt, without the date lines.
fn history(world: &World) -> Vec<String> {
    let request = world.mock.requests().pop().unwrap();
    let describe = |message: &Value| {
        let text = message["content"].as_str().unwrap_or_default().lines();
        let text: Vec<_> = text.filter(|line| !line.starts_with('[')).collect();
        format!("{}: {}", message["role"].as_str().unwrap(), text.join(" ").trim())
    };
    request["messages"].as_array().unwrap()[1..].iter().map(describe).collect()
}

#[test]
fn a_conversation_survives_a_kill_and_can_be_audited() {
    for store in STORES {
        let world = World::new(
            store,
            [
                Response::call("read_file", json!({"path": "notes.txt"})),
                Response::text("It is plum."),
                write("copy.txt"),
                Response::stall(),
                Response::text("Copied."),
                Response::text("You asked twice."),
            ],
        );
        world.write("notes.txt", "the word is plum\n");
        let chat = world.pipe(&["chat", "--session", "notes"], "What is the word?\n").ok();
        assert_eq!(chat.stdout.trim(), "It is plum.");
        assert!(history(&world)[2].contains("the word is plum"));

        let run = ["run", "Copy it", "--last", "--allow", "write_file:*.txt"];
        let mut victim = world.tole(&run).spawn().unwrap();
        world.mock.wait_for_requests(4);
        let state = || world.run(&["sessions", "--json"]).ok().json()[0]["state"].clone();
        assert_eq!(state(), "running");
        victim.kill().unwrap();
        victim.wait().unwrap();
        assert_eq!(state(), "interrupted");

        world.write("copy.txt", "edited since\n");
        assert_eq!(world.run(&["resume"]).ok().stdout, "Copied.\n");
        assert_eq!(world.read("copy.txt").unwrap(), "edited since\n");
        world.run(&["resume", "notes"]).ok().says("nothing to finish");
        world.run(&["run", "What did I ask?", "--session", "notes"]).ok();
        let said = history(&world).into_iter().filter(|line| !line.starts_with("tool"));
        assert_eq!(
            said.collect::<Vec<_>>().join("|"),
            "user: What is the word?|assistant: |assistant: It is plum.|user: Copy it|assistant: |\
             assistant: Copied.|user: What did I ask?"
        );
        assert_eq!(world.mock.rejections(), [""; 0]);

        if store == "sqlite" && installed("sqlite3") {
            let query =
                "SELECT tool, risk, decision, decided_by, status FROM tool_calls ORDER BY seq";
            let rows = Command::new("sqlite3").arg(world.home.join("tole.db")).arg(query).output();
            assert_eq!(
                String::from_utf8(rows.unwrap().stdout).unwrap(),
                "read_file|read_only|allowed|policy|ok\nwrite_file|write|allowed|rule|ok\n"
            );
        }
    }
}

#[test]
fn json_reports_the_turn() {
    let world =
        World::new("jsonl", [write("a.txt").usage(10, 2), Response::text("ok").usage(20, 3)]);
    let report = world.run(&["run", "go", "--yes", "--json"]).ok().json();

    assert_eq!(report["session"], world.run(&["sessions", "--json"]).json()[0]["id"]);
    assert_eq!((&report["outcome"], &report["answer"]), (&json!("done"), &json!("ok")));
    assert_eq!(
        report["usage"],
        json!({"input_tokens": 30, "output_tokens": 5, "cached_tokens": 0})
    );
    assert_eq!(report["tool_calls"][0]["status"], "ok");
}

#[test]
fn with_nobody_to_ask_a_write_is_denied_and_piped_text_is_no_answer() {
    let world = World::new("jsonl", [write("a.txt"), Response::text("I could not.")]);
    let ran = world.pipe(&["run", "go"], "y\nyes\n").exits(3).says("--allow");

    assert_eq!((&*ran.stdout, world.read("a.txt")), ("I could not.\n", None));
    assert_eq!(history(&world)[0], "user: go  y yes");
}

#[test]
fn a_wrong_key_is_named_never_shown_and_the_turn_is_finished_by_resume() {
    for store in STORES {
        let refusal = json!({"error": {"message": format!("Incorrect API key: {KEY}")}});
        let world = World::new(store, [Response::error(401, refusal), Response::text("Hello.")]);
        let ran =
            world.run(&["run", "hi", "--json"]).exits(1).says("TOLE_API_KEY").says("tole resume");

        assert_eq!(ran.json()["outcome"], "failed");
        assert!(!format!("{ran:?}").contains(KEY) && world.files_holding(KEY).is_empty());
        let resumed = world.run(&["resume", ran.json()["session"].as_str().unwrap(), "--json"]);
        assert_eq!(resumed.ok().json()["answer"], "Hello.");
    }
}

#[test]
fn failures_name_the_cause_and_the_next_step() {
    let world = World::new("jsonl", []);
    let with = |name: &str, value: &str| {
        Ran::of(world.tole(&["run", "hi", "--json"]).env(name, value).spawn().unwrap())
    };
    let unset = with("TOLE_MODEL", "").exits(2).says("TOLE_BASE_URL, TOLE_MODEL");
    assert_eq!(unset.json()["error"], "no model is set");
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    with("TOLE_BASE_URL", &format!("http://{closed}/v1"))
        .exits(1)
        .says(&closed)
        .says("server runs");
    with("TOLE_CONTEXT_WINDOW", "lots").exits(2).says("TOLE_CONTEXT_WINDOW cannot be `lots`");
    world.run(&["resume", "nope"]).exits(1).says("no session `nope`").says("tole sessions");
    world.run(&["run", " "]).exits(2).says("the prompt is empty");
    world.run(&["run", "hi", "--tools", "read_fiel"]).exits(2).says("did you mean `read_file`?");
    world.pipe(&["run"], vec![b'a'; 9 << 20]).exits(2).says("limit of 8 MiB");
    assert!(world.run(&["run", "--nope", "--json"]).exits(2).json()["error"].is_string());
}

#[test]
fn broken_calls_become_tool_errors_and_later_requests_stay_valid() {
    let broken = Response::call("teleport", json!({})).and_raw_call("read_file", r#"{"path": "a"#);
    let world = World::new("jsonl", [broken, Response::text("Sorry."), Response::text("Hi.")]);
    let calls = world.run(&["run", "go", "--json"]).ok().json()["tool_calls"].clone();

    assert_eq!([&calls[0]["status"], &calls[1]["status"]], ["error"; 2]);
    assert_eq!(world.run(&["run", "again", "--last"]).ok().stdout, "Hi.\n");
}

#[test]
fn a_silent_pipe_is_named_and_then_read() {
    let world = World::new("jsonl", [Response::text("ok")]);
    let errors = world.root().join("stderr");
    let mut command = world.tole(&["run", "sum"]);
    let mut child =
        command.stdin(Stdio::piped()).stderr(fs::File::create(&errors).unwrap()).spawn().unwrap();
    wait_until("tole says so", || {
        fs::read_to_string(&errors).unwrap().contains("Waiting for piped")
    });
    child.stdin.take().unwrap().write_all("\u{feff}late".as_bytes()).unwrap();

    Ran::of(child).ok();
    assert_eq!(history(&world), ["user: sum  late"]);
}

#[test]
fn a_session_keeps_its_workspace_until_it_is_given_another() {
    let world = World::new("jsonl", ["a", "b", "c"].map(Response::text));
    world.run(&["run", "hi", "--session", "s"]).ok();
    let from_root =
        |args: &[&str]| Ran::of(world.tole(args).current_dir(world.root()).spawn().unwrap());
    from_root(&["run", "hi", "--last"]).exits(1).says("this folder has no session");
    from_root(&["run", "hi", "--session", "s"]).ok().says(world.work.to_str().unwrap());

    fs::rename(&world.work, world.root().join("moved")).unwrap();
    from_root(&["run", "hi", "--session", "s"]).exits(1).says("is gone").says("--workspace");
    from_root(&["run", "hi", "--session", "s", "--workspace", "moved"]).ok();
}

#[test]
fn the_demo_kills_a_turn_and_its_effect_happens_once() {
    for store in STORES {
        let world = World::new(store, []);
        let mut command = world.tole(&["demo", "--store", store]);
        let shown = Ran::of(command.env("TMPDIR", world.root()).spawn().unwrap()).ok().stdout;

        for expected in ["scripted", "interrupted", "Invoices in outbox.txt: 1", "unknown"] {
            assert!(shown.contains(expected), "no {expected:?} in {shown}");
        }
        assert!(world.mock.requests().is_empty() && !world.home.exists());
    }
}

#[test]
fn a_hangup_ends_the_turn_as_cancelled_unless_nohup_ignores_it() {
    let slow = Response::text("ok").delay(Duration::from_millis(500));
    for (wrapper, reply, code, outcome) in
        [("env", Response::stall(), 130, "cancelled"), ("nohup", slow, 0, "done")]
    {
        let world = World::new("jsonl", [reply]);
        let mut command = Command::new(wrapper);
        world.enter(command.args([crate::support::binary(), "run", "hi", "--json"]));
        crate::support::detach(&mut command);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = child.spawn().unwrap();
        world.mock.wait_for_requests(1);
        kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
        assert_eq!(Ran::of(child).exits(code).json()["outcome"], outcome);
    }
}

#[test]
fn a_message_that_was_not_stored_is_not_called_saved() {
    let world = World::new("jsonl", [Response::error(401, "{}")]);
    world.write("a.txt", "attached words");
    world.pipe(&["chat"], "see @a.txt\n").exits(1).says("your message is saved");
    world.files_holding("attached words").iter().for_each(|blob| fs::remove_file(blob).unwrap());

    let ran = world.run(&["run", "afterthought", "--last"]).exits(1).says("tole salvage");
    assert!(!ran.stderr.contains("is saved") && world.files_holding("afterthought").is_empty());
}

#[test]
fn a_turn_after_the_end_of_a_flow_can_be_resumed() {
    let world = World::new("jsonl", [Response::error(401, "{}"), Response::text("Hello.")]);
    let store = tole_store_jsonl::JsonlStore::new(&world.home);
    let ended = Notice::Job(Job::new("flow", "a flow", JobStatus::Done));
    Session::builder().name("s").create(&store).unwrap().write(ended, Durability::Flushed).unwrap();

    world.run(&["run", "hi", "--session", "s"]).exits(1).says("`tole resume s`");
    assert_eq!(world.run(&["resume", "s"]).ok().stdout, "Hello.\n");
}

#[test]
fn an_answer_cannot_steer_the_terminal_that_it_is_piped_to() {
    let world = World::new("jsonl", [Response::text("\x1b[2Jok")]);
    assert_eq!(world.run(&["run", "hi"]).ok().stdout, "\\x1b[2Jok\n");
}

#[test]
fn a_short_new_name_is_not_taken_for_part_of_an_id() {
    let world = World::new("jsonl", ["One.", "Two.", "Three."].map(Response::text));
    let session =
        |args: &[&str]| world.run(args).ok().json()["session"].as_str().unwrap().to_owned();
    let first = session(&["run", "hi", "--json"]);
    assert_ne!(session(&["run", "hi", "--json", "--session", &first[31..]]), first);
    assert_eq!(session(&["run", "hi", "--json", "--session", &first[30..]]), first);
}

#[test]
fn a_reader_that_has_left_does_not_change_the_exit_code() {
    let world = World::new("jsonl", [write("a.txt"), Response::text("I could not.")]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = world.tole(&["run", "go"]).stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
}
