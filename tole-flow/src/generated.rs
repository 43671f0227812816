//! A folder of generated files, in which a person's edits are never overwritten.
//!
//! A manifest beside the files holds the hash of each as tole wrote it. Any other file is a
//! person's, and tole's version of it goes to `NAME.new`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, ErrorKind, Write},
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tole_core::Digest;

use crate::{Error, pipeline::is_made_of, sources::read_text};

const BESIDE: &str = ".new";

/// Texts by their paths, which are relative and written with `/`.
pub(crate) type Files = BTreeMap<String, String>;
type Manifest = BTreeMap<String, BTreeSet<Digest>>;

/// What became of one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// Its path within the folder.
    pub path: String,
    /// What was done.
    pub change: Change,
}

/// What generating a folder does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// It was not there.
    Created,
    /// It was as tole wrote it, and is replaced.
    Updated,
    /// It has this text already.
    Unchanged,
    /// It was as tole wrote it, and is no longer needed.
    Removed,
    /// A person wrote or edited it, so it is left alone.
    Kept,
}

pub(crate) struct PlannedChange {
    pub(crate) path: String,
    pub(crate) change: Change,
    pub(crate) before: String,
    pub(crate) after: String,
}

impl PlannedChange {
    pub(crate) fn writes(&self) -> bool {
        !matches!(self.change, Change::Unchanged | Change::Kept)
    }
}

pub(crate) enum Found {
    Nothing,
    Ours(String),
    /// With its text, unless it is no text file.
    Theirs(Option<String>),
}

pub(crate) struct Folder {
    root: PathBuf,
    pub(crate) manifest_name: String,
    manifest: Manifest,
}

impl Folder {
    /// `owner` names the manifest, so that two commands can share a folder.
    pub(crate) fn open(root: &Path, owner: &str) -> Result<Self, Error> {
        if root.exists() && !root.is_dir() {
            return Err(Error::file("write into", root, io::Error::other("it is not a folder")));
        }
        let manifest_name = format!(".tole-{owner}.json");
        let path = root.join(&manifest_name);
        let mut manifest = Manifest::new();
        if path.exists() {
            manifest = serde_json::from_str(&read_text(&path)?).map_err(|error| {
                let fix = "restore it, or delete it so that every file counts as edited";
                Error::file("read", &path, io::Error::other(format!("{error}; {fix}")))
            })?;
        }
        // A manifest may come with a checkout, and must not reach beyond its folder.
        let is_name = |name: &str| is_made_of(name, "_-.") && !name.starts_with('.');
        manifest.retain(|path, _| path.split('/').all(is_name));
        Ok(Self { root: root.to_owned(), manifest_name, manifest })
    }

    pub(crate) fn find(&self, path: &str) -> Found {
        let place = self.root.join(path);
        let is_link = match place.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Found::Nothing,
            found => found.is_ok_and(|file| file.is_symlink()),
        };
        let text = place.is_file().then(|| read_text(&place).ok()).flatten();
        // A person who moves `NAME.new` into place hands the file back.
        let names = [path.to_owned(), format!("{path}{BESIDE}")];
        let mut written = names.iter().filter_map(|name| self.manifest.get(name));
        match text {
            Some(text) if !is_link && written.any(|all| all.contains(&hash(&text))) => {
                Found::Ours(text)
            }
            text => Found::Theirs(text),
        }
    }

    /// What it takes for the folder to hold `files`, and nothing else of tole's.
    pub(crate) fn plan(&self, files: &Files) -> Vec<PlannedChange> {
        let mut planned = Vec::new();
        for (path, text) in files {
            let file = self.plan_file(path, Some(text));
            let is_kept = file.change == Change::Kept;
            planned.push(file);
            planned.extend(is_kept.then(|| self.plan_file(&format!("{path}{BESIDE}"), Some(text))));
        }
        for path in self.manifest.keys() {
            if planned.iter().all(|file| file.path != *path) && self.root.join(path).exists() {
                planned.push(self.plan_file(path, None));
            }
        }
        planned
    }

    fn plan_file(&self, path: &str, text: Option<&str>) -> PlannedChange {
        let is_same = |old: &str| text.is_some_and(|new| hash(new) == hash(old));
        let (change, before) = match self.find(path) {
            Found::Ours(old) | Found::Theirs(Some(old)) if is_same(&old) => {
                (Change::Unchanged, old)
            }
            Found::Ours(old) if text.is_none() => (Change::Removed, old),
            Found::Ours(old) => (Change::Updated, old),
            Found::Nothing => (Change::Created, String::new()),
            Found::Theirs(_) => (Change::Kept, String::new()),
        };
        PlannedChange {
            path: path.to_owned(),
            change,
            before,
            after: text.unwrap_or_default().to_owned(),
        }
    }

    /// Carries the plan out. After a crash at any instant, writing again completes it.
    pub(crate) fn write(mut self, files: &Files) -> Result<Vec<FileChange>, Error> {
        let planned = self.plan(files);
        let mut last = Manifest::new();
        for PlannedChange { path, change, after, .. } in &planned {
            // A person's file stays theirs even if it has the very text that tole would write.
            let hashes = match (change, self.find(path)) {
                (Change::Removed, _) => None,
                (_, Found::Theirs(_)) => self.manifest.get(path).cloned(),
                _ => Some([hash(after)].into()),
            };
            last.extend(hashes.map(|hashes| (path.clone(), hashes)));
        }
        // While the files change, the old text and the new both count as tole's.
        for (path, hashes) in &last {
            self.manifest.entry(path.clone()).or_default().extend(hashes);
        }
        self.replace(&self.manifest_name, &format!("{:#}\n", json!(self.manifest)))?;
        for PlannedChange { path, change, after, .. } in planned.iter().filter(|file| file.writes())
        {
            let place = self.root.join(path);
            match change {
                Change::Removed => {
                    fs::remove_file(&place).map_err(|cause| Error::file("remove", place, cause))?;
                }
                _ => self.replace(path, after)?,
            }
        }
        self.replace(&self.manifest_name, &format!("{:#}\n", json!(last)))?;
        Ok(planned
            .into_iter()
            .map(|PlannedChange { path, change, .. }| FileChange { path, change })
            .collect())
    }

    fn replace(&self, path: &str, text: &str) -> Result<(), Error> {
        let place = self.root.join(path);
        let folder = place.parent().unwrap_or(&self.root);
        let write = || {
            fs::create_dir_all(folder)?;
            let create = |aside: &Path| fs::File::create_new(aside);
            let mut aside = tempfile::Builder::new().prefix(".tole-").make_in(folder, create)?;
            aside.write_all(text.as_bytes())?;
            if let Ok(old) = place.metadata() {
                aside.as_file().set_permissions(old.permissions())?;
            }
            aside.as_file().sync_all()?;
            aside.persist(&place)?;
            tole_os::flush_dir(folder)
        };
        write().map_err(|cause| Error::file("write", &place, cause))
    }
}

/// The way from the folder `from` to `to`, both of them absolute, if it is text.
pub(crate) fn relative(from: &Path, to: &Path) -> Option<String> {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return to.to_str().map(str::to_owned);
    }
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let names = up.chain(to.components().skip(shared)).map(|name| name.as_os_str().to_str());
    Some(names.collect::<Option<Vec<_>>>()?.join("/"))
}

/// A checkout that changes the line ends has edited nothing.
pub(crate) fn hash(text: &str) -> Digest {
    Digest::of(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Generates `files`, and says what became of each.
    fn write(root: &Path, files: &[(&str, &str)]) -> String {
        let files = files.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect();
        let changes = Folder::open(root, "test").unwrap().write(&files).unwrap();
        Vec::from_iter(changes.iter().map(|c| format!("{} {}", c.change, c.path))).join(", ")
    }

    #[test]
    fn an_edit_survives_and_the_rest_follows() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let read = |p| fs::read_to_string(folder.path().join(p)).unwrap();
        write(root, &[("a", "1\n"), ("b/c", "1\n"), ("d", "1\n"), ("e", "1\n")]);
        fs::write(root.join("a"), "mine").unwrap();
        fs::write(root.join("b/c"), "\u{feff}1\r\n").unwrap();
        fs::write(root.join("e"), b"\xff").unwrap();

        let changes = write(root, &[("a", "2"), ("b/c", "2")]);
        assert_eq!(changes, "kept a, created a.new, updated b/c, removed d, kept e");
        assert_eq!([read("a"), read("a.new"), read("b/c")], ["mine", "2", "2"]);

        fs::rename(root.join("a.new"), root.join("a")).unwrap();
        assert_eq!(write(root, &[("a", "3"), ("b/c", "2")]), "updated a, unchanged b/c, kept e");
    }

    #[test]
    fn a_persons_file_stays_theirs_after_tole_wrote_the_same() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a"), "mine").unwrap();
        fs::write(folder.path().join("a.new"), "mine too").unwrap();
        assert_eq!(write(folder.path(), &[("a", "mine")]), "unchanged a");
        assert_eq!(write(folder.path(), &[("a", "2")]), "kept a, kept a.new");
    }

    #[test]
    fn writing_that_stopped_halfway_is_not_taken_for_an_edit() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        write(root, &[("a", "1"), ("z", "1")]);
        // `m/n` cannot be written once `m` is a file.
        let files = ["a", "m", "m/n", "z"].map(|path| (path.to_owned(), "2".to_owned())).into();
        assert!(Folder::open(root, "test").unwrap().write(&files).is_err());
        assert_eq!(write(root, &[("a", "3"), ("z", "3")]), "updated a, updated z, removed m");
    }

    #[test]
    fn a_manifest_cannot_remove_a_file_outside_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().join("outside");
        let root = folder.path().join("out");
        fs::create_dir(&root).unwrap();
        fs::write(&outside, "1").unwrap();
        let manifest = json!({"../outside": [hash("1")], outside.to_str().unwrap(): [hash("1")]});
        fs::write(root.join(".tole-test.json"), manifest.to_string()).unwrap();
        assert_eq!(write(&root, &[]), "");
        assert!(outside.exists());
    }
}
