//! Listing sessions without opening every log.
//!
//! The catalogue is a cache: a line for each log, believed only while that log's size, time of
//! change and identity are as the line says. Writers never touch it, and it is never flushed.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    thread,
};

use serde::{Deserialize, Serialize};
use tole_core::{SessionId, SessionInfo, Status, StorageError};

use crate::{
    disk::{Access, LockWait, Stat},
    home::{Home, IoContext, KIND, Result, log_id, or_absent},
    line,
    log::Loaded,
};

/// From this size on, the catalogue is worth a thread that parses it while the folder is listed.
const THREAD_BYTES_MIN: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Row<Info> {
    stat: Stat,
    info: Info,
}

fn path(home: &Home) -> PathBuf {
    home.index().join("catalogue")
}

fn new_path(home: &Home) -> PathBuf {
    home.index().join("catalogue.new")
}

fn read(home: &Home) -> Vec<Row<SessionInfo>> {
    home.rows(path(home)).unwrap_or_default()
}

/// The caller holds the index's lock.
fn write<'a>(home: &Home, rows: impl Iterator<Item = (Stat, &'a SessionInfo)>) -> Result<()> {
    let mut bytes = Vec::new();
    rows.for_each(|(stat, info)| line::push(&mut bytes, &Row { stat, info }));
    home.create(new_path(home))?.write(&bytes, 0)?;
    home.rename(&new_path(home), &path(home))
}

pub(crate) struct Listing {
    pub(crate) sessions: Vec<SessionInfo>,
    /// The names that a power cut may give back to them.
    pub(crate) former_names: Vec<(String, SessionId)>,
}

pub(crate) fn list(home: &Arc<Home>) -> Result<Listing> {
    let is_large = home.disk.stat(&path(home)).is_ok_and(|stat| stat.len >= THREAD_BYTES_MIN);
    let (files, rows) = thread::scope(|scope| {
        let spawn = || thread::Builder::new().spawn_scoped(scope, || read(home)).ok();
        let reading = is_large.then(spawn).flatten();
        let files = or_absent(home.disk.stats(&home.sessions)).at("list", &home.sessions);
        (files, reading.and_then(|thread| thread.join().ok()).unwrap_or_else(|| read(home)))
    });
    let mut logs: HashMap<_, _> = files?
        .into_iter()
        .flatten()
        .filter_map(|(name, stat)| Some((log_id(&name)?, stat)))
        .collect();

    let mut stats = Vec::new();
    let mut sessions = Vec::with_capacity(logs.len());
    for Row { stat, info } in rows {
        if logs.get(&info.id) == Some(&Some(stat)) {
            logs.remove(&info.id);
            stats.push(Some(stat));
            sessions.push(info);
        }
    }
    let mut changed: Vec<_> = logs.into_iter().collect();
    changed.sort_unstable_by_key(|(id, _)| *id);
    let mut misses = 0;
    let mut former_names = Vec::new();
    for (id, stat) in changed {
        // What is unsealed may yet be lost with no change of size or time, and what is unreadable
        // may be so only for now.
        let (info, is_settled) = match Loaded::open(home, id, Access::Read) {
            Ok((_, log)) => {
                former_names.extend(log.former_names.iter().map(|name| (name.clone(), id)));
                (SessionInfo::new(id, KIND, &log.head), log.is_sealed())
            }
            Err(StorageError::NotFound(_)) => continue,
            Err(error) => (SessionInfo::damaged(id, KIND, &error), false),
        };
        let stat = stat.filter(|_| is_settled);
        misses += usize::from(stat.is_some());
        stats.push(stat);
        sessions.push(info);
    }
    if misses >= home.tuning.catalogue_misses {
        // Only to spare the next listing this work, so a read-only home is no error.
        let _ = save(home, &stats, &sessions);
    }
    for info in &mut sessions {
        if info.state == Status::Interrupted && home.has_writer(info.id) {
            info.state = Status::Running;
        }
    }
    Ok(Listing { sessions, former_names })
}

fn save(home: &Home, stats: &[Option<Stat>], sessions: &[SessionInfo]) -> Result<()> {
    home.create_folder(&home.index())?;
    let _lock = home.lock_index(LockWait::Never)?;
    // A session that was removed since the listing must not get its title back in here.
    let present: HashSet<_> =
        home.names(&home.sessions)?.iter().filter_map(|n| log_id(n)).collect();
    let rows = stats.iter().zip(sessions).filter_map(|(stat, info)| Some(((*stat)?, info)));
    write(home, rows.filter(|(_, info)| present.contains(&info.id)))
}

/// Leaves nothing of a session in the catalogue. The caller holds the index's lock.
pub(crate) fn forget(home: &Home, id: SessionId) -> Result<()> {
    let rows = read(home);
    home.remove_file(&path(home))?;
    home.remove_file(&new_path(home))?;
    if !rows.is_empty() {
        let others = rows.iter().filter(|row| row.info.id != id);
        // Without it the next listing is slow, and that is all.
        let _ = write(home, others.map(|row| (row.stat, &row.info)));
    }
    Ok(())
}
