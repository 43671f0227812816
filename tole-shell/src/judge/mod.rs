//! What a command would do, read from its text and the files that it names.
//!
//! `syntax` walks the parsed line and `word` expands its words. `dispatch` hands each simple
//! command to the module that knows its program. Whatever none of them understands is `opaque`.

mod arg;
mod code;
mod destructive;
mod dispatch;
mod files;
mod find;
mod gh;
mod git;
mod git_read;
mod parse;
mod reader_table;
mod readers;
mod repository;
mod scripts;
mod syntax;
#[cfg(test)]
mod tests;
mod walk;
mod word;
mod wrappers;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use arg::Arg;
pub(crate) use repository::without_repository_programs;
use tole_core::{Cover, Part, Plan, Preview, Risk, Rule, text::headline};

use crate::{Boundary, boundary::Site};

/// The parser recurses once for each level of nesting, which `parse` bounds to fit this.
const STACK_BYTES: usize = 256 << 20;
/// The walk stops by itself after this long. The parser cannot, and is left behind after twice that.
const TIME_MAX: Duration = Duration::from_secs(10);

/// The plan for a line that `bash` will run, or a plain `sh` if `posix` is set.
pub(crate) fn command(boundary: &Boundary, workspace: &Path, line: &str, posix: bool) -> Plan {
    let owned = line.to_owned();
    plan(boundary, workspace, "run_command", line, move |judge| {
        judge.posix = posix;
        judge.script(&owned);
        if cfg!(windows) {
            judge.findings.clear();
            judge.note(Risk::Write, Cover::Person, &owned, "tole cannot read commands on Windows");
        }
    })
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
    plan(boundary, workspace, program, &line, move |judge| drop(judge.call(&words)))
}

fn plan(
    boundary: &Boundary,
    workspace: &Path,
    tool: &'static str,
    line: &str,
    work: impl FnOnce(&mut Judge) + Send + 'static,
) -> Plan {
    let mut judge = Judge::new(boundary, workspace, tool, line);
    let (done, result) = mpsc::channel();
    let started = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        work(&mut judge);
        drop(done.send(judge.into_plan()));
    });
    let why = match started.map(|_| result.recv_timeout(TIME_MAX * 2)) {
        Ok(Ok(plan)) => return plan,
        Ok(Err(mpsc::RecvTimeoutError::Timeout)) => "it took too long to parse",
        _ => "tole failed while reading it",
    };
    let mut judge = Judge::new(boundary, workspace, tool, line);
    judge.opaque(why);
    judge.into_plan()
}

/// One thing that the line does.
#[derive(Debug)]
struct Finding {
    risk: Risk,
    cover: Cover,
    reason: String,
    part: Part,
    rule: Option<Rule>,
    is_opaque: bool,
}

/// What is sure of the shell at one point of the line, whichever branches were taken.
#[derive(Clone, Debug, PartialEq)]
struct State {
    /// Every folder that it may be in.
    folders: BTreeSet<PathBuf>,
    variables: BTreeMap<String, String>,
}

impl State {
    fn merge(&mut self, other: &Self) {
        self.folders.extend(other.folders.iter().cloned());
        self.variables.retain(|name, value| other.variables.get(name) == Some(value));
    }
}

/// What a command reads on its input, or prints.
#[derive(Clone, Debug, Default)]
enum Stream {
    #[default]
    Unknown,
    Text(String),
    /// Names of files, all of them among these.
    Files(walk::Listing),
}

struct Judge {
    boundary: Boundary,
    site: Site,
    tool: &'static str,
    line: String,
    posix: bool,
    state: State,
    /// The input of the command being judged.
    input: Stream,
    /// The variables set in front of it, as they were written.
    prefix: Vec<String>,
    findings: Vec<Finding>,
    repositories: BTreeMap<PathBuf, repository::Repository>,
    depth: u32,
    steps: u32,
    /// How much text its expansions and findings have made, which a short line can multiply.
    made_bytes: usize,
    began: Instant,
}

impl Judge {
    fn new(boundary: &Boundary, workspace: &Path, tool: &'static str, line: &str) -> Self {
        let site = boundary.seen_from(workspace);
        Self {
            boundary: boundary.clone(),
            state: State { folders: [site.workspace.clone()].into(), variables: BTreeMap::new() },
            site,
            tool,
            line: line.trim().to_owned(),
            posix: false,
            input: Stream::Unknown,
            prefix: Vec::new(),
            findings: Vec::new(),
            repositories: BTreeMap::new(),
            depth: 0,
            steps: 0,
            made_bytes: 0,
            began: Instant::now(),
        }
    }

    /// A command as this tool's rules spell it: those of `git` leave out the program.
    fn spelling<'a>(&self, command: &'a str) -> &'a str {
        command.strip_prefix(self.tool).and_then(|rest| rest.strip_prefix(' ')).unwrap_or(command)
    }

    fn add(&mut self, risk: Risk, cover: Cover, part: Part, reason: String) -> &mut Finding {
        let part = part.because(&reason);
        self.findings.push_mut(Finding { risk, cover, reason, part, rule: None, is_opaque: false })
    }

    fn note(&mut self, risk: Risk, cover: Cover, command: &str, reason: &str) -> &mut Finding {
        self.made_bytes += command.len();
        let part = Part::text(self.spelling(command), cover);
        self.add(risk, cover, part, reason.to_owned())
    }

    fn alias(&mut self, part: Part) {
        self.add(Risk::ReadOnly, Cover::Alias, part, String::new());
    }

    fn subject(&self, call: &[Arg]) -> String {
        self.prefix.iter().cloned().chain([arg::source(call)]).collect::<Vec<_>>().join(" ")
    }

    fn only_reads(&mut self, call: &[Arg]) {
        if self.prefix.is_empty() {
            self.note(Risk::ReadOnly, Cover::Free, &arg::source(call), "only reads");
        } else {
            self.writes(call, "runs with variables that can change what it does");
        }
    }

    fn writes(&mut self, call: &[Arg], why: &str) {
        let subject = self.subject(call);
        let rule = match arg::rule_stem(call).filter(|_| self.prefix.is_empty()) {
            Some(stem) => Rule::starting_with(self.tool, self.spelling(&stem), " *"),
            None => Rule::exact(self.tool, self.spelling(&subject)),
        };
        let reason = format!("{} {why}", arg::quoted_name(call));
        self.note(Risk::Write, Cover::Yes, &subject, &reason).rule = Some(rule);
    }

    fn destroys(&mut self, call: &[Arg], why: &str) {
        let reason = format!("{} {why}", arg::quoted_name(call));
        self.note(Risk::Destructive, Cover::Person, &self.subject(call), &reason);
    }

    /// Only a person, or a rule that spells out the whole line, lets it run.
    fn unsure(&mut self, risk: Risk, reason: &str) -> &mut Finding {
        match self.findings.iter().position(|known| known.risk == risk && known.reason == reason) {
            Some(at) => &mut self.findings[at],
            None => self.note(risk, Cover::Exact, &self.line.clone(), reason),
        }
    }

    fn opaque(&mut self, why: &str) {
        self.unsure(Risk::Write, &format!("tole cannot tell what it does: {why}")).is_opaque = true;
    }

    fn shows_environment(&mut self, call: &[Arg]) {
        let subject = arg::source(call);
        let rule = Rule::exact(self.tool, self.spelling(&subject));
        let reason = "shows environment variables, which may hold secrets";
        self.note(Risk::ReadOnly, Cover::Yes, &subject, reason).rule = Some(rule);
    }

    /// Judges what runs somewhere else, where only destruction and hidden code concern us.
    fn elsewhere(&mut self, work: impl FnOnce(&mut Self)) {
        let (state, earlier) = (self.state.clone(), std::mem::take(&mut self.findings));
        work(self);
        let found = std::mem::replace(&mut self.findings, earlier).into_iter();
        let matters =
            |f: &Finding| f.risk == Risk::Destructive || f.is_opaque || f.cover == Cover::Alias;
        self.findings.extend(found.filter(matters));
        self.state = state;
    }

    fn into_plan(mut self) -> Plan {
        let risk = self.findings.iter().map(|finding| finding.risk).max().unwrap_or(Risk::ReadOnly);
        if risk == Risk::Write && self.site.reaches_protected(&self.site.workspace) {
            let reason =
                "it could change tole's own settings or record, which lie in the workspace";
            self.note(risk, Cover::Person, &self.line.clone(), reason);
        }
        // The gate names the first part that it finds uncovered, so the gravest goes first.
        self.findings.sort_by_key(|finding| std::cmp::Reverse((finding.cover, finding.risk)));
        self.findings.dedup_by(|a, b| a.part == b.part);
        let gravest = self.findings.iter().find(|f| f.risk == risk && f.cover > Cover::Alias);
        let reason = gravest.map_or("only reads", |finding| &finding.reason);
        let mut plan = Plan::new(risk, headline(&self.line, 200), reason)
            .preview(Preview::Command(self.line.clone()))
            .part(Part::text(self.spelling(&self.line), Cover::Alias));
        for Finding { part, rule, .. } in self.findings {
            plan = rule.into_iter().fold(plan.part(part), Plan::suggest);
        }
        plan
    }
}

/// Whether `word` is in a list of words separated by spaces, the form that all tables take.
fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
