//! Bounds on what the logs of all sessions take together.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::log::is_being_written;

const AGE_MAX: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const TOTAL_BYTES_MAX: u64 = 256 << 20;
const LOGS_MAX: usize = 500;

/// Removes the oldest logs under `root`, which has a folder of them for each session. What cannot
/// be removed now is tried again with the next log.
pub(super) fn remove_old_logs(root: &Path) {
    let logs = entries(root).flat_map(|session| entries(&session));
    let mut logs: Vec<_> = logs.map(Usage::of).collect();
    logs.sort_by_key(|log| Reverse(log.modified));
    let mut total_bytes = 0;
    for (newer_count, log) in logs.iter().enumerate() {
        total_bytes += log.bytes;
        let is_old = log.modified.elapsed().is_ok_and(|age| age > AGE_MAX);
        let is_excess = total_bytes > TOTAL_BYTES_MAX || newer_count >= LOGS_MAX;
        if (is_old || is_excess) && !is_being_written(&log.folder) {
            let _ = fs::remove_dir_all(&log.folder);
            // This fails unless it was the session's last.
            let _ = log.folder.parent().map(fs::remove_dir);
        }
    }
}

/// The paths in a folder. One that cannot be listed has none.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

struct Usage {
    folder: PathBuf,
    bytes: u64,
    modified: SystemTime,
}

impl Usage {
    fn of(folder: PathBuf) -> Self {
        let files: Vec<_> = entries(&folder).filter_map(|file| file.metadata().ok()).collect();
        let bytes = files.iter().map(fs::Metadata::len).sum();
        let modified = files.iter().filter_map(|file| file.modified().ok()).max();
        // An empty folder may be one that another process has just made.
        Self { folder, bytes, modified: modified.unwrap_or_else(SystemTime::now) }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;
    use crate::jobs::log::LogWriter;

    #[test]
    fn old_and_excess_logs_go_unless_they_are_being_written() -> std::io::Result<()> {
        let root = tempfile::tempdir()?;
        let make = |name: &str, mebibytes: u64, days: u64| {
            let folder = root.path().join(name);
            let writer = LogWriter::create(&folder)?;
            File::options().write(true).open(folder.join("0"))?.set_len(mebibytes << 20)?;
            let time = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
            for file in entries(&folder) {
                File::options().write(true).open(file)?.set_modified(time)?;
            }
            std::io::Result::Ok(writer)
        };
        let kept = || {
            let names = ["a/1", "a/2", "a/3", "a/4", "b"].into_iter();
            names.filter(|name| root.path().join(name).exists()).collect::<Vec<_>>()
        };
        let _running = make("a/1", 0, 9)?;
        make("b/1", 0, 8)?;
        make("a/2", 100, 3)?;
        make("a/3", 100, 2)?;
        remove_old_logs(root.path());
        assert_eq!(kept(), ["a/1", "a/2", "a/3"]);
        make("a/4", 100, 1)?;
        remove_old_logs(root.path());
        assert_eq!(kept(), ["a/1", "a/3", "a/4"]);
        Ok(())
    }
}
