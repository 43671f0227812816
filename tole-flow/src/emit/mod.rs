//! A flow in other places: as a plain script, or as a worker for an engine. An engine schedules, fails over, keeps timers and delivers
//! signals, and each of its activities is one [`Runner::advance`](crate::Runner::advance).
//!
//! A worker's code is the same for every flow. All that comes from a pipeline is in `flow.json`.

mod advance;
mod runtime;
mod script;
mod typescript;

use std::{fs, path::Path};

pub use advance::{EngineReport, Order};
pub use runtime::Runtime;
use serde_json::json;

use crate::{
    Error, FileChange, Flow,
    generated::{Files, Folder, relative},
    saved::copy_data_files,
};

impl Flow {
    /// Writes a script or a worker into `folder`. A worker finds the pipeline's file by a relative
    /// path, so the two are deployed together. A file that a person edited is
    /// [kept](crate::Change::Kept).
    pub fn emit(
        &self,
        runtime: Runtime,
        folder: impl AsRef<Path>,
    ) -> Result<Vec<FileChange>, Error> {
        let mut files = match runtime {
            Runtime::Temporal => {
                python_worker(include_str!("temporal_worker.py"), "temporalio>=1.38,<2\n")
            }
            Runtime::Dbos => python_worker(
                include_str!("dbos_worker.py"),
                "dbos>=3.9,<4\npsycopg[binary]>=3.3,<4\n",
            ),
            Runtime::DbosTs | Runtime::Cloudflare | Runtime::Inngest => {
                typescript::files(runtime, self.name())
            }
            Runtime::Python => script::files(self)?,
        };
        let root = folder.as_ref();
        let folder = Folder::open(root, "emit")?;
        fs::create_dir_all(root).map_err(|cause| Error::file("create", root, cause))?;
        let find = |path: &Path| path.canonicalize().map_err(|e| Error::file("find", path, e));
        let source = find(Path::new(&self.sources.folder))?;
        let root = find(root)?;
        if runtime != Runtime::Python {
            // The file's own name stays, since the modules lie beside it even if it is a link.
            let pipeline = source.join(self.path().file_name().unwrap_or_default());
            let pipeline = relative(&root, &pipeline).ok_or_else(|| {
                Error::Refused(format!("the path {} is not UTF-8", pipeline.display()))
            })?;
            let data = json!({"name": self.name(), "pipeline": pipeline});
            files.insert("flow.json".into(), format!("{data:#}\n"));
        } else if source != root {
            copy_data_files(&source, &root)?;
        }
        folder.write(&files)
    }
}

fn python_worker(worker: &str, requirements: &str) -> Files {
    let files = [
        ("bridge.py", include_str!("bridge.py")),
        ("requirements.txt", requirements),
        ("worker.py", worker),
    ];
    files.map(|(path, text)| (path.to_owned(), text.to_owned())).into()
}
