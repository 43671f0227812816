//! Changing the memory in the middle of a chat.

use std::collections::HashSet;

use tole_core::{Durability, Status, payload::Notice, text::clip};

use super::handle::Chat;
use crate::{assistant::Assistant, error::Error};

const NOTE_BYTES_MAX: usize = 4096;

impl Chat {
    /// As [`Assistant::edit_memory`], and the model is told.
    pub fn edit_memory(&mut self, before: &str, after: &str) -> Result<String, Error> {
        self.change_memory(|assistant| assistant.edit_memory(before, after))
    }

    /// The system prompt stays as it is, so that the server's cache hits. A note brings the news.
    pub(crate) fn change_memory<T>(
        &mut self,
        change: impl FnOnce(&Assistant) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let memory = self.assistant().memory();
        let before = memory.text()?;
        let done = change(self.assistant())?;
        let after = memory.text()?;
        let news = only_in(&before, &after, "No longer true:") + &only_in(&after, &before, "New:");
        // A draft has sent no prompt yet, and a note would give up a question that waits.
        if !news.is_empty() && self.is_stored() && self.session.status() != Status::Waiting {
            let news = self.session.secrets().redact(&news);
            let text = format!("[The user changed your memory.{}]", clip(&news, NOTE_BYTES_MAX));
            self.session.write(Notice::Note { text }, Durability::Flushed)?;
        }
        Ok(done)
    }
}

fn only_in(text: &str, other: &str, label: &str) -> String {
    let shared: HashSet<_> = other.lines().chain([""]).collect();
    let own = text.lines().filter(|line| !shared.contains(line));
    own.map(|line| format!("\n{label} {}", line.trim_start_matches("- "))).collect()
}
