//! Asking for approval at the terminal.

use std::{io, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use tole_core::{Answer, Approver, Cancel, Preview, Question, Risk, Rule};

use super::{
    question::{Choice, describe, prompt, understand},
    state::State,
    ticker::keep_ticking,
};
use crate::{
    safe_line,
    tty::{self, Lent, POLL, Tty},
};

pub(super) struct TerminalApprover<F> {
    pub(super) state: Arc<Mutex<State>>,
    pub(super) save: F,
}

impl<F: FnMut(&[Rule]) -> io::Result<()> + Send> Approver for TerminalApprover<F> {
    fn via(&self) -> Option<String> {
        Some("terminal".to_owned())
    }

    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        let Some(mut tty) = Tty::open() else { return Answer::Unattended };
        let mut state = self.state.lock();
        // A person in mid-sentence is left to finish, or the end of "today" could be their answer.
        while state.listening && (state.typing.is_active() || tty::keys_wait()) {
            if MutexGuard::unlocked(&mut state, || cancel.wait(POLL)) {
                return Answer::No { reason: None };
            }
        }
        state.rest();
        tty.write(&describe(question, state.style));
        tty.ring();
        let choice = choose(question, &mut tty, &mut state, cancel);
        state.previewed = matches!(question.preview, Some(Preview::Diff(_)));
        state.saw_person();
        let answer = match choice {
            Choice::Answer(answer) => answer,
            Choice::Save => {
                match (self.save)(&question.always) {
                    Ok(()) => state.say("  Saved for all sessions."),
                    Err(error) => {
                        state.warn(&format!("the rule holds for this session only: {error}"));
                    }
                }
                Answer::Always
            }
        };
        state.expect_more();
        keep_ticking(&self.state, &mut state);
        answer
    }
}

fn choose(
    question: &Question,
    tty: &mut Tty,
    state: &mut MutexGuard<'_, State>,
    cancel: &Cancel,
) -> Choice {
    let in_footer = state.listening && state.has_footer;
    let _lent = (!in_footer).then(Lent::new);
    let prompt = prompt(question, state.style);
    loop {
        // Only now is the whole question on the screen, so no earlier key may answer it.
        if tty.discard_input().is_err() {
            return Choice::Answer(Answer::Unattended);
        }
        state.typing.open_question(prompt.clone());
        let line = if in_footer {
            read_in_footer(&prompt, tty, state, cancel)
        } else {
            // The lock keeps the spinner and the keyboard's reader off the question.
            state.typing.question = None;
            tty.write(&prompt);
            tty.read_line(Some(cancel))
        };
        let Some(line) = line else { return Choice::Answer(Answer::No { reason: None }) };
        if let Some(choice) = understand(&line, question) {
            return choice;
        }
        if question.risk == Risk::Destructive && line.eq_ignore_ascii_case("y") {
            tty.write("  y is not enough for a destructive call: type the whole word yes.\n");
        }
    }
}

/// Waits for the keyboard's reader to close the question. `None` if it got no answer.
fn read_in_footer(
    prompt: &str,
    tty: &mut Tty,
    state: &mut MutexGuard<'_, State>,
    cancel: &Cancel,
) -> Option<String> {
    state.draw_footer();
    while state.typing.question.is_some() && state.listening && !cancel.is_cancelled() {
        MutexGuard::unlocked(state, || cancel.wait(POLL));
    }
    if state.typing.question.take().is_some() {
        // Half an answer is no start of a message.
        let _ = tty.discard_input();
    }
    let answer = state.typing.answer.take();
    state.say(&format!("{prompt}{}", safe_line(answer.as_deref().unwrap_or_default())));
    answer
}
