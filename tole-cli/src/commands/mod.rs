//! One file per command, each with its arguments and its function.

mod acp;
mod audit;
mod chat;
mod completions;
mod demo;
mod diff;
mod doctor;
mod explain;
pub(crate) mod flow;
mod import;
mod inbox;
mod init;
mod mcp;
mod memory;
mod redo;
mod resume;
mod run;
pub(crate) mod schedule;
mod tick;
mod turn;
mod undo;

use std::io::{self, IsTerminal, Write};

use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    error::{Exit, Result},
    flags::Global,
};

const EXAMPLES: &str = "\
Examples:
  tole demo                                 See a kill and a resume, with no model
  tole init                                 Choose a model
  tole                                      Converse
  tole chat --store sqlite                  The same, in a database
  git diff | tole run 'Review this change'  One turn, for a script
  tole resume                               Finish an interrupted turn
  tole sql 'SELECT * FROM tool_calls'       Ask the record

Exit codes: 0 done, 1 failed, 2 wrong usage or settings, 3 a call needs a person and nobody could
be asked, 4 a flow waits for a signal, 130 interrupted.";

/// A personal assistant whose conversations survive any crash and can be audited with SQL
#[derive(Parser)]
#[command(name = "tole", bin_name = "tole", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Chat(chat::Args),
    Run(run::Args),
    Resume(resume::Args),
    Undo(undo::Args),
    Redo(redo::Args),
    Diff(diff::Args),
    Memory(memory::Args),
    Schedule(schedule::Args),
    Tick(tick::Args),
    Inbox(inbox::Args),
    #[command(flatten)]
    Audit(audit::Command),
    Import(import::Args),
    Flow(flow::Args),
    Mcp(mcp::Args),
    Acp(acp::Args),
    Explain(explain::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Demo(demo::Args),
    Completions(completions::Args),
}

/// The commands that scripts and timers start over and over.
#[derive(Parser)]
struct Frequent {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: FrequentCommand,
}

#[derive(Subcommand)]
enum FrequentCommand {
    Run(Box<run::Args>),
    Tick(tick::Args),
}

impl Cli {
    /// Describing every command to the parser takes a quarter of a turn's instructions, so the
    /// frequent ones are tried by themselves first. Help and errors come from the whole.
    pub(crate) fn from_arguments() -> std::result::Result<Self, clap::Error> {
        let Ok(Frequent { global, command }) = Frequent::try_parse() else {
            return Self::try_parse();
        };
        let command = match command {
            FrequentCommand::Run(args) => Command::Run(*args),
            FrequentCommand::Tick(args) => Command::Tick(args),
        };
        Ok(Self { global, command: Some(command) })
    }

    pub(crate) fn run(self) -> Result {
        let global = &self.global;
        let Some(command) = self.command else { return open_chat(global) };
        match command {
            Command::Chat(args) => args.run(global),
            Command::Run(args) => args.run(global),
            Command::Resume(args) => args.run(global),
            Command::Undo(args) => args.run(global),
            Command::Redo(args) => args.run(global),
            Command::Diff(args) => args.run(global),
            Command::Memory(args) => args.run(global),
            Command::Schedule(args) => args.run(global),
            Command::Tick(args) => args.run(global),
            Command::Inbox(args) => args.run(global),
            Command::Audit(command) => command.run(global),
            Command::Import(args) => args.run(global),
            Command::Flow(args) => args.run(global),
            Command::Mcp(args) => args.run(global),
            Command::Acp(args) => args.run(global),
            Command::Explain(args) => args.run(global),
            Command::Init(args) => args.run(),
            Command::Doctor(args) => args.run(global),
            Command::Demo(args) => args.run(global),
            Command::Completions(args) => args.run(Self::command()),
        }
    }
}

/// Bare `tole`. A script that names no command has made a mistake.
fn open_chat(global: &Global) -> Result {
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        return chat::Args::default().run(global);
    }
    write!(io::stderr(), "{}", Cli::command().render_help())?;
    Ok(Exit::Usage)
}
