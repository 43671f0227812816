//! Going on with another profile while a server stays down.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tole_core::{Cancel, Delta, Provider, ProviderError, Reply, Request};

use crate::assistant::Assistant;

/// How long the first server is left alone, since each try at it costs all of its retries.
const PAUSE: Duration = Duration::from_secs(300);

pub(super) struct WithFallback {
    first: Arc<dyn Provider>,
    profile: String,
    /// With that profile's settings. Its key is read only if it is needed.
    assistant: Assistant,
    second: OnceLock<Arc<dyn Provider>>,
    down_since: Mutex<Option<Instant>>,
}

impl WithFallback {
    pub(super) fn new(first: Arc<dyn Provider>, profile: String, assistant: Assistant) -> Self {
        Self { first, profile, assistant, second: OnceLock::new(), down_since: Mutex::default() }
    }

    fn in_use(&self) -> &dyn Provider {
        let second = self.second.get().filter(|_| self.down_since.lock().is_some());
        &**second.unwrap_or(&self.first)
    }

    fn set_up_second(&self, cause: &str) -> Result<(), ProviderError> {
        if self.second.get().is_none() {
            let (second, _) = self.assistant.metered_model(None).map_err(|error| {
                let profile = &self.profile;
                ProviderError::Unavailable(format!(
                    "{cause}; and the fallback `{profile}` cannot be used: {error}"
                ))
            })?;
            self.second.get_or_init(|| second);
        }
        Ok(())
    }
}

impl Provider for WithFallback {
    fn model(&self) -> &str {
        self.in_use().model()
    }

    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError> {
        self.down_since.lock().take_if(|since| since.elapsed() > PAUSE);
        if self.down_since.lock().is_none() {
            let cause = match self.first.complete(request, on_delta, cancel) {
                Err(ProviderError::Unreachable(cause) | ProviderError::Unavailable(cause)) => cause,
                completed => return completed,
            };
            self.set_up_second(&cause)?;
            *self.down_since.lock() = Some(Instant::now());
            on_delta(Delta::FellBack { profile: &self.profile, cause: &cause });
        }
        self.in_use().complete(request, on_delta, cancel)
    }

    fn context_window(&self, cancel: &Cancel) -> Option<u64> {
        self.in_use().context_window(cancel)
    }
}
