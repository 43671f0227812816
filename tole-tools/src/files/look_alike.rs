//! Finding a file whose name a model cannot spell, as with the narrow space in a screenshot's.

use std::{fs, path::Path};

use unicode_normalization::UnicodeNormalization;

const NAMES_MAX: usize = 100_000;

/// `path` with its last name replaced by the only one in that folder that looks the same, if no file
/// has the name as it is.
pub(super) fn look_alike(path: &Path) -> Option<String> {
    if path.symlink_metadata().is_ok() {
        return None;
    }
    let wanted = appearance(path.file_name()?.to_str()?);
    let entries = fs::read_dir(path.parent()?).ok()?.flatten().take(NAMES_MAX);
    let mut alike = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(|name| appearance(name) == wanted));
    let only = alike.next().filter(|_| alike.next().is_none())?;
    only.path().into_os_string().into_string().ok()
}

fn appearance(name: &str) -> String {
    let plain = |c| match c {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '‐' | '–' | '—' => '-',
        c => c,
    };
    name.nfkc().map(plain).collect()
}
