//! Workers for Temporal and DBOS. The engine schedules, fails over, keeps timers and delivers
//! signals, and each of its activities is one [`Runner::advance`](crate::Runner::advance).
//!
//! The Python is the same for every flow. All that comes from a pipeline is in `flow.json`.

mod advance;

use std::{
    fs,
    path::{Component, Path},
};

pub use advance::{EngineReport, Order};
use serde_json::json;

use crate::{Error, FileChange, Flow, generated::Folder};

/// An engine that can schedule a flow's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Runtime {
    /// Temporal, through its Python SDK.
    Temporal,
    /// DBOS for Python, on PostgreSQL.
    Dbos,
}

impl Flow {
    /// Writes a worker into `folder`. It finds the pipeline's file by a relative path, so the two
    /// are deployed together. A file that a person edited is [kept](crate::Change::Kept).
    pub fn emit(
        &self,
        runtime: Runtime,
        folder: impl AsRef<Path>,
    ) -> Result<Vec<FileChange>, Error> {
        let (worker, requirements) = match runtime {
            Runtime::Temporal => (include_str!("temporal_worker.py"), "temporalio>=1.38,<2\n"),
            Runtime::Dbos => {
                (include_str!("dbos_worker.py"), "dbos>=3.9,<4\npsycopg[binary]>=3.3,<4\n")
            }
        };
        let root = folder.as_ref();
        let find = |path: &Path| path.canonicalize().map_err(|e| Error::file("find", path, e));
        // The file's own name stays, since the modules lie beside it even if it is a link.
        let name = self.path().file_name().unwrap_or_default();
        let pipeline = find(Path::new(&self.sources.folder))?.join(name);
        let folder = Folder::open(root, "emit")?;
        fs::create_dir_all(root).map_err(|cause| Error::file("create", root, cause))?;
        let pipeline = relative(&find(root)?, &pipeline).ok_or_else(|| {
            Error::Refused(format!("the path {} is not UTF-8", pipeline.display()))
        })?;
        let data = format!("{:#}\n", json!({"name": self.name(), "pipeline": pipeline}));
        let files = [
            ("bridge.py", include_str!("bridge.py")),
            ("flow.json", &data),
            ("requirements.txt", requirements),
            ("worker.py", worker),
        ];
        folder.write(&files.map(|(path, text)| (path.to_owned(), text.to_owned())).into())
    }
}

/// The way from the folder `from` to `to`, both of them canonical.
fn relative(from: &Path, to: &Path) -> Option<String> {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return to.to_str().map(str::to_owned);
    }
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let names = up.chain(to.components().skip(shared)).map(|name| name.as_os_str().to_str());
    Some(names.collect::<Option<Vec<_>>>()?.join("/"))
}
