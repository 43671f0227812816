//! Expanding a word as the shell will: braces, `~`, variables, substitutions, patterns, quotes.

use std::{env, fs, path::Path};

use brush_parser::word::{
    self, BraceExpressionMember as Member, BraceExpressionOrText as Braces, Parameter,
    ParameterExpr, TildeExpr, WordPiece, WordPieceWithSource,
};
use glob::{MatchOptions, Pattern};
use tole_core::{Cover, Risk};

use super::{
    arg::Arg,
    parse::{INTRICATE, dialect, is_tractable},
    state::Judge,
    stream::Stream,
};

const WORDS_MAX: usize = 10_000;
const BRACE_WORDS_MAX: usize = 1000;
const BRACE_BYTES_MAX: usize = 1 << 20;
const SECRET_NAMES: [&str; 7] =
    ["AUTH", "CREDENTIAL", "DATABASE_URL", "KEY", "PASS", "SECRET", "TOKEN"];

/// A word in the making.
#[derive(Default)]
struct Expansion {
    text: String,
    /// The same, with what was quoted escaped.
    pattern: String,
    computed: bool,
}

impl Expansion {
    fn push(&mut self, text: &str, quoted: bool) {
        self.text.push_str(text);
        self.pattern.push_str(&if quoted { Pattern::escape(text) } else { text.to_owned() });
    }

    /// The value of a variable or a substitution, which the shell splits unless it is quoted.
    fn push_value(&mut self, value: Option<&str>, source: &str, quoted: bool) {
        let splits = |value: &str| value.is_empty() || value.contains([' ', '\t', '\n', '\\']);
        self.computed |= value.is_none_or(|value| !quoted && splits(value));
        self.push(value.unwrap_or(source), quoted);
    }
}

impl Judge {
    /// The arguments that a word becomes.
    pub(super) fn expand(&mut self, source: &str) -> Vec<Arg> {
        let mut args = match self.listed(source) {
            Some(args) => args,
            None => {
                self.expand_braces(source).iter().flat_map(|word| self.expand_one(word)).collect()
            }
        };
        if let Some(first) = args.first_mut() {
            source.clone_into(&mut first.source);
        }
        args
    }

    /// A word that is neither split nor matched against files, as on the right of `=`.
    pub(super) fn value(&mut self, source: &str) -> Arg {
        let Expansion { text, computed, .. } = self.word(source, true);
        Arg { text, source: source.to_owned(), computed }
    }

    pub(super) fn here_document(&mut self, body: &str, expands: bool) -> Stream {
        if !expands {
            return Stream::Text(body.to_owned());
        }
        if !is_tractable(body, true) {
            self.opaque(INTRICATE);
            return Stream::Unknown;
        }
        // The shell joins continued lines first, which can also move the document's end.
        if body.contains("\\\n") {
            self.opaque("its here-document has a continued line");
        }
        let mut expansion = Expansion::default();
        match word::parse_heredoc(body, &dialect()) {
            Ok(pieces) => self.pieces(&pieces, body, true, &mut expansion),
            Err(_) => self.opaque("its here-document does not parse"),
        }
        if expansion.computed { Stream::Unknown } else { Stream::Text(expansion.text) }
    }

    /// The shell takes a variable's value in a sum as another sum, where an index can run commands.
    pub(super) fn arithmetic(&mut self, sum: &str) {
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let variables = &self.state.variables;
        let is_known = |term: &str| {
            let name = term.strip_prefix('$').unwrap_or(term);
            is_number(term) || variables.get(name).is_some_and(|value| is_number(value))
        };
        if !sum.split(|c| " \t+-*/%()<>!&|^?:".contains(c)).all(is_known) {
            self.opaque("its arithmetic can run commands");
            self.substitutions_in(sum);
        }
    }

    /// Looks for commands in text that is expanded in a way that tole does not follow.
    fn substitutions_in(&mut self, text: &str) {
        if text.contains("$(") || text.contains('`') {
            self.elsewhere(|judge| drop(judge.here_document(text, true)));
        }
    }

    /// The arguments for a word that is just `$(…)`, where the command inside lists files.
    fn listed(&mut self, source: &str) -> Option<Vec<Arg>> {
        let pieces = source.starts_with("$(").then(|| word::parse(source, &dialect()).ok())??;
        let [WordPieceWithSource { piece: WordPiece::CommandSubstitution(code), .. }] = &pieces[..]
        else {
            return None;
        };
        match self.subshell(|judge| judge.script(code)) {
            Stream::Text(_) => None,
            printed => Some(self.names(&printed)),
        }
    }

    fn expand_braces(&mut self, source: &str) -> Vec<String> {
        let unexpanded = vec![source.to_owned()];
        if !source.contains('{') || !(source.contains(',') || source.contains("..")) {
            return unexpanded;
        }
        let words = match word::parse_brace_expansions(source, &dialect()) {
            Ok(Some(pieces)) => product(&pieces).filter(|words| !self.posix || words.len() == 1),
            Ok(None) | Err(_) => None,
        };
        words.unwrap_or_else(|| {
            self.opaque("its braces cannot be expanded");
            unexpanded
        })
    }

    fn expand_one(&mut self, source: &str) -> Vec<Arg> {
        if source.is_empty() || !self.has_room() {
            return Vec::new();
        }
        let Expansion { text, pattern, mut computed } = self.word(source, false);
        let mut words = Vec::new();
        if !computed && pattern.contains(['*', '?', '[']) && pattern != Pattern::escape(&text) {
            for folder in &self.state.folders {
                let found = matches(folder, &pattern);
                computed |= found.is_none();
                words.extend(found.into_iter().flatten());
            }
        }
        if words.is_empty() || computed {
            words = vec![text];
        }
        self.made_bytes += words.iter().map(|word| word.len() + size_of::<Arg>()).sum::<usize>();
        words.iter().map(|word| Arg::unwritten(word, computed)).collect()
    }

    fn word(&mut self, source: &str, whole: bool) -> Expansion {
        let mut expansion = Expansion::default();
        match word::parse(source, &dialect()) {
            Ok(pieces) => self.pieces(&pieces, source, whole, &mut expansion),
            Err(_) => {
                self.opaque("a word in it does not parse");
                expansion.push_value(None, source, true);
            }
        }
        expansion
    }

    fn pieces(
        &mut self,
        pieces: &[WordPieceWithSource],
        word: &str,
        quoted: bool,
        into: &mut Expansion,
    ) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            if !self.has_room() {
                into.computed = true;
                return;
            }
            let source = word.get(*start_index..*end_index).unwrap_or(word);
            match piece {
                WordPiece::Text(text) => {
                    // A `$` that opens something which the parser did not recognize.
                    let after = word.get(*end_index..).unwrap_or("");
                    if text == "$" && after.starts_with(['(', '{', '[']) || text.contains('`') {
                        self.opaque("an expansion in it does not parse");
                    }
                    into.push(text, quoted);
                }
                WordPiece::SingleQuotedText(text) => into.push(text, true),
                WordPiece::EscapeSequence(text) => into.push(text.get(1..).unwrap_or(""), true),
                WordPiece::AnsiCQuotedText(text) => {
                    let text = text.replace(r"\n", "\n").replace(r"\t", "\t").replace(r"\r", "\r");
                    into.computed |= text.contains('\\');
                    into.push(&text, true);
                }
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(inner, word, true, into);
                }
                WordPiece::TildeExpansion(tilde) => {
                    let home =
                        matches!(tilde, TildeExpr::Home).then(|| self.variable("HOME")).flatten();
                    into.push_value(home.as_deref(), source, true);
                }
                WordPiece::ParameterExpansion(expression) => {
                    let value = self.parameter(expression, source);
                    self.made_bytes += value.as_ref().map_or(0, String::len);
                    into.push_value(value.as_deref(), source, quoted);
                }
                WordPiece::CommandSubstitution(code)
                | WordPiece::BackquotedCommandSubstitution(code) => {
                    if source.starts_with('`') && source.contains('\\') {
                        self.opaque("it has escapes between backquotes");
                    }
                    match self.subshell(|judge| judge.script(code)) {
                        Stream::Text(text) => {
                            into.push_value(Some(text.trim_end_matches('\n')), source, quoted)
                        }
                        _ => into.push_value(None, source, quoted),
                    }
                }
                WordPiece::ArithmeticExpression(sum) => {
                    self.arithmetic(&sum.value);
                    into.push_value(None, source, quoted);
                }
            }
        }
    }

    fn parameter(&mut self, expression: &ParameterExpr, source: &str) -> Option<String> {
        let inner = source.get(1..).unwrap_or("");
        if is_secret_name(inner)
            && !self.state.variables.contains_key(inner.trim_matches(['{', '}']))
        {
            let reason = format!("uses {source}, which may hold a secret");
            self.note(Risk::ReadOnly, Cover::Yes, &self.line.clone(), &reason);
        }
        match expression {
            ParameterExpr::Parameter { parameter, indirect: false } => match parameter {
                Parameter::Named(name) => return self.variable(name),
                Parameter::NamedWithIndex { index, .. } => self.arithmetic(index),
                _ => {}
            },
            ParameterExpr::Substring { offset, length, .. } if !inner.contains(['!', '[']) => {
                [offset].into_iter().chain(length).for_each(|sum| self.arithmetic(&sum.value));
            }
            _ if inner.contains(['(', '`', '[', '!', '@', '=', '\'', '"']) => {
                self.opaque("an expansion in it can run commands");
                self.substitutions_in(inner);
            }
            _ => {}
        }
        None
    }

    fn variable(&self, name: &str) -> Option<String> {
        let path = match name {
            "HOME" => env::home_dir(),
            "PWD" => self.folder().map(Path::to_owned),
            "TMPDIR"
                if !self.state.variables.contains_key(name) && !self.line.contains("TMPDIR=") =>
            {
                env::var_os(name).map(Into::into)
            }
            _ => return self.state.variables.get(name).cloned(),
        };
        path?.into_os_string().into_string().ok()
    }
}

pub(super) fn is_secret_name(variable: &str) -> bool {
    SECRET_NAMES.iter().any(|word| variable.contains(word))
}

fn product(pieces: &[Braces]) -> Option<Vec<String>> {
    let mut words = vec![String::new()];
    for piece in pieces {
        let endings = match piece {
            Braces::Text(text) => vec![text.clone()],
            Braces::Expr(members) => members.iter().try_fold(Vec::new(), |mut all, member| {
                all.extend(choices(member)?);
                (all.len() <= BRACE_WORDS_MAX).then_some(all)
            })?,
        };
        let bytes = |words: &[String]| words.iter().map(String::len).sum::<usize>();
        if words.len() * endings.len() > BRACE_WORDS_MAX
            || bytes(&words) * endings.len() + bytes(&endings) * words.len() > BRACE_BYTES_MAX
        {
            return None;
        }
        let join = |word: &String| {
            endings.iter().map(|ending| format!("{word}{ending}")).collect::<Vec<_>>()
        };
        words = words.iter().flat_map(join).collect();
    }
    Some(words)
}

fn choices(member: &Member) -> Option<Vec<String>> {
    match member {
        Member::Child(pieces) => product(pieces),
        Member::NumberSequence { start, end, .. } => Some(
            (*start.min(end)..=*start.max(end)).take(WORDS_MAX).map(|n| n.to_string()).collect(),
        ),
        Member::CharSequence { start, end, increment } => {
            let letters = *start.min(end)..=*start.max(end);
            let plain = *increment == 1 && letters.clone().all(|c| c.is_ascii_alphabetic());
            plain.then(|| letters.map(String::from).collect())
        }
    }
}

/// The paths that a pattern matches, or `None` if that cannot be told.
fn matches(folder: &Path, pattern: &str) -> Option<Vec<String>> {
    if pattern.contains("[:") || pattern.contains("[=") || pattern.contains("[.") {
        return None;
    }
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let mut paths = vec![String::new()];
    for piece in pattern.split_inclusive('/') {
        let mut name = piece.trim_end_matches('/').replace("[^", "[!");
        let slash = if piece.ends_with('/') { "/" } else { "" };
        if !name.contains(['*', '?', '[']) {
            paths.iter_mut().for_each(|path| path.push_str(piece));
            continue;
        }
        while name.contains("**") {
            name = name.replace("**", "*");
        }
        let Ok(matcher) = Pattern::new(&name) else {
            return (!name.contains(['*', '?'])).then(Vec::new);
        };
        let mut next = Vec::new();
        for path in &paths {
            let entries = fs::read_dir(folder.join(path)).into_iter().flatten().flatten();
            // Before version 5.2, bash lets `.*` match the folder above.
            for entry in entries.map(|entry| entry.file_name()).chain(["..".into()]) {
                if matcher.matches_with(&entry.to_string_lossy(), options) {
                    next.push(format!("{path}{}{slash}", entry.to_str()?));
                }
            }
            if next.len() > WORDS_MAX {
                return None;
            }
        }
        paths = next;
    }
    paths.retain(|path| folder.join(path).symlink_metadata().is_ok());
    paths.sort();
    Some(paths)
}
