//! A Word document's text, as it reads with its tracked changes accepted.

use super::{
    error::DocumentError,
    lines::Lines,
    numbering::{Numbering, Properties},
    xml::{Archive, Xml, attribute, each_piece},
};

/// What is deleted or moved away, older formatting, and the second form of a drawing.
const SKIPPED: [&str; 5] = ["del", "moveFrom", "pPrChange", "Fallback", "tabs"];
const NOTES: [&str; 3] = ["word/footnotes.xml", "word/endnotes.xml", "word/comments.xml"];

struct Writer<'a, 'b> {
    lines: &'a mut Lines<'b>,
    numbering: Numbering,
    /// The open paragraphs. A text box puts one inside another.
    paragraphs: Vec<(Properties, String)>,
    /// The cells of the open row of each open table.
    rows: Vec<Vec<String>>,
    /// The label of a note whose first words are still to come.
    label: Option<String>,
    skip_depth: usize,
    in_text: bool,
}

/// Returns what the document is, in a few words.
pub(super) fn read(
    archive: &mut Archive,
    body: &str,
    lines: &mut Lines<'_>,
) -> Result<String, DocumentError> {
    let mut writer = Writer {
        lines,
        numbering: Numbering::read(archive)?,
        paragraphs: Vec::new(),
        rows: Vec::new(),
        label: None,
        skip_depth: 0,
        in_text: false,
    };
    for part in [body].into_iter().chain(NOTES) {
        each_piece(archive, part, |piece| writer.take(piece))?;
    }
    for (kind, label) in [("header", "[Header]"), ("footer", "[Footer]")] {
        for number in 1..=3 {
            writer.label = Some(label.to_owned());
            each_piece(archive, &format!("word/{kind}{number}.xml"), |piece| writer.take(piece))?;
        }
    }
    Ok("a Word document, which has no fixed pages".to_owned())
}

impl Writer<'_, '_> {
    fn take(&mut self, piece: Xml<'_>) -> Result<(), DocumentError> {
        match piece {
            Xml::Start(name, _) if self.skip_depth > 0 || SKIPPED.contains(&name) => {
                self.skip_depth += 1;
            }
            Xml::End(_) if self.skip_depth > 0 => self.skip_depth -= 1,
            Xml::Start("p", _) => self.paragraphs.push(Default::default()),
            Xml::Start("t", _) => self.in_text = true,
            Xml::Start("tab", _) => self.add("\t"),
            Xml::Start("noBreakHyphen", _) => self.add("-"),
            Xml::Start("br" | "cr", _) => self.add("\n"),
            Xml::Start("tr", _) => self.rows.push(Vec::new()),
            Xml::Start("tc", _) => {
                self.rows.last_mut().into_iter().for_each(|row| row.push(String::new()))
            }
            Xml::Start(name @ ("footnote" | "endnote" | "comment"), tag) => {
                self.label = attribute(tag, "id").map(|id| format!("[{name} {id}]"));
            }
            Xml::Start(name, tag) => match name.strip_suffix("Reference") {
                Some(note @ ("footnote" | "endnote" | "comment")) => {
                    self.add(&format!("[{note} {}]", attribute(tag, "id").unwrap_or_default()));
                }
                _ => {
                    if let Some((properties, _)) = self.paragraphs.last_mut() {
                        properties.read(name, attribute(tag, "val"));
                    }
                }
            },
            Xml::Text(text) if self.in_text => self.add(text),
            Xml::End("t") => self.in_text = false,
            Xml::End("p") => {
                let (properties, text) = self.paragraphs.pop().unwrap_or_default();
                let prefix = self.numbering.prefix(&properties);
                if !text.trim().is_empty() {
                    self.write(prefix + text.trim())?;
                }
            }
            Xml::End("tr") => {
                let cells = self.rows.pop().unwrap_or_default();
                self.write(format!("| {} |", cells.join(" | ")))?;
            }
            Xml::Text(_) | Xml::End(_) => {}
        }
        Ok(())
    }

    fn add(&mut self, text: &str) {
        if let Some((_, paragraph)) = self.paragraphs.last_mut() {
            *paragraph += text;
        }
    }

    /// Writes a paragraph or a row: into the cell that it is in, or else as a line.
    fn write(&mut self, text: String) -> Result<(), DocumentError> {
        match (self.rows.last_mut().and_then(|row| row.last_mut()), self.label.take()) {
            (Some(cell), _) => {
                cell.extend((!cell.is_empty()).then_some(' '));
                *cell += &text.replace('\n', " ");
                self.lines.check_time()
            }
            (None, Some(label)) => self.lines.push(&format!("{label} {text}")),
            (None, None) => self.lines.push(&text),
        }
    }
}
