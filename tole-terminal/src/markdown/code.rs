//! Fenced code. It is neither wrapped nor indented, so that it can be copied as it stands.

use synoptic::{Highlighter, TokOpt};

use crate::Style;

/// Longer lines, and the rest of a text with more lines of code, are shown without colour.
const LINE_BYTES_MAX: usize = 400;
const LINES_MAX: usize = 2000;

/// The code blocks of one text.
#[derive(Default)]
pub(super) struct Code {
    /// The fence of the block that is open.
    marker: Option<String>,
    language: String,
    /// Built at the first whole line, so that nothing waits for a language's patterns before that,
    /// and kept for the next block, since its patterns are slow until they have been used.
    highlighter: Option<Highlighter>,
    lines_painted: usize,
}

impl Code {
    pub(super) fn open(&mut self, marker: &str, info: &str) {
        let language = info.split([' ', ',', ':']).next().unwrap_or("").to_lowercase();
        self.highlighter = self.highlighter.take().filter(|_| language == self.language);
        self.highlighter.iter_mut().for_each(|highlighter| highlighter.run(&[]));
        self.marker = Some(marker.into());
        self.language = language;
    }

    pub(super) fn is_open(&self) -> bool {
        self.marker.is_some()
    }

    /// Ends the block if `line` is its closing fence, and returns whether it was.
    pub(super) fn close(&mut self, line: &str) -> bool {
        let line = line.trim();
        let fits = |marker: &mut String| {
            line.starts_with(&*marker) && line.chars().all(|c| marker.starts_with(c))
        };
        self.marker.take_if(fits).is_some()
    }

    /// The block's next line, coloured.
    pub(super) fn paint(&mut self, line: &str, style: Style) -> String {
        if line.len() > LINE_BYTES_MAX || self.lines_painted == LINES_MAX {
            return line.into();
        }
        if matches!(&*self.language, "diff" | "patch") {
            return style.diff(line).trim_end_matches('\n').into();
        }
        if self.highlighter.is_none() {
            self.highlighter = synoptic::from_extension(extension(&self.language), 1);
        }
        let Some(highlighter) = &mut self.highlighter else { return line.into() };
        highlighter.append(line);
        let tokens = highlighter.line(highlighter.atoms.len() - 1, line);
        self.lines_painted += 1;
        // The tokens hold a space for each tab, so the text is taken from the line itself.
        let mut chars = line.chars();
        let painted = tokens.iter().map(|token| {
            let text: String = chars.by_ref().take(token.text().chars().count()).collect();
            match token {
                TokOpt::Some(_, kind) => style.paint(look(kind), &text),
                TokOpt::None(_) => text,
            }
        });
        painted.collect()
    }
}

fn extension(language: &str) -> &str {
    match language {
        "rust" => "rs",
        "python" | "python3" => "py",
        "javascript" | "jsx" | "node" => "js",
        "typescript" => "ts",
        "golang" => "go",
        "csharp" | "c#" => "cs",
        "kotlin" => "kt",
        "haskell" => "hs",
        "shell" | "zsh" | "console" => "sh",
        "jsonc" | "jsonl" => "json",
        "ini" => "toml",
        "latex" => "tex",
        "sqlite" | "postgresql" | "mysql" => "sql",
        other => other,
    }
}

fn look(kind: &str) -> &'static str {
    match kind {
        "comment" => "2",
        "string" | "character" => "32",
        "digit" | "boolean" => "33",
        "function" | "macro" | "key" | "tag" => "34",
        "keyword" | "heading" | "header" | "table" => "35",
        "struct" | "attribute" | "namespace" => "36",
        _ => "",
    }
}
