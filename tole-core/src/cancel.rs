//! Stopping work from another thread.

use std::{collections::BTreeMap, fmt, mem, sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};

/// Stops work from any thread. Clones share their state.
///
/// A host keeps one handle, and each operation takes a [`token`](Self::token) from it. Cancelling
/// the handle stops the operations that are in progress. Later ones start afresh.
///
/// ```
/// let handle = tole_core::Cancel::new();
/// let first = handle.token();
/// handle.cancel();
/// let second = handle.token();
/// assert!(first.is_cancelled() && !second.is_cancelled());
/// ```
#[derive(Clone, Default)]
pub struct Cancel(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    cancelled: Condvar,
}

#[derive(Default)]
struct State {
    cancelled: bool,
    /// Tokens that are taken after a cancellation are cancelled too.
    lasting: bool,
    hooks: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
    next_hook: u64,
    /// A token's hook in the handle that it came from.
    parent: Option<CancelGuard>,
}

impl Cancel {
    /// A handle that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// A token for one operation. It fires when this handle is next cancelled, and stays so:
    /// tokens that are taken from it in turn, for the operation's parts, are cancelled with it.
    pub fn token(&self) -> Self {
        let token = Self::new();
        let weak = Arc::downgrade(&token.0);
        let mut parent = self.0.state.lock();
        let mut child = token.0.state.lock();
        child.lasting = true;
        child.cancelled = parent.cancelled && parent.lasting;
        let hook = move || weak.upgrade().map(Self).iter().for_each(Self::cancel);
        child.parent = Some(self.add_hook(&mut parent, Box::new(hook)));
        drop(child);
        token
    }

    /// Stops the work in progress.
    pub fn cancel(&self) {
        let hooks = {
            let mut state = self.0.state.lock();
            state.cancelled = true;
            mem::take(&mut state.hooks)
        };
        self.0.cancelled.notify_all();
        hooks.into_values().for_each(|hook| hook());
    }

    /// Stops the work in progress and all later work, for a host that is shutting down.
    pub fn cancel_for_good(&self) {
        self.0.state.lock().lasting = true;
        self.cancel();
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.state.lock().cancelled
    }

    /// Sleeps for `duration` or until cancelled, and returns whether it was cancelled.
    pub fn wait(&self, duration: Duration) -> bool {
        let mut state = self.0.state.lock();
        self.0.cancelled.wait_while_for(&mut state, |state| !state.cancelled, duration);
        state.cancelled
    }

    /// Runs `hook` on cancellation (at once, if that has happened) while the guard lives. This is
    /// how a blocked read or a child process is woken.
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) -> CancelGuard {
        let mut state = self.0.state.lock();
        if !state.cancelled {
            return self.add_hook(&mut state, Box::new(hook));
        }
        let guard = self.add_hook(&mut state, Box::new(|| {}));
        drop(state);
        hook();
        guard
    }

    fn add_hook(&self, state: &mut State, hook: Box<dyn FnOnce() + Send>) -> CancelGuard {
        let key = state.next_hook;
        state.next_hook += 1;
        state.hooks.insert(key, hook);
        CancelGuard { cancel: self.clone(), key }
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
        // The hook may own a token of this handle, so it is dropped after the lock is released.
        let hook = self.cancel.0.state.lock().hooks.remove(&self.key);
        drop(hook);
    }
}
