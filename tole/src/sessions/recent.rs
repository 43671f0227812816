//! Which session of a workspace was used last. The sessions' own times cannot tell after the clock
//! was set back.
//!
//! Each workspace has a file with that session's id and the latest time that any of its sessions
//! was written at. It is never flushed: without it, the times decide.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use tole_core::{Digest, SessionId, SessionInfo, timestamp};

/// An entry that is older than this when it is written is history that is being copied.
const LIVE_AGE_MAX: Duration = Duration::from_secs(60);

fn path(home: &Path, workspace: &str) -> PathBuf {
    home.join("recent").join(format!("{:.32}", Digest::of(workspace)))
}

fn read(path: &Path) -> Option<(SessionId, String)> {
    let text = fs::read_to_string(path).ok()?;
    let (id, latest) = text.trim().split_once(' ')?;
    Some((id.parse().ok()?, latest.into()))
}

/// Notes that session `id` has written an entry with the time `at`.
pub(super) fn note(home: &Path, workspace: &str, id: SessionId, at: &str) {
    let now = SystemTime::now();
    if at < &*timestamp(now.checked_sub(LIVE_AGE_MAX).unwrap_or(now)) || at > &*timestamp(now) {
        return;
    }
    let path = path(home, workspace);
    let latest = read(&path).map(|(_, latest)| latest).unwrap_or_default().max(at.into());
    let write = || {
        let file = tole_os::private_file().create(true).truncate(false).open(&path)?;
        tole_os::write_at(&file, format!("{id} {latest}\n").as_bytes(), 0)
    };
    // The record is what must be kept. This only helps to choose.
    let create_folder = || tole_os::private_dir().create(home.join("recent"));
    let _ = write().or_else(|_| create_folder().and_then(|()| write()));
}

/// Puts the one that was used last at the front of one workspace's sessions, which are newest first.
pub(super) fn put_last_first(home: &Path, sessions: &mut [SessionInfo]) {
    let Some(SessionInfo { workspace: Some(workspace), updated_at, .. }) = sessions.first() else {
        return;
    };
    let Some((id, latest)) = read(&path(home, workspace)) else { return };
    // Otherwise something that keeps no such file has written the newest since.
    let is_covered = *updated_at <= latest || *updated_at > timestamp(SystemTime::now());
    if let Some(place) = sessions.iter().position(|info| info.id == id).filter(|_| is_covered) {
        sessions[..=place].rotate_right(1);
    }
}
