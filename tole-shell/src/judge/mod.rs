//! What a command would do, read from its text and the files that it names.
//!
//! `syntax` walks the parsed line and `word` expands its words. `dispatch` hands each simple
//! command to the module that knows its program. Whatever none of them understands is `opaque`.
//! `findings` turns what they all found into the plan.

mod arg;
mod changes;
mod code;
mod database;
mod destructive;
mod dispatch;
mod files;
mod find;
mod findings;
mod gh;
mod git;
mod git_read;
mod inline;
mod network;
mod parse;
mod reader_table;
mod readers;
mod repository;
mod runners;
mod scripts;
mod service_table;
mod services;
mod state;
mod stream;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod verbs;
mod walk;
mod word;
mod wrappers;

use std::{path::Path, sync::mpsc, thread};

use arg::Arg;
pub(crate) use repository::without_repository_programs;
use state::{Judge, TIME_MAX};
use tole_core::{Cover, Plan, Risk};

use crate::boundary::Boundary;

/// The parser recurses once for each level of nesting, which `parse` bounds to fit this.
const STACK_BYTES: usize = 256 << 20;

/// The plan for a line that `bash` will run, or a plain `sh` if `posix` is set. `was_made` says
/// whether the session created a file.
pub(crate) fn command(
    boundary: &Boundary,
    workspace: &Path,
    line: &str,
    posix: bool,
    was_made: &dyn Fn(&Path) -> bool,
) -> Plan {
    let owned = line.to_owned();
    let judge = walk_in_thread(boundary, workspace, "run_command", line, move |judge| {
        judge.posix = posix;
        judge.script(&owned);
        if cfg!(windows) {
            judge.findings.clear();
            judge.note(Risk::Write, Cover::Person, &owned, "tole cannot read commands on Windows");
        }
    });
    judge.into_plan(was_made)
}

/// The plan for `program`, which has a tool of its own, started with no shell.
pub(crate) fn arguments(
    boundary: &Boundary,
    workspace: &Path,
    program: &'static str,
    args: &[String],
) -> Plan {
    let words = [program].into_iter().chain(args.iter().map(String::as_str));
    let words: Vec<_> = words.map(Arg::literal).collect();
    let line = arg::source(&words);
    let judge =
        walk_in_thread(boundary, workspace, program, &line, move |judge| drop(judge.call(&words)));
    judge.into_plan(&|_| false)
}

/// Gives `work` a large stack and a time limit. If it fails, the line is opaque.
fn walk_in_thread(
    boundary: &Boundary,
    workspace: &Path,
    tool: &'static str,
    line: &str,
    work: impl FnOnce(&mut Judge) + Send + 'static,
) -> Judge {
    let mut judge = Judge::new(boundary, workspace, tool, line);
    let (done, result) = mpsc::channel();
    let started = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        work(&mut judge);
        drop(done.send(judge));
    });
    let why = match started.map(|_| result.recv_timeout(TIME_MAX * 2)) {
        Ok(Ok(judge)) => return judge,
        Ok(Err(mpsc::RecvTimeoutError::Timeout)) => "it took too long to parse",
        _ => "tole failed while reading it",
    };
    let mut judge = Judge::new(boundary, workspace, tool, line);
    judge.opaque(why);
    judge
}
