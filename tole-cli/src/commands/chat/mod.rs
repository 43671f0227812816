use std::io::{self, IsTerminal};

use tole_terminal::{Replies, Screen};

use crate::{
    failure::{Exit, Result},
    flags::{Global, Pick, TurnFlags},
    host::{self, Host},
    signals::Signals,
};

/// Converse
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    flags: TurnFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let mut host = Host::with_flags(global, self.flags.clone())?;
        if host.settings.values.model.is_none() && io::stdin().is_terminal() {
            super::init::Args::default().run()?;
            host = Host::with_flags(global, self.flags)?;
        }
        let (screen, signals) = (Screen::new(Replies::Stream), Signals::watch()?);
        signals.stay_after_interrupt();
        let builder = host.assistant(&screen, &signals)?;
        let mut session = host.session(builder, &self.pick)?;
        for line in io::stdin().lines() {
            let prompt = host::prompt(line?);
            let turn = signals.busy(|| session.send(prompt));
            screen.finish();
            turn?;
            if signals.leaving() {
                return Ok(Exit::Interrupted);
            }
        }
        Ok(Exit::Done)
    }
}
