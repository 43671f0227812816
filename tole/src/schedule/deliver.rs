//! Sending a notice of each item of the inbox, until it has gone out.

use std::time::Duration;

use serde_json::json;
use tole_core::{checked_entry, text::headline};
use tole_tools::{Channel, Notification};

use super::{
    book::Book,
    handle::Schedules,
    inbox::{InboxItem, items},
    standing::{DELIVERED, Line, OccurrenceStatus},
};
use crate::error::Error;

/// After this long a notice is given up. Its item stays in the inbox.
const RETRIED_FOR: Duration = Duration::from_secs(3 * 24 * 60 * 60);
const BODY_CHARS_MAX: usize = 300;

impl Schedules<'_> {
    fn channels(self) -> Vec<Channel> {
        let settings = self.assistant.settings();
        let notify = settings.values().notify.clone();
        // A program that embeds tole has no desktop unless it asks for one.
        let notify = notify.or_else(|| settings.environment().is_process().then(Default::default));
        notify.map(|notify| notify.channels()).unwrap_or_default()
    }

    pub(super) fn close(self, book: Book) -> Result<(), Error> {
        book.close(!self.channels().is_empty())
    }

    /// The book stays open meanwhile, so that no two ticks send the same notice.
    pub(super) fn deliver(self, book: &mut Book) -> Result<(), Error> {
        let channels = self.channels();
        while !channels.is_empty()
            && let Some(item) = next_owed(book)?
        {
            let written = checked_entry(book.session.record(), item.seq)?.at.parse().ok();
            let age = written.map(|written| self.now().duration_since(written));
            let is_stale = age.is_some_and(|age| age.as_secs() > RETRIED_FOR.as_secs() as i64);
            if !is_stale && !self.send(book, &item, &channels)? {
                return Ok(());
            }
            book.state().notified_through = item.seq;
            book.state().notified.clear();
            match is_stale {
                true => book.write_change("A notice was given up")?,
                false => book.write(DELIVERED, Line { item: Some(item.seq), ..Line::default() })?,
            }
        }
        Ok(())
    }

    /// Returns whether every channel now has it. One that has is not sent it again.
    fn send(self, book: &mut Book, item: &InboxItem, channels: &[Channel]) -> Result<bool, Error> {
        let notification = notification(item);
        let mut owed = channels.to_vec();
        owed.retain(|channel| !book.standing.state.notified.contains(&channel.to_string()));
        let mut left = owed.len();
        for channel in owed {
            if let Err(error) = channel.send(&notification, &self.assistant.boundary()) {
                let name = &item.schedule;
                let error = error.to_string();
                let cause = self.assistant.settings().secrets().redact(&error);
                self.assistant.host.warn(format!("{name}: a notice will be tried again: {cause}"));
                continue;
            }
            left -= 1;
            if left > 0 {
                book.state().notified.push(channel.to_string());
                book.write_change(&format!("A notice went to {channel}"))?;
            }
        }
        Ok(left == 0)
    }
}

fn next_owed(book: &Book) -> Result<Option<InboxItem>, Error> {
    let state = &book.standing.state;
    let first = state.notified_through.max(state.read_through) + 1;
    if first > state.last_item {
        return Ok(None);
    }
    items(book.session.id(), book.session.record(), state, first).next().transpose()
}

fn notification(item: &InboxItem) -> Notification {
    let title = match item.status {
        OccurrenceStatus::Done => format!("tole: {}", item.schedule),
        status => format!("tole: {} ({status})", item.schedule),
    };
    let words: Vec<_> = item.text.split_whitespace().collect();
    Notification::new(title, headline(&words.join(" "), BODY_CHARS_MAX), json!(item))
}
