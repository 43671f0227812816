//! Telling the host about something that was left out, since a library does not print.

use std::{fmt, sync::Arc};

#[derive(Clone, Default)]
pub(crate) struct Warn(Option<Arc<Listener>>);

type Listener = dyn Fn(&str) + Send + Sync;

impl Warn {
    pub(crate) fn new(listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub(crate) fn say(&self, warning: impl fmt::Display) {
        if let Some(listener) = &self.0 {
            listener(&warning.to_string());
        }
    }
}

impl fmt::Debug for Warn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Warn")
    }
}
