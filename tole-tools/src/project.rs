//! The repository around a workspace, and its instruction files.

use std::{
    io,
    path::{Path, PathBuf},
};

use tole_core::text::headline;
use tole_shell::Boundary;

use crate::files::text::{first_present, read_text, read_within};

pub(crate) const AGENTS_FILE: [&str; 4] = ["AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD"];
const CLAUDE_FILE: [&str; 3] = ["CLAUDE.md", "claude.md", ".claude/CLAUDE.md"];
const IMPORTS_MAX: usize = 16;

/// The top of the repository that holds `workspace`, or else the workspace itself.
pub(crate) fn top(workspace: &Path) -> &Path {
    workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace)
}

/// The folders from [`top`] down to `workspace`.
pub(crate) fn folders(workspace: &Path) -> Vec<&Path> {
    let top = top(workspace);
    let mut folders: Vec<_> = workspace.ancestors().take_while(|folder| *folder != top).collect();
    folders.push(top);
    folders.reverse();
    folders
}

/// The branch that is checked out. It is read from git's files, since starting git takes longer
/// than a turn.
pub(crate) fn branch(workspace: &Path) -> Option<String> {
    let top = top(workspace);
    let git = top.join(".git");
    let git = match git.is_dir() {
        true => git,
        false => top.join(read_text(&git).ok()?.strip_prefix("gitdir: ")?),
    };
    let head = read_text(&git.join("HEAD")).ok()?;
    let name = head.strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid")?;
    Some(headline(name, 100))
}

/// A folder's `AGENTS.md`, or else its `CLAUDE.md`.
pub(crate) fn instruction_file(folder: &Path) -> Option<PathBuf> {
    first_present(folder, &AGENTS_FILE).or_else(|| first_present(folder, &CLAUDE_FILE))
}

/// The text of an instruction file, in which a line that is only `@PATH` stands for that file's.
/// Neither may lead out of `top`.
pub(crate) fn read_instructions(
    path: &Path,
    top: &Path,
    boundary: &Boundary,
) -> io::Result<String> {
    let text = read_within(path, top, boundary)?;
    let mut imports = 0..IMPORTS_MAX;
    let expand = |line: &str| {
        let name = line.trim_end().strip_prefix('@').filter(|name| name.ends_with(".md"));
        let imported =
            name.filter(|_| imports.next().is_some()).map(|name| path.with_file_name(name));
        imported.and_then(|file| read_within(&file, top, boundary).ok()).unwrap_or(line.to_owned())
    };
    Ok(text.lines().map(expand).collect::<Vec<_>>().join("\n"))
}
