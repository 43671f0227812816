//! A git repository, as far as it tells which files git can give back.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use sha1::{Digest as _, Sha1};
use tole_core::Digest;

use super::{git_index::Index, name, stat::Stat};
use crate::files::disk;

const INDEX_BYTES_MAX: usize = 1 << 30;
const TEXT_BYTES_MAX: usize = 1 << 20;
/// Up to here, reading the files once is cheaper than asking git whether it converts them.
const ALWAYS_VERIFIED_FILES_MAX: usize = 500;

#[derive(Debug)]
pub(super) struct Repository {
    /// The top of the work tree.
    pub(super) top: String,
    pub(super) objects: Objects,
    pub(super) index: Arc<Index>,
    pub(super) index_path: PathBuf,
    pub(super) index_stat: Stat,
    /// Filters or line-end conversion may stand between a clean file and its blob.
    may_convert: bool,
}

/// Where a repository keeps its objects, and how it names them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Objects {
    pub(super) folder: String,
    pub(super) is_sha256: bool,
}

impl Objects {
    pub(super) fn id_bytes(&self) -> usize {
        if self.is_sha256 { 32 } else { 20 }
    }

    fn blob_id(&self, bytes: &[u8]) -> Vec<u8> {
        let blob = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
        if self.is_sha256 {
            Digest::of(blob).as_bytes().into()
        } else {
            Sha1::digest(blob).to_vec()
        }
    }
}

impl Repository {
    /// The repository whose work tree starts at `top`, if it has an index and git is installed.
    pub(super) fn open(top: &Path) -> Option<Self> {
        let git = git_program()?;
        let own = git_folder(top)?;
        let common = common_folder(&own);
        let is_sha256 = text(&common.join("config")).is_some_and(|config| {
            let words = |line: &str| line.to_lowercase().replace([' ', '\t'], "");
            config.lines().any(|line| words(line) == "objectformat=sha256")
        });
        let objects = Objects { folder: name::encode(common.join("objects")), is_sha256 };
        let index_path = own.join("index");
        let index_stat = Stat::at(&index_path).ok()?;
        let bytes = disk::read(&index_path, INDEX_BYTES_MAX).ok()??;
        let index = Arc::new(Index::parse(bytes, objects.id_bytes()));
        let may_convert = index.len() <= ALWAYS_VERIFIED_FILES_MAX
            || index.has_file_named(".gitattributes")
            || top.join(".gitattributes").exists()
            || common.join("info/attributes").exists()
            || is_set_to_convert(git, &own);
        Some(Self { top: name::encode(top), objects, index, index_path, index_stat, may_convert })
    }

    /// What the paths in the index start with, for the files of `folder`.
    pub(super) fn prefix(&self, folder: &str) -> String {
        match name::below(&self.top, folder).unwrap_or(folder) {
            "" => String::new(),
            relative => relative.replace(std::path::MAIN_SEPARATOR, "/") + "/",
        }
    }

    /// Whether the index alone shows that the file holds the bytes of its blob. One that changed
    /// in the instant in which the index was written may have changed again unseen.
    pub(super) fn vouches_for(&self, entry: usize, stat: &Stat) -> bool {
        !self.may_convert
            && stat.changed_ns < self.index_stat.modified_ns
            && self.index.agrees_with(entry, stat)
    }

    /// Whether [`as_checked_out`] makes exactly these bytes of the entry's blob.
    pub(super) fn can_give_back(&self, entry: usize, bytes: &[u8]) -> bool {
        let is_blob =
            |bytes: &[u8]| self.index.object_id(entry) == Some(&self.objects.blob_id(bytes));
        is_blob(bytes) || {
            let plain = Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != b'\r'));
            plain.len() < bytes.len() && is_blob(&plain) && with_crlf(&plain) == bytes
        }
    }
}

/// The bytes of a file of `size`, from its blob: as they are, or with CRLF for each line end.
pub(super) fn as_checked_out(blob: Vec<u8>, size: u64) -> Option<Vec<u8>> {
    let bytes = if blob.len() as u64 == size { blob } else { with_crlf(&blob) };
    (bytes.len() as u64 == size).then_some(bytes)
}

fn with_crlf(bytes: &[u8]) -> Vec<u8> {
    Vec::from_iter(bytes.split(|byte| *byte == b'\n')).join(&b"\r\n"[..])
}

/// The folder that `.git` in `top` is, or names.
pub(super) fn git_folder(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_dir() {
        return resolved(&dot_git);
    }
    resolved(&top.join(text(&dot_git)?.strip_prefix("gitdir:")?.trim()))
}

/// The folder that all the work trees of a repository share.
pub(super) fn common_folder(own: &Path) -> PathBuf {
    let named = text(&own.join("commondir")).and_then(|path| resolved(&own.join(path.trim())));
    named.unwrap_or_else(|| own.to_owned())
}

fn resolved(path: &Path) -> Option<PathBuf> {
    dunce::canonicalize(path).ok()
}

pub(super) fn text(path: &Path) -> Option<String> {
    String::from_utf8(disk::read(path, TEXT_BYTES_MAX).ok()??).ok()
}

/// The system's own git comes first, since the `PATH` may lead into the workspace.
pub(super) fn git_program() -> Option<&'static Path> {
    static FOUND: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let path = env::var_os("PATH").unwrap_or_default();
        let system = cfg!(target_os = "linux").then(|| PathBuf::from("/usr/bin"));
        let file = format!("git{}", env::consts::EXE_SUFFIX);
        let mut programs = system.into_iter().chain(env::split_paths(&path)).map(|f| f.join(&file));
        programs.find(|program| program.is_absolute() && fs::exists(program).unwrap_or(false))
    };
    FOUND.get_or_init(find).as_deref()
}

/// Whether any setting could convert files. Reading settings runs nothing of the repository's.
fn is_set_to_convert(git: &Path, git_folder: &Path) -> bool {
    let config_home = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let config_home = config_home.or_else(|| Some(env::home_dir()?.join(".config")));
    if config_home.is_some_and(|folder| folder.join("git/attributes").exists())
        || Path::new("/etc/gitattributes").exists()
    {
        return true;
    }
    let mut command = Command::new(git);
    command.arg("--git-dir").arg(git_folder);
    command.args(["config", "--get-regexp", r"^core\.(autocrlf|attributesfile)$"]);
    let Ok(output) = command.stdin(Stdio::null()).output() else { return true };
    let found = String::from_utf8_lossy(&output.stdout);
    // Git exits with 1 if no setting matches.
    !matches!(output.status.code(), Some(0 | 1))
        || found.lines().any(|line| line != "core.autocrlf false")
}
