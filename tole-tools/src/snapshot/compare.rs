//! Finding what a command changed, and keeping the old bytes of exactly those files.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs, io,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tole_core::Digest;
use tole_shell::is_secret;

use super::{
    changeset::{Changeset, Node, Step},
    git_index::Index,
    listing::{Depth, File, Folder, Listing, Root, Source, Tracked},
    mirror::{Blobs, Mirror},
    name,
    repository::{Objects, as_checked_out},
    stat::{Stat, is_absent},
    store::{Batch, Snapshots, resolve},
    walk::Walker,
};

/// The files as they were before a command.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Baseline {
    pub(super) workspace: String,
    pub(super) listing: Listing,
    /// By the number of the repository, as are the indexes.
    pub(super) objects: Vec<Objects>,
    #[serde(skip)]
    pub(super) indexes: Vec<Arc<Index>>,
}

/// What was at a path that may have changed.
enum Old {
    Nothing,
    File(Stat, Source),
    Folder(Option<u32>),
    /// A folder that was never listed.
    Skipped,
}

#[derive(Default)]
struct Suspects(BTreeMap<String, Old>);

impl Baseline {
    /// Lists the files again and returns the difference. Its old bytes are added to `batch`.
    pub(super) fn compare(
        &self,
        store: &Snapshots,
        batch: &mut Batch<'_>,
    ) -> io::Result<Changeset> {
        let excluded = resolve(store.data_dir());
        let walker = Walker::after(&self.workspace, &excluded, &self.listing);
        let mut now =
            walker.list_all(self.listing.roots.iter().cloned()).map_err(io::Error::other)?;

        let mut changeset = Changeset { workspace: self.workspace.clone(), ..Changeset::default() };
        let mut intact = HashSet::new();
        for earlier in &self.listing.git_folders {
            if now.git_folders.iter().any(|folder| folder.continues(earlier)) {
                intact.insert(&*earlier.path);
            }
        }
        let git_folders = self.listing.git_folders.iter().chain(&now.git_folders);
        let replaced = git_folders.filter(|folder| !intact.contains(&*folder.path));
        changeset.git_folders = replaced.map(|folder| folder.path.clone()).collect();
        let whole = |path: &String| Root { path: path.clone(), depth: Depth::Everything };
        now.extend(
            walker.list_all(changeset.git_folders.iter().map(whole)).map_err(io::Error::other)?,
        );
        let mirrored = self.mirrored(store, &changeset)?;

        let mut suspects = Suspects::default();
        let unread = now.skipped.iter().map(|place| &*place.path);
        intact.extend(unread.filter(|path| now.folder(path).is_none()));
        for folder in self.listing.folders.iter().chain(&mirrored.folders) {
            let found = now.folder(&folder.path);
            if found.is_some() || !is_in_any(&folder.path, &intact) {
                suspects.compare(Some(folder), found);
            }
        }
        for folder in &now.folders {
            if self.listing.folder(&folder.path).or(mirrored.folder(&folder.path)).is_none()
                && !self.was_unreadable(&folder.path)
            {
                suspects.compare(None, Some(folder));
            }
        }
        for place in &self.listing.skipped {
            if fs::symlink_metadata(name::decode(&place.path)).is_err_and(|error| is_absent(&error))
            {
                suspects.0.entry(place.path.clone()).or_insert(Old::Skipped);
            }
        }
        changeset.steps = self.confirm(suspects, &now, store, batch)?;
        Ok(changeset)
    }

    /// Whether `path` lies in a root that could not be read, so that all of it would look new.
    fn was_unreadable(&self, path: &str) -> bool {
        let is_root = |place: &str| self.listing.roots.iter().any(|root| root.path == place);
        self.listing.skipped.iter().any(|place| {
            name::below(&place.path, path).is_some()
                && self.listing.folder(&place.path).is_none()
                && is_root(&place.path)
        })
    }

    /// The objects of the repositories that were destroyed, as if they had been listed.
    fn mirrored(&self, store: &Snapshots, changeset: &Changeset) -> io::Result<Listing> {
        let mut all = Listing::default();
        for objects in &self.listing.object_folders {
            if !changeset.git_folders.iter().any(|git| name::below(git, objects).is_some()) {
                continue;
            }
            let copies = name::encode(Mirror::of(store, objects).copies());
            let root = Root { path: copies.clone(), depth: Depth::Everything };
            let walker = Walker::after(&copies, "", &self.listing);
            let mut found = walker.list_all([root].into_iter()).map_err(io::Error::other)?;
            for (folder, file) in found.files_mut() {
                file.source = Source::Linked(name::join(folder, &file.name));
            }
            found.folders.retain(|folder| !folder.path.is_empty());
            let parent = name::decode(objects).parent().map(name::encode).unwrap_or_default();
            let mode = self.listing.folder(&parent).and_then(|folder| folder.mode);
            for folder in &mut found.folders {
                folder.path = folder.path.replacen(&copies, objects, 1);
                folder.mode = mode;
            }
            all.extend(found);
        }
        Ok(all)
    }

    /// Reads the suspects, since a new time or inode need not mean new content.
    fn confirm(
        &self,
        suspects: Suspects,
        now: &Listing,
        store: &Snapshots,
        batch: &mut Batch<'_>,
    ) -> io::Result<Vec<Step>> {
        let secrets = if suspects.0.is_empty() { HashSet::new() } else { self.secret_contents() };
        let mut readers = HashMap::new();
        let mut steps = Vec::new();
        for (path, old) in suspects.0 {
            // Through a folder that has become a link, the path would lead to another file.
            let after = now.has(&path).then(|| Node::at(&name::decode(&path))).flatten();
            let before = match old {
                Old::Nothing => None,
                Old::Folder(mode) => Some(Node::Folder { mode }),
                Old::Skipped => Some(Node::Unknown),
                Old::File(stat, source) => {
                    let digest = match source {
                        Source::Copy(digest) => Some(digest),
                        Source::Linked(link) => batch.add_file(&name::decode(&link), &stat)?,
                        Source::Blob(tracked) => {
                            match self.blob(tracked, &stat, store, &mut readers) {
                                Some(bytes)
                                    if after == Some(Node::of(&stat, Digest::of(&bytes))) =>
                                {
                                    continue;
                                }
                                bytes => bytes.map(|bytes| batch.add(&bytes)).transpose()?,
                            }
                        }
                        _ => None,
                    };
                    Some(digest.map_or(Node::Unknown, |digest| Node::of(&stat, digest)))
                }
            };
            if before == after {
                continue;
            }
            if let Some(digest) = before.and_then(Node::digest) {
                batch.refer_to(&digest)?;
            }
            let mut digests = before.into_iter().chain(after).filter_map(Node::digest);
            let holds_secret = digests.any(|digest| secrets.contains(&digest));
            steps.push(Step { holds_secret, ..Step::new(path, before, after) });
        }
        Ok(steps)
    }

    fn secret_contents(&self) -> HashSet<Digest> {
        let secret = |(folder, file): (&str, &File)| match file.source {
            Source::Copy(digest) if file.stat.size > 0 => {
                is_secret(&name::decode(&name::join(folder, &file.name))).then_some(digest)
            }
            _ => None,
        };
        self.listing.files().filter_map(secret).collect()
    }

    fn blob(
        &self,
        tracked: Tracked,
        stat: &Stat,
        store: &Snapshots,
        readers: &mut HashMap<usize, Option<Blobs>>,
    ) -> Option<Vec<u8>> {
        let objects = self.objects.get(tracked.repository)?;
        let id = self.indexes.get(tracked.repository)?.object_id(tracked.entry)?;
        let start = || Mirror::of(store, &objects.folder).blobs(objects).ok();
        let reader = readers.entry(tracked.repository).or_insert_with(start).as_mut()?;
        as_checked_out(reader.get(id)?, stat.size)
    }
}

fn is_in_any(path: &str, folders: &HashSet<&str>) -> bool {
    let separators = path.match_indices(std::path::MAIN_SEPARATOR);
    folders.contains(path) || separators.into_iter().any(|(at, _)| folders.contains(&path[..at]))
}

impl Suspects {
    /// Notes what differs between two listings of one folder.
    fn compare(&mut self, old: Option<&Folder>, new: Option<&Folder>) {
        let Some(path) = old.or(new).map(|folder| &folder.path) else { return };
        if !path.is_empty() && old.map(|folder| folder.mode) != new.map(|folder| folder.mode) {
            self.add(path.clone(), old.map_or(Old::Nothing, |folder| Old::Folder(folder.mode)));
        }
        let mut new_files = new.map_or(&[][..], |folder| &folder.files).iter().peekable();
        for file in old.map_or(&[][..], |folder| &folder.files) {
            while let Some(created) = new_files.next_if(|new| new.name < file.name) {
                self.add(name::join(path, &created.name), Old::Nothing);
            }
            let same_name = new_files.next_if(|new| new.name == file.name);
            if same_name.is_none_or(|new| new.stat != file.stat) {
                self.add(name::join(path, &file.name), Old::File(file.stat, file.source.clone()));
            }
        }
        for created in new_files {
            self.add(name::join(path, &created.name), Old::Nothing);
        }
    }

    /// A path is met twice if a file took the place of a folder, or a folder that of a file.
    fn add(&mut self, path: String, old: Old) {
        let known = self.0.entry(path).or_insert(Old::Nothing);
        if matches!(known, Old::Nothing) {
            *known = old;
        }
    }
}
