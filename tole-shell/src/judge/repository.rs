//! What only git can tell about a repository. Each question is a sandboxed command that reads.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tole_core::{Cancel, Cover, Risk};

use super::{
    arg::{Arg, Options},
    state::{Judge, Repository},
    table::among,
};
use crate::{Confinement, Exit, Program, is_secret};

const TIMEOUT: Duration = Duration::from_secs(4);
const OUTPUT_BYTES_MAX: usize = 128 << 20;
const SUBMODULE_DEPTH_MAX: u32 = 4;

/// Settings forced on every git that a ReadOnly call starts.
const FORCED: [(&str, &str); 3] = [
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("safe.bareRepository", "explicit"),
];
/// The sections and last names of the settings that cannot be forced off, with which a reading
/// command runs a program or looks at another folder.
const PROGRAMS: [(&str, &str); 4] = [
    ("diff", "external command textconv"),
    ("filter", "clean smudge process"),
    ("gpg", "program"),
    ("merge", "driver"),
];
const WELL_KNOWN: [&str; 3] =
    ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];

/// Keeps git, if `program` starts it, from running hooks or monitors, fetching or writing its index.
pub(crate) fn without_repository_programs(program: Program) -> Program {
    let inherited =
        std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse::<u16>().ok());
    let first = usize::from(inherited.unwrap_or(0));
    let program = (first..).zip(FORCED).fold(program, |program, (at, (key, value))| {
        program
            .env(format!("GIT_CONFIG_KEY_{at}"), key)
            .env(format!("GIT_CONFIG_VALUE_{at}"), value)
    });
    program
        .env("GIT_CONFIG_COUNT", (first + FORCED.len()).to_string())
        .env("GIT_OPTIONAL_LOCKS", "0")
        .env("GIT_NO_LAZY_FETCH", "1")
        .env("GIT_ALLOW_PROTOCOL", "")
}

impl Judge {
    /// The repository around each folder that the command may run in.
    pub(super) fn repositories(&mut self) -> Vec<Repository> {
        let folders = self.state.folders.clone();
        let inspect = |folder: PathBuf| {
            let known = self.repositories.get(&folder).cloned();
            let repository =
                known.or_else(|| self.inspect(&folder, 0)).unwrap_or_else(|| Repository {
                    program: Some("that tole could not read".to_owned()),
                    forces_push: false,
                });
            self.repositories.insert(folder, repository.clone());
            repository
        };
        folders.into_iter().map(inspect).collect()
    }

    fn inspect(&self, folder: &Path, depth: u32) -> Option<Repository> {
        let mut repository = Repository::default();
        // Listing settings runs nothing, and every mirror clone is bare.
        let list = ["-c", "safe.bareRepository=all", "config", "--list", "--show-scope", "-z"];
        let settings = self.ask_git(folder, &list)?;
        let mut fields = settings.split('\0');
        while let (Some(scope), Some(setting)) = (fields.next(), fields.next()) {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            let section = key.split('.').next()?;
            let name = key.rsplit('.').next()?;
            let names_program =
                PROGRAMS.iter().any(|(of, names)| *of == section && among(names, name));
            let leaves = key == "core.worktree"
                && depth == 0
                && !self.top_of(folder).is_some_and(|top| folder.starts_with(top));
            if among("local worktree", scope)
                && (names_program && !WELL_KNOWN.contains(&value) || leaves)
            {
                repository.program = Some(key.to_owned());
            }
            repository.forces_push |= section == "remote"
                && (name == "mirror" && value != "false"
                    || name == "push" && value.starts_with(['+', ':']));
        }
        let index = self.ask_git(folder, &["ls-files", "--stage", "-z", ":/"])?;
        for entry in index.split('\0').filter(|entry| entry.starts_with("160000")) {
            let submodule = folder.join(entry.split_once('\t')?.1);
            if repository.program.is_none() && submodule.join(".git").exists() {
                let depth = Some(depth + 1).filter(|depth| *depth <= SUBMODULE_DEPTH_MAX)?;
                repository.program = self.inspect(&submodule, depth)?.program;
            }
        }
        Some(repository)
    }

    pub(super) fn tracked(&self, folder: &Path) -> Option<Vec<PathBuf>> {
        let names = self.ask_git(folder, &["ls-files", "-z"])?;
        Some(names.split_terminator('\0').map(|name| folder.join(name)).collect())
    }

    /// Asks git what a `git clean` with these arguments would remove.
    pub(super) fn touch_cleaned(&mut self, args: &[Arg]) {
        let options = Options::parse(args, "-e --exclude");
        let mut rehearsal = vec!["-c", "core.quotePath=false", "clean", "--dry-run"];
        rehearsal
            .extend(["-d", "-x", "-X"].into_iter().filter(|option| options.has_exactly(option)));
        rehearsal.push("--");
        rehearsal.extend(options.operands.iter().map(|path| &*path.text));
        for folder in self.state.folders.clone() {
            let listed = self.ask_git(&folder, &rehearsal).unwrap_or_default();
            for name in listed.lines().filter_map(|line| line.strip_prefix("Would remove ")) {
                let entries = self.entries(&Arg::literal(&folder.join(name).to_string_lossy()));
                entries.iter().for_each(|entry| self.record_written(entry));
            }
        }
    }

    pub(super) fn is_revision(&self, name: &str) -> bool {
        let branch = format!("refs/heads/{name}");
        let found = self
            .folder()
            .and_then(|folder| self.ask_git(folder, &["show-ref", "--verify", &branch]));
        found.is_some_and(|found| !found.is_empty())
    }

    pub(super) fn top_folder(&self) -> Option<String> {
        self.top_of(self.folder()?)
    }

    fn top_of(&self, folder: &Path) -> Option<String> {
        let top = self.ask_git(folder, &["rev-parse", "--show-toplevel"])?;
        Some(top.trim_end().to_owned()).filter(|top| !top.is_empty())
    }

    /// The command prints a patch. Asked for just the names, it tells whether a secret is in it.
    pub(super) fn read_patched(&mut self, words: &[Arg]) {
        let is_dropped = |word: &&str| {
            ["--oneline", "--format", "--pretty", "--graph", "--output"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        let mut args: Vec<_> =
            words.iter().map(|arg| &*arg.text).filter(|word| !is_dropped(word)).collect();
        let after_verb = if args[0] == "stash" { 2.min(args.len()) } else { 1 };
        args.splice(after_verb..after_verb, ["--name-only", "-z", "--format=", "--no-renames"]);
        for folder in self.state.folders.clone() {
            let Some(names) = self.ask_git(&folder, &args) else {
                self.unsure(Risk::ReadOnly, "its patch is too long to check for secrets");
                continue;
            };
            let mut secrets =
                names.split(['\0', '\n']).filter(|name| is_secret(name.as_ref())).peekable();
            let top =
                secrets.peek().and_then(|_| self.top_of(&folder)).map_or(folder, PathBuf::from);
            for name in secrets.collect::<std::collections::BTreeSet<_>>() {
                let place = self.site.locate(&top.join(name));
                if place.reading().0 > Cover::Free {
                    self.reach(&place, "the patch ");
                }
            }
        }
    }

    /// What git prints, which is nothing if it fails as the real command would. `None` if it ran
    /// out of time or room.
    fn ask_git(&self, folder: &Path, args: &[&str]) -> Option<String> {
        let git = Program::new("git")
            .args(args)
            .cwd(folder)
            .env("LC_ALL", "C")
            .timeout(TIMEOUT)
            .output_bytes_max(OUTPUT_BYTES_MAX);
        let git = without_repository_programs(git).confine(Confinement::ReadOnly).trusted();
        if !self.is_installed("git", "git") {
            return None;
        }
        let Ok(finished) = git.run(&self.boundary, &self.site.workspace, &Cancel::new()) else {
            return Some(String::new());
        };
        (matches!(finished.exit, Exit::Code(_)) && finished.left_out_bytes == 0)
            .then_some(finished.stdout)
    }
}
