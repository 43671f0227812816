//! What a flow was compiled from, kept beside it so that an update can tell what has changed.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    draft::{self, Draft, Notes},
    source::Sections,
};
use crate::{
    Error, Flow,
    sources::{FILE_NAME, read_text},
};

pub(super) const FILE: &str = "compile-source.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Provenance {
    /// The skill's folder, from the flow's.
    pub(super) skill: Option<String>,
    pub(super) sections: Sections,
    #[serde(flatten)]
    pub(super) notes: Notes,
}

/// The flow that an update starts from.
#[derive(Serialize, Deserialize)]
pub(super) struct Previous {
    pub(super) draft: Draft,
    /// Each section that differs, and whether it was `changed`, `added` or `removed`.
    pub(super) changes: BTreeMap<String, String>,
    /// The nodes that must keep their ids, each with its section, which has not changed.
    pub(super) settled: BTreeMap<String, String>,
}

impl Provenance {
    /// Without the file, every section counts as new.
    fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        serde_json::from_str(&read_text(&path)?).map_err(|error| {
            let fix = "restore it, or delete it so that every section counts as changed";
            Error::file("read", &path, io::Error::other(format!("{error}; {fix}")))
        })
    }
}

impl Previous {
    pub(super) fn read(folder: &Path, now: &Sections) -> Result<Self, Error> {
        if !folder.join(FILE_NAME).exists() {
            let folder = folder.display();
            return Err(Error::Refused(format!("there is no flow in {folder} to update")));
        }
        let Provenance { sections: before, notes, .. } = Provenance::read(folder)?;
        let mut changes = BTreeMap::new();
        for name in before.keys().chain(now.keys()) {
            let change = match (before.get(name), now.get(name)) {
                (None, _) => "added",
                (_, None) => "removed",
                (old, new) if old != new => "changed",
                _ => continue,
            };
            changes.insert(name.clone(), change.to_owned());
        }
        let mut settled = BTreeMap::new();
        for node in Flow::load(folder).iter().flat_map(|flow| flow.pipeline.nodes.values()) {
            let named = node.section.as_deref().map(|name| name.trim_start_matches('#').trim());
            let section = named.and_then(|name| now.keys().find(|s| s.eq_ignore_ascii_case(name)));
            let unchanged = section.filter(|section| !changes.contains_key(*section));
            settled.extend(unchanged.map(|section| (node.id.clone(), section.clone())));
        }
        Ok(Self { draft: Draft { files: draft::own_files(folder)?, notes }, changes, settled })
    }
}

impl Flow {
    /// The skill that it was compiled from, if it says and that is still there.
    pub fn skill(&self) -> Option<PathBuf> {
        let folder = Path::new(&self.sources.folder);
        let recorded = Provenance::read(folder).ok().and_then(|provenance| provenance.skill);
        let named = self.pipeline.source_skill.clone();
        recorded.into_iter().chain(named).map(|path| folder.join(path)).find(|path| path.exists())
    }
}
