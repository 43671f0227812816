//! What the exports for people have in common: the facts at the top, and the rows.

use std::io;

use tole_core::{Digest, Facts, Finding, Head, Seq, SessionId, StorageError, Store, verify};

use crate::{
    Block, Error, Row, Step, Tone,
    row::{SYSTEM_PROMPT, tokens},
    timeline::try_scan,
};

pub(super) struct Report<'a> {
    store: &'a dyn Store,
    id: SessionId,
    /// Entries that a writer adds meanwhile are left out, so that the head hash covers the rows.
    last: Seq,
    pub(super) title: String,
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) sound: bool,
    pub(super) verdict: String,
}

impl<'a> Report<'a> {
    pub(super) fn new(store: &'a dyn Store, id: SessionId) -> Result<Self, Error> {
        let head: Option<Head> = match store.read(id) {
            Ok(record) => Some(record.head().clone()),
            Err(StorageError::Damaged { .. }) => None,
            Err(error) => return Err(error.into()),
        };
        let fault = verify(store, id, None)?.fault;
        let known = head.as_ref().and_then(|head| Facts::of(head).ok()).unwrap_or_default();
        let spent = Some(&known.totals).filter(|totals| totals.total_tokens() > 0);
        let facts = [
            ("Session", Some(id.to_string())),
            ("Name", known.name.clone()),
            ("Began", Some(known.created_at).filter(|at| !at.is_empty())),
            ("Workspace", known.workspace),
            ("Tokens", spent.map(tokens)),
            ("Cost", spent.and_then(|totals| totals.cost).map(|cost| format!("{cost:.4}"))),
            ("Head hash", head.as_ref().map(|head| head.hash.to_string())),
        ];
        Ok(Self {
            store,
            id,
            last: head.map_or(Seq::MAX, |head| head.seq),
            title: known.title.or(known.name).unwrap_or_else(|| format!("Session {}", id.short())),
            facts: facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect(),
            sound: fault.is_none(),
            verdict: match fault {
                None => "The hash chain and the approvals verified at export.".into(),
                Some(fault) => format!("Damaged at {}: {}", fault.place, fault.cause),
            },
        })
    }

    pub(super) fn each_row(
        &self,
        mut visit: impl FnMut(&Row) -> io::Result<()>,
    ) -> Result<(), Error> {
        let mut hash = Digest::default();
        Ok(try_scan(self.store, self.id, |finding| match finding {
            Finding::Entry(entry) if entry.seq <= self.last => {
                let mut row = Row::of(&Step::after(&mut hash, entry));
                // A page is for sharing, and the prompt holds the memory of all other sessions.
                row.blocks.retain(
                    |block| !matches!(block, Block::Aside { title, .. } if title == SYSTEM_PROMPT),
                );
                visit(&row)
            }
            Finding::Damage { place, cause } => {
                visit(&Row::new("damaged", Tone::Bad, format!("{place}: {cause}")))
            }
            _ => Ok(()),
        })??)
    }
}

/// `text` with each character that could move a cursor or reorder a line spelled out.
pub(super) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || c.is_control() && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}
