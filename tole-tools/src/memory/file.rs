//! `memory.md`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tole_core::text::headline;
use tole_os::{Lock, decode_text};

use super::{
    change::{Line, MemoryChange},
    fact::Fact,
};
use crate::files::{disk, format::Text};

pub(crate) const FILE_NAME: &str = "memory.md";
const FILE_BYTES_MAX: usize = 16 << 20;
/// The system prompt holds this much of the file's end.
const PROMPT_BYTES_MAX: usize = 16 << 10;
const CANDIDATES_SHOWN_MAX: usize = 5;

/// The facts that every session is told: `memory.md` in a data folder.
///
/// It is changed through tools, so that each change is in a session's record and can be undone.
/// Any number of processes may change it at once.
#[derive(Clone, Debug)]
pub struct Memory {
    data_dir: PathBuf,
}

/// Why the memory cannot be read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MemoryError {
    /// The file cannot be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// No fact holds the text.
    #[error("no remembered fact holds `{0}`")]
    NoMatch(String),
    /// Several facts hold the text.
    #[error("{count} facts hold that text; give more of the one that you mean:\n{}", some.join("\n"))]
    Ambiguous {
        /// How many.
        count: usize,
        /// The first few.
        some: Vec<String>,
    },
}

impl Memory {
    /// The memory in `data_dir`. Nothing is read yet.
    pub fn new(data_dir: impl AsRef<Path>) -> Self {
        Self { data_dir: data_dir.as_ref().to_owned() }
    }

    /// Its file.
    pub fn path(&self) -> PathBuf {
        self.data_dir.join(FILE_NAME)
    }

    /// The file's text, with `\n` between its lines. It is empty if there is no file.
    pub fn text(&self) -> Result<String, MemoryError> {
        Ok(self.read().map_err(|cause| self.failed(cause))?.1)
    }

    /// The facts, oldest first.
    pub fn facts(&self) -> Result<Vec<Fact>, MemoryError> {
        Ok(self.text()?.lines().filter_map(Fact::parse).collect())
    }

    pub(super) fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The newest lines, and a count of the facts before them.
    pub(crate) fn for_prompt(&self) -> io::Result<String> {
        let (_, text) = self.read()?;
        let text = text.trim();
        if text.len() <= PROMPT_BYTES_MAX {
            return Ok(text.to_owned());
        }
        let cut = text.ceil_char_boundary(text.len() - PROMPT_BYTES_MAX);
        let start = text[cut..].find('\n').map_or(text.len(), |at| cut + at + 1);
        let older = text[..start].lines().filter_map(Fact::parse).count();
        Ok(format!(
            "[{older} older facts are left out. search_history finds them.]\n{}",
            &text[start..]
        ))
    }

    /// The change that removes the one fact that holds `part`, in any letter case.
    pub(super) fn removal(&self, part: &str) -> Result<MemoryChange, MemoryError> {
        let fold = |text: &str| headline(text, usize::MAX).to_lowercase();
        let wanted = fold(part);
        let text = self.text()?;
        let mut found: Vec<_> = (text.lines().enumerate())
            .filter(|(_, line)| !wanted.is_empty() && fold(line).contains(&wanted))
            .filter_map(|(position, line)| Some((position, line, Fact::parse(line)?)))
            .collect();
        // The date and the session of a fact count only where no fact's own text fits.
        let is_whole = |fact: &Fact| fold(&fact.text) == wanted;
        let is_in_text = |fact: &Fact| fold(&fact.text).contains(&wanted);
        for is_better in [&is_whole as &dyn Fn(&Fact) -> bool, &is_in_text] {
            if found.iter().any(|(.., fact)| is_better(fact)) {
                found.retain(|(.., fact)| is_better(fact));
            }
        }
        let Some((.., first)) = found.first() else {
            return Err(MemoryError::NoMatch(headline(part, 80)));
        };
        if found.iter().any(|(.., fact)| fact.text != first.text) {
            let some = found.iter().take(CANDIDATES_SHOWN_MAX);
            let some = some.map(|(_, line, _)| headline(line, 200)).collect();
            return Err(MemoryError::Ambiguous { count: found.len(), some });
        }
        let removed = found.iter().map(|&(position, line, _)| Line { text: line.into(), position });
        Ok(MemoryChange { added: Vec::new(), removed: removed.collect() })
    }

    pub(crate) fn apply(&self, change: &MemoryChange) -> io::Result<()> {
        self.rewrite(|text| change.apply(text))
    }

    /// Replaces the file's text, durably and under a lock, and keeps its encoding and line ends.
    pub(super) fn rewrite(&self, edit: impl FnOnce(&str) -> String) -> io::Result<()> {
        tole_os::create_private_dir(&self.data_dir)?;
        let _lock = Lock::acquire(&self.data_dir.join("memory.lock"))?;
        let path = fs::canonicalize(self.path()).unwrap_or_else(|_| self.path());
        let (bytes, old) = self.read()?;
        let new = edit(&old);
        if new != old {
            let new = Text::new(&bytes).and_then(|text| text.overwritten(&new));
            let new = new.map_err(|error| io::Error::other(error.to_string()))?;
            if new.len() > FILE_BYTES_MAX {
                let cause = format!("it would grow past {} MiB", FILE_BYTES_MAX >> 20);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
            }
            disk::replace(&path, &new, Some(0o600))?;
        }
        disk::flush(&path)
    }

    pub(super) fn failed(&self, cause: io::Error) -> MemoryError {
        MemoryError::File { path: self.path(), cause }
    }

    fn read(&self) -> io::Result<(Vec<u8>, String)> {
        let bytes = disk::read(&self.path(), FILE_BYTES_MAX)?.unwrap_or_default();
        let text = decode_text(&bytes)
            .map_err(|cause| io::Error::other(format!("{cause}; save it as UTF-8")))?;
        Ok((bytes, text.replace("\r\n", "\n").replace('\r', "\n")))
    }
}
