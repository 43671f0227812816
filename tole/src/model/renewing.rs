//! A key from `api_key_command` may be a token that expires.

use std::sync::Arc;

use parking_lot::Mutex;
use tole_core::{Cancel, Delta, Provider, ProviderError, Reply, Request};
use tole_provider_openai::OpenAi;

use crate::assistant::Assistant;

/// A client that runs the command again, once, when its key is refused.
pub(super) struct Renewing {
    model: String,
    client: Mutex<Arc<OpenAi>>,
    assistant: Assistant,
}

impl Renewing {
    pub(super) fn new(client: OpenAi, assistant: Assistant) -> Self {
        Self { model: client.model().to_owned(), client: Mutex::new(Arc::new(client)), assistant }
    }

    fn client(&self) -> Arc<OpenAi> {
        self.client.lock().clone()
    }
}

impl Provider for Renewing {
    fn model(&self) -> &str {
        &self.model
    }

    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError> {
        let refusal = match self.client().complete(request, on_delta, cancel) {
            Err(ProviderError::Unauthorized(refusal)) => refusal,
            completed => return completed,
        };
        let renewed = self.assistant.client(Some(&self.model));
        let renewed = renewed
            .map_err(|error| ProviderError::Unauthorized(format!("{refusal}; and {error}")))?;
        *self.client.lock() = Arc::new(renewed);
        self.client().complete(request, on_delta, cancel)
    }

    fn context_window(&self, cancel: &Cancel) -> Option<u64> {
        self.client().context_window(cancel)
    }
}
