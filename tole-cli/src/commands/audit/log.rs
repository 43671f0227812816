use std::{
    io::{self, Write},
    thread,
    time::Duration,
};

use textwrap::{Options, WordSplitter};
use tole::Assistant;
use tole_audit::{Block, Row, Timeline, Tone};
use tole_core::{StorageError, text::headline};
use tole_terminal::{Style, safe, safe_line};

use super::printing::{buffered, local_time};
use crate::{
    error::{Exit, Result},
    flags::find_or_last,
};

const POLL: Duration = Duration::from_millis(100);
const OUTPUT_LINES_MAX: usize = 6;
const DIFF_LINES_MAX: usize = 24;
const LINE_CHARS_MAX: usize = 200;
const WRAP_COLUMNS_MIN: usize = 30;
const INDENT: &str = "                ";

/// Show a session's timeline: messages, calls, decisions and interruptions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tole log work --tail 20 --follow
  tole log work --json | jq 'select(.kind == \"approval\").payload'")]
pub(crate) struct Args {
    /// A name, an id or a part of one [default: the newest session of this folder]
    pub(crate) session: Option<String>,
    /// The session of this folder that was used last
    #[arg(long, conflicts_with = "session")]
    pub(crate) last: bool,
    /// Only the last N entries
    #[arg(long, short = 'n', value_name = "N")]
    pub(crate) tail: Option<usize>,
    /// Keep printing entries as they are written
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Show arguments and output whole, and reasoning and system prompts too
    #[arg(long)]
    pub(crate) full: bool,
    /// Print each entry as stored, one on a line
    #[arg(long)]
    pub(crate) json: bool,
}

impl Args {
    pub(crate) fn run(self, assistant: &Assistant) -> Result {
        let (store, id) = find_or_last(assistant, self.session.as_deref())?;
        let mut timeline = Timeline::new(store, id);
        if let Some(count) = self.tail {
            timeline = timeline.tail(count)?;
        }
        let mut printer = Printer { style: Style::stdout(), full: self.full, day: String::new() };
        let mut out = buffered();
        let mut edited = None;
        loop {
            timeline.read(|step| {
                edited = edited.or((!step.intact).then_some(step.entry.seq));
                if self.json {
                    serde_json::to_writer(&mut out, &step.entry)?;
                    return writeln!(out);
                }
                printer.row(&Row::of(&step), &mut out)
            })?;
            out.flush()?;
            if let Some(seq) = edited {
                let place = format!("seq {seq}");
                let cause = "it does not match its hash".into();
                return Err(StorageError::Damaged { place, cause }.into());
            }
            if !self.follow {
                return Ok(Exit::Done);
            }
            thread::sleep(POLL);
        }
    }
}

struct Printer {
    style: Style,
    full: bool,
    day: String,
}

impl Printer {
    fn row(&mut self, row: &Row, out: &mut impl Write) -> io::Result<()> {
        let style = self.style;
        // A file or a pipe gets UTC, so that it reads the same anywhere.
        let at = match style.width() {
            Some(_) => local_time(&row.at, "%F (%Z)\t%T"),
            None => row.at.replacen('T', " (UTC)\t", 1),
        };
        let (day, time) = at.split_once('\t').unwrap_or(("", &at));
        if day != self.day {
            day.clone_into(&mut self.day);
            writeln!(out, "{}", style.bold(&safe_line(day)))?;
        }
        let place = format!("{:>5} {}", row.seq, safe_line(time.get(..8).unwrap_or(time)));
        let label = safe_line(&row.label);
        let label = match row.tone {
            Tone::Person => style.bold(&style.cyan(&label)),
            Tone::Model => style.bold(&label),
            Tone::Good => style.green(&label),
            Tone::Warning => style.yellow(&label),
            Tone::Bad => style.red(&label),
            _ => style.dim(&label),
        };
        let tier = row.risk.map(|risk| format!(" [{}]", style.risk(risk))).unwrap_or_default();
        let detail = safe_line(&row.detail);
        let is_minor = matches!(row.tone, Tone::Quiet | Tone::Model);
        let detail = if is_minor { style.dim(&detail) } else { detail.into() };
        let line = format!("{}  {label}{tier}  {detail}", style.dim(&place));
        self.line(line.trim_end(), " ", out)?;
        row.blocks.iter().try_for_each(|block| self.block(block, out))
    }

    /// Every line is indented behind a mark, so that no recorded text can pose as a row.
    fn block(&self, block: &Block, out: &mut impl Write) -> io::Result<()> {
        let style = self.style;
        let (mark, shown) = match block {
            Block::Said { text } => ("│", safe(text).into()),
            Block::Call { tool, arguments, .. } => {
                let arguments =
                    if self.full { arguments.clone() } else { headline(arguments, LINE_CHARS_MAX) };
                ("→", format!("{} {}", style.bold(&safe_line(tool)), safe_line(&arguments)))
            }
            Block::Output { text } => ("┊", safe(&self.start_of(text, OUTPUT_LINES_MAX)).into()),
            Block::Diff { text } => ("┊", style.diff(&self.start_of(text, DIFF_LINES_MAX))),
            Block::Aside { title, text } if self.full => ("┊", format!("{title}:\n{}", safe(text))),
            _ => return Ok(()),
        };
        let first = style.dim(mark);
        let later = if mark == "→" { " " } else { mark };
        shown.lines().try_for_each(|line| self.line(&format!("{INDENT}{first} {line}"), later, out))
    }

    /// A terminal would carry a long line on in the margin, where rows begin. So it is broken here,
    /// and goes on behind `mark`, which is left unpainted to keep the line's colour in force.
    fn line(&self, line: &str, mark: &str, out: &mut impl Write) -> io::Result<()> {
        let Some(width) = self.style.width().filter(|width| *width >= WRAP_COLUMNS_MIN) else {
            return writeln!(out, "{line}");
        };
        let line = line.replace('\t', "    ");
        let indent = format!("{INDENT}{mark} ");
        let options = Options::new(width)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation);
        writeln!(out, "{}", textwrap::fill(&line, options))
    }

    fn start_of(&self, text: &str, lines_max: usize) -> String {
        if self.full {
            return text.to_owned();
        }
        let shorten = |line: &str| match line.char_indices().nth(LINE_CHARS_MAX) {
            Some((end, _)) => format!("{}…\n", &line[..end]),
            None => format!("{line}\n"),
        };
        let start: String = text.lines().take(lines_max).map(shorten).collect();
        match text.lines().count() {
            lines if lines > lines_max => format!("{start}… {lines} lines in all; see --full"),
            _ => start,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_stays_behind_its_mark_on_a_terminal() {
        let printer = Printer { style: Style::coloured(30), full: false, day: String::new() };
        let text = format!("one two three\tsix {}", "語".repeat(8));
        let mut out = Vec::new();
        printer.block(&Block::Said { text }, &mut out).unwrap();
        let shown = String::from_utf8(out).unwrap().replace(&printer.style.dim("│"), "│");
        let lines = ["one two", "three    six", "語語語語語語", "語語"];
        assert_eq!(shown, lines.map(|line| format!("{INDENT}│ {line}\n")).concat());
    }
}
