//! One process's view of a simulated disk, and the mishap that awaits it.

use std::{
    collections::BTreeSet,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use fastrand::Rng;
use tole_store_jsonl::simulation::{Access, Disk, DiskFile, DiskLock, Flush, LockWait, Stat};

pub use crate::medium::Medium;
use crate::{locked, medium::NodeId};

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The process dies, perhaps in the middle of a write. The cache lives on.
    Kill,
    /// One step fails.
    IoError,
    /// The next flush of a file fails.
    FlushError,
    /// The next flush of a folder fails.
    FolderFlushError,
    /// Every write, flush and creation fails from then on.
    DiskFull,
}

type Watcher = Box<dyn FnMut(&Medium) + Send>;

/// A [`Disk`] on a [`Medium`]. Whatever changes the medium is a step. Clones are the same process.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<Process>>);

struct Process {
    medium: Medium,
    rng: Rng,
    /// With the number of steps before it.
    mishap: Option<(u32, Mishap)>,
    struck: Option<Mishap>,
    skipped: Option<Flush>,
    watcher: Option<Watcher>,
    locks: BTreeSet<PathBuf>,
    flushes: Vec<Flush>,
    bytes_read: u64,
    files_opened: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    TakesSpace,
    FlushesFile,
    FlushesFolder,
    Other,
}

impl Process {
    fn alive(&mut self) -> io::Result<&mut Self> {
        if self.struck == Some(Mishap::Kill) { Err(io::Error::other("killed")) } else { Ok(self) }
    }

    fn step(&mut self, step: Step) -> io::Result<()> {
        if let Some(watcher) = &mut self.watcher {
            watcher(&self.medium);
        }
        let mishap = match &mut self.mishap {
            None => return Ok(()),
            Some((0, mishap)) => *mishap,
            Some((steps, _)) => {
                *steps -= 1;
                return Ok(());
            }
        };
        let error = match (mishap, step) {
            (Mishap::DiskFull, Step::Other) => return Ok(()),
            (Mishap::FlushError, _) if step != Step::FlushesFile => return Ok(()),
            (Mishap::FolderFlushError, _) if step != Step::FlushesFolder => return Ok(()),
            (Mishap::DiskFull, _) => ErrorKind::StorageFull.into(),
            _ => {
                self.mishap = None;
                io::Error::other(format!("{mishap:?}"))
            }
        };
        self.struck = Some(mishap);
        Err(error)
    }

    fn flush(&mut self, id: NodeId, step: Step, why: Flush) -> io::Result<()> {
        if self.skipped == Some(why) {
            return Ok(());
        }
        self.flushes.push(why);
        let outcome = self.step(step);
        match outcome {
            Ok(()) => self.medium.flush(id),
            Err(_) if self.struck == Some(Mishap::Kill) => {}
            Err(_) => self.medium.fail_flush(id, &mut self.rng),
        }
        outcome
    }
}

impl SimDisk {
    /// Starts a process to which nothing happens.
    pub fn new(medium: Medium, seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Process {
            medium,
            rng: Rng::with_seed(seed),
            mishap: None,
            struck: None,
            skipped: None,
            watcher: None,
            locks: BTreeSet::new(),
            flushes: Vec::new(),
            bytes_read: 0,
            files_opened: 0,
        })))
    }

    /// Lets `mishap` strike once `steps` more steps have gone well.
    pub fn doom(&self, steps: u32, mishap: Mishap) {
        self.process().mishap = Some((steps, mishap));
    }

    /// Ignores the flushes of one kind.
    pub fn skip(&self, flush: Flush) {
        self.process().skipped = Some(flush);
    }

    /// Shows `watcher` the medium before each step.
    pub fn watch(&self, watcher: impl FnMut(&Medium) + Send + 'static) {
        self.process().watcher = Some(Box::new(watcher));
    }

    /// The mishap, once it has struck.
    pub fn struck(&self) -> Option<Mishap> {
        self.process().struck
    }

    /// A copy of the medium as it is now.
    pub fn medium(&self) -> Medium {
        self.process().medium.clone()
    }

    /// The flushes since this was last asked.
    pub fn take_flushes(&self) -> Vec<Flush> {
        std::mem::take(&mut self.process().flushes)
    }

    /// The files opened and the bytes read since this was last asked.
    pub fn take_reads(&self) -> (u64, u64) {
        let process = &mut *self.process();
        (std::mem::take(&mut process.files_opened), std::mem::take(&mut process.bytes_read))
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        locked(&self.0)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Process) -> io::Result<T>) -> io::Result<T> {
        work(self.process().alive()?)
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let node = self.with(|process| {
            process.files_opened += 1;
            match process.medium.find(path) {
                Err(_) if access == Access::Create => {
                    process.step(Step::TakesSpace)?;
                    process.medium.create(path, false)
                }
                found => found,
            }
        })?;
        Ok(Box::new(SimFile { disk: self.clone(), node, access }))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.with(|Process { medium, .. }| Ok(medium.stat(medium.find(path)?)))
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        Ok(self.stats(folder)?.into_iter().map(|(name, _)| name).collect())
    }

    fn stats(&self, folder: &Path) -> io::Result<Vec<(String, Option<Stat>)>> {
        self.with(|Process { medium, .. }| {
            let children = medium.children(medium.find(folder)?).iter();
            Ok(children.map(|(name, id)| (name.clone(), Some(medium.stat(*id)))).collect())
        })
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.with(|process| {
            let absent = path.ancestors().take_while(|path| process.medium.find(path).is_err());
            absent.collect::<Vec<_>>().into_iter().rev().try_for_each(|folder| {
                process.step(Step::TakesSpace)?;
                process.medium.create(folder, true).map(drop)
            })
        })
    }

    fn flush_folder(&self, path: &Path, why: Flush) -> io::Result<()> {
        self.with(|process| process.flush(process.medium.find(path)?, Step::FlushesFolder, why))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.with(|process| {
            process.step(Step::TakesSpace)?;
            process.medium.rename(from, to)
        })
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.with(|process| {
            process.medium.find(path)?;
            process.step(Step::Other)?;
            process.medium.remove(path)
        })
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.names(path)?.iter().try_for_each(|name| self.remove_file(&path.join(name)))?;
        self.remove_file(path)
    }

    fn lock(&self, path: &Path, wait: LockWait) -> io::Result<Option<Box<dyn DiskLock>>> {
        let is_free = self.with(|process| {
            process.medium.find(path.parent().unwrap_or(path))?;
            Ok(process.locks.insert(path.into()))
        })?;
        assert!(is_free || wait != LockWait::Forever, "a deadlock on {}", path.display());
        Ok(is_free.then(|| Box::new(SimLock { disk: self.clone(), path: path.into() }) as _))
    }

    fn is_locked(&self, path: &Path) -> bool {
        self.process().locks.contains(path)
    }
}

struct SimFile {
    disk: SimDisk,
    node: NodeId,
    access: Access,
}

impl DiskFile for SimFile {
    fn stat(&self) -> io::Result<Stat> {
        self.disk.with(|process| Ok(process.medium.stat(self.node)))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.disk.with(|process| {
            let rest = process.medium.bytes(self.node).get(offset as usize..).unwrap_or_default();
            let count = rest.len().min(buffer.len());
            buffer[..count].copy_from_slice(&rest[..count]);
            process.bytes_read += count as u64;
            Ok(count)
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert_ne!(self.access, Access::Read);
        self.disk.with(|process| {
            let outcome = process.step(Step::TakesSpace);
            let count = match (&outcome, process.rng.u8(..4)) {
                (Ok(()), _) => bytes.len(),
                // All but the line feed is the case that a careless writer would build on.
                (Err(_), 0) => bytes.len().saturating_sub(1),
                (Err(_), _) => process.rng.usize(..=bytes.len()),
            };
            process.medium.write(self.node, offset as usize, &bytes[..count]);
            outcome
        })
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        assert_ne!(self.access, Access::Read);
        self.disk.with(|process| {
            process.step(Step::Other)?;
            process.medium.truncate(self.node, len as usize);
            Ok(())
        })
    }

    fn flush(&self, why: Flush) -> io::Result<()> {
        self.disk.with(|process| process.flush(self.node, Step::FlushesFile, why))
    }
}

struct SimLock {
    disk: SimDisk,
    path: PathBuf,
}

impl DiskLock for SimLock {
    fn remove_file(self: Box<Self>, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for SimLock {
    fn drop(&mut self) {
        self.disk.process().locks.remove(&self.path);
    }
}
