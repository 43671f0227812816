//! One command's snapshot, from before its start until its changes are known.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, SystemTime},
};

use tole_core::{CallId, Digest, SessionId};

use super::{
    changeset::Changeset,
    compare::Baseline,
    git_index::Index,
    listing::{Depth, File, Folder, Listing, Manifest, Root, Source, pack, unpack},
    mirror::Mirror,
    name,
    repository::Repository,
    stat::{NANOSECONDS, Stat, nanoseconds},
    store::{Batch, Snapshots, write_unflushed},
    survey::{Notes, Survey, notes_file},
};

const BASELINE: &str = "baseline";
/// Written again and again while the command runs, so that its time is that of a crash.
const HEARTBEAT: &str = "heartbeat";
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);
/// What changed this long after the last heartbeat was not changed by the command.
const HEARTBEAT_GRACE_NS: i64 = 2 * NANOSECONDS;
/// How long the clock of a file system may stand still, if it counts fractions of a second or not.
const FINE_TICK: Duration = Duration::from_millis(if cfg!(windows) { 20 } else { 11 });
const COARSE_TICK: Duration = Duration::from_secs(2);

/// The snapshot of one call.
pub(crate) struct Capture {
    store: Snapshots,
    session: SessionId,
    call: CallId,
    baseline: Baseline,
    pub(super) manifest: Digest,
    /// When the process that ran the command was last alive, if that was another.
    crashed_ns: Option<i64>,
    stored_bytes: u64,
}

impl Capture {
    /// Copies what the survey found wanting. The copies are durable when it returns.
    pub(super) fn begin(
        store: &Snapshots,
        session: SessionId,
        call: &CallId,
        survey: Survey,
    ) -> io::Result<Self> {
        let begun = Self::keep(store, session, call, survey);
        if begun.is_err() {
            let _ = fs::remove_dir_all(store.running_folder(session, call));
        }
        begun
    }

    fn keep(
        store: &Snapshots,
        session: SessionId,
        call: &CallId,
        survey: Survey,
    ) -> io::Result<Self> {
        let Survey { workspace, mut listing, repositories, earlier, verified, .. } = survey;
        let mut batch = store.batch(session)?;
        let running = store.running_folder(session, call);
        // A crash before the call's start was recorded leaves one behind.
        let _ = fs::remove_dir_all(&running);
        tole_os::private_dir().create(&running)?;
        wait_for_next_tick(&listing);

        let manifest = copy_files(&mut listing, &mut batch, &running)?;
        let manifest = batch.add(&pack(&manifest)?)?;
        batch.refer_to_manifest(&manifest)?;
        batch.commit()?;
        for folder in &listing.object_folders {
            Mirror::of(store, folder).update()?;
        }
        for (number, repository) in repositories.iter().enumerate() {
            keep_index(repository, &index_file(&running, number))?;
        }
        let notes = Notes { manifest, verified };
        if notes != earlier {
            tole_os::private_dir().create(store.path("workspaces"))?;
            write_unflushed(&notes_file(store, &workspace), &pack(&notes)?)?;
        }
        let baseline = Baseline {
            workspace,
            listing,
            objects: repositories.iter().map(|repository| repository.objects.clone()).collect(),
            indexes: repositories.iter().map(|repository| repository.index.clone()).collect(),
        };
        write_unflushed(&running.join(BASELINE), &pack(&baseline)?)?;
        write_unflushed(&running.join(HEARTBEAT), b".")?;
        Ok(Self {
            store: store.clone(),
            session,
            call: call.clone(),
            baseline,
            manifest,
            crashed_ns: None,
            stored_bytes: batch.bytes,
        })
    }

    /// Takes up the snapshot of a call that a crash interrupted, if it is still there.
    ///
    /// A power cut may have taken the baseline, which is not flushed. Then the manifest stands in
    /// for it: it has all that git cannot give back.
    pub(crate) fn reopen(
        store: &Snapshots,
        session: SessionId,
        call: &CallId,
        workspace: &str,
        manifest: Digest,
    ) -> Option<Self> {
        let running = store.running_folder(session, call);
        let whole = fs::read(running.join(BASELINE)).ok().and_then(|bytes| unpack(&bytes));
        let mut baseline = match whole {
            Some(baseline) => baseline,
            None => baseline_of(workspace, unpack(&store.read(&manifest)?)?),
        };
        for (number, objects) in baseline.objects.iter().enumerate() {
            let bytes = fs::read(index_file(&running, number)).unwrap_or_default();
            baseline.indexes.push(Arc::new(Index::parse(bytes, objects.id_bytes())));
        }
        // An empty one is what a power cut leaves, and its time may be long before that.
        let heartbeat = Stat::at(&running.join(HEARTBEAT)).ok().filter(|stat| stat.size > 0);
        Some(Self {
            store: store.clone(),
            session,
            call: call.clone(),
            baseline,
            manifest,
            crashed_ns: heartbeat.map(|stat| stat.modified_ns),
            stored_bytes: 0,
        })
    }

    pub(super) fn workspace(&self) -> &str {
        &self.baseline.workspace
    }

    /// Runs `work`, and meanwhile keeps the heartbeat going.
    pub(super) fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        let heartbeat = self.store.running_folder(self.session, &self.call).join(HEARTBEAT);
        let (working, ended) = mpsc::channel::<()>();
        let beat = move || {
            while ended.recv_timeout(HEARTBEAT_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                let file = fs::File::options().write(true).open(&heartbeat);
                let _ = file.and_then(|mut file| file.write_all(b"."));
            }
        };
        let _ = thread::Builder::new().spawn(beat);
        let result = work();
        drop(working);
        result
    }

    /// What has changed so far. The old bytes of those files are durable when it returns.
    pub(crate) fn changes(&mut self) -> io::Result<Changeset> {
        let mut batch = self.store.batch(self.session)?;
        let mut changeset = self.baseline.compare(&self.store, &mut batch)?;
        batch.commit()?;
        self.stored_bytes += batch.bytes;
        changeset.compared_ns = nanoseconds(SystemTime::now());
        if let Some(crashed_ns) = self.crashed_ns {
            for step in changeset.steps.iter_mut().filter(|step| !step.is_of_folder()) {
                let stat = Stat::at(&name::decode(&step.path));
                step.changed_later =
                    stat.is_ok_and(|stat| stat.changed_ns > crashed_ns + HEARTBEAT_GRACE_NS);
            }
        }
        Ok(changeset)
    }

    /// Keeps what has changed as the call's changeset, and drops what is no longer needed.
    pub(super) fn finish(mut self) -> io::Result<Changeset> {
        let changeset = self.changes()?;
        let file = self.store.changeset_file(self.session, &self.call);
        let bytes = serde_json::to_vec(&changeset)?;
        if changeset.steps.iter().any(|step| step.before.is_some()) {
            crate::files::disk::replace(&file, &bytes, Some(0o600))?;
            crate::files::disk::flush(&file)?;
        } else {
            // It stands for no copy, and the record names the files.
            write_unflushed(&file, &bytes)?;
        }
        // Whatever stays behind here expires.
        for folder in &self.baseline.listing.object_folders {
            let _ = Mirror::of(&self.store, folder).release();
        }
        let _ = fs::remove_dir_all(self.store.running_folder(self.session, &self.call));
        self.store.expire(self.stored_bytes);
        Ok(changeset)
    }
}

impl Snapshots {
    /// Keeps the bytes of one file for a session, durably.
    pub(crate) fn keep(&self, session: SessionId, bytes: &[u8]) -> io::Result<()> {
        let mut batch = self.batch(session)?;
        let digest = batch.add(bytes)?;
        batch.refer_to(&digest)?;
        batch.commit()?;
        let stored_bytes = batch.bytes;
        drop(batch);
        self.expire(stored_bytes);
        Ok(())
    }

    /// What a call that has finished changed, unless that has expired.
    pub(crate) fn changeset(&self, session: SessionId, call: &CallId) -> Option<Changeset> {
        serde_json::from_slice(&fs::read(self.changeset_file(session, call)).ok()?).ok()
    }

    /// Whether a call has started, and its changes are yet to be found.
    pub(crate) fn is_running(&self, session: SessionId, call: &CallId) -> bool {
        self.running_folder(session, call).exists()
    }
}

fn copy_files(
    listing: &mut Listing,
    batch: &mut Batch<'_>,
    running: &Path,
) -> io::Result<Manifest> {
    let mut manifest = Manifest::default();
    for (number, (folder, file)) in listing.files_mut().enumerate() {
        if matches!(file.source, Source::Blob(_)) {
            continue;
        }
        let whole = name::join(folder, &file.name);
        let path = name::decode(&whole);
        let link = running.join(format!("file-{number}"));
        let copy = match file.source {
            Source::Copy(digest) if batch.has(&digest, file.stat.size) => Some(digest),
            Source::Linkable
                if fs::hard_link(&path, &link).is_ok() || fs::copy(&path, &link).is_ok() =>
            {
                file.source = Source::Linked(name::encode(link));
                continue;
            }
            _ => batch.add_file(&path, &file.stat)?,
        };
        file.source = copy.map_or(Source::Nowhere, Source::Copy);
        manifest.0.extend(copy.map(|digest| (whole.clone(), (file.stat, digest))));
    }
    Ok(manifest)
}

fn index_file(running: &Path, repository: usize) -> PathBuf {
    running.join(format!("index-{repository}"))
}

/// Keeps the very index that was read, which git may have replaced since.
fn keep_index(repository: &Repository, kept: &Path) -> io::Result<()> {
    let read = repository.index_stat;
    let is_same = |now: Stat| Stat { changed_ns: read.changed_ns, ..now } == read && !now.is_link;
    if fs::hard_link(&repository.index_path, kept).is_ok() {
        if Stat::at(kept).is_ok_and(is_same) {
            return Ok(());
        }
        fs::remove_file(kept)?;
    }
    write_unflushed(kept, &repository.index.bytes)
}

/// A file that changes twice within one tick of the clock keeps its times, and would pass for
/// unchanged. So the command starts only in the tick after the newest change.
fn wait_for_next_tick(listing: &Listing) {
    let copied = listing.files().filter(|(_, file)| file.source != Source::Linkable);
    let now_ns = nanoseconds(SystemTime::now());
    let wait = |(_, file): (_, &File)| {
        let is_coarse = file.stat.changed_ns % NANOSECONDS == 0;
        let age_ns = now_ns.saturating_sub(file.stat.changed_ns).max(0).unsigned_abs();
        (if is_coarse { COARSE_TICK } else { FINE_TICK })
            .saturating_sub(Duration::from_nanos(age_ns))
    };
    thread::sleep(copied.map(wait).max().unwrap_or_default());
}

/// A baseline of only the files that were copied, apart from git's own.
fn baseline_of(workspace: &str, manifest: Manifest) -> Baseline {
    let file = |(name, (stat, digest))| File { name, stat, source: Source::Copy(digest) };
    let mut files = Vec::from_iter(manifest.0.into_iter().map(file));
    files.retain(|file| !name::decode(&file.name).iter().any(|part| part == ".git"));
    let root = |file: &File| Root { path: file.name.clone(), depth: Depth::Ignored };
    let roots = files.iter().map(root).collect();
    let folders = vec![Folder { files, ..Folder::default() }];
    let listing = Listing { roots, folders, ..Listing::default() };
    Baseline { workspace: workspace.to_owned(), listing, ..Baseline::default() }
}
