//! Finding the secret files of the home folder and the workspace.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    env, fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;

use super::{caches::user_path, values::is_harmless};
use crate::{resolve::resolve, secret::is_secret};

/// Where programs keep credentials, in the notation of [`user_path`].
const KNOWN: &str = ".aws .azure .boto .bundle/config .docker/config.json .gem/credentials \
    .git-credentials .gradle/gradle.properties .kube .m2/settings.xml .my.cnf .netrc .npmrc .oci \
    .pgpass .pip/pip.conf .pypirc .s3cfg .ssh .terraform.d/credentials.tfrc.json .vault-token \
    .yarnrc.yml $AWS_SHARED_CREDENTIALS_FILE $CARGO_HOME/credentials $CARGO_HOME/credentials.toml \
    $GH_CONFIG_DIR/hosts.yml $GOOGLE_APPLICATION_CREDENTIALS $KUBECONFIG \
    $XDG_CACHE_HOME/huggingface/token $XDG_CONFIG_HOME/doctl $XDG_CONFIG_HOME/gcloud \
    $XDG_CONFIG_HOME/gh/hosts.yml $XDG_CONFIG_HOME/git/credentials $XDG_CONFIG_HOME/glab-cli \
    $XDG_CONFIG_HOME/hub $XDG_CONFIG_HOME/pip/pip.conf $XDG_CONFIG_HOME/pypoetry/auth.toml \
    $XDG_CONFIG_HOME/rclone $XDG_CONFIG_HOME/sops $XDG_CONFIG_HOME/uv/uv.toml \
    $XDG_DATA_HOME/uv/credentials";
/// Hidden too, but encrypted or of no form in which values could be told apart.
const UNPARSED: &str = ".bash_history .mozilla .mysql_history .password-store .psql_history \
    .zsh_history $GNUPGHOME $XDG_CONFIG_HOME/BraveSoftware $XDG_CONFIG_HOME/chromium \
    $XDG_CONFIG_HOME/google-chrome $XDG_DATA_HOME/fish/fish_history $XDG_DATA_HOME/keyrings";
/// Folders of other people's code, whose keys are test data and whose certificates are needed.
const DEPENDENCIES: &[&str] = &["__pycache__", "dist-packages", "node_modules", "site-packages"];

const WORKSPACE_ENTRIES_MAX: usize = 1_000_000;
const HOME_ENTRIES_MAX: usize = 10_000;
const HOME_DEPTH_MAX: u32 = 3;
const CACHED_FOLDERS_MAX: usize = 200_000;
/// A folder that changed more recently may change again without its time moving.
const SETTLED: Duration = Duration::from_secs(2);

static LISTINGS: LazyLock<Mutex<HashMap<PathBuf, Arc<Listing>>>> = LazyLock::new(Mutex::default);

/// What a search found. Paths are resolved.
#[derive(Debug)]
pub(super) struct Found {
    /// Files and folders that hold credentials.
    pub(super) secrets: BTreeSet<PathBuf>,
    /// Whether the workspace was too large to search to its end.
    pub(super) truncated: bool,
}

/// The places that are hidden without being searched for values.
pub(super) fn unparsed() -> impl Iterator<Item = PathBuf> {
    existing(UNPARSED)
}

fn existing(list: &'static str) -> impl Iterator<Item = PathBuf> {
    let paths = list.split_whitespace().filter_map(user_path);
    paths.filter(|path| path.exists()).map(|path| resolve(&path))
}

/// Searches the workspace, the folders above it, and the top levels of the home folder.
pub(super) fn search(workspace: &Path, protected: &[PathBuf]) -> Found {
    let mut candidates: Vec<_> = existing(KNOWN).collect();

    let is_complete = walk(workspace, protected, |_, listing| {
        candidates.extend(listing.secrets.iter().cloned());
    });

    let temp = resolve(&env::temp_dir());
    for folder in workspace.ancestors().skip(1).take_while(|folder| **folder != temp) {
        candidates.extend(list(folder, HOME_ENTRIES_MAX).secrets.iter().cloned());
    }

    let mut entry_count = 0;
    let home = env::home_dir().map(|home| resolve(&home)).filter(|home| home.parent().is_some());
    let mut queue = VecDeque::from_iter(home.map(|home| (home, HOME_DEPTH_MAX)));
    while let Some((folder, depth_left)) =
        queue.pop_front().filter(|_| entry_count < HOME_ENTRIES_MAX)
    {
        let listing = list(&folder, HOME_ENTRIES_MAX);
        entry_count += listing.entry_count;
        candidates.extend(listing.secrets.iter().cloned());
        let below = listing.folders.iter().filter(|_| depth_left > 0 && !listing.is_generated);
        for path in below.filter(|path| *path != workspace && !protected.contains(path)) {
            // Programs keep their own files deeper in dot folders than their credentials.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_programs = name.starts_with('.') && name != ".config";
            queue.push_back((path.clone(), if is_programs { 0 } else { depth_left - 1 }));
        }
    }

    let unparsed: Vec<_> = unparsed().collect();
    let candidates = candidates.iter().filter(|path| !is_harmless(path)).filter_map(|path| {
        let target = resolve(path);
        // A link that is named like a secret must not hide a device, or a tree such as `/usr`.
        let is_secret_folder = target.is_dir() && (*path == target || !path.starts_with(workspace));
        (target.is_file() || is_secret_folder).then_some(target)
    });
    let secrets = candidates.filter(|path| !unparsed.contains(path)).collect();
    Found { secrets, truncated: !is_complete }
}

/// The folders in the workspace that have a `.git`.
pub(super) fn repositories(workspace: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    walk(workspace, &[], |folder, listing| {
        found.extend(listing.is_repository.then(|| folder.to_owned()));
    });
    found
}

/// Visits the workspace's folders, shallow ones first, and returns whether it reached them all.
fn walk(workspace: &Path, skipped: &[PathBuf], mut visit: impl FnMut(&Path, &Listing)) -> bool {
    let mut entry_count = 0;
    let mut queue = VecDeque::from([workspace.to_owned()]);
    while let Some(folder) = queue.pop_front() {
        if entry_count > WORKSPACE_ENTRIES_MAX {
            return false;
        }
        let listing = list(&folder, WORKSPACE_ENTRIES_MAX);
        entry_count += listing.entry_count;
        visit(&folder, &listing);
        if !listing.is_generated || folder == workspace {
            queue.extend(listing.folders.iter().filter(|path| !skipped.contains(path)).cloned());
        }
    }
    true
}

/// What matters of one folder's entries.
#[derive(Debug, Default)]
struct Listing {
    modified: Option<SystemTime>,
    entry_count: usize,
    folders: Vec<PathBuf>,
    secrets: Vec<PathBuf>,
    is_repository: bool,
    /// Whether it is a Python environment or a build cache.
    is_generated: bool,
}

/// Lists a folder, unless its time shows that the last listing still holds.
fn list(folder: &Path, entries_max: usize) -> Arc<Listing> {
    let modified = folder.metadata().and_then(|metadata| metadata.modified()).ok();
    let known = LISTINGS.lock().get(folder).cloned();
    if let Some(known) = known.filter(|known| known.modified == modified) {
        return known;
    }
    let mut listing = Listing { modified, ..Listing::default() };
    let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
    // Judging whole paths is several times slower, and only such folders make a plain name secret.
    let folder_matters = folder_name.starts_with('.') || folder_name == "gh";
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(entries_max) {
        listing.entry_count += 1;
        let name = entry.file_name();
        if name == ".git" {
            listing.is_repository = true;
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if is_secret(name.as_ref()) && is_secret(&entry.path().join("file")) {
                listing.secrets.push(entry.path());
            } else if !DEPENDENCIES.iter().any(|skipped| name == *skipped) {
                listing.folders.push(entry.path());
            }
        } else if name == "pyvenv.cfg" || name == "CACHEDIR.TAG" {
            listing.is_generated = true;
        } else if is_secret(name.as_ref()) || folder_matters && is_secret(&entry.path()) {
            listing.secrets.push(entry.path());
        }
    }
    let listing = Arc::new(listing);
    let age = modified.and_then(|time| time.elapsed().ok());
    let mut listings = LISTINGS.lock();
    if age > Some(SETTLED) && listing.entry_count < entries_max {
        if listings.len() >= CACHED_FOLDERS_MAX {
            listings.clear();
        }
        listings.insert(folder.to_owned(), Arc::clone(&listing));
    }
    listing
}
