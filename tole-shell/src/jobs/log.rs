//! One command's output on disk: its start, and its latest part.
//!
//! A log is a folder of segments, each named for its offset in the output. The first stays, and so
//! do the last two. Nothing is flushed, since the record does not depend on it.

use std::{
    fs::{self, File},
    io::{self, Cursor, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use tole_os::Lock;

const FIRST_SEGMENT_BYTES: u64 = 16 << 20;
const SEGMENT_BYTES: u64 = 2 << 20;
const LOCK: &str = "lock";

/// Whether some process is still writing the log in `folder`.
pub(super) fn is_being_written(folder: &Path) -> bool {
    Lock::is_held(&folder.join(LOCK))
}

pub(super) struct LogWriter {
    folder: PathBuf,
    file: File,
    /// The offsets of the open segment, and of the one before it.
    offset: u64,
    previous_offset: u64,
    total_bytes: u64,
    _lock: Option<Lock>,
}

impl LogWriter {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        tole_os::private_dir().create(folder)?;
        Ok(Self {
            _lock: Lock::try_acquire(&folder.join(LOCK))?,
            file: create_segment(folder, 0)?,
            folder: folder.to_owned(),
            offset: 0,
            previous_offset: 0,
            total_bytes: 0,
        })
    }

    /// A segment ends between two pieces, so it never ends inside a character.
    pub(super) fn write(&mut self, piece: &str) -> io::Result<()> {
        let bytes_max = if self.offset == 0 { FIRST_SEGMENT_BYTES } else { SEGMENT_BYTES };
        if self.total_bytes - self.offset + piece.len() as u64 > bytes_max {
            if self.previous_offset > 0 {
                fs::remove_file(self.folder.join(self.previous_offset.to_string()))?;
            }
            self.file = create_segment(&self.folder, self.total_bytes)?;
            self.previous_offset = self.offset;
            self.offset = self.total_bytes;
        }
        self.total_bytes += piece.len() as u64;
        self.file.write_all(piece.as_bytes())
    }
}

fn create_segment(folder: &Path, offset: u64) -> io::Result<File> {
    tole_os::private_file().create_new(true).open(folder.join(offset.to_string()))
}

/// A log as it was when it was opened.
pub(super) struct LogReader {
    segments: Vec<Segment>,
}

struct Segment {
    file: File,
    start: u64,
    end: u64,
}

/// A part of a log.
pub(crate) struct Page {
    pub(crate) text: String,
    /// The offsets of the part, which begins later than was asked for if that is no longer kept.
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) total_bytes: u64,
}

impl LogReader {
    /// `None` if there is no log in `folder`.
    pub(super) fn open(folder: &Path) -> io::Result<Option<Self>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            entries => entries?,
        };
        let mut segments = Vec::new();
        for entry in entries {
            let entry = entry?;
            let Ok(start) = entry.file_name().to_string_lossy().parse::<u64>() else { continue };
            let file = match File::open(entry.path()) {
                // The writer has just moved on.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            segments.push(Segment {
                end: start.saturating_add(file.metadata()?.len()),
                start,
                file,
            });
        }
        segments.sort_by_key(|segment| segment.start);
        Ok(Some(Self { segments }))
    }

    /// At most `bytes_max` from `offset` on, or else the last that many. Where it can, a page
    /// holds whole lines.
    pub(super) fn page(&mut self, offset: Option<u64>, bytes_max: u64) -> io::Result<Page> {
        let total_bytes = self.segments.last().map_or(0, |segment| segment.end);
        let wanted = offset.unwrap_or(total_bytes.saturating_sub(bytes_max));
        let first = self.segments.iter().find(|segment| segment.end > wanted);
        let start = first.map_or(total_bytes, |segment| segment.start.max(wanted));
        let mut bytes = Vec::new();
        for segment in &mut self.segments {
            let position = start + bytes.len() as u64;
            if (segment.start..segment.end).contains(&position) {
                let count = (segment.end - position).min(bytes_max - bytes.len() as u64);
                segment.file.seek(SeekFrom::Start(position - segment.start))?;
                (&segment.file).take(count).read_to_end(&mut bytes)?;
            }
        }

        let is_break = |byte: &u8| *byte == b'\n';
        let half = bytes.len() / 2;
        let torn_start = bytes.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
        let from = match bytes[..half].iter().position(is_break) {
            Some(at) if offset.is_none() && start > 0 => at + 1,
            _ => torn_start,
        };
        let torn_end = bytes[from..].utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let is_full = bytes.len() as u64 == bytes_max && start + bytes_max < total_bytes;
        let to = match bytes[half..].iter().rposition(is_break) {
            Some(at) if is_full => half + at + 1,
            _ => bytes.len() - torn_end,
        };
        Ok(Page {
            text: String::from_utf8_lossy(&bytes[from..to]).into_owned(),
            start: start + from as u64,
            end: start + to as u64,
            total_bytes,
        })
    }

    /// All of it, with a line in the place of what is no longer kept.
    pub(super) fn whole(self) -> Box<dyn Read + Send> {
        let mut whole: Box<dyn Read + Send> = Box::new(io::empty());
        let mut position = 0;
        for Segment { file, start, end } in self.segments {
            if start > position {
                let gap = format!("\n[{} bytes left out]\n", start - position);
                whole = Box::new(whole.chain(Cursor::new(gap)));
            }
            whole = Box::new(whole.chain(file.take(end - start)));
            position = end;
        }
        whole
    }
}
