//! The commands that read and manage the record.

pub(crate) mod compact;
mod errors;
pub(crate) mod export;
pub(crate) mod fork;
pub(crate) mod log;
pub(crate) mod r#move;
pub(crate) mod rename;
mod report;
pub(crate) mod rm;
pub(crate) mod salvage;
pub(crate) mod search;
pub(crate) mod sessions;
pub(crate) mod sql;
mod table;
mod target;
pub(crate) mod usage;
pub(crate) mod verify;

use crate::{failure::Result, flags::Global, host::Host};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Sessions(sessions::Args),
    Log(log::Args),
    Search(search::Args),
    Sql(sql::Args),
    Usage(usage::Args),
    Verify(verify::Args),
    Export(export::Args),
    Fork(fork::Args),
    Rename(rename::Args),
    Move(r#move::Args),
    Compact(compact::Args),
    Salvage(salvage::Args),
    Rm(rm::Args),
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> Result {
        self.run_on(&Host::new(global)?)
    }

    pub(crate) fn run_on(self, host: &Host) -> Result {
        match self {
            Self::Sessions(args) => args.run(host),
            Self::Log(args) => args.run(host),
            Self::Search(args) => args.run(host),
            Self::Sql(args) => args.run(host),
            Self::Usage(args) => args.run(host),
            Self::Verify(args) => args.run(host),
            Self::Export(args) => args.run(host),
            Self::Fork(args) => args.run(host),
            Self::Rename(args) => args.run(host),
            Self::Move(args) => args.run(host),
            Self::Compact(args) => args.run(host),
            Self::Salvage(args) => args.run(host),
            Self::Rm(args) => args.run(host),
        }
    }
}
