use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::{Cancel, Delta, Provider, ProviderError, Reply, Request};

type Script = dyn FnMut(&Request<'_>) -> Result<Reply, ProviderError> + Send;

/// A stand-in for a model, for tests and demos. Its name is `scripted`.
pub struct ScriptedProvider(Mutex<Box<Script>>);

impl ScriptedProvider {
    /// Gives these replies in order, and then fails.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies: VecDeque<_> = replies.into_iter().collect();
        Self::from_fn(move |_| {
            let reply = replies.pop_front();
            reply.ok_or_else(|| ProviderError::Rejected("the script has no reply left".into()))
        })
    }

    /// Answers each request with `script`.
    pub fn from_fn(
        script: impl FnMut(&Request<'_>) -> Result<Reply, ProviderError> + Send + 'static,
    ) -> Self {
        Self(Mutex::new(Box::new(script)))
    }
}

impl Provider for ScriptedProvider {
    fn model(&self) -> &str {
        "scripted"
    }

    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError> {
        let reply = self.0.lock()(request)?;
        for word in reply.text.split_inclusive(' ') {
            if cancel.is_cancelled() {
                return Err(ProviderError::Cancelled);
            }
            on_delta(Delta::Text(word));
        }
        Ok(reply)
    }
}
