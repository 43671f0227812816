//! The queue through which other threads reach a running turn.

use std::{collections::VecDeque, fmt, mem, sync::Arc};

use parking_lot::{Condvar, Mutex};

use crate::{CallId, Error, Prompt};

/// Sends messages into a turn while it runs, from any thread. Clones share their queue.
///
/// A message is flushed to the record at once, also while a tool runs, the model writes or a
/// question is open. It enters the conversation before the next call or request, and the calls that
/// it overtook are not run. One that arrives too late for the turn waits in
/// [`take_unsent`](Self::take_unsent).
///
/// ```
/// # use tole_core::{MemoryStore, Reply, ScriptedProvider, Session};
/// # let model = ScriptedProvider::from_fn(|_| Ok(Reply::text("Done.")));
/// # let mut session = Session::builder().provider(model).create(&MemoryStore::new())?;
/// let steering = session.steering();
/// let worker = std::thread::spawn(move || session.send("Tidy up").map(|_| session));
/// steering.send("Leave the tests alone")?;
///
/// let mut session = worker.join().unwrap()?;
/// if let Some(late) = steering.take_unsent() {
///     session.send(late)?;
/// }
/// # Ok::<(), tole_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Steering(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Prompt>,
    ended_jobs: Vec<(CallId, String)>,
    listening: bool,
}

impl Steering {
    /// An empty queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends a message. [`Event::Steered`](crate::Event::Steered) says when the turn has taken it.
    pub fn send(&self, prompt: impl Into<Prompt>) -> Result<(), Error> {
        let prompt = prompt.into();
        prompt.check_size()?;
        self.0.queue.lock().messages.push_back(prompt);
        self.0.changed.notify_all();
        Ok(())
    }

    /// Takes back the oldest message that no turn has recorded, to begin the next turn with.
    pub fn take_unsent(&self) -> Option<Prompt> {
        self.0.queue.lock().messages.pop_front()
    }

    pub(crate) fn job_notifier(&self, call: CallId) -> JobNotifier {
        JobNotifier { steering: self.clone(), call }
    }

    pub(crate) fn take_ended_jobs(&self) -> Vec<(CallId, String)> {
        mem::take(&mut self.0.queue.lock().ended_jobs)
    }

    /// Makes [`wait_for_message`](Self::wait_for_message) block, until the guard is dropped.
    pub(crate) fn listen(&self) -> Listening<'_> {
        self.0.queue.lock().listening = true;
        Listening(self)
    }

    pub(crate) fn wait_for_message(&self) -> Option<Prompt> {
        let mut queue = self.0.queue.lock();
        self.0.changed.wait_while(&mut queue, |queue| queue.listening && queue.messages.is_empty());
        queue.messages.pop_front()
    }
}

impl fmt::Debug for Steering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steering").finish_non_exhaustive()
    }
}

pub(crate) struct Listening<'a>(&'a Steering);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.0.queue.lock().listening = false;
        self.0.0.changed.notify_all();
    }
}

/// Reports the end of a background job to the session that started it.
#[derive(Debug)]
pub struct JobNotifier {
    steering: Steering,
    call: CallId,
}

impl JobNotifier {
    /// Says how the job ended. The model is told before its next request.
    pub fn ended(self, text: impl Into<String>) {
        self.steering.0.queue.lock().ended_jobs.push((self.call, text.into()));
    }
}
