use crate::{
    failure::{Failure, Result},
    flags::Global,
};

/// Revert the file changes of the last turn that made any
#[derive(clap::Args)]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self, _global: &Global) -> Result {
        Err(Failure::usage("this command is not built yet"))
    }
}
