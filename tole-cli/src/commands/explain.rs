use crate::{
    failure::{Failure, Result},
    flags::Global,
};

/// Say how the gate judges a command
#[derive(clap::Args)]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self, _global: &Global) -> Result {
        Err(Failure::usage("this command is not built yet"))
    }
}
