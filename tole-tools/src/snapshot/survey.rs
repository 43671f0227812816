//! Finding out what a snapshot would have to copy, without writing anything.

use std::{
    collections::{BTreeSet, HashMap},
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tole_core::Digest;

use super::{
    listing::{Depth, File, Listing, Manifest, Root, Source, unpack},
    name,
    repository::Repository,
    stat::is_absent,
    store::{Snapshots, file_name, link_target, resolve},
    walk::{COPIED_BYTES_MAX, COPIED_FILES_MAX, Exceeded, Walker},
};
use crate::files::disk;

/// Files are verified in groups, so that a few numbers remember which ones were.
const GROUPS: u64 = 4096;
const VERIFIED_FILE_BYTES_MAX: usize = 128 << 20;
const TARGETS_MAX: usize = COPIED_FILES_MAX;
const SYSTEM_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// The files that a command may change, each with the place from which it could be put back.
pub(super) struct Survey {
    pub(super) workspace: String,
    pub(super) listing: Listing,
    pub(super) repositories: Vec<Arc<Repository>>,
    /// Why the listing lacks something that the command may change.
    pub(super) shortfall: Option<String>,
    pub(super) earlier: Notes,
    pub(super) verified: BTreeSet<u64>,
    manifest: Manifest,
    copied_files: usize,
    copied_bytes: u64,
}

/// What the last snapshot of a workspace leaves for the next. It only saves work.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Notes {
    pub(super) manifest: Digest,
    /// The fingerprint of each group of files that were found to be equal to their blobs.
    pub(super) verified: BTreeSet<u64>,
}

pub(super) fn notes_file(store: &Snapshots, workspace: &str) -> PathBuf {
    store.path("workspaces").join(file_name(workspace))
}

impl Survey {
    /// `targets` are the resolved paths that the command visibly writes or removes. If it
    /// `removes`, the ignored folders inside them are at stake too.
    pub(super) fn new(
        store: &Snapshots,
        workspace: &Path,
        targets: &[PathBuf],
        removes: bool,
    ) -> Self {
        let workspace = resolve(workspace);
        let notes = fs::read(notes_file(store, &workspace)).ok();
        let earlier: Notes = notes.and_then(|bytes| unpack(&bytes)).unwrap_or_default();
        let manifest = store.read(&earlier.manifest).and_then(|bytes| unpack(&bytes));
        let mut survey = Self {
            workspace: workspace.clone(),
            listing: Listing::default(),
            repositories: Vec::new(),
            shortfall: None,
            earlier,
            verified: BTreeSet::new(),
            manifest: manifest.unwrap_or_default(),
            copied_files: 0,
            copied_bytes: 0,
        };
        let excluded = resolve(store.data_dir());
        let walker = Walker::before(&workspace, &excluded);
        survey.add(&walker, vec![workspace.clone()], Depth::Unignored);

        let is_own = |target: &String| name::below(&excluded, target).is_some();
        let is_system = |path: &&PathBuf| SYSTEM_FOLDERS.iter().any(|top| path.starts_with(top));
        let targets = targets.iter().filter(|path| !is_system(path)).map(|path| first_absent(path));
        let targets: BTreeSet<_> = targets.map(name::encode).filter(|t| !is_own(t)).collect();
        if targets.len() > TARGETS_MAX {
            survey.shortfall.get_or_insert(format!("it names more than {TARGETS_MAX} paths"));
        }
        let is_folder =
            |path: &String| fs::symlink_metadata(name::decode(path)).is_ok_and(|m| m.is_dir());
        let (folders, files): (Vec<_>, _) =
            targets.into_iter().take(TARGETS_MAX).partition(is_folder);
        let unlisted = files.into_iter().filter(|path| !survey.has_clean_file(path)).collect();
        survey.add(&walker, unlisted, Depth::Ignored);
        for folder in folders {
            survey.add_target_folder(&walker, folder, removes);
        }
        survey
    }

    /// Whether git can give this file back. Any other target is a root of its own, since the
    /// command may put it where the walk of the workspace does not look.
    fn has_clean_file(&self, path: &str) -> bool {
        self.listing.file(path).is_some_and(|file| matches!(file.source, Source::Blob(_)))
    }

    fn add_target_folder(&mut self, walker: &Walker<'_>, folder: String, removes: bool) {
        if name::decode(&folder).iter().any(|part| part == ".git") {
            // What lies there is kept with its repository.
        } else if self.listing.folder(&folder).is_some() {
            let skipped = self.listing.skipped.iter().map(|place| place.path.clone());
            let inside = skipped.filter(|path| removes && name::below(&folder, path).is_some());
            for path in Vec::from_iter(inside) {
                if self.listing.folder(&path).is_none() {
                    self.add(walker, vec![path], Depth::Ignored);
                }
            }
        } else if name::below(&folder, &self.workspace).is_some()
            || [resolve(&env::temp_dir()), resolve("/tmp".as_ref())].contains(&folder)
        {
            // Other programs work there, and their changes would pass for the command's.
            if removes && folder != self.workspace {
                let shown = name::shown(&self.workspace, &folder);
                self.shortfall.get_or_insert(format!("no copy is kept of all of {shown}"));
            }
        } else {
            self.add(walker, vec![folder], Depth::Ignored);
        }
    }

    /// Adds the roots if they all fit under the caps.
    fn add(&mut self, walker: &Walker<'_>, paths: Vec<String>, depth: Depth) {
        let what = match &paths[..] {
            [] => return,
            [path] if *path == self.workspace => "the workspace".to_owned(),
            [path] => name::shown(&self.workspace, path),
            _ => "what it names".to_owned(),
        };
        let found = walker.list_all(paths.into_iter().map(|path| Root { path, depth }));
        self.repositories = walker.repositories();
        match found.and_then(|found| self.classify(found)) {
            Ok(found) => self.listing.extend(found),
            Err(exceeded) => drop(self.shortfall.get_or_insert(format!("{what} has {exceeded}"))),
        }
    }

    /// Decides which files need a copy, and counts them against the caps.
    fn classify(&mut self, mut found: Listing) -> Result<Listing, Exceeded> {
        let mut files = self.copied_files;
        let mut bytes = self.copied_bytes;
        let mut count = |file: &File| {
            files += 1;
            bytes = bytes.saturating_add(file.stat.size);
            match () {
                () if files > COPIED_FILES_MAX => Err(Exceeded::CopiedFiles),
                () if bytes > COPIED_BYTES_MAX => Err(Exceeded::CopiedBytes),
                () => Ok(()),
            }
        };
        let mut groups = HashMap::<u64, Vec<_>>::new();
        for (folder, file) in found.files_mut() {
            if !matches!(file.source, Source::Nowhere | Source::Unverified(_)) {
                continue;
            }
            let path = name::join(folder, &file.name);
            if let Some((_, copy)) = self.manifest.0.get(&path).filter(|(old, _)| *old == file.stat)
            {
                file.source = Source::Copy(*copy);
            }
            let Source::Unverified(tracked) = file.source else {
                count(file)?;
                continue;
            };
            let id = self.repositories[tracked.repository].index.object_id(tracked.entry);
            let fingerprint = hash((&path, file.stat, id));
            groups.entry(hash(&path) % GROUPS).or_default().push((
                fingerprint,
                path,
                tracked,
                file,
            ));
        }
        for group in groups.into_values() {
            let whole = group.iter().fold(0, |sum, member| member.0.wrapping_add(sum));
            let is_known = self.earlier.verified.contains(&whole);
            let mut sum = 0;
            for (fingerprint, path, tracked, file) in group {
                let repository = &self.repositories[tracked.repository];
                let is_in_git = |bytes: Vec<u8>| repository.can_give_back(tracked.entry, &bytes);
                if is_known || content(&name::decode(&path), file).is_some_and(is_in_git) {
                    file.source = Source::Blob(tracked);
                    sum = fingerprint.wrapping_add(sum);
                } else {
                    file.source = Source::Nowhere;
                    count(file)?;
                }
            }
            self.verified.insert(sum);
        }
        self.copied_files = files;
        self.copied_bytes = bytes;
        Ok(found)
    }
}

fn content(path: &Path, file: &File) -> Option<Vec<u8>> {
    if file.stat.is_link {
        return link_target(path).ok();
    }
    disk::read(path, VERIFIED_FILE_BYTES_MAX).ok()?
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The outermost of the folders that would have to be made for `path`, or `path` itself.
fn first_absent(path: &Path) -> &Path {
    let is_missing =
        |path: &&Path| fs::symlink_metadata(path).is_err_and(|error| is_absent(&error));
    path.ancestors().take_while(is_missing).last().unwrap_or(path)
}
