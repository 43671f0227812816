//! The surface from Rust, through the C ABI, and from a Dart program.
#![allow(clippy::unwrap_used, unsafe_code)]

use std::{
    env,
    ffi::{CStr, CString},
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
    ptr,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tole_ffi::{api::*, c};
use tole_mock::{Mock, Response};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn setup(script: impl IntoIterator<Item = Response>) -> (TempDir, Mock, Config) {
    let folder = tempfile::tempdir().unwrap();
    let mock = Mock::script(script);
    let pay = HostTool {
        name: "pay".into(),
        description: String::new(),
        parameters: r#"{"type": "object"}"#.into(),
        risk: Risk::Write,
    };
    let mut config = Config::default();
    config.home = folder.path().join("home").to_str().unwrap().into();
    config.base_url = mock.url();
    config.model = "m".into();
    config.session = Some("app".into());
    config.tools = vec![pay];
    (folder, mock, config)
}

/// The next event of this type, as JSON.
fn next(conversation: &Conversation, wanted: &str) -> Value {
    let events = std::iter::from_fn(|| conversation.next_event(60_000));
    events.map(|event| json!(event)).find(|event| event["type"] == wanted).unwrap()
}

fn call_of(event: &Value) -> String {
    event["call"].as_str().unwrap().into()
}

#[test]
fn a_host_approves_and_runs_its_own_tool() {
    let (_folder, mock, config) =
        setup([Response::call("pay", json!({"sum": 3})), Response::text("Paid.")]);
    let conversation = Conversation::open(config.clone()).unwrap();
    conversation.send("Pay 3".into()).unwrap();

    let question = next(&conversation, "approval");
    assert_eq!(question["title"], r#"{"sum":3}"#);
    let call = call_of(&question);
    let kind = |result: Result<(), ToleError>| result.unwrap_err().kind;
    assert_eq!(kind(conversation.send("again".into())), ErrorKind::Busy);
    assert_eq!(kind(conversation.answer("other".into(), Answer::Yes, None)), ErrorKind::NotFound);
    assert_eq!(kind(conversation.tool_result(call.clone(), true, "".into())), ErrorKind::NotFound);
    assert_eq!(kind(Conversation::open(config.clone()).map(drop)), ErrorKind::InUse);
    conversation.answer(call.clone(), Answer::Yes, None).unwrap();
    assert_eq!(next(&conversation, "run_tool")["arguments"], r#"{"sum":3}"#);
    conversation.tool_result(call, true, "receipt 7".into()).unwrap();

    assert_eq!(next(&conversation, "turn_ended")["answer"], "Paid.");
    assert_eq!(mock.requests()[1]["messages"][2]["content"], "receipt 7");
    let log = read_log(config.home, "app".into(), 0, 100).unwrap();
    assert!(log.iter().any(|entry| entry.payload.contains(r#""decided_by":"user""#)));
}

#[test]
fn a_built_in_tool_works_in_the_workspace_that_was_named_last() {
    let write = Response::call("write_file", json!({"path": "a.txt", "content": "hi\n"}));
    let (folder, _mock, mut config) = setup([write, Response::text("Done.")]);
    let work = folder.path().join("work");
    fs::create_dir(&work).unwrap();
    config.builtin_tools = vec!["write_file".into()];
    assert_eq!(Conversation::open(config.clone()).map(drop).unwrap_err().kind, ErrorKind::Invalid);
    config.workspace = Some(folder.path().join("before").to_str().unwrap().into());
    drop(Conversation::open(config.clone()).unwrap());
    config.workspace = Some(work.to_str().unwrap().into());
    config.allow = vec!["write_file:*.txt".into()];
    let conversation = Conversation::open(config).unwrap();
    conversation.send("Write".into()).unwrap();

    assert_eq!(next(&conversation, "turn_ended")["outcome"], "done");
    assert_eq!(fs::read_to_string(work.join("a.txt")).unwrap(), "hi\n");
}

#[test]
fn cancel_ends_an_open_question_and_a_turn_that_has_hardly_begun() {
    let (_folder, _mock, config) = setup([Response::call("pay", json!({})), Response::stall()]);
    let conversation = Conversation::open(config.clone()).unwrap();
    conversation.send("Pay".into()).unwrap();
    let call = call_of(&next(&conversation, "approval"));
    conversation.cancel();
    assert_eq!(conversation.answer(call, Answer::Yes, None).unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(next(&conversation, "turn_ended")["outcome"], "cancelled");

    conversation.send("Wait".into()).unwrap();
    conversation.cancel();
    assert_eq!(next(&conversation, "turn_ended")["outcome"], "cancelled");
    conversation.close();
    assert_eq!(list_sessions(config.home).unwrap()[0].state, "interrupted");
}

#[test]
fn an_id_that_is_not_there_is_not_found() {
    let (_folder, _mock, mut config) = setup([]);
    config.session = Some(tole_core::SessionId::generate().to_string());
    assert_eq!(Conversation::open(config).map(drop).unwrap_err().kind, ErrorKind::NotFound);
}

#[test]
fn the_c_abi_answers_bad_input_with_an_error() {
    let call = |request: Option<&[u8]>| {
        let request = request.map(|bytes| CString::new(bytes).unwrap());
        // SAFETY: null and C strings are allowed, and the result is freed once.
        unsafe {
            let result =
                c::tole_call(ptr::null(), request.as_deref().map_or(ptr::null(), CStr::as_ptr));
            let value: Value = serde_json::from_slice(CStr::from_ptr(result).to_bytes()).unwrap();
            c::tole_free(result);
            value
        }
    };
    for request in
        [None, Some(&b"\xff"[..]), Some(b"{\"op\":\"fly\"}"), Some(b"{\"op\":\"cancel\"}")]
    {
        assert_eq!(call(request)["error"]["kind"], "invalid");
    }
    let (_folder, _mock, config) = setup([]);
    let list = json!({"op": "list_sessions", "home": config.home}).to_string();
    assert_eq!(call(Some(list.as_bytes())), json!({"ok": []}));
}

#[test]
fn a_host_can_have_the_whole_assistant() {
    let write = Response::call("write_file", json!({"path": "a.txt", "content": "plum\n"}));
    let (folder, mock, mut config) =
        setup([write.usage(0, 0), Response::text("Done.").usage(1000, 500)]);
    config.full = true;
    config.workspace = Some(folder.path().join("work").to_str().unwrap().into());
    config.settings = "yes = true\n[prices.m]\ninput = 2\noutput = 4".into();
    let conversation = Conversation::open(config.clone()).unwrap();
    conversation.send("Note the damsons".into()).unwrap();

    assert_eq!(next(&conversation, "decision")["decided_by"], "policy");
    assert!(next(&conversation, "tool_finished")["diff"].as_str().unwrap().contains("+plum"));
    let ended = next(&conversation, "turn_ended");
    assert_eq!(json!([ended["files"], ended["usage"]["cost"]]), json!([["a.txt"], 0.004]));
    assert!(mock.requests()[0]["tools"].to_string().contains("remember"));
    assert_eq!(
        search(config.home.clone(), "damsons".into(), 5).unwrap()[0].session,
        conversation.id()
    );
    let rows = sql(config.home.clone(), "SELECT tool FROM tool_calls".into());
    assert_eq!(rows.unwrap(), r#"[{"tool":"write_file"}]"#);
    assert_eq!(sql(config.home, "SELEC".into()).unwrap_err().kind, ErrorKind::Invalid);

    conversation.command("/undo".into()).unwrap();
    conversation
        .confirm(next(&conversation, "confirm")["id"].as_str().unwrap().into(), true)
        .unwrap();
    assert_eq!(next(&conversation, "responded")["error"], Value::Null);
    assert!(!folder.path().join("work/a.txt").exists());
}

#[test]
fn by_default_the_model_gets_only_what_the_host_gave() {
    let (_folder, mock, mut config) = setup([Response::text("Hello.")]);
    config.system = "Be brief.".into();
    let conversation = Conversation::open(config).unwrap();
    conversation.send("Hi @Cargo.toml".into()).unwrap();
    next(&conversation, "turn_ended");
    let request = &mock.requests()[0];
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi @Cargo.toml"}]);
    assert_eq!(request["messages"], messages);
    assert_eq!(request["tools"].as_array().unwrap().len(), 1);
}

#[test]
#[cfg(unix)]
fn the_c_program_of_the_guide_chats() {
    let Some(compiler) = tole_mock::program("cc") else { return };
    let (folder, mock, _) = setup([Response::text("Hello.")]);
    let guide = fs::read_to_string(Path::new(CRATE).join("../docs/library.md")).unwrap();
    let source = guide.split_once("```c\n").unwrap().1.split_once("```").unwrap().0;
    fs::write(
        folder.path().join("chat.c"),
        source.replace("http://localhost:11434/v1", &mock.url()),
    )
    .unwrap();
    let mut compile = Command::new(compiler);
    compile.current_dir(&folder).args(["-Wall", "-Werror", "chat.c", "-I"]);
    assert!(
        compile.arg(Path::new(CRATE).join("include")).arg(library()).status().unwrap().success()
    );

    let ran = Command::new(folder.path().join("a.out")).current_dir(&folder).output().unwrap();
    let printed = String::from_utf8(ran.stdout).unwrap();
    let last: Value = printed.lines().last().unwrap().parse().unwrap();
    assert_eq!(last["ok"]["answer"], "Hello.");
    assert!(folder.path().join("data/sessions").is_dir());
}

#[cfg(unix)]
fn library() -> std::path::PathBuf {
    let name = format!("{}tole_ffi{}", env::consts::DLL_PREFIX, env::consts::DLL_SUFFIX);
    env::current_exe().unwrap().with_file_name(name)
}

#[test]
fn the_header_is_what_the_code_generates() {
    let root = Path::new(CRATE);
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/c.rs"));
    let mut header = Vec::new();
    bindings.generate().unwrap().write(&mut header);
    if env::var_os("TOLE_BLESS").is_some() {
        fs::write(root.join("include/tole.h"), &header).unwrap();
    }
    assert_eq!(
        fs::read_to_string(root.join("include/tole.h")).unwrap(),
        String::from_utf8(header).unwrap()
    );
}

#[test]
#[cfg(unix)]
fn a_dart_program_chats_approves_a_write_is_killed_and_resumes() {
    if tole_mock::program("dart").is_none() {
        return;
    }
    let note = Response::call("add_note", json!({"line": "buy milk 🦀"}));
    let script = [Response::text("Hello."), note, Response::stall(), Response::text("Noted.")];
    let (_folder, mock, config) = setup(script);
    let dart = |message: &[&str]| {
        let mut command = Command::new("dart");
        command.arg(Path::new(CRATE).join("dart/main.dart")).arg(library());
        command.args([&config.home, &mock.url()]).args(message);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    };
    let said =
        |message: &[&str]| String::from_utf8(dart(message).wait_with_output().unwrap().stdout);

    assert_eq!(said(&["Hi"]).unwrap(), "done: Hello.\n");
    let mut victim = dart(&["Note that I need milk"]);
    victim.stdin.take().unwrap().write_all(b"y\n").unwrap();
    mock.wait_for_requests(3);
    victim.kill().unwrap();
    assert!(victim.wait_with_output().unwrap().stdout.starts_with(b"Allow add_note?"));
    assert_eq!(list_sessions(config.home.clone()).unwrap()[0].state, "interrupted");

    assert_eq!(said(&[]).unwrap(), "done: Noted.\n");
    let notebook = fs::read_to_string(Path::new(&config.home).join("notebook.txt"));
    assert_eq!(notebook.unwrap(), "buy milk 🦀\n");
}
