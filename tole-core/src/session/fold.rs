//! Keeping a conversation within the model's window, by folding its older part into a summary.

use super::{Session, turn::Asked};
use crate::{
    Error, Event, Message, Provider, ProviderError, Reply, Request,
    payload::{Notice, Summary},
    text::clip,
    window::{Role, Window, bytes_in},
};

const ASSUMED_WINDOW_TOKENS: u64 = 128_000;
/// No model's window is smaller, so a shorter conversation need not ask the server.
const ASK_WINDOW_FROM_TOKENS: u64 = 2_000;
const SUMMARY_TRIES: u32 = 2;
/// A server that refuses a transcript this short has another reason.
const TRANSCRIPT_BYTES_MIN: usize = 2_000;

const SUMMARY_SYSTEM: &str = "You write the working summary of a conversation between a user and \
    an assistant, which replaces that conversation from now on. Keep the user's goals, \
    instructions and preferences, facts and decisions, names of files, and what is done and what \
    is left. Be brief. Reply with the summary alone.";

impl Session {
    /// The model's window, where the settings or the server have given it.
    fn known_window(&self) -> Option<u64> {
        let learned = self.model().and_then(|model| *self.facts().windows.get(model)?);
        self.limits.window_tokens.or(learned)
    }

    pub(super) fn capacity_tokens(&self) -> u64 {
        self.known_window().unwrap_or(ASSUMED_WINDOW_TOKENS)
    }

    /// The size of the next request, and of the part of it that no summary can shrink.
    fn measure(&mut self) -> Result<(u64, u64), Error> {
        let context = self.prefix()?.tokens;
        let window = self.journal.window(self.capacity_tokens())?;
        let request = window.request().map_or(0, |at| window.slots[at].tokens);
        let tokens = if window.partial { u64::MAX } else { window.tokens(context) };
        Ok((tokens, context + request))
    }

    fn learn_window(&mut self, provider: &dyn Provider, tokens: Option<u64>) -> Result<(), Error> {
        let notice = Notice::WindowLearned { model: provider.model().to_owned(), tokens };
        self.journal.commit(vec![notice.into()])
    }

    /// Folds if the next request would leave the model less than a quarter of its window.
    pub(super) fn fit_window(&mut self, provider: &dyn Provider) -> Result<(), Error> {
        let never_asked = self.limits.window_tokens.is_none()
            && !self.facts().windows.contains_key(provider.model());
        if never_asked && self.measure()?.0 > ASK_WINDOW_FROM_TOKENS {
            let tokens = provider.context_window(&self.cancel).filter(|tokens| *tokens > 0);
            if self.cancel.is_cancelled() {
                return Err(ProviderError::Cancelled.into());
            }
            self.learn_window(provider, tokens)?;
        }
        let (tokens, floor) = self.measure()?;
        let capacity = self.capacity_tokens();
        self.check_floor(floor)?;
        // Folding is no use while nearly all of the request is what must stay.
        if tokens <= capacity - capacity / 4 || tokens.saturating_sub(floor) < capacity / 8 {
            return Ok(());
        }
        match self.fold(capacity.saturating_sub(floor) / 4) {
            Err(Error::BadSummary) if tokens < capacity => {
                let text = format!("{}; it goes on unfolded", Error::BadSummary);
                self.emit(Event::Warning { text });
                Ok(())
            }
            folded => folded.map(drop),
        }
    }

    /// The server has refused a request as too large: takes its word for the window, and folds.
    pub(super) fn shrink_window(
        &mut self,
        provider: &dyn Provider,
        named: Option<u64>,
    ) -> Result<(), Error> {
        let (tokens, floor) = self.measure()?;
        let named = named.filter(|tokens| *tokens > 0);
        // Without a figure, all that is known is that this request was too large. If one message
        // is most of it, that says little about the window, so it is not remembered.
        let guess = (floor < tokens / 2).then(|| tokens.min(self.capacity_tokens()) / 10 * 9);
        if let Some(window) = named.or(guess) {
            self.learn_window(provider, Some(window))?;
            self.limits.window_tokens.take_if(|set| *set > window);
        }
        self.check_floor(floor)?;
        self.fold(self.capacity_tokens().min(tokens).saturating_sub(floor) / 8).map(drop)
    }

    fn check_floor(&self, tokens: u64) -> Result<(), Error> {
        match self.known_window() {
            Some(window_tokens) if tokens > window_tokens => {
                Err(Error::MessageExceedsWindow { tokens, window_tokens })
            }
            _ => Ok(()),
        }
    }

    /// Summarizes all but about the last `keep_tokens`, in one request however much there is.
    pub(super) fn fold(&mut self, keep_tokens: u64) -> Result<bool, Error> {
        let provider = self.provider()?;
        let in_turn = self.journal.state.op.ended.is_none();
        let window = self.journal.window(self.capacity_tokens())?;
        let cut = cut(window, keep_tokens, in_turn);
        if window.slots[..cut].iter().all(|slot| slot.role == Role::Summary) && !window.partial {
            return Ok(false);
        }
        let keep_from = window.slots.get(cut).map(|slot| slot.id);
        let request = match window.request() {
            Some(at) => (at < cut).then(|| window.messages[at].text().to_owned()),
            None => window.folded_request.clone(),
        };
        self.emit(Event::Summarizing);
        let Reply { text, model, usage, .. } = self.ask_for_summary(&*provider, cut)?;
        let request = request.filter(|_| in_turn);
        self.journal.commit(vec![Summary { text, keep_from, request, model, usage }.into()])?;
        self.context = None;
        Ok(true)
    }

    /// Has the messages before `cut` summarized. The window may be far smaller than is assumed, so
    /// a transcript that is refused as too large is shortened until one fits.
    fn ask_for_summary(&mut self, provider: &dyn Provider, cut: usize) -> Result<Reply, Error> {
        let (mut budget_bytes, mut tries) = (bytes_in(self.capacity_tokens() / 2), 0);
        while tries < SUMMARY_TRIES {
            let window = self.journal.window(self.capacity_tokens())?;
            let messages = [Message::user(transcript(window, cut, budget_bytes))];
            let sent_bytes = messages[0].text().len().min(budget_bytes);
            match self.ask(provider, &Request::new(SUMMARY_SYSTEM, &messages), |_, _| {})? {
                Asked::Replied(reply) if reply.is_cut_off() || reply.text.trim().is_empty() => {
                    tries += 1;
                }
                Asked::Replied(reply) => return Ok(reply),
                Asked::Cancelled(_) => return Err(ProviderError::Cancelled.into()),
                Asked::Failed(ProviderError::Overflow { window_tokens, .. })
                    if sent_bytes > TRANSCRIPT_BYTES_MIN =>
                {
                    let named = window_tokens.map_or(usize::MAX, |tokens| bytes_in(tokens / 3));
                    budget_bytes = named.min(sent_bytes / 4);
                }
                Asked::Failed(error) => return Err(error.into()),
            }
        }
        Err(Error::BadSummary)
    }
}

/// The first message to keep. A call and its results are never parted, and a message that has not
/// been answered yet is always kept.
fn cut(window: &Window, keep_tokens: u64, in_turn: bool) -> usize {
    let unanswered = window.request().filter(|at| in_turn && at + 1 == window.slots.len());
    let (mut cut, mut tokens) = (unanswered.unwrap_or(window.slots.len()), 0);
    for (at, slot) in window.slots[..cut].iter().enumerate().rev() {
        tokens += slot.tokens;
        if tokens > keep_tokens || slot.role == Role::Summary {
            break;
        }
        if slot.role != Role::Dependent {
            cut = at;
        }
    }
    cut
}

/// The messages before `cut` as plain text of about `budget_bytes`: the earlier summary, and as
/// many of the newest as fit.
fn transcript(window: &Window, cut: usize, budget_bytes: usize) -> String {
    let summaries =
        window.slots[..cut].iter().take_while(|slot| slot.role == Role::Summary).count();
    let (earlier, messages) = window.messages[..cut].split_at(summaries);
    let mut lines: Vec<String> =
        earlier.iter().map(|summary| clip(summary.text(), budget_bytes / 3).into()).collect();
    let whole: usize = messages.iter().map(|message| message.text().len()).sum();
    let each_max = if whole <= budget_bytes / 2 { usize::MAX } else { budget_bytes / 8 };
    let mut room = budget_bytes.saturating_sub(lines.iter().map(String::len).sum());
    let mut newest_first = Vec::new();
    for message in messages.iter().rev() {
        let line = clip(&line(message), each_max.min(budget_bytes / 2)).into_owned();
        let Some(left) = room.checked_sub(line.len() + 2) else { break };
        room = left;
        newest_first.push(line);
    }
    if window.partial || newest_first.len() < messages.len() {
        lines.push("[Older messages are left out here. Say so in the summary.]".into());
    }
    lines.extend(newest_first.into_iter().rev());
    lines.push("Summarize the conversation above.".into());
    lines.join("\n\n")
}

fn line(message: &Message) -> String {
    match message {
        Message::User { text, .. } => format!("User: {text}"),
        Message::Tool { text, .. } => format!("Result: {text}"),
        Message::Assistant(reply) => {
            reply.calls.iter().fold(format!("Assistant: {}", reply.text), |line, call| {
                line + &format!("\nCalls {} {}", call.tool, call.arguments)
            })
        }
    }
}
