//! Running commands together, with kills and pauses at chosen system calls.

mod fault;
mod ptrace;
mod run;
mod turns;

pub(crate) use fault::FaultMix;
pub(crate) use ptrace::adopt_orphans;
pub(crate) use run::{Job, Pace, end_orphans, run_alone, run_together};
