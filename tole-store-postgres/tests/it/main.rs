//! The PostgreSQL store, against real servers that the tests start.
#![allow(clippy::unwrap_used, missing_docs)]

mod access;
mod audit;
mod faults;
mod migration;
mod server;

use std::time::Duration;

use serde_json::Value;
use server::Server;
use tole_core::{
    Answer, FnTool, Question, Reply, Risk, ScriptedProvider, Session, SessionBuilder, SessionId,
    Store,
};
use tole_store_postgres::PostgresStore;

const MINUTE: Duration = Duration::from_secs(60);

/// A session with a tool of each tier, and a person who refuses whatever mentions `keep`.
fn assistant(replies: impl IntoIterator<Item = Reply>) -> SessionBuilder {
    let echo = |name, risk| {
        FnTool::new(name, "", risk, |said: Value, _| {
            Ok(said["say"].as_str().unwrap_or("").to_owned())
        })
    };
    let person = |question: &Question| match question.arguments.contains("keep") {
        true => Answer::No { reason: Some("not that".into()) },
        false => Answer::Yes,
    };
    Session::builder()
        .tool(echo("look", Risk::ReadOnly))
        .tool(echo("change", Risk::Write))
        .tool(echo("wipe", Risk::Destructive))
        .approver(person)
        .provider(ScriptedProvider::new(replies))
}

fn one_turn(store: &dyn Store, text: &str) -> SessionId {
    let mut session = assistant([Reply::text("ok")]).draft(store).unwrap();
    session.send(text).unwrap();
    session.id()
}

fn open(url: &str) -> PostgresStore {
    PostgresStore::new(url).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_store_conforms() {
    let Some(server) = Server::start() else { return };
    tole_core::conformance::run(|place| {
        server.psql(&format!("CREATE SCHEMA IF NOT EXISTS {place}"));
        open(&format!("{}?options=-csearch_path%3D{place}", server.url()))
    });
}
