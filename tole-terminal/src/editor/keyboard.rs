//! Reading keys while the line editor does not.

use std::{
    io::ErrorKind,
    thread::{self, Scope, ScopedJoinHandle},
    time::Instant,
};

use tole_core::{Cancel, Prompt, Steering};

use crate::{
    Screen,
    line::{Input, Line},
    tty::{self, POLL, Tty},
    typing::{PAUSE, Request, Typing},
};

/// The keyboard during one turn.
pub(super) struct Keyboard<'a> {
    pub(super) tty: Tty,
    pub(super) screen: &'a Screen,
    pub(super) steering: &'a Steering,
    pub(super) cancel: &'a Cancel,
}

/// The thread that reads a [`Keyboard`]. Dropping it, as a panic does, tells the thread to end.
pub(super) struct Reader<'a> {
    thread: Option<ScopedJoinHandle<'a, Vec<Line>>>,
    screen: &'a Screen,
    steering: &'a Steering,
}

impl<'a> Keyboard<'a> {
    pub(super) fn spawn(
        self,
        scope: &'a Scope<'a, '_>,
        to_message: impl FnMut(&Line) -> Option<Prompt> + Send + 'a,
    ) -> Reader<'a> {
        let Self { screen, steering, .. } = self;
        let turn = self.cancel.token();
        let mut state = screen.lock();
        let builder = thread::Builder::new().name("keyboard".into());
        // Without the thread, keys wait for the prompt.
        let thread = builder.spawn_scoped(scope, move || self.listen(&turn, to_message)).ok();
        state.listening = thread.is_some();
        Reader { thread, screen, steering }
    }

    /// Returns the lines that it sent to the turn.
    fn listen(
        mut self,
        turn: &Cancel,
        mut to_message: impl FnMut(&Line) -> Option<Prompt>,
    ) -> Vec<Line> {
        let mut sent = Vec::new();
        loop {
            self.tty.wait_for_keys(POLL);
            let mut state = self.screen.lock();
            if !state.listening {
                return sent;
            }
            if tty::regain_keys() {
                state.forget_footer();
            }
            match read(&mut self.tty, &mut state.typing) {
                Read::Keys => state.saw_person(),
                Read::Nothing => {}
                Read::End => {
                    state.listening = false;
                    state.rest();
                    return sent;
                }
            }
            while let Some(request) = state.typing.next_request() {
                let Request::Send(line) = request else {
                    self.cancel.cancel();
                    continue;
                };
                // A turn that is stopping would record the line, and never answer it.
                let make = || (!turn.is_cancelled()).then(|| to_message(&line)).flatten();
                let message = parking_lot::MutexGuard::unlocked(&mut state, make);
                // The lock is held, so the turn cannot show the line before it is listed.
                if message.is_some_and(|message| self.steering.send(message).is_ok()) {
                    sent.push(line.clone());
                    state.typing.steering.push_back(line);
                } else {
                    state.typing.waiting.push_back(Input::Line(line));
                }
            }
            state.draw_footer();
            if turn.is_cancelled() {
                // The first may have come before the session took its token.
                self.cancel.cancel();
            }
        }
    }
}

impl Reader<'_> {
    /// Ends the thread, and returns the lines that the turn took. The others wait for the prompt.
    pub(super) fn stop(mut self) -> Vec<Line> {
        self.screen.lock().listening = false;
        let mut sent = self.thread.take().and_then(|thread| thread.join().ok()).unwrap_or_default();
        let mut state = self.screen.lock();
        state.rest();
        state.typing.steering.clear();
        // The turn takes messages in order, so those that are left are the last.
        while self.steering.take_unsent().is_some() {
            if let Some(line) = sent.pop() {
                state.typing.waiting.push_front(Input::Line(line));
            }
        }
        sent
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        self.screen.lock().listening = false;
    }
}

enum Read {
    Keys,
    Nothing,
    End,
}

fn read(tty: &mut Tty, typing: &mut Typing) -> Read {
    match tty.read_keys() {
        Ok(keys) => {
            typing.push(&keys);
            if keys.is_empty() { Read::Nothing } else { Read::Keys }
        }
        Err(error) if error.kind() == ErrorKind::Interrupted => Read::Nothing,
        Err(_) => {
            typing.end_input();
            Read::End
        }
    }
}

/// Takes the keys that wait, up to the end of a key or a paste. The line editor would keep those
/// behind the first Enter to itself, and a turn would then see only the end of a line.
pub(super) fn collect_typed_ahead(screen: &Screen) {
    let typing = &mut screen.lock().typing;
    let Some(mut tty) = Tty::open() else { return };
    let mut last_key = Instant::now();
    while tty::keys_wait() || typing.is_in_mid_key() {
        tty.wait_for_keys(POLL);
        match read(&mut tty, typing) {
            Read::Keys => last_key = Instant::now(),
            Read::Nothing if last_key.elapsed() > PAUSE => typing.end_paste(),
            Read::Nothing => {}
            Read::End => return,
        }
        while let Some(request) = typing.next_request() {
            if let Request::Send(line) = request {
                typing.waiting.push_back(Input::Line(line));
            }
        }
    }
}

/// Drops the keys that wait, and those that follow until the terminal pauses.
pub(super) fn discard_burst() {
    let Some(mut tty) = Tty::open() else { return };
    while tty.read_keys().is_ok_and(|keys| !keys.is_empty()) {
        tty.wait_for_keys(PAUSE);
    }
}
