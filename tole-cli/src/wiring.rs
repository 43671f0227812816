//! From the flags to an assistant, and from that to the terminal.

use tole::{
    Assistant, Settings,
    settings::{Environment, Layer},
};
use tole_core::Event;
use tole_terminal::Screen;

use crate::{
    commands::{
        flow::{progress, stops},
        schedule::timer,
    },
    error::Result,
    flags::{Global, TurnFlags},
    home, output,
    signals::Signals,
};

impl Global {
    /// For a command that only reads or manages the record.
    pub(crate) fn assistant(&self) -> Result<Assistant> {
        assistant(self.layer())
    }
}

impl TurnFlags {
    pub(crate) fn assistant(&self, global: &Global) -> Result<Assistant> {
        let assistant = assistant(self.layer(global))?;
        let assistant = self.workspace.iter().fold(assistant, Assistant::workspace);
        Ok(self.skill.iter().fold(assistant, Assistant::skill))
    }
}

pub(crate) fn assistant(flags: Layer) -> Result<Assistant> {
    let settings = Settings::load(Environment::of_process(), flags)?;
    let values = settings.values();
    let sessions = home::open(&settings.folders().data, values.store, values.database_url.clone())?;
    Ok(Assistant::with_sessions(settings, sessions)
        .on_note(|text| output::note(text))
        .on_event(|event| {
            if let Event::Warning { text } = event {
                output::warn(text);
            }
        })
        .confirm(|question| tole_terminal::confirm(question, tole::Risk::Write))
        .timer_gap(timer::missing)
        .flow_next_step(stops::next_step))
}

/// Lets `screen` show its work and ask its questions, and `signals` stop it.
pub(crate) fn at_terminal(assistant: Assistant, screen: &Screen, signals: &Signals) -> Assistant {
    let settings = assistant.settings().clone();
    let events = screen.clone();
    let notes = screen.clone();
    let questions = screen.clone();
    let inputs = screen.clone();
    assistant
        .approver(screen.approver(move |rules| settings.save_rules(rules)))
        .on_event(move |event| events.show(event))
        .on_note(move |text| notes.note(text))
        .confirm(move |question| questions.confirm(question))
        .ask(move |question| inputs.ask(question))
        .on_flow_progress(progress::shown_on(screen))
        .cancel_handle(signals.cancel())
}
