//! The thread that moves the spinner, and draws a running call's output.

use std::{sync::Arc, thread};

use parking_lot::Mutex;

use super::{state::State, status::TICK};

/// Starts the thread if it has work and is not running. `state` is `shared`, locked.
pub(super) fn keep_ticking(shared: &Arc<Mutex<State>>, state: &mut State) {
    if state.ticking || !state.has_footer || state.status.is_none() {
        return;
    }
    let shared = Arc::downgrade(shared);
    let ticker = thread::Builder::new().name("spinner".into()).spawn(move || {
        loop {
            thread::sleep(TICK);
            if !shared.upgrade().is_some_and(|state| tick(&mut state.lock())) {
                break;
            }
        }
    });
    state.ticking = ticker.is_ok();
}

/// Draws the next frame, and returns whether there will be another.
fn tick(state: &mut State) -> bool {
    state.ticking = state.status.is_some();
    if state.ticking {
        state.draw_footer();
    }
    state.ticking
}
