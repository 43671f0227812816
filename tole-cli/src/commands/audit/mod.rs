use crate::{
    failure::{Exit, Result},
    flags::Global,
    host::Host,
    output,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List sessions, newest first
    Sessions {
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub(super) fn run(self, global: &Global) -> Result {
        output::json(&Host::new(global)?.stores.list()?)?;
        Ok(Exit::Done)
    }
}
