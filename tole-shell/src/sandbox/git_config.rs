//! Which of git's settings can make it run a program.

use std::{ffi::OsStr, io::Write, path::Path};

use super::git;

/// Sections in which every setting can, but for the names listed.
const SECTIONS: &[(&str, &str)] = &[
    ("alias", ""),
    ("browser", ""),
    (
        "core",
        "abbrev autocrlf bare commentchar compression eol filemode ignorecase logallrefupdates \
         longpaths precomposeunicode quotepath repositoryformatversion safecrlf sparsecheckout \
         sparsecheckoutcone symlinks untrackedcache whitespace worktree",
    ),
    ("credential", "username usehttppath"),
    ("diff", "algorithm colormoved context noprefix renames submodule"),
    ("filter", "required"),
    ("gpg", "format"),
    ("hook", ""),
    ("http", "postbuffer version"),
    ("imap", ""),
    ("include", ""),
    ("includeif", ""),
    ("init", "defaultbranch"),
    ("instaweb", ""),
    ("interactive", ""),
    ("lfs", "access locksverify repositoryformatversion"),
    ("man", ""),
    ("merge", "conflictstyle ff log renames"),
    ("pager", ""),
    ("protocol", "version"),
    (
        "remote",
        "fetch gh-resolved partialclonefilter promisor prune pushdefault pushurl tagopt url",
    ),
    ("sendemail", ""),
    ("submodule", "active branch ignore recurse url"),
    ("url", ""),
];
/// In any other section, a name with one of these in it can.
const WORDS: &[&str] =
    &["browser", "cmd", "command", "editor", "helper", "hook", "pager", "path", "program", "tool"];

/// The keys and values of such settings in a file's content. `None` if git cannot parse it.
pub(super) fn program_settings(content: &[u8]) -> Option<Vec<(String, String)>> {
    let mut copy = tempfile::NamedTempFile::new().ok()?;
    copy.write_all(content).ok()?;
    let list = ["config", "--no-includes", "--list", "-z", "--file"].map(OsStr::new);
    let listed = git::ask(Path::new("/"), list.into_iter().chain([copy.path().as_os_str()]))?;
    let settings =
        listed.split_terminator('\0').map(|line| line.split_once('\n').unwrap_or((line, "")));
    let settings = settings.filter(|(key, value)| can_run_program(key, value));
    Some(settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
}

/// Takes every value of `key` out of `file`, and returns whether that worked.
pub(super) fn unset(file: &Path, key: &str) -> bool {
    let args = ["config".as_ref(), "--file".as_ref(), file.as_os_str(), "--unset-all".as_ref()];
    git::ask(Path::new("/"), args.into_iter().chain([OsStr::new(key)])).is_some()
}

fn can_run_program(key: &str, value: &str) -> bool {
    let section = key.split('.').next().unwrap_or(key);
    let name = key.rsplit('.').next().unwrap_or(key);
    match SECTIONS.iter().find(|(listed, _)| *listed == section) {
        _ if value.starts_with("ext::") => true,
        Some((_, harmless)) => !harmless.split_whitespace().any(|listed| listed == name),
        None => WORDS.iter().any(|word| name.contains(word)),
    }
}
