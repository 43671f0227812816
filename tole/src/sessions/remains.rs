//! Finding where a session's text lives on outside it.

use std::{collections::HashSet, ops::ControlFlow, path::PathBuf};

use serde_json::Value;
use tole_audit::{READ_TOOL, SEARCH_TOOL};
use tole_core::{
    Call, Entry, Finding, Payload, SessionId, SessionInfo, Store, payload::Notice, text::headline,
};

use super::home::Home;
use crate::schedule::standing::{SESSION_PREFIX, notice_prefix, run_of};

const MEMORY_TOOL: &str = "remember";
/// A shorter line of the person's could be in another session by chance.
const QUOTED_CHARS_MIN: usize = 24;
const QUOTED_CHARS_MAX: usize = 80;
const QUOTES_MAX: usize = 16;

/// A place that still holds some of an erased session's text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remainder {
    /// A fork or a salvage of it, or the session that it came from.
    Copy(SessionInfo),
    /// A flow run that it started, or the session that started it.
    FlowRun(SessionInfo),
    /// The schedule whose inbox has its result or its notice, or a run of that schedule.
    Schedule(SessionInfo),
    /// A session that quotes it: in the results of a search, as a remembered fact, or as the
    /// source of a flow.
    Quote(SessionInfo),
    /// The file of facts, which has one that this session remembered.
    Memory(PathBuf),
    /// A backup of the database, which may hold it.
    Backup(PathBuf),
    /// Unused parts of the database's file, which the disk has no room to rewrite. The first use of
    /// the home that finds room does so.
    FreePages,
}

/// What a session leaves in other places, by which they can be found.
#[derive(Default)]
struct Traces {
    /// Every name that it has had, and its short id.
    labels: Vec<String>,
    /// The sessions that its calls started.
    runs: HashSet<SessionId>,
    /// The runs that it started as a schedule.
    scheduled: HashSet<SessionId>,
    /// The starts of its first messages and of its facts.
    quotes: Vec<String>,
    facts: Vec<String>,
}

/// Reads every entry of every session, since nothing else records who quoted whom.
pub(super) fn find(
    home: &Home,
    stores: &[&dyn Store],
    holder: &dyn Store,
    id: SessionId,
) -> Vec<Remainder> {
    let mut traces = Traces { labels: vec![id.short()], ..Traces::default() };
    any_entry(holder, id, |entry| {
        traces.add(entry);
        false
    });
    let copies = tole_audit::relatives(stores, holder, id);
    let mut remains: Vec<_> = copies.iter().cloned().map(Remainder::Copy).collect();
    for other in tole_audit::list(stores).sessions {
        let is_known = other.id == id || copies.iter().any(|copy| copy.id == other.id);
        if let Some(store) = home.store(&other.store).filter(|_| !is_known) {
            remains.extend(traces.found_in(store, other, id));
        }
    }

    let memory = tole_tools::Memory::new(&home.folder);
    let facts = memory.text().unwrap_or_default();
    if traces.facts.iter().any(|fact| facts.contains(fact)) {
        remains.push(Remainder::Memory(memory.path()));
    }
    #[cfg(feature = "sqlite")]
    remains.extend(home.database.iter().flat_map(|store| store.backups()).map(Remainder::Backup));
    remains
}

impl Traces {
    fn add(&mut self, entry: &Entry) {
        self.scheduled.extend(run_of(entry));
        match entry.read() {
            Ok(Payload::Notice(
                Notice::Begun { name: Some(name), .. } | Notice::Renamed { name },
            )) => {
                self.labels.push(name);
            }
            Ok(Payload::User(user)) if self.quotes.len() < QUOTES_MAX => {
                let line = user.text.lines().find(|line| line.len() >= QUOTED_CHARS_MIN);
                self.quotes.extend(line.map(quote));
            }
            Ok(Payload::Assistant(reply)) => self.add_facts(&reply.calls),
            Ok(Payload::HostCall(host)) => self.add_facts(&host.calls),
            Ok(payload) => self.runs.extend(started_run(&payload)),
            Err(_) => {}
        }
    }

    fn add_facts(&mut self, calls: &[Call]) {
        let calls = calls.iter().filter(|call| call.tool == MEMORY_TOOL);
        let arguments = calls.filter_map(|call| call.arguments.parse::<Value>().ok());
        let fact = |given: Value| Some(headline(given["text"].as_str()?, usize::MAX));
        for fact in arguments.filter_map(fact).filter(|fact| !fact.is_empty()) {
            // Each session since has had the fact in its prompt.
            self.quotes.push(quote(&fact));
            self.facts.push(fact);
        }
    }

    fn found_in(&self, store: &dyn Store, other: SessionInfo, id: SessionId) -> Option<Remainder> {
        let full_id = id.to_string();
        let mut is_run = self.runs.contains(&other.id);
        let schedule = other.name.as_ref().and_then(|name| name.strip_prefix(SESSION_PREFIX));
        let mut is_scheduled = self.scheduled.contains(&other.id)
            || schedule.is_some_and(|name| name.starts_with(&notice_prefix(id)));
        let is_quoted = !is_run
            && !is_scheduled
            && any_entry(store, other.id, |entry| {
                let json = entry.payload.as_str();
                if entry.kind == "tool_result"
                    && [SEARCH_TOOL, READ_TOOL, &full_id].iter().any(|part| json.contains(part))
                    && let Ok(payload) = entry.read()
                {
                    is_run = started_run(&payload) == Some(id);
                    if is_run || self.is_in_search(&payload) {
                        return true;
                    }
                }
                is_scheduled = run_of(entry) == Some(id);
                is_scheduled || self.quotes.iter().any(|quote| json.contains(quote))
            });
        match (is_run, is_quoted) {
            _ if is_scheduled => Some(Remainder::Schedule(other)),
            (true, _) => Some(Remainder::FlowRun(other)),
            (false, true) => Some(Remainder::Quote(other)),
            (false, false) => None,
        }
    }

    fn is_in_search(&self, payload: &Payload) -> bool {
        let Payload::ToolResult(result) = payload else { return false };
        let is_cited = |label| result.output.contains(&format!(", session {label}, seq "));
        [SEARCH_TOOL, READ_TOOL].contains(&&*result.tool) && self.labels.iter().any(is_cited)
    }
}

/// The start of `text`, as JSON spells it.
fn quote(text: &str) -> String {
    let json = Value::from(text.chars().take(QUOTED_CHARS_MAX).collect::<String>()).to_string();
    json[1..json.len() - 1].to_owned()
}

fn started_run(payload: &Payload) -> Option<SessionId> {
    let Payload::ToolResult(result) = payload else { return None };
    result.details.as_ref()?["run"].as_str()?.parse().ok()
}

/// Whether `test` holds for an entry. What is damaged is passed over.
fn any_entry(store: &dyn Store, id: SessionId, mut test: impl FnMut(&Entry) -> bool) -> bool {
    let mut found = false;
    let _ = store.scan(id, &mut |finding| {
        found = matches!(&finding, Finding::Entry(entry) if test(entry));
        if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}
