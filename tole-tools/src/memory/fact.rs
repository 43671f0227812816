//! One line of the memory.

use serde::Serialize;

const SESSION_LABEL: &str = ", session ";

/// A remembered fact: a line of `memory.md`, such as `- Likes tea (2026-03-01, session 5f0c9a1e)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fact {
    /// What it says.
    pub text: String,
    /// The day on which it was noted. A line that a person wrote need have none.
    pub date: Option<String>,
    /// A part of the id of the session that gave it.
    pub session: Option<String>,
}

impl Fact {
    /// The fact on a line, unless that is blank or a heading.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let line = line.trim();
        let text = ["- ", "* ", "+ "].iter().find_map(|bullet| line.strip_prefix(bullet));
        if line.is_empty() || text.is_none() && line.starts_with('#') {
            return None;
        }
        let text = text.unwrap_or(line).trim();
        let undated = || Self { text: text.to_owned(), date: None, session: None };
        Some(Self::parse_dated(text).unwrap_or_else(undated))
    }

    fn parse_dated(text: &str) -> Option<Self> {
        let (text, note) = text.strip_suffix(')')?.rsplit_once(" (")?;
        let (date, session) = note.split_once(SESSION_LABEL)?;
        date.parse::<jiff::civil::Date>().ok()?;
        Some(Self { text: text.into(), date: Some(date.into()), session: Some(session.into()) })
    }

    /// The line for a fact that `session` gives today.
    pub(super) fn line(text: &str, session: &str) -> String {
        let today = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date();
        format!("- {text} ({today}{SESSION_LABEL}{session})")
    }
}
