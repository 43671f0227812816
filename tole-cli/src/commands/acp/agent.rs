//! Reading the client's messages, and handing each to its session's thread.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, mpsc},
    thread::{self, Scope},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tole::{Assistant, Cancel, Pick};

use super::{
    request::{Initialize, List, Open},
    view::View,
    wire::{Answered, Fault, Incoming, Wire, parse},
    worker::{Job, Opening, Worker},
};
use crate::{
    error::CliError,
    flags::{Global, TurnFlags},
    output,
    signals::Signals,
};

const SESSIONS_PER_PAGE: usize = 100;

pub(super) struct Agent {
    global: Global,
    flags: TurnFlags,
    signals: Signals,
    wire: Wire,
    /// The client's name, once it has given it.
    client: Mutex<Option<String>>,
    sessions: Mutex<HashMap<String, Handle>>,
}

/// Dropping it stops the session's work, and ends its thread.
struct Handle {
    jobs: mpsc::Sender<Job>,
    /// It stops the jobs that were sent since the last cancellation.
    cancel: Cancel,
    /// It is held for as long as the thread has the session.
    turn: Arc<Mutex<()>>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

impl Agent {
    pub(super) fn new(global: Global, flags: TurnFlags, signals: Signals) -> Self {
        let sessions = Mutex::default();
        Self { global, flags, signals, wire: Wire::default(), client: Mutex::default(), sessions }
    }

    /// Returns once the input has ended, and every session has wound down.
    pub(super) fn serve(&self) -> io::Result<()> {
        let mut input = io::stdin().lock();
        thread::scope(|scope| {
            let served = loop {
                match self.wire.receive(&mut input) {
                    Ok(Some(Incoming::Request { id, method, params })) => {
                        if let Some(answer) = self.answer(scope, &id, &method, params).transpose() {
                            self.wire.respond(&id, answer);
                        }
                    }
                    Ok(Some(Incoming::Notification { method, params })) => {
                        if method == "session/cancel" {
                            self.cancel(&params);
                        }
                    }
                    Ok(Some(Incoming::Handled)) => {}
                    ended => break ended.map(drop),
                }
            };
            self.signals.cancel().cancel_for_good();
            self.sessions.lock().clear();
            served
        })
    }

    /// `None` if a session's thread will answer.
    fn answer<'a>(
        &'a self,
        scope: &'a Scope<'a, '_>,
        id: &Value,
        method: &str,
        params: Value,
    ) -> Answered<Option<Value>> {
        let session = params["sessionId"].as_str().map(str::to_owned);
        let session = || session.ok_or_else(|| Fault::invalid_params("it needs a `sessionId`"));
        match method {
            "initialize" => self.initialize(parse(params)?).map(Some),
            "authenticate" => Ok(Some(json!({}))),
            "session/list" => self.list(parse(params)?).map(Some),
            "session/new" => {
                let open = Open { session_id: None, ..parse(params)? };
                self.open(scope, id, open, false).map(|()| None)
            }
            "session/load" | "session/resume" => {
                session()?;
                self.open(scope, id, parse(params)?, method == "session/load").map(|()| None)
            }
            "session/close" => {
                let handle = self.sessions.lock().remove(&session()?);
                let turn = handle.map(|handle| handle.turn.clone());
                drop(turn.as_ref().map(|turn| turn.lock()));
                Ok(Some(json!({})))
            }
            "session/prompt"
            | "session/set_mode"
            | "session/set_model"
            | "session/set_config_option" => {
                let session = session()?;
                let sessions = self.sessions.lock();
                let missing = || Fault::not_found(format!("the session `{session}` is not open"));
                let handle = sessions.get(&session).ok_or_else(missing)?;
                let cancel = handle.cancel.token();
                let job = Job { id: id.clone(), method: method.to_owned(), params, cancel };
                handle.jobs.send(job).map(|()| None).map_err(|_| missing())
            }
            _ => Err(Fault::no_method(method)),
        }
    }

    fn initialize(&self, request: Initialize) -> Answered {
        let name = request.client_info.map_or("unknown".to_owned(), |info| info.name);
        *self.client.lock() = Some(tole_core::text::headline(&name, 100));
        Ok(json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "tole", "version": env!("CARGO_PKG_VERSION")},
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "mcpCapabilities": {"http": true},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
            },
            "authMethods": [],
        }))
    }

    fn list(&self, request: List) -> Answered {
        let assistant = self.global.assistant()?;
        let listed = match request.cwd {
            Some(folder) => {
                assistant.sessions().in_folder(&dunce::canonicalize(&folder).unwrap_or(folder))
            }
            None => assistant.sessions().list(),
        };
        listed.missing.iter().for_each(output::warn);
        let first = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let first = first.map_err(|_| Fault::invalid_params("that is not a cursor"))?;
        let mut rest = listed.found.into_iter().filter(|info| info.workspace.is_some()).skip(first);
        let page = rest.by_ref().take(SESSIONS_PER_PAGE).map(|info| {
            let title = info.name.or(info.title);
            json!({"sessionId": info.id, "cwd": info.workspace, "title": title, "updatedAt": info.updated_at})
        });
        let mut answer = json!({"sessions": page.collect::<Vec<_>>()});
        if rest.next().is_some() {
            answer["nextCursor"] = (first + SESSIONS_PER_PAGE).to_string().into();
        }
        Ok(answer)
    }

    /// The settings are read for each session, so that the editor needs no restart after `tole init`.
    fn assistant(&self, open: &Open) -> Answered<Assistant> {
        let mut layer = self.flags.layer(&self.global);
        layer.mcp = open.servers()?;
        let assistant = crate::wiring::assistant(layer)?.workspace(&open.cwd);
        Ok(self.flags.skill.iter().fold(assistant, Assistant::skill))
    }

    fn open<'a>(
        &'a self,
        scope: &'a Scope<'a, '_>,
        id: &Value,
        open: Open,
        replays: bool,
    ) -> Answered<()> {
        let client = self.client.lock().clone();
        let client =
            client.ok_or_else(|| Fault::invalid_request("`initialize` must come first"))?;
        let assistant = self.assistant(&open)?;
        let id = id.clone();
        let (jobs, received) = mpsc::channel();
        let turn = Arc::new(Mutex::new(()));
        let handle = Handle { jobs, cancel: self.signals.cancel().token(), turn: turn.clone() };
        // A session that is opened again starts afresh, once its old thread has let go of it.
        let earlier = open.session_id.as_ref().and_then(|name| self.sessions.lock().remove(name));
        let earlier = earlier.map(|handle| handle.turn.clone());
        let work = move || {
            drop(earlier.as_ref().map(|turn| turn.lock()));
            let _turn = turn.lock();
            let pick = open.session_id.clone().map_or(Pick::New(None), Pick::Existing);
            let view = View::new(self.wire.clone());
            let opening = Opening { assistant, client, pick, name: open.session_id, replays };
            match Worker::open(opening, view, self.signals.clone()) {
                Ok((worker, answer)) => {
                    self.register(&worker.name(), handle);
                    self.wire.respond(&id, Ok(answer));
                    worker.serve(&received);
                }
                Err(fault) => self.wire.respond(&id, Err(fault)),
            }
        };
        thread::Builder::new().spawn_scoped(scope, work).map_err(CliError::from)?;
        Ok(())
    }

    fn register(&self, name: &str, handle: Handle) {
        let mut sessions = self.sessions.lock();
        // After the input has ended, nothing would take it out again.
        if !handle.cancel.is_cancelled() {
            sessions.insert(name.to_owned(), handle);
        }
    }

    fn cancel(&self, params: &Value) {
        let mut sessions = self.sessions.lock();
        if let Some(handle) = params["sessionId"].as_str().and_then(|name| sessions.get_mut(name)) {
            std::mem::replace(&mut handle.cancel, self.signals.cancel().token()).cancel();
        }
    }
}
