//! The walk over a parsed line: every command in it is reached, in the state it would find.

use std::mem;

use brush_parser::ast::{
    self, AndOr, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    ExtendedTestExpr, IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect,
};

use super::{
    arg::{self, Arg},
    parse::{self, INTRICATE},
    state::{Judge, Kind as FindingKind, TIME_MAX},
    stream::Stream,
    table::among,
};

const STEPS_MAX: u32 = 20_000;
const DEPTH_MAX: u32 = 32;
const MADE_BYTES_MAX: usize = 8 << 20;
/// What `bash` reads one way and a plain `sh` another.
const BASH_ONLY: [&str; 9] = ["&>", "|&", "$'", "$\"", "$[", "[[", "((", "<(", ">("];

impl Judge {
    /// Judges shell code, which may change the state, and returns what it prints.
    pub(super) fn script(&mut self, text: &str) -> Stream {
        if self.posix && BASH_ONLY.iter().any(|syntax| text.contains(syntax)) {
            self.opaque("it gives `sh` syntax that only `bash` has");
        }
        self.made_bytes += text.len();
        let has_room = self.depth < DEPTH_MAX && self.has_room();
        let program = match if has_room { parse::program(text) } else { Err(INTRICATE) } {
            Ok(program) => program,
            Err(why) => {
                self.opaque(why);
                return Stream::Unknown;
            }
        };
        let prefix = mem::take(&mut self.prefix);
        self.depth += 1;
        let printed = sole(program.complete_commands.iter().map(|list| self.list(list)).collect());
        self.depth -= 1;
        self.prefix = prefix;
        printed
    }

    /// Whatever `work` does to the state ends with it.
    pub(super) fn subshell<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let state = self.state.clone();
        let posix = self.posix;
        let result = work(self);
        self.state = state;
        self.posix = posix;
        result
    }

    /// `work` may or may not happen.
    fn perhaps(&mut self, work: impl FnOnce(&mut Self)) {
        let before = self.state.clone();
        work(self);
        self.state.merge(&before);
    }

    /// `work` happens any number of times, so it is judged until the state settles.
    fn repeatedly(&mut self, work: impl Fn(&mut Self)) {
        for _ in 0..4 {
            if !self.has_room() {
                return;
            }
            let before = self.state.clone();
            self.perhaps(&work);
            if self.state == before {
                return;
            }
        }
        self.opaque("a loop in it keeps changing folder");
    }

    /// Counts one more piece of work, and says whether there is room for it.
    pub(super) fn step(&mut self) -> bool {
        self.steps = self.steps.saturating_add(1);
        self.has_room()
    }

    /// Once this is false it stays so, and the line is opaque.
    pub(super) fn has_room(&mut self) -> bool {
        let has_room = self.steps < STEPS_MAX
            && self.made_bytes < MADE_BYTES_MAX
            && self.began.elapsed() < TIME_MAX;
        if !has_room && !self.findings.last().is_some_and(|last| last.kind == FindingKind::Opaque) {
            self.opaque(INTRICATE);
        }
        has_room
    }

    fn list(&mut self, list: &CompoundList) -> Stream {
        let each = list.0.iter().map(|ast::CompoundListItem(chain, separator)| match separator {
            ast::SeparatorOperator::Async => self.subshell(|judge| judge.chain(chain)),
            ast::SeparatorOperator::Sequence => self.chain(chain),
        });
        sole(each.collect())
    }

    fn chain(&mut self, chain: &ast::AndOrList) -> Stream {
        let before = self.state.clone();
        let mut printed = vec![self.pipeline(&chain.first)];
        let mut any = self.state.clone();
        let mut succeeded = Some(&chain.first);
        for next in &chain.additional {
            match next {
                AndOr::And(pipeline) => {
                    if succeeded.is_some_and(is_plain_cd) {
                        self.state.folders = self.state.entered.clone();
                    }
                    succeeded = Some(pipeline);
                    printed.push(self.pipeline(pipeline));
                }
                AndOr::Or(pipeline) => {
                    succeeded = None;
                    self.state = any.clone();
                    self.state.merge(&before);
                    printed.push(self.pipeline(pipeline));
                    self.state.merge(&any);
                }
            }
            any.merge(&self.state);
        }
        self.state = any;
        sole(printed)
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) -> Stream {
        if let [command] = &pipeline.seq[..] {
            return self.command(command);
        }
        let outer = self.input.clone();
        for command in &pipeline.seq {
            self.input = self.subshell(|judge| judge.command(command));
        }
        mem::replace(&mut self.input, outer)
    }

    fn command(&mut self, command: &Command) -> Stream {
        if !self.step() {
            return Stream::Unknown;
        }
        let input = self.input.clone();
        let mut printed = Stream::Unknown;
        match command {
            Command::Simple(simple) => printed = self.simple(simple),
            Command::Compound(compound, redirects) => {
                self.redirects(redirects.as_ref());
                self.compound(compound);
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirects(redirects.as_ref());
                self.test(&test.expr);
            }
            Command::Function(function) => {
                self.opaque("it defines a function");
                self.perhaps(|judge| judge.compound(&function.body.0));
            }
        }
        self.input = input;
        printed
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        let run = |list| move |judge: &mut Self| drop(judge.list(list));
        match compound {
            CompoundCommand::BraceGroup(group) => drop(self.list(&group.list)),
            CompoundCommand::Subshell(subshell) => self.subshell(run(&subshell.list)),
            CompoundCommand::Arithmetic(sum) => {
                // With a space between them, two brackets open two subshells.
                self.arithmetic(&sum.expr.value);
                self.elsewhere(|judge| drop(judge.script(&sum.expr.value)));
            }
            CompoundCommand::IfClause(branch) => {
                self.list(&branch.condition);
                self.perhaps(run(&branch.then));
                for other in branch.elses.iter().flatten() {
                    other.condition.iter().for_each(|condition| self.perhaps(run(condition)));
                    self.perhaps(run(&other.body));
                }
            }
            CompoundCommand::CaseClause(case) => {
                self.value(&case.value.value);
                for item in &case.cases {
                    item.patterns.iter().for_each(|pattern| drop(self.value(&pattern.value)));
                    item.cmd.iter().for_each(|body| self.perhaps(run(body)));
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.repeatedly(|judge| {
                    judge.perhaps(run(&clause.0));
                    judge.list(&clause.1.list);
                });
            }
            CompoundCommand::ForClause(clause) => {
                let words = clause.values.iter().flatten();
                let mut values: Vec<_> = words.flat_map(|word| self.expand(&word.value)).collect();
                if values.is_empty() {
                    values.push(Arg::unwritten("", true));
                }
                self.repeatedly(|judge| {
                    for value in &values {
                        judge.perhaps(|judge| {
                            judge.assign(&clause.variable_name, value);
                            judge.list(&clause.body.list);
                        });
                    }
                });
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                self.opaque("its arithmetic can run commands");
                self.perhaps(run(&clause.body.list));
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.opaque("it starts a coprocess");
                self.subshell(|judge| judge.command(&coprocess.body));
            }
        }
    }

    fn test(&mut self, test: &ExtendedTestExpr) {
        match test {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left);
                self.test(right);
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                self.test(inner)
            }
            ExtendedTestExpr::UnaryTest(predicate, word) => {
                let operand = self.value(&word.value);
                let call = [Arg::literal("test"), Arg::literal(&predicate.to_string()), operand];
                self.call(&call);
            }
            ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                for side in [left, right] {
                    let side = self.value(&side.value);
                    if among("-eq -ne -lt -le -gt -ge", &predicate.to_string()) {
                        self.arithmetic(if side.computed { "$" } else { &side.text });
                    }
                }
            }
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) -> Stream {
        let mut call = Vec::new();
        let mut assignments = Vec::new();
        let mut redirects = Vec::new();
        let name = simple.word_or_name.clone().map(Item::Word);
        let before = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        for item in before.chain(&name).chain(simple.suffix.iter().flat_map(|suffix| &suffix.0)) {
            match item {
                Item::IoRedirect(redirect) => redirects.push(redirect),
                Item::AssignmentWord(assignment, word) if call.is_empty() => {
                    let (name, mut value) = self.assignment(assignment);
                    value.source.clone_from(&word.value);
                    if simple.word_or_name.is_none() {
                        self.assign(&name, &value);
                    }
                    assignments.push((name, value));
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    call.extend(self.expand(&word.value))
                }
                Item::ProcessSubstitution(kind, inner) => {
                    self.process_substitution(inner);
                    let source = format!("{kind}{inner}");
                    call.push(Arg { source, ..Arg::unwritten("/dev/stdin", false) });
                }
            }
        }
        let silent = matches!(
            &*arg::texts(&call),
            "" | ":" | "true" | "cat /dev/null" | "echo -n" | "printf "
        );
        redirects.into_iter().for_each(|redirect| self.redirect(redirect, silent));
        if call.is_empty() {
            return Stream::Unknown;
        }
        self.with_variables(&assignments, &call)
    }

    fn assignment(&mut self, assignment: &ast::Assignment) -> (String, Arg) {
        let name = match &assignment.name {
            ast::AssignmentName::VariableName(name) => name,
            ast::AssignmentName::ArrayElementName(name, index) => {
                self.arithmetic(index);
                self.state.variables.clear();
                name
            }
        };
        let mut value = match &assignment.value {
            ast::AssignmentValue::Scalar(word) => self.value(&word.value),
            ast::AssignmentValue::Array(elements) => {
                for (index, word) in elements {
                    index.iter().for_each(|index| self.arithmetic(&index.value));
                    self.value(&word.value);
                }
                Arg::unwritten("", true)
            }
        };
        let is_element = matches!(assignment.name, ast::AssignmentName::ArrayElementName(..));
        value.computed |= assignment.append || is_element || value.text.contains(":~");
        (name.clone(), value)
    }

    fn process_substitution(&mut self, inner: &ast::SubshellCommand) {
        let input = mem::take(&mut self.input);
        self.subshell(|judge| judge.list(&inner.list));
        self.input = input;
    }

    fn redirects(&mut self, list: Option<&ast::RedirectList>) {
        list.into_iter()
            .flat_map(|list| &list.0)
            .for_each(|redirect| self.redirect(redirect, false));
    }

    /// `silent` says that the command prints nothing, so that `>` can only be meant to empty a file.
    fn redirect(&mut self, redirect: &IoRedirect, silent: bool) {
        let (kind, word) = match redirect {
            IoRedirect::HereDocument(_, here) => {
                self.input = self.here_document(&here.doc.value, here.requires_expansion);
                return;
            }
            IoRedirect::HereString(_, word) => {
                let value = self.value(&word.value);
                self.input =
                    if value.computed { Stream::Unknown } else { Stream::Text(value.text) };
                return;
            }
            IoRedirect::File(_, _, Target::Fd(_)) => return,
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, inner)) => {
                self.input = Stream::Unknown;
                return self.process_substitution(inner);
            }
            IoRedirect::File(_, kind, Target::Filename(word) | Target::Duplicate(word)) => {
                (kind, word)
            }
            IoRedirect::OutputAndError(word, true) => (&Kind::Append, word),
            IoRedirect::OutputAndError(word, false) => (&Kind::Write, word),
        };
        for target in self.expand(&word.value) {
            let is_descriptor =
                !target.computed && target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
            if matches!(kind, Kind::Read | Kind::ReadAndWrite | Kind::DuplicateInput) {
                self.input = Stream::Unknown;
            }
            match kind {
                Kind::DuplicateInput | Kind::DuplicateOutput if is_descriptor => {}
                Kind::Read | Kind::DuplicateInput => self.read(&target),
                Kind::Write | Kind::Clobber if silent && self.holds_data(&target) => {
                    let reason = format!("the redirect empties {}", target.text);
                    let line = self.line.clone();
                    self.touch(&target);
                    self.note(
                        tole_core::Risk::Destructive,
                        tole_core::Cover::Person,
                        &line,
                        &reason,
                    );
                }
                _ => self.write(&target, "the redirect", true),
            }
        }
    }
}

/// Whether this is just a `cd`, so that what follows its `&&` runs only in the new folder.
fn is_plain_cd(pipeline: &ast::Pipeline) -> bool {
    let [Command::Simple(simple)] = &pipeline.seq[..] else { return false };
    !pipeline.bang && simple.word_or_name.as_ref().is_some_and(|name| name.value == "cd")
}

/// What a row of commands prints is known only if there is just one.
fn sole(mut printed: Vec<Stream>) -> Stream {
    printed.pop().filter(|_| printed.is_empty()).unwrap_or_default()
}
