//! The files of a flow.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{self, Path},
};

use serde::{Deserialize, Serialize};
use tole_core::Secrets;

use crate::{Error, pipeline::is_ident};

pub(crate) const FILE_NAME: &str = "pipeline.yaml";
const MODULE_FOLDERS: [&str; 2] = ["extracted", "signatures"];
const FILE_BYTES_MAX: usize = 4 << 20;
const MODULES_BYTES_MAX: usize = 16 << 20;

/// All that a run needs of the files, and keeps in its record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sources {
    pub(crate) pipeline: String,
    /// By paths such as `extracted/stock.py`.
    pub(crate) modules: BTreeMap<String, String>,
    /// Where the modules look for data files of their own.
    pub(crate) folder: String,
}

impl Sources {
    /// Reads a pipeline file, and the modules beside it.
    pub(crate) fn read(file: &Path) -> Result<Self, Error> {
        let pipeline = read_text(file)?;
        let mut folder = path::absolute(file).map_err(|cause| Error::file("find", file, cause))?;
        folder.pop();
        let mut modules = BTreeMap::new();
        let mut bytes = 0;
        for path in module_paths(&folder)? {
            let text = read_text(&folder.join(&path))?;
            bytes += text.len();
            if bytes > MODULES_BYTES_MAX {
                let limit = format!("the modules are over {} MiB", MODULES_BYTES_MAX >> 20);
                return Err(Error::file("read", folder, io::Error::other(limit)));
            }
            modules.insert(path, text);
        }
        Ok(Self { pipeline, modules, folder: folder.to_string_lossy().into() })
    }

    /// Each file's path and text, with the pipeline last.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        let modules = self.modules.iter().map(|(path, text)| (&**path, &**text));
        modules.chain([(FILE_NAME, &*self.pipeline)])
    }

    /// A run keeps its files and runs what it kept, so redacting them would change the code.
    pub(crate) fn refuse_secrets(&self, secrets: &Secrets) -> Result<(), Error> {
        let Some((path, _)) = self.files().find(|(_, text)| secrets.found_in(text)) else {
            return Ok(());
        };
        Err(Error::Refused(format!(
            "{path} holds one of your keys, and a run keeps its files in the record; take the key \
             out, and have the code read it from a file or a variable of its own"
        )))
    }
}

/// The paths of the modules beside a pipeline, such as `extracted/stock.py`.
pub(crate) fn module_paths(folder: &Path) -> Result<Vec<String>, Error> {
    let mut paths = package_files(folder)?;
    paths.retain(|path| is_module(path));
    Ok(paths)
}

pub(crate) fn is_module(path: &str) -> bool {
    path.strip_suffix(".py").is_some_and(|module| module.split('/').all(is_ident))
}

/// The paths of all files in the folders of modules, but hidden ones and Python's caches.
pub(crate) fn package_files(folder: &Path) -> Result<Vec<String>, Error> {
    let packages = MODULE_FOLDERS.into_iter().filter(|package| folder.join(package).is_dir());
    let mut pending: Vec<_> = packages.map(str::to_owned).collect();
    let mut paths = Vec::new();
    while let Some(package) = pending.pop() {
        let unreadable = |cause| Error::file("read", folder.join(&package), cause);
        for entry in fs::read_dir(folder.join(&package)).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') || name == "__pycache__" {
                continue;
            }
            // A link to a folder is not followed, as it may lead in a circle.
            if entry.file_type().map_err(unreadable)?.is_dir() {
                pending.push(format!("{package}/{name}"));
            } else if entry.path().is_file() {
                paths.push(format!("{package}/{name}"));
            }
        }
    }
    Ok(paths)
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let read = || {
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > FILE_BYTES_MAX {
            return Err(io::Error::other(format!("it is over {} MiB", FILE_BYTES_MAX >> 20)));
        }
        Ok(tole_os::decode_text(&bytes)?)
    };
    read().map_err(|cause| Error::file("read", path, cause))
}
