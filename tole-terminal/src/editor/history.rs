//! Earlier lines. Each session has its own file, so that removing a session removes its words.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tole_core::{Secrets, SessionId};

use crate::{line::Line, safe};

pub(super) const LINES_MAX: usize = 1000;
const LINE_BYTES_MAX: usize = 16 << 10;
const FILES_READ_MAX: usize = 100;
const TAIL_BYTES: u64 = 256 << 10;

pub(super) struct History {
    folder: PathBuf,
    secrets: Secrets,
    unsaved: String,
    /// A line that was pasted is still a paste when it is recalled.
    pasted: HashMap<String, Line>,
}

impl History {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, secrets: Secrets::new(), unsaved: String::new(), pasted: HashMap::new() }
    }

    pub(super) fn hide(&mut self, secrets: Secrets) {
        self.secrets = secrets;
    }

    /// Returns whether the line is fit to be kept.
    pub(super) fn add(&mut self, line: &Line) -> bool {
        let fit = self.is_fit(&line.text);
        if fit {
            let pasted = line.begins_with_paste || line.pasted_blocks().next().is_some();
            self.unsaved += &format!("{}\n", json!({ "text": line.text, "pasted": pasted }));
            if pasted {
                self.pasted.insert(line.text.clone(), line.clone());
            } else {
                self.pasted.remove(&line.text);
            }
        }
        fit
    }

    fn is_fit(&self, text: &str) -> bool {
        (1..=LINE_BYTES_MAX).contains(&text.trim().len())
            && safe(text) == text
            && !self.secrets.found_in(text)
    }

    /// `line`, or the paste that it is if it came from the history.
    pub(super) fn recognize(&self, (line, recalled): (Line, bool)) -> Line {
        self.pasted.get(&line.text).filter(|_| recalled).cloned().unwrap_or(line)
    }

    pub(super) fn save(&mut self, session: SessionId) -> io::Result<()> {
        let lines = std::mem::take(&mut self.unsaved);
        if lines.is_empty() {
            return Ok(());
        }
        tole_os::create_private_dir(&self.folder)?;
        let path = self.folder.join(session.to_string());
        tole_os::private_file().create(true).append(true).open(path)?.write_all(lines.as_bytes())
    }

    /// The lines, oldest first. A file or a line that cannot be read is passed over.
    pub(super) fn load(&mut self, session: SessionId) -> Vec<String> {
        let own = self.folder.join(session.to_string());
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.modified().ok()?)))
            .collect();
        files.sort_by_key(|(path, changed)| Reverse((*path == own, *changed)));
        let mut texts = Vec::new();
        let stored = files.iter().take(FILES_READ_MAX).flat_map(|(path, _)| newest_first(path));
        for line in stored.take(LINES_MAX) {
            let Some(text) = line["text"].as_str().filter(|text| self.is_fit(text)) else {
                continue;
            };
            if line["pasted"] == true && !texts.iter().any(|newer| newer == text) {
                let line =
                    Line { text: text.into(), begins_with_paste: true, pastes: vec![text.into()] };
                self.pasted.insert(text.into(), line);
            }
            texts.push(text.to_owned());
        }
        texts.reverse();
        texts
    }
}

fn newest_first(path: &Path) -> Vec<Value> {
    let mut tail = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.read_to_end(&mut tail)
    });
    tail.rsplit(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect()
}
