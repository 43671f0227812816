//! Recording what a line does, and turning that into a plan.

use std::{cmp::Reverse, mem, path::Path};

use tole_core::{Cover, Footprint, Part, Plan, Preview, Risk, Rule, text::headline};

use super::{
    arg::{self, Arg},
    state::{Finding, Judge, Kind},
    table::among,
};
use crate::sandbox::{Confinement, hides_secrets};

/// The programs that have a tool of their own, whose rules leave out the program's name.
const PROGRAM_TOOLS: [&str; 2] = ["git", "gh"];
/// The programs that use the network even where they only read.
const NETWORK_READERS: &str = "docker gh podman npm pip pip3";

impl Judge {
    /// A command as this tool's rules spell it.
    pub(super) fn spelling<'a>(&self, command: &'a str) -> &'a str {
        without_program(command, self.tool).unwrap_or(command)
    }

    /// A command, for the rules of every tool that could run it.
    pub(super) fn command_part(&self, command: &str, cover: Cover) -> Part {
        let mut part = Part::text(command, cover).of_tool("run_command");
        for tool in PROGRAM_TOOLS {
            if let Some(arguments) = without_program(command, tool) {
                part = part.or(Part::text(arguments, cover).of_tool(tool));
            }
        }
        part
    }

    pub(super) fn add(
        &mut self,
        risk: Risk,
        cover: Cover,
        part: Part,
        reason: String,
    ) -> &mut Finding {
        let part = part.because(&reason);
        self.findings.push_mut(Finding { risk, cover, reason, part, rule: None, kind: Kind::Plain })
    }

    pub(super) fn note(
        &mut self,
        risk: Risk,
        cover: Cover,
        command: &str,
        reason: &str,
    ) -> &mut Finding {
        self.made_bytes += command.len();
        let part = self.command_part(command, cover);
        self.add(risk, cover, part, reason.to_owned())
    }

    pub(super) fn alias(&mut self, part: Part) {
        self.add(Risk::ReadOnly, Cover::Alias, part, String::new());
    }

    /// The command with the variables in front of it, which is what a rule must match.
    pub(super) fn subject(&self, call: &[Arg]) -> String {
        self.prefix.iter().cloned().chain([arg::source(call)]).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn only_reads(&mut self, call: &[Arg]) {
        if self.prefix.is_empty() {
            self.note(Risk::ReadOnly, Cover::Free, &arg::source(call), "only reads");
        } else {
            self.writes(call, "runs with variables that can change what it does");
        }
    }

    pub(super) fn writes(&mut self, call: &[Arg], why: &str) {
        self.changes(call, Cover::Yes, arg::rule_stem(call), why);
    }

    /// A Write command. "Always" keeps its `stem`, or all of it if there is none.
    pub(super) fn changes(&mut self, call: &[Arg], cover: Cover, stem: Option<String>, why: &str) {
        let subject = self.subject(call);
        let rule = self.rule_for(call, stem);
        let reason = format!("{} {why}", arg::quoted_name(call));
        self.note(Risk::Write, cover, &subject, &reason).rule = Some(rule);
    }

    pub(super) fn rule_for(&self, call: &[Arg], stem: Option<String>) -> Rule {
        match stem.filter(|_| self.prefix.is_empty()) {
            Some(stem) => Rule::starting_with(self.tool, self.spelling(&stem), " *"),
            None => Rule::exact(self.tool, self.spelling(&self.subject(call))),
        }
    }

    pub(super) fn destroys(&mut self, call: &[Arg], why: &str) -> &mut Finding {
        let reason = format!("{} {why}", arg::quoted_name(call));
        self.note(Risk::Destructive, Cover::Person, &self.subject(call), &reason)
    }

    /// Only a person, or a rule that spells out the whole line, lets it run.
    pub(super) fn unsure(&mut self, risk: Risk, reason: &str) -> &mut Finding {
        match self.findings.iter().position(|known| known.risk == risk && known.reason == reason) {
            Some(at) => &mut self.findings[at],
            None => self.note(risk, Cover::Exact, &self.line.clone(), reason),
        }
    }

    pub(super) fn opaque(&mut self, why: &str) {
        self.unsure(Risk::Write, &format!("tole cannot tell what it does: {why}")).kind =
            Kind::Opaque;
    }

    pub(super) fn shows_environment(&mut self, call: &[Arg]) {
        let subject = arg::source(call);
        let rule = Rule::exact(self.tool, self.spelling(&subject));
        let reason = "shows environment variables, which may hold secrets";
        self.note(Risk::ReadOnly, Cover::Yes, &subject, reason).rule = Some(rule);
    }

    /// Judges what runs somewhere else, where only destruction and hidden code concern us.
    pub(super) fn elsewhere(&mut self, work: impl FnOnce(&mut Self)) {
        self.keeping(work, |finding| {
            // A file of the same name here says nothing about the file there.
            if matches!(finding.kind, Kind::Removal { .. }) {
                finding.kind = Kind::Plain;
            }
            finding.risk == Risk::Destructive || finding.kind == Kind::Opaque
        });
    }

    /// Judges the command that a runner such as `npx` starts here. A rule for the runner covers
    /// whatever a blanket yes would.
    pub(super) fn through_runner(&mut self, work: impl FnOnce(&mut Self)) {
        self.keeping(work, |finding| finding.cover > Cover::Yes);
    }

    /// Keeps those findings of `work` that pass `keep`, and every alias for deny rules.
    pub(super) fn keeping(
        &mut self,
        work: impl FnOnce(&mut Self),
        keep: impl Fn(&mut Finding) -> bool,
    ) {
        let state = self.state.clone();
        let earlier = mem::take(&mut self.findings);
        work(self);
        let mut found = mem::replace(&mut self.findings, earlier);
        found.retain_mut(|finding| keep(finding) || finding.cover == Cover::Alias);
        self.findings.extend(found);
        self.state = state;
    }

    /// `was_made` says whether the session created a file.
    pub(super) fn into_plan(mut self, was_made: &dyn Fn(&Path) -> bool) -> Plan {
        self.excuse_removals(was_made);
        let risk = self.findings.iter().map(|finding| finding.risk).max().unwrap_or(Risk::ReadOnly);
        if risk == Risk::Write && self.site.reaches_protected(&self.site.workspace) {
            let reason =
                "it could change tole's own settings or record, which lie in the workspace";
            self.note(risk, Cover::Person, &self.line.clone(), reason);
        }
        let footprint = self.footprint(risk);
        self.findings.retain(|finding| {
            !matches!(&finding.kind, Kind::PassedSecret(path) if footprint.secrets_passed.contains(path))
        });
        self.withhold_secret_rules();

        // The gate names the first part that it finds uncovered, so the gravest goes first.
        self.findings.sort_by_key(|finding| Reverse((finding.cover, finding.risk)));
        self.findings.dedup_by(|a, b| a.part == b.part);
        let gravest = self.findings.iter().find(|f| f.risk == risk && f.cover > Cover::Alias);
        let reason = gravest.map_or("only reads", |finding| &finding.reason);
        let mut plan = Plan::new(risk, headline(self.spelling(&self.line), 200), reason)
            .preview(Preview::Command(self.line.clone()))
            .with_footprint(footprint)
            .part(Part::text(self.spelling(&self.line), Cover::Alias));
        for Finding { part, rule, .. } in self.findings {
            plan = rule.into_iter().fold(plan.part(part), Plan::suggest);
        }
        plan
    }

    /// Removing a file that the session made can be undone, so it is only Write.
    fn excuse_removals(&mut self, was_made: &dyn Fn(&Path) -> bool) {
        for finding in mem::take(&mut self.findings) {
            match &finding.kind {
                Kind::Removal { command, files } if files.iter().all(|file| was_made(file)) => {
                    let rule = Rule::exact(self.tool, command);
                    let reason = "`rm` deletes only files that this session made";
                    self.note(Risk::Write, Cover::Yes, command, reason).rule = Some(rule);
                }
                _ => self.findings.push(finding),
            }
        }
    }

    /// "Always" opens a secret only for a line that does nothing else that needs a rule.
    fn withhold_secret_rules(&mut self) {
        let mut rules = self.findings.iter().filter_map(|finding| finding.rule.as_ref());
        let first = rules.next();
        if rules.any(|rule| Some(rule) != first) {
            let secrets =
                self.findings.iter_mut().filter(|f| matches!(f.kind, Kind::NamedSecret(_)));
            secrets.for_each(|finding| finding.rule = None);
        }
    }

    fn footprint(&self, risk: Risk) -> Footprint {
        let only_reads = risk == Risk::ReadOnly;
        let confinement = if only_reads { Confinement::ReadOnly } else { Confinement::Workspace };
        // A Destructive command is always seen by a person, and then runs unconfined.
        let is_hidden = risk != Risk::Destructive && hides_secrets(confinement);
        let mut footprint = Footprint::default();
        for finding in &self.findings {
            match &finding.kind {
                Kind::PassedSecret(path) if is_hidden => {
                    footprint.secrets_passed.push(path.clone())
                }
                Kind::PassedSecret(path) => footprint.secrets_opened.push(path.clone()),
                Kind::NamedSecret(path) => footprint.secrets_opened.push(path.clone()),
                _ => {}
            }
        }
        footprint.secrets_opened.sort();
        footprint.secrets_opened.dedup();
        footprint.secrets_passed.sort();
        footprint.secrets_passed.dedup();
        footprint.written = self.written.iter().cloned().collect();
        footprint.commands = self.commands.iter().cloned().collect();
        footprint.opaque = self.findings.iter().any(|finding| finding.kind == Kind::Opaque);
        footprint.programs = self.programs.iter().cloned().collect();
        footprint.offline =
            only_reads && !self.programs.iter().any(|name| among(NETWORK_READERS, name));
        footprint
    }
}

fn without_program<'a>(command: &'a str, program: &str) -> Option<&'a str> {
    command.strip_prefix(program)?.strip_prefix(' ')
}
