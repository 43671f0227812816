//! Fenced code. It is neither wrapped nor indented, so that it can be copied as it stands.

use synoptic::{Highlighter, TokOpt};

use crate::Style;

/// Longer lines, and the rest of longer blocks, are shown without colour.
const LINE_BYTES_MAX: usize = 400;
const LINES_MAX: usize = 1000;

pub(super) struct Code {
    marker: String,
    language: String,
    /// Built at the first whole line, so that nothing waits for a language's patterns before that.
    highlighter: Option<Highlighter>,
    lines: usize,
}

impl Code {
    pub(super) fn new(marker: &str, info: &str) -> Self {
        let language = info.split([' ', ',', ':']).next().unwrap_or("").to_lowercase();
        Self { marker: marker.into(), language, highlighter: None, lines: 0 }
    }

    pub(super) fn is_closed_by(&self, line: &str) -> bool {
        let line = line.trim();
        line.starts_with(&self.marker) && line.chars().all(|c| self.marker.starts_with(c))
    }

    /// The block's next line, coloured.
    pub(super) fn paint(&mut self, line: &str, style: Style) -> String {
        if line.len() > LINE_BYTES_MAX || self.lines == LINES_MAX {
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
        let tokens = highlighter.line(self.lines, line);
        self.lines += 1;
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
