//! Everything that there is between two rounds, when no tole runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::Result,
    marker::{Marker, markers_in},
    scratch::{Scratch, parse},
};

/// A line of `tole log --json`.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Entry {
    pub(crate) seq: u64,
    pub(crate) kind: String,
    pub(crate) payload: Value,
    pub(crate) hash: String,
}

/// A tool call, put together from the entries about it.
#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub(crate) tool: &'a str,
    pub(crate) arguments: &'a str,
    /// The seq of its start, if it started as a Write or Destructive call.
    pub(crate) write_started: Option<u64>,
    /// The seq and status of its result.
    pub(crate) result: Option<(u64, &'a str)>,
}

/// A row of `tole sessions --json`, with the session's log.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) store: String,
    pub(crate) state: String,
    pub(crate) hash: String,
    #[serde(skip)]
    pub(crate) entries: Vec<Entry>,
}

impl Session {
    pub(crate) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }

    /// The marker of each message that a person sent, in order.
    pub(crate) fn messages(&self) -> Vec<Marker> {
        let text = |entry: &Entry| markers_in(entry.payload["text"].as_str().unwrap_or_default());
        self.of_kind("user").flat_map(text).collect()
    }

    /// Every marker in any entry.
    pub(crate) fn markers(&self) -> BTreeSet<Marker> {
        self.entries.iter().flat_map(|entry| markers_in(entry.payload.to_string())).collect()
    }

    /// The order number of the flow that it runs, or was copied from.
    pub(crate) fn order(&self) -> Option<&str> {
        self.of_kind("flow_begun").next()?.payload["input"]["number"].as_str()
    }

    pub(crate) fn last_seq(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.seq)
    }

    /// Whether its log is `earlier`, with or without more entries at the end.
    pub(crate) fn extends(&self, earlier: &[Entry]) -> bool {
        self.entries.len() >= earlier.len()
            && self.entries.iter().zip(earlier).all(|(now, then)| now.hash == then.hash)
    }

    /// Every call that was asked for, on any branch.
    pub(crate) fn calls(&self) -> Vec<Call<'_>> {
        let asked = self.entries.iter().filter_map(|entry| entry.payload["calls"].as_array());
        let mut calls = Vec::new();
        for call in asked.flatten() {
            let about = |kind| self.of_kind(kind).find(|entry| entry.payload["call"] == call["id"]);
            let start = about("tool_started").filter(|start| start.payload["risk"] != "read_only");
            calls.push(Call {
                tool: text(&call["tool"]),
                arguments: text(&call["arguments"]),
                write_started: start.map(|start| start.seq),
                result: about("tool_result").map(|end| (end.seq, text(&end.payload["status"]))),
            });
        }
        calls
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A row of `tole verify --json`.
#[derive(Deserialize)]
pub(crate) struct Verified {
    pub(crate) session: String,
    pub(crate) hash: String,
}

#[derive(Default)]
pub(crate) struct Snapshot {
    /// The rows of `tole sessions`, without logs. An unfinished move can give a session two.
    pub(crate) listing: Vec<Session>,
    /// By id, which is also the order of their making.
    pub(crate) sessions: BTreeMap<String, Session>,
    pub(crate) ledger: Vec<String>,
    pub(crate) files: BTreeSet<String>,
}

impl Snapshot {
    /// Lists, verifies and reads every session. A log whose verified head is as in `previous` is
    /// not read again.
    pub(crate) fn take(scratch: &Scratch<'_>, previous: &Self) -> Result<Self> {
        let listing: Vec<Session> = scratch.read_json(&["sessions", "--json"])?;
        let verified: Vec<Verified> = scratch.read_json(&["verify", "--json"])?;
        let mut sessions = BTreeMap::new();
        for row in &listing {
            let heads = verified.iter().filter(|head| head.session == row.id);
            let heads: Vec<_> = heads.map(|head| &head.hash).collect();
            let entries = match previous.sessions.get(&row.id) {
                Some(known) if heads == [&known.hash] => known.entries.clone(),
                _ => {
                    let log = scratch.read(&scratch.home(), &["log", &row.id, "--json"])?;
                    log.stdout.lines().map(parse).collect::<Result<_>>()?
                }
            };
            // Of two copies, keep the row of the one that `log` shows.
            let hash = entries.last().map(|entry: &Entry| entry.hash.clone()).unwrap_or_default();
            if hash == row.hash || !sessions.contains_key(&row.id) {
                sessions.insert(row.id.clone(), Session { entries, hash, ..row.clone() });
            }
        }
        Ok(Self { listing, sessions, ledger: scratch.ledger()?, files: scratch.workspace_files()? })
    }

    /// The session with this id or name.
    pub(crate) fn find(&self, target: &str) -> Option<&Session> {
        let named = || self.sessions.values().find(|s| s.name.as_deref() == Some(target));
        self.sessions.get(target).or_else(named)
    }

    /// How many stores hold this session.
    pub(crate) fn copies(&self, id: &str) -> usize {
        self.listing.iter().filter(|row| row.id == id).count()
    }

    pub(crate) fn markers(&self) -> BTreeSet<Marker> {
        self.sessions.values().flat_map(Session::markers).collect()
    }
}
