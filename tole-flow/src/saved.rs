//! A folder of saved flows, each in a folder of its own.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    Error, Flow,
    sources::{FILE_NAME, is_module, module_paths, package_files},
};

impl Flow {
    /// The flows that are saved in `folder`, in the order of their folders. One that does not load
    /// hides no other, and a `folder` that is not there holds none.
    pub fn saved(folder: &Path) -> Vec<Result<Self, Error>> {
        let entries = match fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Vec::new(),
            Err(cause) => return vec![Err(Error::file("read", folder, cause))],
        };
        let mut files: Vec<_> =
            entries.flatten().map(|entry| entry.path().join(FILE_NAME)).collect();
        files.sort();
        files.into_iter().filter(|file| file.exists()).map(Self::load).collect()
    }

    /// Copies the pipeline, its modules and the data files among them into `folder`, under the
    /// pipeline's name and in place of the code of any earlier copy. Returns the copy's own folder.
    pub fn save(&self, folder: &Path) -> Result<PathBuf, Error> {
        let own = folder.join(self.name());
        let source = Path::new(&self.sources.folder);
        let is_source = |own: PathBuf| fs::canonicalize(source).is_ok_and(|source| source == own);
        if !fs::canonicalize(&own).is_ok_and(is_source) {
            // The pipeline is what makes the folder a flow. It goes first and comes back last, so
            // that a crash leaves no mix of old and new code.
            for path in [FILE_NAME.to_owned()].into_iter().chain(module_paths(&own)?) {
                let path = own.join(path);
                tole_os::remove_file(&path).map_err(|cause| Error::file("remove", &path, cause))?;
            }
            if !self.sources.folder.is_empty() {
                copy_data_files(source, &own)?;
            }
        }
        for (path, text) in self.sources.files() {
            let path = own.join(path);
            tole_os::replace_file(&path, text.as_bytes())
                .map_err(|cause| Error::file("write", &path, cause))?;
        }
        Ok(own)
    }
}

pub(crate) fn copy_data_files(from: &Path, to: &Path) -> Result<(), Error> {
    for path in package_files(from)?.into_iter().filter(|path| !is_module(path)) {
        let copy = to.join(&path);
        // An earlier copy may be read-only, as its original is.
        tole_os::create_private_dir(copy.parent().unwrap_or(to))
            .and_then(|()| tole_os::remove_file(&copy))
            .and_then(|()| fs::copy(from.join(&path), &copy))
            .map_err(|cause| Error::file("copy", from.join(&path), cause))?;
    }
    Ok(())
}
