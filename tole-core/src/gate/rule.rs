use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const RULE_BYTES_MAX: usize = 4096;

/// `TOOL` or `TOOL:PATTERN`, to allow or to deny.
///
/// The only wildcard is `*`; write `\*` for a star itself. In a path it stops at `/`, where `**`
/// goes on. In a command, a final ` *` also matches no arguments at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    tool: String,
    pattern: Option<String>,
}

/// Text that is not a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a rule; write TOOL or TOOL:PATTERN in at most {RULE_BYTES_MAX} bytes, as in \
     `write_file:docs/**`"
)]
pub struct InvalidRule(String);

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Byte(u8),
    /// Any bytes but `/`.
    Name,
    Any,
    /// `**/`: nothing, or any bytes that end in `/`.
    Folders,
}

impl Rule {
    /// The rule that matches just this subject.
    pub fn exact(tool: &str, subject: &str) -> Self {
        Self::starting_with(tool, subject, "")
    }

    /// The rule for `literal`, in which nothing is a wildcard, followed by `pattern`.
    pub fn starting_with(tool: &str, literal: &str, pattern: &str) -> Self {
        let literal = literal.replace('\\', r"\\").replace('*', r"\*");
        Self { tool: tool.to_owned(), pattern: Some(literal + pattern) }
    }

    /// The rule that matches every call of a tool.
    pub fn whole_tool(tool: &str) -> Self {
        Self { tool: tool.to_owned(), pattern: None }
    }

    /// The tool that it names. It may hold a `*`.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    pub(super) fn pattern(&self) -> Option<&str> {
        self.pattern.as_deref()
    }

    pub(super) fn names(&self, tool: &str) -> bool {
        matches(&tokens(&self.tool, false), tool)
    }

    pub(super) fn is_exact(&self) -> bool {
        let literal = |text| tokens(text, false).iter().all(|t| matches!(t, Token::Byte(_)));
        literal(&self.tool) && self.pattern().is_some_and(literal)
    }

    /// Whether the pattern, if there is one, fits a part's subject.
    pub(super) fn fits(&self, subject: &str, is_path: bool) -> bool {
        self.pattern().is_none_or(|pattern| {
            let fits = |pattern| matches(&tokens(pattern, is_path), subject);
            if is_path {
                fits(pattern.strip_prefix("./").unwrap_or(pattern))
            } else {
                fits(pattern) || pattern.strip_suffix(" *").is_some_and(fits)
            }
        })
    }
}

fn tokens(pattern: &str, is_path: bool) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut rest = pattern.as_bytes();
    loop {
        let token;
        (token, rest) = match rest {
            [] => return tokens,
            [b'\\', byte @ (b'*' | b'\\'), rest @ ..] => (Token::Byte(*byte), rest),
            [b'*', b'*', b'/', rest @ ..] if is_path => (Token::Folders, rest),
            [b'*', b'*', rest @ ..] => (Token::Any, rest),
            [b'*', rest @ ..] => (if is_path { Token::Name } else { Token::Any }, rest),
            [byte, rest @ ..] => (Token::Byte(*byte), rest),
        };
        tokens.push(token);
    }
}

/// Tracks every length of `text` that the tokens so far can match, so nothing is ever retried.
fn matches(tokens: &[Token], text: &str) -> bool {
    let text = text.as_bytes();
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for token in tokens {
        let Some(first) = reached.iter().position(|&reached| reached) else { return false };
        if let Token::Byte(byte) = token {
            for end in (first + 1..=text.len()).rev() {
                reached[end] = reached[end - 1] && text[end - 1] == *byte;
            }
            reached[first] = false;
            continue;
        }
        for end in first + 1..=text.len() {
            reached[end] |= match token {
                Token::Name => reached[end - 1] && text[end - 1] != b'/',
                Token::Folders => text[end - 1] == b'/',
                _ => true,
            };
        }
    }
    reached[text.len()]
}

impl FromStr for Rule {
    type Err = InvalidRule;

    fn from_str(text: &str) -> Result<Self, InvalidRule> {
        let (tool, pattern) = match text.split_once(':') {
            Some((tool, pattern)) => (tool.trim(), Some(pattern.trim())),
            None => (text.trim(), None),
        };
        let is_name = tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*".contains(c));
        if tool.is_empty() || !is_name || pattern == Some("") || text.len() > RULE_BYTES_MAX {
            return Err(InvalidRule(crate::text::headline(text, 80)));
        }
        Ok(Self { tool: tool.to_owned(), pattern: pattern.map(str::to_owned) })
    }
}

impl TryFrom<String> for Rule {
    type Error = InvalidRule;

    fn try_from(text: String) -> Result<Self, InvalidRule> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.pattern().map_or(Ok(()), |pattern| write!(f, ":{pattern}"))
    }
}
