//! Reading a conversation backwards, as far as its last summary.

use std::mem;

use crate::{
    Branch, Entry, EntryId, Payload, Record, StorageError,
    payload::{Notice, Summary},
};

/// An entry that the model may be shown, with the results of its calls.
pub(super) struct Exchange {
    pub(super) entry: Entry,
    /// In the order of the calls.
    pub(super) results: Vec<Entry>,
}

/// The exchanges that no summary has replaced, newest first. A refused message is not among them.
pub(super) struct History<'a> {
    /// `None` once the walk has reached what the summary replaced.
    branch: Option<Branch<'a>>,
    /// The last summary and its entry, once the walk has passed it.
    pub(super) summary: Option<(EntryId, Summary)>,
    /// A refused message was left out.
    pub(super) skipped_refused: bool,
    results: Vec<Entry>,
    refused: Vec<EntryId>,
    /// The next end of a turn was taken back by resuming it.
    resumed: bool,
}

impl<'a> History<'a> {
    pub(super) fn new(record: &'a dyn Record) -> Self {
        Self {
            branch: Some(Branch::new(record)),
            summary: None,
            skipped_refused: false,
            results: Vec::new(),
            refused: Vec::new(),
            resumed: false,
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Exchange>, StorageError> {
        while let Some(entry) = self.branch.as_mut().and_then(Iterator::next).transpose()? {
            let keep_from = self.summary.as_ref().and_then(|(_, summary)| summary.keep_from);
            if keep_from == Some(entry.id) {
                self.branch = None;
            }
            match &*entry.kind {
                "tool_result" => self.results.push(entry),
                "assistant" | "host_call" => {
                    let results = mem::take(&mut self.results).into_iter().rev().collect();
                    return Ok(Some(Exchange { entry, results }));
                }
                "user" => {
                    // Resuming this turn took back no end of an earlier one.
                    self.resumed = false;
                    if !self.refused.contains(&entry.id) {
                        return Ok(Some(Exchange { entry, results: Vec::new() }));
                    }
                    self.skipped_refused = true;
                }
                "event" | "summary" | "turn_end" => match entry.read()? {
                    Payload::Summary(summary) if self.summary.is_none() => {
                        self.branch.take_if(|_| summary.keep_from.is_none());
                        self.summary = Some((entry.id, summary));
                    }
                    Payload::TurnEnd(end) => {
                        let resumed = mem::take(&mut self.resumed);
                        self.refused.extend(end.refused.filter(|_| !resumed));
                    }
                    Payload::Notice(notice) => {
                        self.resumed |= notice == Notice::Resumed;
                        return Ok(Some(Exchange { entry, results: Vec::new() }));
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(None)
    }
}
