//! The numbers that Word puts before paragraphs. A contract's clauses are known by them, and they
//! are nowhere in its text.

use std::collections::HashMap;

use super::{
    error::DocumentError,
    xml::{Archive, Xml, attribute, each_piece},
};

const LEVELS: usize = 9;
/// Styles may be based on each other in a circle.
const BASES_MAX: usize = 16;
const ROMAN: [(u32, &str); 13] = [
    (1000, "m"),
    (900, "cm"),
    (500, "d"),
    (400, "cd"),
    (100, "c"),
    (90, "xc"),
    (50, "l"),
    (40, "xl"),
    (10, "x"),
    (9, "ix"),
    (5, "v"),
    (4, "iv"),
    (1, "i"),
];

/// What a paragraph, or a style, says of its own numbering and rank.
#[derive(Clone, Default)]
pub(super) struct Properties {
    style: Option<String>,
    list: Option<String>,
    level: Option<usize>,
    heading: Option<usize>,
}

impl Properties {
    pub(super) fn read(&mut self, name: &str, value: Option<String>) {
        let number = value.as_ref().and_then(|value| value.parse().ok()).filter(|n| *n < LEVELS);
        match name {
            "pStyle" | "basedOn" => self.style = value,
            "numId" => self.list = value,
            "ilvl" => self.level = number,
            "outlineLvl" => self.heading = number,
            _ => {}
        }
    }
}

#[derive(Clone, Default)]
struct Level {
    start: u32,
    format: String,
    /// Such as `%1.%2`.
    pattern: String,
}

#[derive(Default)]
struct Definition {
    levels: [Level; LEVELS],
    counters: [Option<u32>; LEVELS],
}

#[derive(Default)]
struct List {
    definition: String,
    /// The numbers at which levels start again when the list is first used.
    restarts: HashMap<usize, u32>,
}

#[derive(Default)]
pub(super) struct Numbering {
    styles: HashMap<String, Properties>,
    definitions: HashMap<String, Definition>,
    lists: HashMap<String, List>,
}

impl Numbering {
    pub(super) fn read(archive: &mut Archive) -> Result<Self, DocumentError> {
        let mut numbering = Self::default();
        let mut style = String::new();
        each_piece(archive, "word/styles.xml", |piece| {
            match piece {
                Xml::Start("style", tag) => style = attribute(tag, "styleId").unwrap_or_default(),
                Xml::Start(name, tag) => {
                    let properties = numbering.styles.entry(style.clone()).or_default();
                    properties.read(name, attribute(tag, "val"));
                }
                _ => {}
            }
            Ok(())
        })?;
        numbering.read_lists(archive)?;
        Ok(numbering)
    }

    fn read_lists(&mut self, archive: &mut Archive) -> Result<(), DocumentError> {
        let mut definition = None;
        let mut list = String::new();
        let mut level = 0;
        each_piece(archive, "word/numbering.xml", |piece| {
            let Xml::Start(name, tag) = piece else { return Ok(()) };
            let value = attribute(tag, "val").unwrap_or_default();
            match (name, &definition) {
                ("abstractNum", _) => definition = attribute(tag, "abstractNumId"),
                ("num", _) => {
                    definition = None;
                    list = attribute(tag, "numId").unwrap_or_default();
                }
                ("lvl" | "lvlOverride", _) => {
                    let given = attribute(tag, "ilvl").and_then(|level| level.parse().ok());
                    level = given.unwrap_or(0).min(LEVELS - 1);
                }
                ("abstractNumId", _) => {
                    self.lists.entry(list.clone()).or_default().definition = value
                }
                ("startOverride", _) => {
                    let restarts = &mut self.lists.entry(list.clone()).or_default().restarts;
                    restarts.insert(level, value.parse().unwrap_or(1));
                }
                ("start" | "numFmt" | "lvlText", Some(id)) => {
                    let level = &mut self.definitions.entry(id.clone()).or_default().levels[level];
                    match name {
                        "start" => level.start = value.parse().unwrap_or(1),
                        "numFmt" => level.format = value,
                        _ => level.pattern = tole_core::text::headline(&value, 100),
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// What goes before the next paragraph: a heading's `#`, and its number or bullet.
    pub(super) fn prefix(&mut self, own: &Properties) -> String {
        let base = |properties: &&Properties| self.styles.get(properties.style.as_ref()?);
        let chain = std::iter::successors(Some(own), base).take(BASES_MAX);
        let heading = chain.clone().find_map(|properties| properties.heading);
        let level = chain.clone().find_map(|properties| properties.level).unwrap_or(0);
        let list = chain.clone().find_map(|properties| properties.list.clone());
        let marks = heading.map(|rank| "#".repeat(rank + 1));
        let number = list.and_then(|list| self.next_number(&list, level));
        let parts = marks.into_iter().chain(number).filter(|part| !part.is_empty());
        parts.map(|part| part + " ").collect()
    }

    fn next_number(&mut self, list: &str, level: usize) -> Option<String> {
        let list = self.lists.get_mut(list)?;
        let Definition { levels, counters } = self.definitions.get_mut(&list.definition)?;
        let next = counters[level].map_or(levels[level].start, |last| last.saturating_add(1));
        counters[level] = Some(list.restarts.remove(&level).unwrap_or(next));
        counters[level + 1..].fill(None);
        if levels[level].format == "bullet" {
            return Some(format!("{}-", "  ".repeat(level)));
        }
        let mut text = levels[level].pattern.clone();
        for (above, Level { start, format, .. }) in levels[..=level].iter().enumerate() {
            let number = spell(*counters[above].get_or_insert(*start), format);
            text = text.replace(&format!("%{}", above + 1), &number);
        }
        Some(text)
    }
}

fn spell(number: u32, format: &str) -> String {
    let text = match (format, number) {
        ("none", _) => String::new(),
        ("lowerLetter" | "upperLetter", 1..=780) => {
            let letter = char::from(b'a' + ((number - 1) % 26) as u8);
            letter.to_string().repeat(number.div_ceil(26) as usize)
        }
        ("lowerRoman" | "upperRoman", 1..4000) => {
            let mut left = number;
            let digits = ROMAN.map(|(value, digits)| {
                let count = left / value;
                left %= value;
                digits.repeat(count as usize)
            });
            digits.concat()
        }
        ("decimalZero", _) => format!("{number:02}"),
        _ => number.to_string(),
    };
    if format.starts_with("upper") { text.to_uppercase() } else { text }
}
