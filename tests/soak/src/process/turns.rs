//! Lets the processes of a round run one at a time, so that the seed decides how they interleave.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

/// How long a call that waits for a lock may take before the lock counts as another's.
const LOCK_WAIT: Duration = Duration::from_millis(20);
/// How long any other call may take, in case it too waits for a paused process.
const OTHER_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// The first may run.
    queue: VecDeque<usize>,
    /// When the first loses its turn, unless it makes another system call.
    deadline: Instant,
    /// When the first got its turn.
    began: Instant,
}

impl Turns {
    /// Turns for the processes `0..count`, in that order.
    pub(crate) fn new(count: usize) -> Self {
        let began = Instant::now();
        let state = State { queue: (0..count).collect(), deadline: began + OTHER_WAIT, began };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Returns when `process` may make its next system call.
    pub(crate) fn wait(&self, process: usize, waits_for_lock: bool) {
        let mut state = self.state.lock();
        while state.queue.front() != Some(&process) {
            self.changed.wait_for(&mut state, LOCK_WAIT);
            if Instant::now() > state.deadline {
                state.queue.rotate_left(1);
                self.begin_turn(&mut state);
            }
        }
        state.deadline = Instant::now() + if waits_for_lock { LOCK_WAIT } else { OTHER_WAIT };
    }

    /// Sends `process` to the back of the queue.
    pub(crate) fn pass(&self, process: usize) {
        let mut state = self.state.lock();
        state.queue.retain(|&other| other != process);
        state.queue.push_back(process);
        self.begin_turn(&mut state);
    }

    /// How long the present turn has lasted.
    pub(crate) fn age(&self) -> Duration {
        self.state.lock().began.elapsed()
    }

    /// Takes `process`, which has ended, out of the queue.
    pub(crate) fn leave(&self, process: usize) {
        let mut state = self.state.lock();
        state.queue.retain(|&other| other != process);
        self.begin_turn(&mut state);
    }

    fn begin_turn(&self, state: &mut State) {
        state.began = Instant::now();
        state.deadline = state.began + OTHER_WAIT;
        self.changed.notify_all();
    }
}
