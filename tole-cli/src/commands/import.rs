use crate::{
    failure::{Failure, Result},
    flags::Global,
};

/// Import tole's export or another tool's log
#[derive(clap::Args)]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self, _global: &Global) -> Result {
        Err(Failure::usage("this command is not built yet"))
    }
}
