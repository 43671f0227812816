use crate::{
    failure::{Failure, Result},
    flags::Global,
};

/// Run pipelines
#[derive(clap::Args)]
pub(super) struct Args {}

impl Args {
    pub(super) fn run(self, _global: &Global) -> Result {
        Err(Failure::usage("this command is not built yet"))
    }
}

/// `tole resume`, for a session that holds a run.
pub(super) fn resume(
    _host: crate::host::Host,
    _session: &tole_core::SessionInfo,
    _json: bool,
) -> Result {
    Err(Failure::usage("flows are not built yet"))
}
