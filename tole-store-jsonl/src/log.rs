//! Judging a log: its header, how much of it a seal vouches for, and so whether a bad line is
//! damage or a torn write.

use std::{
    collections::BTreeSet,
    ops::{ControlFlow, Range},
};

use tole_core::{Digest, Finding, Head, Seq, SessionId, StorageError};

use crate::{
    cursor::Cursor,
    disk::Access,
    home::{Handle, Home, Result},
    line::{self, Cause, HEADER_BYTES_MAX, Line, Seal},
};

pub(crate) const OUT_OF_ORDER: Cause =
    "the line does not follow the one before it: lines were removed, repeated or moved";
const NO_HEADER: Cause = "the header is unreadable";

/// What the two ends of a log say.
pub(crate) struct Outline {
    /// `None` if the header is damaged.
    pub(crate) version: Option<u32>,
    /// All after the header.
    pub(crate) body: Range<u64>,
    /// The last seal, and where it starts.
    pub(crate) seal: Option<(u64, Seal)>,
}

/// A log that was read up to its head.
pub(crate) struct Loaded {
    pub(crate) outline: Outline,
    pub(crate) head: Head,
    /// Where the sound lines end. All beyond is a torn write.
    pub(crate) end: u64,
    /// Where the last checkpoint is.
    pub(crate) checkpoint: Range<u64>,
    /// Its names before each commit that no seal vouches for. A power cut may give any one back.
    pub(crate) former_names: BTreeSet<String>,
}

impl Loaded {
    /// Opens a session's log and reads as far as its head.
    pub(crate) fn open(home: &Home, id: SessionId, access: Access) -> Result<(Handle, Self)> {
        let file = home.open_log(id, access)?;
        let log = Outline::of(&file, home.tuning.version)?.load(&file)?;
        Ok((file, log))
    }

    /// Whether a seal vouches for the head and for the log's file name.
    pub(crate) fn is_sealed(&self) -> bool {
        self.outline.seal.is_some_and(|(_, seal)| seal.seq == self.head.seq && !seal.aside)
    }
}

impl Outline {
    pub(crate) fn of(file: &Handle, version_max: u32) -> Result<Self> {
        let len = file.stat()?.len;
        let mut top = Cursor::new(file, 0..len.min(HEADER_BYTES_MAX));
        let first = top.line_from(0)?.unwrap_or_default();
        let version = line::header_version(top.text(&first)?);
        let place = || file.path.display().to_string();
        if let Some(found) = version.filter(|found| *found > version_max) {
            return Err(StorageError::TooNew { place: place(), found, supported: version_max });
        }
        let body = if version.is_some() { first.end..len } else { 0..len };
        let mut cursor = Cursor::new(file, body.clone());
        let mut end = len;
        let mut seal = None;
        while seal.is_none()
            && let Some(line) = cursor.line_before(end)?
        {
            let found = line::final_seal(cursor.text(&line)?);
            seal = found.map(|(start, seal)| (line.start + start as u64, seal));
            end = line.start;
        }
        if version.is_none() && seal.is_none() && len > 0 {
            return Err(StorageError::Foreign { place: place() });
        }
        Ok(Self { version, body, seal })
    }

    /// Whether a seal vouches for the line that starts at `offset`. A log gets its name only with
    /// a seal in it, so one without any has lost bytes that were durable.
    fn vouches_for(&self, offset: u64) -> bool {
        self.seal.is_none_or(|(start, _)| offset <= start)
    }

    /// Reads from the last checkpoint that is vouched for to the head.
    fn load(self, file: &Handle) -> Result<Loaded> {
        if self.version.is_none() {
            return Err(damage(file, 0, if self.body.is_empty() { EMPTY } else { NO_HEADER }));
        }
        let mut cursor = Cursor::new(file, self.body.clone());
        let mut head = Head::default();
        let mut checkpoint = self.body.start..self.body.start;
        let mut end = self.seal.map_or(0, |(start, _)| start);
        while let Some(line) = cursor.line_before(end)? {
            // The seal must start a line, or this checkpoint and that seal share a damaged one.
            let text = cursor.text(&line)?;
            if let Some(found) = line::checkpoint(text).filter(|_| text.ends_with(b"\n")) {
                head = found;
                checkpoint = line;
                break;
            }
            end = line.start;
        }
        end = checkpoint.end;
        let mut former_names = BTreeSet::new();
        while let Some(line) = cursor.line_from(end)? {
            match Line::parse(cursor.text(&line)?).and_then(|parsed| following(head.seq, parsed)) {
                Ok(Line::Commit(commit)) => {
                    if !self.vouches_for(end) {
                        former_names.extend(head.name());
                    }
                    head.apply(&commit);
                }
                Ok(Line::Checkpoint(_)) => checkpoint = line.clone(),
                Ok(Line::Seal(_) | Line::Blank) => {}
                Err(cause) if self.vouches_for(end) => return Err(damage(file, end, cause)),
                Err(_) => break,
            }
            end = line.end;
        }
        if head.seq == 0 {
            return Err(damage(file, end, EMPTY));
        }
        Ok(Loaded { outline: self, head, end, checkpoint, former_names })
    }

    /// Goes through every line, past any damage.
    pub(crate) fn scan(
        &self,
        file: &Handle,
        visit: &mut dyn FnMut(Finding) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut cursor = Cursor::new(file, self.body.clone());
        let mut at = self.body.start;
        let mut number = u64::from(self.version.is_some());
        // Unknown after damage, so that one loss is reported once.
        let mut seq = Some(0);
        let mut hash = Digest::default();
        while let Some(line) = cursor.line_from(at)? {
            number += 1;
            let text = cursor.text(&line)?;
            let mut parsed = Line::parse(text);
            let cause = match (&parsed, seq) {
                _ if at == 0 => Some(NO_HEADER),
                (Err(cause), _) => Some(*cause),
                (Ok(line), Some(seq)) if !follows(seq, line) => Some(OUT_OF_ORDER),
                _ => None,
            };
            if let Some(cause) = cause {
                let place = place(file, number);
                if !self.vouches_for(at) {
                    let _ = visit(Finding::TornTail { place, bytes: self.body.end - at });
                    return Ok(());
                }
                // A compacted line holds many entries, and one bad byte must not cost them all.
                let remains = parsed.is_err().then(|| line::remains(text, &mut hash));
                let remains = remains.unwrap_or_default();
                let before = remains.iter().take_while(|entry| entry.is_some()).count();
                let mut found: Vec<_> = remains.into_iter().flatten().map(Finding::Entry).collect();
                found.insert(before, Finding::Damage { place, cause: cause.into() });
                if found.into_iter().try_for_each(&mut *visit).is_break() {
                    return Ok(());
                }
                seq = None;
                // Zeros that took a line feed leave the next line sound behind them.
                if let Some(last) = memchr::memrchr(0, text) {
                    parsed = Line::parse(&text[last + 1..]);
                }
            }
            if let Ok(Line::Commit(commit)) = parsed {
                seq = Some(commit.seq);
                hash = commit.entries.last().map_or(hash, |entry| entry.hash);
                if commit.entries.into_iter().any(|entry| visit(Finding::Entry(entry)).is_break()) {
                    return Ok(());
                }
            }
            at = line.end;
        }
        if seq == Some(0) {
            let _ = visit(Finding::Damage { place: place(file, number + 1), cause: EMPTY.into() });
        }
        Ok(())
    }
}

const EMPTY: Cause = "the log ends before its first commit";

/// Whether `line` can come when the head is at `seq`.
fn follows(seq: Seq, line: &Line) -> bool {
    match line {
        Line::Commit(commit) => commit.prev_seq == seq,
        Line::Seal(seal) => seal.seq == seq,
        Line::Checkpoint(head) => head.seq == seq,
        Line::Blank => true,
    }
}

fn following(seq: Seq, line: Line) -> Result<Line, Cause> {
    if follows(seq, &line) { Ok(line) } else { Err(OUT_OF_ORDER) }
}

fn place(file: &Handle, line_number: u64) -> String {
    format!("{}, line {line_number}", file.path.display())
}

/// Names the line at `offset`, for which it has to count all lines before it.
pub(crate) fn damage(file: &Handle, offset: u64, cause: Cause) -> StorageError {
    let mut number = 1;
    let counted = file.pieces(0..offset, |bytes, _| {
        number += memchr::memchr_iter(b'\n', bytes).count() as u64;
        Ok(())
    });
    match counted {
        Ok(()) => StorageError::Damaged { place: place(file, number), cause: cause.into() },
        Err(error) => error,
    }
}
