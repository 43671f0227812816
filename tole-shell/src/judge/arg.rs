//! The words of a simple command, and its options.

use super::table::among;

/// Words after which the next one still says what is done, as in `npm run build`.
const GROUPS: &str = "-m compose exec issue mod pr release remote repo run stash submodule tool \
    workflow worktree x";
/// Programs with no subcommands, whose operands are all alike.
const PLAIN: &str =
    "black cp eslint gofmt jest mkdir mv mypy prettier pytest rustfmt tee touch tsc";

/// Options in their own right, though a graver one starts the same, as `--prune-tags` does.
const WHOLE: &str = "--color --exclude --glob --prune --type";

/// A word after expansion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Arg {
    /// What the program gets; if it is `computed`, as much of that as is known.
    pub(super) text: String,
    /// As it was written. Empty for all but the first of the words that one word expands to.
    pub(super) source: String,
    /// Its value is known only once the line runs.
    pub(super) computed: bool,
}

impl Arg {
    pub(super) fn literal(text: &str) -> Self {
        let plain = |c: char| c.is_alphanumeric() || "_-+=./:,@%^".contains(c);
        let source = if !text.is_empty() && text.chars().all(plain) {
            text.to_owned()
        } else {
            format!("'{}'", text.replace('\'', r"'\''"))
        };
        Self { text: text.to_owned(), source, computed: false }
    }

    /// A word that a wrapper adds.
    pub(super) fn unwritten(text: &str, computed: bool) -> Self {
        Self { text: text.to_owned(), source: String::new(), computed }
    }

    pub(super) fn with_text(&self, text: &str) -> Self {
        Self { text: text.to_owned(), ..self.clone() }
    }

    /// Whether the command names this word, rather than getting it from a pattern or a listing.
    pub(super) fn is_spelled_out(&self) -> bool {
        !self.source.is_empty() && !self.source.contains(['*', '?', '['])
    }

    pub(super) fn is_option(&self) -> bool {
        self.text.len() > 1 && self.text.starts_with('-')
    }
}

pub(super) fn source(call: &[Arg]) -> String {
    let written = call.iter().map(|arg| arg.source.as_str()).filter(|source| !source.is_empty());
    written.collect::<Vec<_>>().join(" ")
}

pub(super) fn texts(args: &[Arg]) -> String {
    args.iter().map(|arg| arg.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// The program's name without its folder, in lower case since some file systems ignore case.
pub(super) fn name(call: &[Arg]) -> String {
    let path = call.first().map_or("", |arg| &arg.text);
    path.rsplit('/').next().unwrap_or(path).to_lowercase()
}

/// The program and its subcommand, for a sentence.
pub(super) fn quoted_name(call: &[Arg]) -> String {
    let name = name(call);
    let is_verb = |arg: &&Arg| {
        let letters = arg.text.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        letters
            && !arg.is_option()
            && among("aws cargo docker gh git go helm kubectl npm systemctl terraform", &name)
    };
    let verbs =
        call.iter().skip(1).take(if among("aws gh", &name) { 2 } else { 1 }).take_while(is_verb);
    let words = verbs.fold(name.clone(), |words, verb| format!("{words} {}", verb.text));
    format!("`{}`", tole_core::text::headline(&words, 60))
}

/// The start of the command that an "always" rule keeps: no less than its subcommand.
pub(super) fn rule_stem(call: &[Arg]) -> Option<String> {
    let name = name(call);
    let length = match call.get(1) {
        _ if among(PLAIN, &name) => 1,
        Some(second) if name == "gh" || among(GROUPS, &second.text) => 3,
        _ => 2,
    };
    plain_stem(call.get(..length)?)
}

/// These words as a rule's start, if they are plain and end with no option.
pub(super) fn plain_stem(stem: &[Arg]) -> Option<String> {
    let is_plain = stem.iter().all(|arg| !arg.computed && arg.text == arg.source);
    (is_plain && !stem.last()?.is_option()).then(|| source(stem))
}

/// Arguments, split the way `getopt_long` splits them.
#[derive(Debug, Default)]
pub(super) struct Options {
    /// Each option, as `-x` or `--name`, with its value.
    pub(super) given: Vec<(String, Option<Arg>)>,
    pub(super) operands: Vec<Arg>,
    /// How many operands came before a `--`.
    pub(super) separator: Option<usize>,
}

impl Options {
    /// `valued` lists the options that take a value.
    pub(super) fn parse(args: &[Arg], valued: &str) -> Self {
        Self::split(args, valued, false)
    }

    /// The same for a program that stops at its first operand, as wrappers do.
    pub(super) fn leading(args: &[Arg], valued: &str) -> Self {
        Self::split(args, valued, true)
    }

    fn split(args: &[Arg], valued: &str, stop_at_operand: bool) -> Self {
        let mut options = Self::default();
        let mut rest = args.iter();
        while let Some(arg) = rest.next() {
            if arg.text == "--" {
                options.separator = Some(options.operands.len());
                break;
            } else if !arg.is_option() {
                options.operands.push(arg.clone());
                if stop_at_operand {
                    break;
                }
            } else if arg.text.starts_with("--") {
                options.given.push(match arg.text.split_once('=') {
                    Some((name, value)) => (name.to_owned(), Some(arg.with_text(value))),
                    None if among(valued, &arg.text) => (arg.text.clone(), rest.next().cloned()),
                    None => (arg.text.clone(), None),
                });
            } else {
                for (at, letter) in arg.text.char_indices().skip(1) {
                    let name = format!("-{letter}");
                    if among(valued, &name) {
                        let value = match &arg.text[at + letter.len_utf8()..] {
                            "" => rest.next().cloned(),
                            joined => Some(arg.with_text(joined)),
                        };
                        options.given.push((name, value));
                        break;
                    }
                    options.given.push((name, None));
                }
            }
        }
        options.operands.extend(rest.cloned());
        options
    }

    /// The first of these options that was given, in full or cut short as in `--forc`.
    pub(super) fn find(&self, list: &'static str) -> Option<&'static str> {
        list.split_ascii_whitespace()
            .find(|listed| self.given.iter().any(|(name, _)| means(name, listed)))
    }

    pub(super) fn has(&self, list: &'static str) -> bool {
        self.find(list).is_some()
    }

    /// For options that make a command safer, where a guess at an abbreviation must not count.
    pub(super) fn has_exactly(&self, list: &str) -> bool {
        self.given.iter().any(|(name, _)| among(list, name))
    }

    pub(super) fn values<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a Arg> {
        let named =
            move |name: &str| list.split_ascii_whitespace().any(|listed| means(name, listed));
        self.given
            .iter()
            .filter(move |(name, _)| named(name))
            .filter_map(|(_, value)| value.as_ref())
    }

    /// The text of an operand, or nothing.
    pub(super) fn operand(&self, index: usize) -> &str {
        self.operands.get(index).map_or("", |arg| &arg.text)
    }
}

fn means(given: &str, listed: &str) -> bool {
    given == listed || given.len() > 2 && listed.starts_with(given) && !among(WHOLE, given)
}
