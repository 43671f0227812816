//! Following the links and `..` of a path.

use std::{
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
};

/// As many as Linux follows before it gives up.
const LINKS_MAX: u32 = 40;
const REMEMBERED_MAX: usize = 32;

/// Walks a path as the kernel would, and carries on where it does not exist.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    Walker::default().resolve(path)
}

/// Resolves several paths at one moment, and looks only once at the folders that they share.
#[derive(Default)]
pub(crate) struct Walker {
    not_links: Vec<OsString>,
}

impl Walker {
    pub(crate) fn resolve(&mut self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        let mut links_left = LINKS_MAX;
        let absolute = if path.is_absolute() { None } else { std::path::absolute(path).ok() };
        self.walk(absolute.as_deref().unwrap_or(path), &mut resolved, &mut links_left);
        if cfg!(target_os = "linux") {
            return resolved;
        }
        // Other systems know one file by several spellings: letter case, short names.
        let respelled = resolved.ancestors().find_map(|known| {
            let mut path = dunce::canonicalize(known).ok()?;
            path.extend(resolved.strip_prefix(known).ok()?);
            Some(path)
        });
        respelled.unwrap_or(resolved)
    }

    fn walk(&mut self, path: &Path, resolved: &mut PathBuf, links_left: &mut u32) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                // A link under `/proc` leads elsewhere for each process, so there is no way back.
                _ if resolved.starts_with("/proc") => resolved.push(component),
                Component::ParentDir => drop(resolved.pop()),
                Component::Prefix(_) | Component::RootDir => resolved.push(component),
                Component::Normal(name) => {
                    resolved.push(name);
                    if *links_left > 0
                        && let Some(target) = self.target_of(resolved)
                    {
                        *links_left -= 1;
                        resolved.pop();
                        self.walk(&target, resolved, links_left);
                    }
                }
            }
        }
    }

    fn target_of(&mut self, path: &Path) -> Option<PathBuf> {
        if self.not_links.iter().any(|known| known == path.as_os_str()) {
            return None;
        }
        let target = fs::read_link(path).ok();
        if target.is_none() && self.not_links.len() < REMEMBERED_MAX {
            self.not_links.push(path.into());
        }
        target
    }
}
