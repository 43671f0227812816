use std::{
    collections::BTreeMap,
    fmt, mem,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// Stops a turn from any thread. Clones share their state.
#[derive(Clone, Default)]
pub struct Cancel(Arc<(Mutex<Shared>, Condvar)>);

#[derive(Default)]
struct Shared {
    cancelled: bool,
    for_good: bool,
    hooks: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
    next_hook: u64,
}

impl Cancel {
    /// A handle that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops the turn in progress. The next turn starts afresh.
    pub fn cancel(&self) {
        let hooks = {
            let mut shared = self.lock();
            shared.cancelled = true;
            mem::take(&mut shared.hooks)
        };
        self.0.1.notify_all();
        hooks.into_values().for_each(|hook| hook());
    }

    /// Stops the turn in progress and every later one, for a host that is shutting down.
    pub fn cancel_for_good(&self) {
        self.lock().for_good = true;
        self.cancel();
    }

    /// Whether the work in progress should stop.
    pub fn is_cancelled(&self) -> bool {
        self.lock().cancelled
    }

    /// Sleeps for `duration` or until cancelled, and returns whether it was cancelled.
    pub fn wait(&self, duration: Duration) -> bool {
        let waited = self.0.1.wait_timeout_while(self.lock(), duration, |shared| !shared.cancelled);
        waited.unwrap_or_else(PoisonError::into_inner).0.cancelled
    }

    /// Runs `hook` on cancellation (at once, if that has happened) while the guard lives. This is
    /// how a blocked read or a child process is woken.
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) -> CancelGuard {
        let mut shared = self.lock();
        let key = shared.next_hook;
        shared.next_hook += 1;
        if shared.cancelled {
            drop(shared);
            hook();
        } else {
            shared.hooks.insert(key, Box::new(hook));
        }
        CancelGuard { cancel: self.clone(), key }
    }

    pub(crate) fn rearm(&self) {
        let mut shared = self.lock();
        shared.cancelled = shared.for_good;
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cancel").field(&self.is_cancelled()).finish()
    }
}

/// Withdraws a hook of [`Cancel::on_cancel`] when dropped.
#[derive(Debug)]
#[must_use]
pub struct CancelGuard {
    cancel: Cancel,
    key: u64,
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        self.cancel.lock().hooks.remove(&self.key);
    }
}
