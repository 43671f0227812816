//! A folder of saved flows, each in a folder of its own.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::{Error, Flow, flow::FILE_NAME};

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

    /// Copies the pipeline and its modules into `folder`, under the pipeline's name and over any
    /// earlier copy. Returns the copy's own folder.
    pub fn save(&self, folder: &Path) -> Result<PathBuf, Error> {
        let own = folder.join(self.name());
        let modules = self.sources.modules.iter().map(|(path, text)| (path.as_str(), text));
        // The pipeline goes last, since it is what makes the folder a flow.
        for (path, text) in modules.chain([(FILE_NAME, &self.sources.pipeline)]) {
            let path = own.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&own))
                .and_then(|()| fs::write(&path, text))
                .map_err(|cause| Error::file("write", &path, cause))?;
        }
        Ok(own)
    }
}
