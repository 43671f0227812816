//! Questions to git that set up a sandbox. None of them makes it run another program.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

const TIMEOUT: Duration = Duration::from_secs(5);
const PATHS_PER_CALL: usize = 500;

/// What git prints, if it succeeds in time.
pub(super) fn ask(
    folder: &Path,
    args: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs"]).args(args).current_dir(folder);
    git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
    let mut child =
        git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let mut stdout = child.stdout.take()?;
    let (sender, receiver) = mpsc::channel();
    let reader = thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        let _ = sender.send(stdout.read_to_end(&mut bytes).map(|_| bytes));
    });
    let bytes = reader.ok().and_then(|_| receiver.recv_timeout(TIMEOUT).ok()?.ok());
    if bytes.is_none() {
        let _ = child.kill();
    }
    let succeeded = child.wait().ok()?.success();
    bytes.filter(|_| succeeded).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn signs_commits(workspace: &Path) -> bool {
    let args = ["config", "--type=bool", "--get-regexp", r"^(commit|tag)\.gpgsign$"];
    ask(workspace, args).is_some_and(|settings| settings.contains(" true"))
}

/// Those of `files` that git tracks, each with whether git holds its present content.
pub(super) fn tracked<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Vec<(PathBuf, bool)> {
    let mut by_repository = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        if let Some(top) = file.ancestors().skip(1).find(|folder| folder.join(".git").exists()) {
            by_repository.entry(top).or_default().push(file.as_os_str());
        }
    }
    let mut tracked = Vec::new();
    for (top, files) in by_repository {
        for files in files.chunks(PATHS_PER_CALL) {
            let list = ["ls-files", "--stage", "-z", "--"].map(OsStr::new);
            let index = ask(top, list.iter().chain(files)).unwrap_or_default();
            let entries: Vec<_> = index
                .split_terminator('\0')
                .filter_map(|entry| entry.split_once('\t'))
                .filter(|(_, name)| top.join(name).is_file())
                .collect();
            if entries.is_empty() {
                continue;
            }
            let hash = ["hash-object", "--no-filters", "--"];
            let names = entries.iter().map(|(_, name)| *name);
            let hashes = ask(top, hash.into_iter().chain(names)).unwrap_or_default();
            for ((stage, name), hash) in entries.iter().zip(hashes.lines()) {
                tracked.push((top.join(name), stage.contains(hash)));
            }
        }
    }
    tracked
}
