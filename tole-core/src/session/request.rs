//! Getting the next reply, with a request that the server will take: within the model's window,
//! within the server's limit in bytes, and without an image that it refuses.

use serde_json::Value;

use super::model::{Model, ModelOutcome, Pieces};
use crate::{
    Digest, EntryId, Error, Event, ProviderError, Request,
    payload::{Context, Notice},
    window::{images_in, leave_out_images},
};

/// No model's window is smaller, so a shorter conversation need not ask the server.
const ASK_WINDOW_FROM_TOKENS: u64 = 2_000;
/// How often one reply may be asked for again, each time after a fold.
const FOLDS_MAX: usize = 3;
/// How many of the newest images are tried, one by one, as the one that the server refuses.
const SUSPECT_IMAGES_MAX: usize = 8;

/// The size of the next request, in tokens.
pub(super) struct Size {
    pub(super) total: u64,
    /// The instructions, and what no fold may take.
    pub(super) floor: u64,
    /// The instructions, and the message that has no reply yet.
    message: u64,
}

impl Model<'_> {
    /// Asks for the next reply. `schema` is passed on to the server.
    pub(super) fn reply(&mut self, schema: Option<&Value>) -> Result<ModelOutcome, Error> {
        self.fit_window()?;
        let mut folds = 0;
        loop {
            let error = match self.ask_with_images_that_fit(schema)? {
                ModelOutcome::Failed(error) if folds < FOLDS_MAX => error,
                outcome => return Ok(outcome),
            };
            let shrunk = match &error {
                ProviderError::Overflow { window_tokens, .. } => {
                    self.on_overflow(*window_tokens)?
                }
                ProviderError::TooLarge { .. } => self.shrink()?,
                _ => false,
            };
            if !shrunk {
                return Ok(ModelOutcome::Failed(error));
            }
            folds += 1;
        }
    }

    /// The person's message, if it is why the request failed with `error`.
    pub(super) fn refused_message(&mut self, error: &Error) -> Result<Option<EntryId>, Error> {
        let is_to_blame = match error {
            Error::MessageExceedsWindow { .. } => true,
            Error::Provider(ProviderError::Overflow { .. } | ProviderError::TooLarge { .. }) => {
                let size = self.measure()?;
                size.message >= size.total / 2
            }
            _ => return Ok(None),
        };
        let context_tokens = self.prefix()?.tokens;
        let unanswered = self.journal.window(self.capacity_tokens())?.unanswered();
        // With instructions that fill the window, a short message is not at fault.
        Ok(unanswered
            .filter(|(_, tokens)| is_to_blame && *tokens > context_tokens / 4)
            .map(|m| m.0))
    }

    pub(super) fn measure(&mut self) -> Result<Size, Error> {
        let context = self.prefix()?.tokens;
        let window = self.journal.window(self.capacity_tokens())?;
        Ok(Size {
            total: window.tokens(context),
            floor: context + window.protected_tokens(),
            message: context + window.unanswered().map_or(0, |(_, tokens)| tokens),
        })
    }

    /// Folds if the next request would leave the model less than a quarter of its window.
    fn fit_window(&mut self) -> Result<(), Error> {
        let never_asked = self.limits.window_tokens.is_none()
            && !self.journal.state.facts.windows.contains_key(self.provider.model());
        if never_asked && self.measure()?.total > ASK_WINDOW_FROM_TOKENS {
            let tokens = self.provider.context_window(&self.host.cancel);
            if self.host.cancel.is_cancelled() {
                return Err(ProviderError::Cancelled.into());
            }
            self.learn_window(tokens.filter(|tokens| *tokens > 0))?;
        }
        let size = self.measure()?;
        self.check_message(&size)?;
        let capacity = self.capacity_tokens();
        let partial = self.journal.window(capacity)?.partial;
        let is_full = size.total > capacity - capacity / 4;
        // Folding is no use while nearly all of the request is what must stay, nor for a message
        // that may be refused whatever goes with it.
        let can_help = size.total.saturating_sub(size.floor) >= capacity / 8;
        let may_fit = size.message <= capacity;
        if !(partial || may_fit && (is_full && can_help || size.total > capacity)) {
            return Ok(());
        }
        match self.fold(capacity) {
            Err(Error::BadSummary) if !partial && size.total < capacity => {
                self.host.warn(format!("{}; it goes on unfolded", Error::BadSummary));
                Ok(())
            }
            folded => folded.map(drop),
        }
    }

    /// Takes the server's word for the window, and folds. Returns whether the request is smaller.
    fn on_overflow(&mut self, named: Option<u64>) -> Result<bool, Error> {
        let size = self.measure()?;
        // Without a figure, all that is known is that this request was too large. If one message
        // is most of it, that says little about the window, so it is not remembered.
        let guess = (size.message < size.total / 2)
            .then(|| size.total.min(self.capacity_tokens()) / 10 * 9);
        if let Some(window) = named.filter(|tokens| *tokens > 0).or(guess) {
            self.learn_window(Some(window))?;
        }
        self.check_message(&size)?;
        // A smaller window clips results harder, which may be all that it takes.
        let is_clipped = self.measure()?.floor < size.floor;
        Ok(self.shrink()? || is_clipped)
    }

    /// Folds a request that was refused to about half its size, unless it is nearly all one message.
    fn shrink(&mut self) -> Result<bool, Error> {
        let size = self.measure()?;
        let partial = self.journal.window(self.capacity_tokens())?.partial;
        if !partial && size.message > size.total / 10 * 9 {
            return Ok(false);
        }
        self.fold((size.floor + size.total.min(self.capacity_tokens())) / 2)
    }

    fn check_message(&self, size: &Size) -> Result<(), Error> {
        match self.known_window() {
            Some(window_tokens) if size.message > window_tokens => {
                Err(Error::MessageExceedsWindow { tokens: size.message, window_tokens })
            }
            _ => Ok(()),
        }
    }

    /// If the server refuses the images, tries without some of them, and records what worked.
    fn ask_with_images_that_fit(&mut self, schema: Option<&Value>) -> Result<ModelOutcome, Error> {
        let refusal = match self.ask_without(&[], schema)? {
            ModelOutcome::Failed(error) if may_be_about_images(&error) => error,
            outcome => return Ok(outcome),
        };
        for images in self.images_to_try_without()? {
            match self.ask_without(&images, schema)? {
                ModelOutcome::Failed(error) if may_be_about_images(&error) => {}
                ModelOutcome::Replied(reply) => {
                    let count = images.len();
                    let notice = Notice::ImagesLeftOut { images, cause: refusal.to_string() };
                    self.journal.commit(vec![notice.into()])?;
                    let what = if count == 1 { "image is" } else { "images are" };
                    self.host.warn(format!("{count} {what} left out from here on: {refusal}"));
                    return Ok(ModelOutcome::Replied(reply));
                }
                outcome => return Ok(outcome),
            }
        }
        Ok(ModelOutcome::Failed(refusal))
    }

    /// Sets of images, from the least missed to the most: those that the model has seen, each new
    /// one alone, and then more and more of the new ones, largest first.
    fn images_to_try_without(&mut self) -> Result<Vec<Vec<Digest>>, Error> {
        let window = self.journal.window(self.capacity_tokens())?;
        let (seen, unseen) = window.messages.split_at(window.unseen_from());
        let new = images_in(unseen);
        let mut old = images_in(seen);
        old.retain(|image| !new.contains(image));
        let suspects = &new[..new.len().min(SUSPECT_IMAGES_MAX)];
        let mut sets = vec![old.clone()];
        sets.extend(suspects.iter().map(|image| vec![*image]));
        sets.extend((1..=suspects.len()).map(|count| [&old, &new[..count]].concat()));
        sets.push([old, new].concat());
        let mut distinct = Vec::new();
        for set in sets {
            if !set.is_empty() && !distinct.contains(&set) {
                distinct.push(set);
            }
        }
        Ok(distinct)
    }

    fn ask_without(
        &mut self,
        images: &[Digest],
        schema: Option<&Value>,
    ) -> Result<ModelOutcome, Error> {
        let context = self.prefix()?.context.clone();
        let Context { system, tools } = &*context;
        let window = self.journal.take_window(self.capacity_tokens())?;
        let mut messages = std::borrow::Cow::from(&window.messages);
        if !images.is_empty() {
            leave_out_images(messages.to_mut(), images);
        }
        // Some servers call no tool once they are given a schema, so while there are tools the
        // schema is enforced only for a repair.
        let enforce = tools.is_empty() || self.journal.state.op.repairing;
        let request = Request {
            tools,
            response_schema: schema.filter(|_| enforce).map(|schema| ("answer", schema)),
            ..Request::new(system, &messages)
        };
        self.host.emit(Event::Generating);
        let outcome = self.ask(&request, Pieces::Shown);
        drop(messages);
        self.journal.return_window(window);
        outcome
    }
}

fn may_be_about_images(error: &ProviderError) -> bool {
    matches!(error, ProviderError::TooLarge { .. } | ProviderError::ImageRefused { .. })
}
