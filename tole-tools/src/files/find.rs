//! `list_files` and `search_files`.

use std::{
    collections::BinaryHeap,
    fs::File,
    io::{self, Read},
    ops::ControlFlow,
};

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Bytes};
use serde::Deserialize;
use serde_json::Value;
use tole_core::{
    Cancel, Output, Permit, Plan, Policy, Tool, ToolContext, ToolError, ToolSpec, Verdict,
    text::headline,
};
use tole_shell::{Boundary, Located, is_secret};

use super::{
    disk::FILE_BYTES_MAX,
    locate, plan_to_read, relocate,
    walk::{Walked, check_length, walk},
};
use crate::spec::spec;

const NAMES_MAX: usize = 500;
const MATCHES_MAX: usize = 200;
const LINE_BYTES_MAX: usize = 240;

pub(crate) struct ListFiles {
    spec: ToolSpec,
    boundary: Boundary,
}

pub(crate) struct SearchFiles {
    spec: ToolSpec,
    boundary: Boundary,
    policy: Policy,
}

#[derive(Deserialize)]
struct Listing {
    path: Option<String>,
    pattern: Option<String>,
}

#[derive(Deserialize)]
struct Search {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

impl ListFiles {
    pub(crate) fn new(boundary: Boundary) -> Self {
        let spec = spec(
            "list_files",
            "List files by glob.",
            &[("path?", "string"), ("pattern?", "string")],
        );
        Self { spec, boundary }
    }
}

impl Tool for ListFiles {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Listing { path, pattern } = self.spec.parse(arguments)?;
        let root = locate(&self.boundary, &path.unwrap_or_default(), context)?;
        Ok(plan_to_read(&self.spec.name, &root, title(pattern.as_deref(), &root)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Listing { path, pattern } = self.spec.parse(permit.arguments())?;
        let root = relocate(&self.boundary, &path.unwrap_or_default(), permit, context)?;
        // Of a large tree, the names nearest to its top say the most.
        let mut nearest = BinaryHeap::new();
        let mut count = 0;
        let mut walked = walk(&root, pattern.as_deref(), &self.boundary, context, |found| {
            let slash = if found.kind.is_dir() { "/" } else { "" };
            nearest.push((found.depth, found.name + slash));
            count += 1;
            if nearest.len() > NAMES_MAX {
                nearest.pop();
            }
            ControlFlow::Continue(())
        })?;
        if count > NAMES_MAX {
            walked
                .notes
                .push(format!("{} more are left out. Narrow path or pattern.", count - NAMES_MAX));
        }
        let mut names: Vec<_> = nearest.into_iter().map(|(_, name)| name).collect();
        names.sort();
        Ok(report(names, "No files found.", walked))
    }
}

impl SearchFiles {
    pub(crate) fn new(boundary: Boundary, policy: Policy) -> Self {
        let spec = spec(
            "search_files",
            "Find lines by regex.",
            &[("pattern", "string"), ("path?", "string"), ("glob?", "string")],
        );
        Self { spec, boundary, policy }
    }

    /// The gate has judged only the folder, so each file is judged before its lines are shown.
    fn may_show(&self, name: &str, root: &Located, context: &ToolContext<'_>) -> bool {
        let file = self.boundary.locate(context.workspace(), name);
        let is_denied = |tool| {
            let plan = plan_to_read(tool, &file, String::new());
            matches!(self.policy.judge(tool, &plan, &[]), Verdict::Deny { .. })
        };
        let is_guarded = file.secret || file.protected && !root.protected;
        !is_guarded && !is_denied("read_file") && !is_denied(&self.spec.name)
    }
}

impl Tool for SearchFiles {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn plan(&self, arguments: &Value, context: &ToolContext<'_>) -> Result<Plan, ToolError> {
        let Search { pattern, path, .. } = self.spec.parse(arguments)?;
        let root = locate(&self.boundary, &path.unwrap_or_default(), context)?;
        Ok(plan_to_read(&self.spec.name, &root, title(Some(&pattern), &root)))
    }

    fn run(&self, permit: &Permit<'_>, context: &ToolContext<'_>) -> Result<Output, ToolError> {
        let Search { pattern, path, glob } = self.spec.parse(permit.arguments())?;
        let root = relocate(&self.boundary, &path.unwrap_or_default(), permit, context)?;
        check_length(&pattern)?;
        let regex = RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&pattern)
            .map_err(|error| {
                ToolError::new(format!(
                    "Bad pattern: {error}\nPut \\ before a literal ( [ {{ or *."
                ))
            })?;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(FILE_BYTES_MAX))
            .build();

        let mut lines = Vec::new();
        let mut secrets = 0;
        let mut unreadable = 0;
        let mut not_utf8 = false;
        let mut walked = walk(&root, glob.as_deref(), &self.boundary, context, |found| {
            let name = &found.name;
            if !found.kind.is_file() {
                return ControlFlow::Continue(());
            }
            // Counted unread: a count of the secret files that match would reveal their text.
            if is_secret(found.path) {
                secrets += 1;
                return ControlFlow::Continue(());
            }
            let mut may_show = None;
            let sink = Bytes(|number, line: &[u8]| {
                let shown = *may_show.get_or_insert_with(|| self.may_show(name, &root, context));
                if shown {
                    not_utf8 |= str::from_utf8(line).is_err();
                    let line = String::from_utf8_lossy(line);
                    lines.push(format!(
                        "{name}:{number}:{}",
                        excerpt(&context.secrets().redact(&line))
                    ));
                }
                Ok(shown && lines.len() <= MATCHES_MAX)
            });
            let searched = File::open(found.path).and_then(|file| {
                searcher.search_reader(&regex, Interruptible(file, context.cancel()), sink)
            });
            unreadable += usize::from(searched.is_err());
            if lines.len() > MATCHES_MAX {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        if lines.len() > MATCHES_MAX {
            lines.truncate(MATCHES_MAX);
            walked.notes.push("More lines match. Narrow pattern, path or glob.".to_owned());
        }
        if not_utf8 {
            walked
                .notes
                .push("Lines with \u{fffd} are not UTF-8. Use read_file with encoding.".to_owned());
        }
        if secrets > 0 {
            walked.notes.push(format!("Secret files not searched: {secrets}."));
        }
        if unreadable > 0 {
            walked.notes.push(format!("Files that could not be searched: {unreadable}."));
        }
        Ok(report(lines, "No matches.", walked))
    }
}

/// One file can take minutes to search.
struct Interruptible<'a>(File, &'a Cancel);

impl Read for Interruptible<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("cancelled")) } else { self.0.read(buffer) }
    }
}

fn title(pattern: Option<&str>, root: &Located) -> String {
    match pattern {
        Some(pattern) => format!("{} in {}", headline(pattern, 80), root.subject),
        None => root.subject.clone(),
    }
}

fn excerpt(line: &str) -> String {
    let line = line.trim_end();
    let end = line.floor_char_boundary(LINE_BYTES_MAX);
    format!("{}{}", &line[..end], if end < line.len() { "…" } else { "" })
}

fn report(mut lines: Vec<String>, if_none: &str, mut walked: Walked) -> Output {
    if lines.is_empty() {
        lines.push(if_none.to_owned());
        walked.note_ignored();
    }
    lines.extend(walked.notes.into_iter().map(|note| format!("[{note}]")));
    Output::ok(lines.join("\n"))
}
