//! A bare repository of tole's own that stands in for a folder of git objects.
//!
//! Objects never change, so hard links keep them through a command that removes `.git`. And git
//! can be asked for a blob here, where no setting of the person's repository applies.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::Duration,
};

use tole_os::Lock;

use super::{
    name,
    repository::{Objects, git_program, text},
    stat::is_absent,
    store::{Snapshots, children, file_name, flush_files, touch, write_unflushed},
};
use crate::files::disk;

/// The most that is copied where hard links cannot be made, as across file systems.
const COPIED_BYTES_MAX: u64 = 1 << 30;
/// A folder that changed more recently could change again and keep its time.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Mirror<'a> {
    store: &'a Snapshots,
    source: PathBuf,
    root: PathBuf,
}

/// One pass that brings a mirror up to date.
struct Update {
    /// No other command relies on what the mirror holds.
    may_remove: bool,
    to_copy: Vec<(PathBuf, PathBuf)>,
    /// The folders that will be complete, with the times of their sources.
    to_stamp: Vec<(PathBuf, std::time::SystemTime)>,
}

impl<'a> Mirror<'a> {
    pub(super) fn of(store: &'a Snapshots, object_folder: &str) -> Self {
        let root = store.path("mirrors").join(file_name(object_folder));
        Self { store, source: name::decode(object_folder).into_owned(), root }
    }

    /// The counterpart of the folder of objects.
    pub(super) fn copies(&self) -> PathBuf {
        self.root.join("copies")
    }

    fn lock(&self) -> io::Result<Lock> {
        tole_os::private_dir().create(&self.root)?;
        Lock::acquire(&self.store.path("mirrors.lock"))
    }

    /// The caller's own folder under `running` exists, and so counts as one.
    fn has_one_user(&self) -> bool {
        children(&self.store.path("running")).nth(1).is_none()
    }

    /// Adds the objects that are missing. Links are not flushed: a journaling file system makes
    /// them durable no later than the removal that they guard against.
    pub(super) fn update(&self) -> io::Result<()> {
        let _lock = self.lock()?;
        let mut update =
            Update { may_remove: self.has_one_user(), to_copy: Vec::new(), to_stamp: Vec::new() };
        update.folder(&self.source, &self.copies())?;
        update.finish()?;
        // The sweep goes by this time.
        let _ = File::open(&self.root).and_then(|f| f.set_modified(std::time::SystemTime::now()));
        Ok(())
    }

    /// Drops the links to packs. They are quick to make again, and would keep the space that
    /// `git gc` frees.
    pub(super) fn release(&self) -> io::Result<()> {
        let _lock = self.lock()?;
        if !self.has_one_user() {
            return Ok(());
        }
        for pack in children(&self.copies().join("pack")) {
            let original = self.source.join("pack").join(pack.file_name().unwrap_or_default());
            if disk::is_shared(&fs::metadata(&pack)?) || !original.exists() {
                fs::remove_file(pack)?;
            }
        }
        Ok(())
    }

    /// Starts a git that reads blobs from the mirror and from the repository's own objects.
    pub(super) fn blobs(&self, objects: &Objects) -> io::Result<Blobs> {
        let _lock = self.lock()?;
        for folder in ["refs", "objects/info", "copies"] {
            tole_os::private_dir().create(self.root.join(folder))?;
        }
        let mut alternates = vec![self.copies(), self.source.clone()];
        let borrowed = text(&self.copies().join("info/alternates")).unwrap_or_default();
        alternates.extend(borrowed.lines().map(|line| self.source.join(line)));
        let lines = alternates.iter().map(|path| path.as_os_str().as_encoded_bytes());
        let format = if objects.is_sha256 { "[extensions]\nobjectformat = sha256\n" } else { "" };
        let config = format!("[core]\nrepositoryformatversion = 1\nbare = true\n{format}");
        let files = [
            ("HEAD", b"ref: refs/heads/main\n".to_vec()),
            ("config", config.into_bytes()),
            ("objects/info/alternates", Vec::from_iter(lines).join(&b'\n')),
        ];
        for (file, bytes) in files {
            // Another process's git may be reading it.
            if fs::read(self.root.join(file)).ok().as_ref() != Some(&bytes) {
                write_unflushed(&self.root.join(file), &bytes)?;
            }
        }
        touch(&self.root.join("empty"))?;
        let mut git = Command::new(git_program().ok_or(io::ErrorKind::NotFound)?);
        git.args(["--git-dir=.", "cat-file", "--batch"]).current_dir(&self.root).env_clear();
        git.envs(std::env::var_os("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)));
        git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", self.root.join("empty"));
        // Ctrl-C is meant for the command, whose changes must still be kept.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut git, 0);
        let mut child =
            git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (requests, replies) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Blobs { child, requests, replies: BufReader::new(replies) })
    }
}

impl Update {
    fn folder(&mut self, source: &Path, mirror: &Path) -> io::Result<()> {
        let modified = match fs::metadata(source) {
            Err(error) if is_absent(&error) => return Ok(()),
            metadata => metadata?.modified()?,
        };
        if fs::metadata(mirror).and_then(|folder| folder.modified()).ok() == Some(modified) {
            return Ok(());
        }
        tole_os::private_dir().create(mirror)?;
        let names = fs::read_dir(mirror)?.map(|entry| Ok(entry?.file_name()));
        let mut stale = names.collect::<io::Result<HashSet<_>>>()?;
        let mut has_folders = false;
        for entry in fs::read_dir(source).into_iter().flatten().flatten() {
            let target = mirror.join(entry.file_name());
            let is_there = stale.remove(&entry.file_name());
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_dir() {
                has_folders = true;
                self.folder(&entry.path(), &target)?;
            } else if kind.is_file() && !is_there && fs::hard_link(entry.path(), &target).is_err() {
                self.to_copy.push((entry.path(), target));
            }
        }
        for path in stale.iter().filter(|_| self.may_remove).map(|name| mirror.join(name)) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))?;
        }
        // A folder's time says nothing about the folders in it.
        if !has_folders && modified.elapsed().is_ok_and(|age| age > SETTLED_AFTER) {
            self.to_stamp.push((mirror.to_owned(), modified));
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        self.to_copy.retain(|(source, _)| disk::open(source).is_ok());
        let size = |(source, _): &(PathBuf, _)| fs::metadata(source).map_or(0, |file| file.len());
        if self.to_copy.iter().map(size).sum::<u64>() > COPIED_BYTES_MAX {
            return Err(io::Error::other(format!(
                "git's objects cannot be linked from tole's data folder, and they are more than \
                 {} MiB to copy",
                COPIED_BYTES_MAX >> 20
            )));
        }
        let mut partial = Vec::new();
        for (source, target) in &self.to_copy {
            let aside = target.with_added_extension("partial");
            let _ = fs::remove_file(&aside);
            fs::copy(source, &aside)?;
            partial.push(aside);
        }
        flush_files(&partial)?;
        for (aside, (_, target)) in partial.iter().zip(&self.to_copy) {
            fs::rename(aside, target)?;
        }
        for (folder, time) in self.to_stamp {
            // Without its stamp, a folder is only compared again.
            let _ = File::open(folder).and_then(|folder| folder.set_modified(time));
        }
        Ok(())
    }
}

/// A running `git cat-file --batch`.
pub(super) struct Blobs {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Blobs {
    /// The blob with this id, or `None` if git does not have it.
    pub(super) fn get(&mut self, id: &[u8]) -> Option<Vec<u8>> {
        self.requests.write_all((hex::encode(id) + "\n").as_bytes()).ok()?;
        let mut header = String::new();
        self.replies.read_line(&mut header).ok()?;
        let size: u64 = header.trim_end().split(' ').nth(2)?.parse().ok()?;
        let mut bytes = Vec::new();
        (&mut self.replies).take(size + 1).read_to_end(&mut bytes).ok()?;
        bytes.pop();
        (bytes.len() as u64 == size).then_some(bytes)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
