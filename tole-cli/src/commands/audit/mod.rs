//! The commands that read and manage the record.

mod backup;
mod checkpoint;
pub(crate) mod compact;
pub(crate) mod export;
pub(crate) mod fork;
pub(crate) mod log;
pub(crate) mod r#move;
mod printing;
pub(crate) mod rename;
mod report;
pub(crate) mod rm;
pub(crate) mod salvage;
pub(crate) mod search;
pub(crate) mod sessions;
pub(crate) mod sql;
pub(crate) mod table;
pub(crate) mod usage;
pub(crate) mod verify;
mod why;

use crate::{error::Result, flags::Global};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Sessions(sessions::Args),
    Log(log::Args),
    Search(search::Args),
    Sql(sql::Args),
    Usage(usage::Args),
    Report(report::Args),
    Why(why::Args),
    Verify(verify::Args),
    Checkpoint(checkpoint::Args),
    Backup(backup::Args),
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
        let assistant = &global.assistant()?;
        match self {
            Self::Sessions(args) => args.run(assistant),
            Self::Log(args) => args.run(assistant),
            Self::Search(args) => args.run(assistant),
            Self::Sql(args) => args.run(assistant),
            Self::Usage(args) => args.run(assistant),
            Self::Report(args) => args.run(assistant),
            Self::Why(args) => args.run(assistant),
            Self::Checkpoint(args) => args.run(assistant),
            Self::Backup(args) => args.run(assistant),
            Self::Verify(args) => args.run(assistant),
            Self::Export(args) => args.run(assistant),
            Self::Fork(args) => args.run(assistant),
            Self::Rename(args) => args.run(assistant),
            Self::Move(args) => args.run(assistant),
            Self::Compact(args) => args.run(assistant),
            Self::Salvage(args) => args.run(assistant),
            Self::Rm(args) => args.run(assistant),
        }
    }
}
