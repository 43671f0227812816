//! Listing the files under a root, on several threads.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use super::{
    ignores::Ignores,
    listing::{Depth, File, Folder, GitFolder, Listing, Place, Root, Source, Tracked},
    name,
    repository::Repository,
    stat::{Stat, identity, is_absent},
};

/// The most files and bytes that one snapshot keeps copies of.
pub(super) const COPIED_FILES_MAX: usize = 20_000;
pub(super) const COPIED_BYTES_MAX: u64 = 512 << 20;
const LISTED_FILES_MAX: usize = 2_000_000;
const LISTING_TIME_MAX: Duration = Duration::from_secs(30);
/// Once this many files are found in new folders, no further new folder is entered.
const NEW_FILES_MAX: usize = 100_000;
const THREADS_MAX: usize = 8;

/// Why no whole snapshot can be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Exceeded {
    #[error("more than {COPIED_FILES_MAX} files that git cannot give back")]
    CopiedFiles,
    #[error("more than {} MiB that git cannot give back", COPIED_BYTES_MAX >> 20)]
    CopiedBytes,
    #[error("more than {LISTED_FILES_MAX} files")]
    ListedFiles,
    #[error("more files than can be listed in {} seconds", LISTING_TIME_MAX.as_secs())]
    Time,
}

/// Lists roots, either before a command or after it.
pub(super) struct Walker<'a> {
    /// tole's own data, which is never listed.
    excluded: &'a str,
    ignores: Ignores,
    earlier: Option<Earlier<'a>>,
    repositories: Mutex<Vec<Arc<Repository>>>,
}

/// The second walk enters the same folders as the first, whatever became of the ignore files.
struct Earlier<'a> {
    listing: &'a Listing,
    skipped_paths: HashSet<&'a str>,
    skipped_identities: HashSet<u64>,
}

type Numbered = (usize, Arc<Repository>);

/// A folder to read.
struct Job {
    path: String,
    metadata: Metadata,
    repository: Option<Numbered>,
    in_git_folder: bool,
}

/// The walk of one root.
struct Walk<'a> {
    walker: &'a Walker<'a>,
    depth: Depth,
    began: Instant,
    queue: Mutex<Queue>,
    wake: Condvar,
    listed_files: AtomicUsize,
    new_files: AtomicUsize,
    untracked_bytes: AtomicU64,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Job>,
    running: usize,
    found: Listing,
    exceeded: Option<Exceeded>,
}

/// What one folder holds.
#[derive(Default)]
struct Contents {
    files: Vec<File>,
    folders: Vec<(String, Metadata)>,
}

impl<'a> Walker<'a> {
    /// For the first walk, which consults git and stops at the caps.
    pub(super) fn before(workspace: &str, excluded: &'a str) -> Self {
        let ignores = Ignores::new(&name::decode(workspace));
        Self { excluded, ignores, earlier: None, repositories: Mutex::default() }
    }

    /// For the second walk, which enters no `.git` and never fails.
    pub(super) fn after(workspace: &str, excluded: &'a str, listing: &'a Listing) -> Self {
        let skipped = || listing.skipped.iter();
        let earlier = Earlier {
            listing,
            skipped_paths: skipped().map(|place| &*place.path).collect(),
            skipped_identities: skipped().map(|place| place.identity).filter(|n| *n != 0).collect(),
        };
        Self { earlier: Some(earlier), ..Self::before(workspace, excluded) }
    }

    /// The repositories that were met, by number.
    pub(super) fn repositories(&self) -> Vec<Arc<Repository>> {
        self.repositories.lock().clone()
    }

    pub(super) fn list_all(&self, roots: impl Iterator<Item = Root>) -> Result<Listing, Exceeded> {
        let mut found = Listing::default();
        let mut files = Vec::new();
        for root in roots {
            self.list(root, &mut found, &mut files)?;
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let folders = vec![Folder { files, ..Folder::default() }];
        found.extend(Listing { folders, ..Listing::default() });
        Ok(found)
    }

    fn list(&self, root: Root, found: &mut Listing, files: &mut Vec<File>) -> Result<(), Exceeded> {
        let path = name::decode(&root.path);
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_dir() => {
                let mut tops = path.ancestors().filter(|_| root.depth == Depth::Unignored);
                let top = tops.find(|top| top.join(".git").exists()).filter(|top| *top != path);
                let repository = top.and_then(|top| self.open_repository(top));
                let job =
                    Job { path: root.path.clone(), metadata, repository, in_git_folder: false };
                found.extend(Walk::run(self, root.depth, job)?);
            }
            Ok(metadata) if metadata.is_file() || metadata.is_symlink() => {
                let stat = Stat::of(&metadata);
                files.push(File { name: root.path.clone(), stat, source: Source::Nowhere });
            }
            Err(error) if is_absent(&error) => {}
            _ => found.skipped.push(Place { path: root.path.clone(), identity: 0 }),
        }
        found.roots.push(root);
        Ok(())
    }

    fn open_repository(&self, top: &Path) -> Option<Numbered> {
        if self.earlier.is_some() {
            return None;
        }
        let repository = Arc::new(Repository::open(top)?);
        let mut all = self.repositories.lock();
        all.push(repository.clone());
        Some((all.len() - 1, repository))
    }
}

impl<'a> Walk<'a> {
    fn run(walker: &'a Walker<'a>, depth: Depth, first: Job) -> Result<Listing, Exceeded> {
        let walk = Self {
            walker,
            depth,
            began: Instant::now(),
            queue: Mutex::new(Queue { waiting: vec![first], ..Queue::default() }),
            wake: Condvar::new(),
            listed_files: AtomicUsize::new(0),
            new_files: AtomicUsize::new(0),
            untracked_bytes: AtomicU64::new(0),
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(THREADS_MAX);
        thread::scope(|scope| {
            for _ in 1..threads {
                // Without more threads, this one does it all.
                let _ = thread::Builder::new().spawn_scoped(scope, || walk.work());
            }
            walk.work();
        });
        let queue = walk.queue.into_inner();
        queue.exceeded.map_or(Ok(queue.found), Err)
    }

    fn work(&self) {
        let mut queue = self.queue.lock();
        while queue.exceeded.is_none() {
            if let Some(job) = queue.waiting.pop() {
                queue.running += 1;
                drop(queue);
                let visited = self.visit(job);
                queue = self.queue.lock();
                queue.running -= 1;
                queue.exceeded = queue.exceeded.or(visited.err());
                self.wake.notify_all();
            } else if queue.running > 0 {
                self.wake.wait(&mut queue);
            } else {
                break;
            }
        }
    }

    fn visit(&self, mut job: Job) -> Result<(), Exceeded> {
        let folder = name::decode(&job.path).into_owned();
        let is_first = self.walker.earlier.is_none();
        if is_first && !job.in_git_folder && folder.join(".git").exists() {
            job.repository = self.walker.open_repository(&folder);
        }
        let Ok(contents) = self.read(&job, &folder) else {
            let place = Place { identity: identity(&job.metadata), path: job.path };
            self.queue.lock().found.skipped.push(place);
            return Ok(());
        };
        let Contents { mut files, folders } = contents;
        let listed_files = self.listed_files.fetch_add(files.len(), Relaxed) + files.len();
        match &self.walker.earlier {
            None => self.check_caps(listed_files)?,
            Some(earlier) if earlier.listing.folder(&job.path).is_none() => {
                self.new_files.fetch_add(files.len(), Relaxed);
            }
            Some(_) => {}
        }
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for (name, metadata) in folders {
            self.consider(&job, &name, metadata);
        }
        let mode = Stat::of(&job.metadata).mode;
        self.queue.lock().found.folders.push(Folder { path: job.path, mode, files });
        Ok(())
    }

    fn check_caps(&self, listed_files: usize) -> Result<(), Exceeded> {
        if self.new_files.load(Relaxed) > COPIED_FILES_MAX {
            Err(Exceeded::CopiedFiles)
        } else if self.untracked_bytes.load(Relaxed) > COPIED_BYTES_MAX {
            Err(Exceeded::CopiedBytes)
        } else if listed_files > LISTED_FILES_MAX {
            Err(Exceeded::ListedFiles)
        } else if self.began.elapsed() > LISTING_TIME_MAX {
            Err(Exceeded::Time)
        } else {
            Ok(())
        }
    }

    fn read(&self, job: &Job, folder: &Path) -> io::Result<Contents> {
        let tracked = job.repository.as_ref().map(|(number, repository)| {
            let prefix = repository.prefix(&job.path);
            (*number, repository, repository.index.under(&prefix), prefix)
        });
        let mut contents = Contents::default();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let metadata = match entry.metadata() {
                Err(error) if is_absent(&error) => continue,
                metadata => metadata?,
            };
            let name = name::encode_owned(entry.file_name());
            if metadata.is_dir() {
                contents.folders.push((name, metadata));
                continue;
            }
            if !metadata.is_file() && !metadata.is_symlink() {
                continue;
            }
            let stat = Stat::of(&metadata);
            let in_git = tracked.as_ref().and_then(|(number, repository, among, prefix)| {
                let entry = repository.index.find(among, prefix, &name)?;
                let tracked = Tracked { repository: *number, entry };
                let is_certain = repository.vouches_for(entry, &stat);
                Some(if is_certain { Source::Blob(tracked) } else { Source::Unverified(tracked) })
            });
            let linkable = (job.in_git_folder && name == "index").then_some(Source::Linkable);
            let source = in_git.or(linkable).unwrap_or(Source::Nowhere);
            if source == Source::Nowhere && self.walker.earlier.is_none() {
                self.untracked_bytes.fetch_add(stat.size, Relaxed);
                if self.new_files.fetch_add(1, Relaxed) > COPIED_FILES_MAX {
                    break;
                }
            }
            contents.files.push(File { name, stat, source });
        }
        Ok(contents)
    }

    /// Queues a folder inside `parent`, or notes why not.
    fn consider(&self, parent: &Job, name: &str, metadata: Metadata) {
        let path = name::join(&parent.path, name);
        let mut in_git_folder = parent.in_git_folder;
        if path == self.walker.excluded {
            return;
        } else if self.depth == Depth::Everything {
            // Nothing is special.
        } else if in_git_folder {
            let above = name::decode(&parent.path);
            if name == "objects" && (above.ends_with("lfs") || above.join("refs").is_dir()) {
                return self.queue.lock().found.object_folders.push(path);
            }
        } else if name == ".git" {
            let git_folder = GitFolder::inspect(path.clone());
            self.queue.lock().found.git_folders.push(git_folder);
            if self.walker.earlier.is_some() {
                return;
            }
            in_git_folder = true;
        } else if self.skips(parent, &path, &metadata) {
            let place = Place { path, identity: identity(&metadata) };
            return self.queue.lock().found.skipped.push(place);
        }
        let repository = parent.repository.clone().filter(|_| !in_git_folder);
        self.queue.lock().waiting.push(Job { path, metadata, repository, in_git_folder });
    }

    fn skips(&self, parent: &Job, path: &str, metadata: &Metadata) -> bool {
        if let Some(earlier) = &self.walker.earlier {
            // Were a renamed one entered, its files would look as if the command had made them.
            if earlier.skipped_paths.contains(path)
                || earlier.skipped_identities.contains(&identity(metadata))
            {
                return true;
            }
            if earlier.listing.folder(path).is_some() {
                return false;
            }
            if self.new_files.load(Relaxed) > NEW_FILES_MAX {
                return true;
            }
        }
        let has_tracked_files = parent.repository.as_ref().is_some_and(|(_, repository)| {
            !repository.index.under(&repository.prefix(path)).is_empty()
        });
        self.depth == Depth::Unignored
            && !has_tracked_files
            && self.walker.ignores.leaves_out(&name::decode(path))
    }
}
