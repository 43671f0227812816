use std::{fs, sync::Arc};

use serde_json::json;
use tole::{
    Assistant, Chat, Command, Error, Response, Sessions, Settings,
    settings::{Environment, Layer, SettingsError},
};
use tole_core::{MemoryStore, Reply, ScriptedProvider, Store};

use crate::{assistant, write};

fn run(chat: &mut Chat, line: &str) -> Response {
    Command::parse(line).unwrap().run(chat).unwrap()
}

#[test]
fn a_program_gets_tools_undo_search_and_sql() {
    let replies = [write("a.txt"), Reply::text("Written.")];
    let (folder, assistant) = assistant("store = 'sqlite'\nallow = ['write_file:**']", replies);
    let mut chat = Chat::open(&assistant, "notes").unwrap();
    assert_eq!(chat.send("Note the damsons").unwrap().answer, "Written.");
    assert_eq!(chat.summary().files, ["a.txt"]);

    let Response::Hits(hits) = run(&mut chat, "/search damsons") else { panic!() };
    assert_eq!(hits[0].name.as_deref(), Some("notes"));
    let rows = assistant.sessions().query("SELECT path, change FROM file_changes").unwrap();
    assert_eq!(json!(rows), json!([{"path": "a.txt", "change": "created"}]));
    assert_eq!(json!(run(&mut chat, "/undo"))["value"]["removed"], json!(["a.txt"]));
    assert!(!folder.path().join("work/a.txt").exists());
}

#[test]
fn sessions_can_be_in_a_store_of_the_programs_own() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(MemoryStore::new());
    let sessions = Sessions::builder(folder.path()).with_store(store.clone()).build().unwrap();
    let settings = Settings::new(folder.path(), Layer::default()).unwrap();
    let assistant = Assistant::with_sessions(settings, sessions).bare();
    let assistant = assistant.provider(ScriptedProvider::new([Reply::text("Hello.")]));
    let mut chat = Chat::open(&assistant, "notes").unwrap();
    chat.send("Hi").unwrap();
    assert_eq!(store.named("notes").unwrap(), Some(chat.session().id()));
    assert_eq!(chat.session().tools().count(), 0);
}

#[test]
fn settings_read_only_what_they_are_given() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("config.toml"), "model = 'from-file'\nmax_steps = 7").unwrap();
    assert_eq!(Settings::new(folder.path(), Layer::default()).unwrap().values().model, None);
    let nowhere = Settings::load(Environment::default(), Layer::default());
    assert!(matches!(nowhere, Err(SettingsError::NoHome)));

    let environment =
        Environment::default().with("TOLE_HOME", folder.path()).with("TOLE_MODEL", "m");
    let settings = Settings::load(environment, Layer::default()).unwrap();
    assert_eq!(settings.values().model.as_deref(), Some("m"));
    assert_eq!(settings.limits().steps_max, 7);
}

#[test]
fn a_mistake_in_the_settings_never_shows_a_key() {
    for line in [
        "headers = '{}'",
        "max_steps = '{}'",
        "store = '{}'",
        "ask_from = '{}'",
        "api_key = {}",
        "allow = '{}'",
    ] {
        let error = Layer::from_toml(&line.replace("{}", "sk-made-up-4f9a1c77e2")).err().unwrap();
        assert!(!error.to_string().contains("4f9a"), "{error}");
    }
}

#[test]
fn a_session_that_cannot_be_entered_leaves_the_chat_where_it_was() {
    let (_folder, assistant) = assistant("", [Reply::text("Still here.")]);
    let _held = Chat::open(&assistant, "held").unwrap();
    let mut chat = Chat::open(&assistant, "mine").unwrap();
    for line in ["/sessions held", "/new held", "/fork held"] {
        let refused = Command::parse(line).unwrap().run(&mut chat);
        assert!(matches!(refused, Err(Error::Session(_) | Error::Audit(_))), "{line}");
    }
    assert_eq!(chat.send("Hi").unwrap().answer, "Still here.");
    assert_eq!(chat.session().handle(), "mine");
}
