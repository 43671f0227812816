//! The files of a workspace at one moment, and where the bytes of each can be had.

use std::{collections::BTreeMap, fs, io};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tole_core::Digest;

use super::{
    name,
    stat::{Stat, identity},
    store::children,
};

/// Every path in it is absolute, resolved and [encoded](super::name).
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Listing {
    pub(super) roots: Vec<Root>,
    /// The roots that are files are gathered in a folder with the empty path.
    pub(super) folders: Vec<Folder>,
    /// The folders that were not entered: ignored or unreadable.
    pub(super) skipped: Vec<Place>,
    pub(super) git_folders: Vec<GitFolder>,
    /// The folders of objects in those, which are mirrored and not listed.
    pub(super) object_folders: Vec<String>,
}

/// Where a walk starts. It need not exist.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Root {
    pub(super) path: String,
    pub(super) depth: Depth,
}

/// Which folders a walk enters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Depth {
    /// All but the ignored ones.
    Unignored,
    /// The ignored ones too.
    Ignored,
    /// Even the object folders of git.
    Everything,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) path: String,
    pub(super) identity: u64,
}

/// A `.git` folder, and enough about it to tell later whether it was destroyed.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct GitFolder {
    pub(super) path: String,
    objects_identity: u64,
    /// Whether it has each of the things that git never takes away.
    essentials: Vec<bool>,
}

impl GitFolder {
    pub(super) fn inspect(path: String) -> Self {
        let folder = name::decode(&path);
        let objects = fs::metadata(folder.join("objects"));
        let objects_identity = objects.map_or(0, |objects| identity(&objects));
        let names = ["HEAD", "config", "index", "refs/heads", "objects/pack"];
        let mut essentials = Vec::from(names.map(|name| folder.join(name).exists()));
        let mut packs = children(&folder.join("objects/pack"));
        essentials.push(packs.any(|file| file.extension() == Some("pack".as_ref())));
        Self { path, objects_identity, essentials }
    }

    /// Whether this is what `earlier` has become by git's ordinary work.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        self.path == earlier.path
            && self.objects_identity == earlier.objects_identity
            && earlier.essentials.iter().zip(&self.essentials).all(|(had, has)| *has || !had)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Folder {
    pub(super) path: String,
    pub(super) mode: Option<u32>,
    /// Regular files and symbolic links, in order of name.
    pub(super) files: Vec<File>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct File {
    pub(super) name: String,
    pub(super) stat: Stat,
    pub(super) source: Source,
}

/// Where a file's bytes can be had once the file has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Source {
    /// Nowhere: it has not been copied, or cannot be read.
    Nowhere,
    Copy(Digest),
    Blob(Tracked),
    /// Perhaps from git, which only reading the file can tell.
    Unverified(Tracked),
    /// Git replaces it and never changes it, so a hard link will keep it.
    Linkable,
    /// From a hard link with this path.
    Linked(String),
}

/// An entry in the index of a repository, both by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub(super) repository: usize,
    pub(super) entry: usize,
}

impl Listing {
    /// Adds another listing. Where the two overlap, this one counts.
    pub(super) fn extend(&mut self, other: Self) {
        self.roots.extend(other.roots);
        self.skipped.extend(other.skipped);
        self.git_folders.extend(other.git_folders);
        self.object_folders.extend(other.object_folders);
        self.folders.extend(other.folders);
        self.folders.sort_by(|a, b| a.path.cmp(&b.path));
        self.folders.dedup_by(|later, first| {
            if later.path.is_empty() {
                first.files.append(&mut later.files);
                first.files.sort_by(|a, b| a.name.cmp(&b.name));
                first.files.dedup_by(|a, b| a.name == b.name);
            }
            later.path == first.path
        });
    }

    pub(super) fn folder(&self, path: &str) -> Option<&Folder> {
        let found = self.folders.binary_search_by(|folder| folder.path.as_str().cmp(path));
        self.folders.get(found.ok()?)
    }

    /// The file at `path`, whether it was found in a folder or is a root.
    pub(super) fn file(&self, path: &str) -> Option<&File> {
        let find = |folder, name: &str| {
            let files = &self.folder(folder)?.files;
            files.get(files.binary_search_by(|file| file.name.as_str().cmp(name)).ok()?)
        };
        let split = path.rsplit_once(std::path::MAIN_SEPARATOR);
        split.and_then(|(folder, name)| find(folder, name)).or_else(|| find("", path))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.folder(path).is_some() || self.file(path).is_some()
    }

    /// Each file, with the path of its folder.
    pub(super) fn files(&self) -> impl Iterator<Item = (&str, &File)> {
        self.folders.iter().flat_map(|folder| folder.files.iter().map(|file| (&*folder.path, file)))
    }

    pub(super) fn files_mut(&mut self) -> impl Iterator<Item = (&str, &mut File)> {
        self.folders.iter_mut().flat_map(|Folder { path, files, .. }| {
            let path = path.as_str();
            files.iter_mut().map(move |file| (path, file))
        })
    }
}

/// The files of a listing that were copied, by whole path. It is the durable part of a snapshot,
/// and it tells the next one which files need no second copy.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest(pub(super) BTreeMap<String, (Stat, Digest)>);

/// Ends each file in the compact form, so that a torn one is not taken for a short one.
const END_MARK: u64 = u64::from_be_bytes(*b"toleSnp1");

/// The compact form. JSON would take longer to write than the listing takes to make.
pub(super) fn pack(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let packed = postcard::to_extend(&(value, END_MARK), Vec::new());
    packed.map_err(|error| io::Error::other(error.to_string()))
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, mark): (T, u64) = postcard::from_bytes(bytes).ok()?;
    (mark == END_MARK).then_some(value)
}
