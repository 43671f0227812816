//! Working out one child's sandbox.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use tole_core::{DecidedBy, Plan, Risk, Secrets, Verdict};

use super::{
    caches,
    credentials::Credentials,
    git,
    git_guard::GitGuard,
    layout::{Layout, pieces},
    level::{Confinement, SandboxLevel},
    obstacle::{self, Obstacle},
    platform,
    repository::{self, is_real_folder},
    request::Request,
    search, values, variables,
};
use crate::{
    boundary::{Boundary, Site},
    resolve::resolve,
};

/// Name lookup and logging go through these.
const SYSTEM_SOCKETS: &[&str] = &[
    "/run/nscd",
    "/run/systemd/journal",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes",
];
/// The parts of a protected folder whose code is meant to be run.
const RUNNABLE: [&str; 2] = ["skills", "flows"];

/// The sandbox of one child.
#[derive(Debug)]
pub(crate) struct Sandbox {
    pub(crate) level: SandboxLevel,
    /// Must outlive the child, and whatever it leaves running.
    pub(crate) git_guard: Option<GitGuard>,
    /// A program whose credential was withheld because it shares the command with others.
    pub(crate) withheld_from: Option<String>,
    /// Whether the workspace was too large to search for secret files to its end.
    pub(crate) search_truncated: bool,
    /// Whether the child may change the workspace.
    pub(crate) writes: bool,
    pub(crate) workspace: PathBuf,
    layout: Layout,
    /// The secret files whose values could turn up in output.
    exposed: Vec<PathBuf>,
    reader_temp: Option<TempDir>,
}

impl Sandbox {
    /// Arranges for `command` to start confined. `None` if it will run unconfined.
    pub(crate) fn confine(
        command: &mut Command,
        confinement: Confinement,
        request: &Request,
        boundary: &Boundary,
        workspace: &Path,
    ) -> io::Result<Option<Self>> {
        if confinement == Confinement::None {
            return Ok(None);
        }
        let site = boundary.seen_from(workspace);
        let credentials = Credentials::of(request, &site.workspace);
        for (name, _) in variables::secret_variables() {
            if !credentials.has_variable(&name) && !variables::is_proxy(&name) {
                command.env_remove(name);
            }
        }
        let level = match platform::level() {
            SandboxLevel::None => return Ok(None),
            // With nothing to hide, a namespace would only cost time.
            _ if request.is_trusted => SandboxLevel::Landlock,
            _ if platform::namespace_would_break_ssh(&credentials.files) => SandboxLevel::Landlock,
            level => level,
        };
        let writes = confinement == Confinement::Workspace;
        let is_online = !boundary.is_offline()
            || boundary.git_stays_online() && request.runs_nothing_but(&["gh", "git"]);
        let layout = Layout {
            writable: [vec!["/dev/null".into()], credentials.writable].concat(),
            sockets: SYSTEM_SOCKETS.iter().map(PathBuf::from).chain(credentials.sockets).collect(),
            terminals: writes,
            network: (writes || request.reader_needs_network) && is_online,
            // The gate has seen which processes these signal, such as one that runs in the background.
            signals: request.runs_only(&["kill", "killall", "pkill"]),
            ..Layout::default()
        };
        let mut sandbox = Self {
            level,
            git_guard: None,
            withheld_from: credentials.withheld_from,
            search_truncated: false,
            writes,
            workspace: site.workspace.clone(),
            layout,
            exposed: Vec::new(),
            reader_temp: None,
        };
        if !request.is_trusted {
            let found = search::search(&site.workspace, &site.protected);
            sandbox.search_truncated = found.truncated;
            if writes {
                sandbox.open_workspace(request, boundary, &site);
                sandbox.open_temp(command, request, boundary, &site)?;
                sandbox.guard_git(request);
            } else if request.reader_needs_temp {
                sandbox.open_reader_temp(command);
            }
            sandbox.hide(request, &site, found.secrets, credentials.files, writes);
        }
        platform::restrict(command, &sandbox.layout, level)?;
        Ok(Some(sandbox))
    }

    /// Adds the values that the child can reach to `secrets`.
    pub(crate) fn register_secrets(&self, secrets: &Secrets) {
        register(self.exposed.iter(), secrets);
    }

    /// What the sandbox kept from the child, going by its output.
    pub(crate) fn obstacle(&self, output: &str) -> Option<Obstacle> {
        obstacle::find(&self.layout, &self.workspace, output)
    }

    fn open_workspace(&mut self, request: &Request, boundary: &Boundary, site: &Site) {
        let protected: BTreeSet<_> = site.protected.iter().cloned().collect();
        let open = |root: PathBuf| pieces(&resolve(&site.workspace.join(root)), &protected);
        let chosen = [site.workspace.clone()].into_iter().chain(boundary.writable_paths());
        let chosen: Vec<_> = chosen.flat_map(open).collect();
        let storage = repository::top_of(&site.workspace).and_then(repository::storage);
        let needed = storage.into_iter().chain(caches::prepare(request, &site.workspace));
        self.layout.sockets.extend(chosen.iter().cloned());
        self.layout.writable.extend(chosen.into_iter().chain(needed.flat_map(open)));
        self.layout.writable.extend(["/dev/zero", "/dev/full", "/dev/tty"].map(PathBuf::from));
    }

    /// Opens the temporary folders, but not a home or a protected folder that lies in one.
    fn open_temp(
        &mut self,
        command: &mut Command,
        request: &Request,
        boundary: &Boundary,
        site: &Site,
    ) -> io::Result<()> {
        let home = env::home_dir().map(|home| resolve(&home));
        let own = resolve(&env::temp_dir());
        for temp in BTreeSet::from([own.clone(), resolve("/tmp".as_ref()), "/dev/shm".into()]) {
            let inside = site.protected.iter().chain(&home);
            let closed: BTreeSet<_> = inside
                .filter_map(|path| Some(temp.join(path.strip_prefix(&temp).ok()?.iter().next()?)))
                .filter(|entry| !self.layout.writable.contains(entry))
                .collect();
            let can_freeze =
                self.level == SandboxLevel::Namespaces && closed.iter().all(|entry| entry.exists());
            if !site.is_protected(&temp) && (closed.is_empty() || can_freeze) {
                self.layout.frozen.extend(closed);
                self.layout.writable.push(temp);
                continue;
            }
            if temp == own {
                let private = boundary.private_temp()?;
                command.env("TMPDIR", &private);
                self.layout.sockets.push(private.clone());
                self.layout.writable.push(private);
            }
            // Landlock cannot grant the rest of the folder, but it can grant a file that exists.
            for file in request.redirects.iter().filter(|file| file.starts_with(&temp)) {
                let is_closed = closed.iter().any(|entry| file.starts_with(entry));
                if !is_closed && !site.is_protected(file) && !self.layout.can_write(file) {
                    let _ = File::create_new(file);
                    self.layout.writable.extend(file.is_file().then(|| file.clone()));
                }
            }
        }
        let Layout { writable, frozen, pinned, .. } = &mut self.layout;
        let is_in_frozen = |tree: &&PathBuf| frozen.iter().any(|entry| tree.starts_with(entry));
        pinned.extend(writable.iter().filter(is_in_frozen).cloned());
        Ok(())
    }

    /// `sort`, `tac` and a long here-document need a temporary file. Most readers do without.
    fn open_reader_temp(&mut self, command: &mut Command) {
        self.reader_temp = tempfile::Builder::new().prefix("tole-").tempdir().ok();
        if let Some(folder) = &self.reader_temp {
            command.env("TMPDIR", folder.path());
            self.layout.writable.push(resolve(folder.path()));
        }
    }

    fn guard_git(&mut self, request: &Request) {
        let top = repository::top_of(&self.workspace);
        let storage = top.and_then(repository::storage);
        if let Some((top, storage)) = top.zip(storage.as_ref())
            && self.level == SandboxLevel::Namespaces
        {
            let folders = repository::git_folders(storage);
            let _ = fs::create_dir(storage.join("hooks"));
            let hooks = folders.iter().map(|folder| folder.join("hooks"));
            self.layout.frozen.extend(hooks.filter(|hooks| is_real_folder(hooks)));
            // Git itself replaces these files, as in `git push -u`. Then they are compared.
            if !request.runs(&["git", "gh"]) {
                let files = folders.iter().map(|folder| folder.join("config"));
                let files = files.chain([top.join(".git")]);
                self.layout
                    .frozen
                    .extend(files.filter(|file| file.is_file() && !file.is_symlink()));
            }
            // Git moves a submodule's folder in here, and nothing can be moved between mounts.
            if !request.runs_only(&["git", "gh"]) {
                self.layout.pinned.push(storage.clone());
            }
        }
        let trees = [self.workspace.clone()].into_iter().chain(storage).collect();
        let frozen = self.layout.frozen.clone();
        self.git_guard = Some(GitGuard::new(self.workspace.clone(), trees, frozen));
    }

    fn hide(
        &mut self,
        request: &Request,
        site: &Site,
        mut secrets: BTreeSet<PathBuf>,
        credentials: Vec<PathBuf>,
        writes: bool,
    ) {
        secrets.extend(request.passed.iter().cloned());
        let mut opened = BTreeSet::from_iter(credentials);
        // A search that was let through on the promise of hiding a file must not meet it.
        opened.retain(|file| !request.passed.iter().any(|passed| passed.starts_with(file)));
        opened.extend(request.opened.iter().cloned());
        opened.extend(opened_by_rules(request, site, &secrets));
        // Git gives out what it holds anyway, and would take a masked file for a changed one.
        if writes || request.runs(&["git"]) {
            let top = repository::top_of(&site.workspace).unwrap_or(&site.workspace);
            let only_git = request.runs_only(&["git", "gh"]);
            let files = secrets.iter().filter(|file| file.starts_with(top));
            for (file, is_unchanged) in git::tracked(files) {
                if (is_unchanged || only_git) && !request.passed.contains(&file) {
                    opened.insert(file);
                }
            }
        }

        let mut visible = opened.clone();
        let runnable = site.protected.iter().flat_map(|own| RUNNABLE.map(|part| own.join(part)));
        visible.extend(runnable.filter(|folder| folder.exists()));
        let mut with_workspace = visible.clone();
        with_workspace.insert(site.workspace.clone());
        let mut hidden = BTreeSet::new();
        let private = site.protected.iter().cloned().chain(search::unparsed());
        for root in secrets.iter().cloned().chain(private).filter(|root| root.exists()) {
            let excluded =
                if site.workspace.starts_with(&root) { &with_workspace } else { &visible };
            hidden.extend(pieces(&root, excluded));
        }
        let is_hidden = |path: &Path| path.ancestors().any(|folder| hidden.contains(folder));
        self.layout.writable.retain(|tree| !is_hidden(tree));
        // A file that Landlock lets a child create it must let it read, and so its neighbours too.
        if self.level == SandboxLevel::Landlock {
            let readable = hidden.extract_if(.., |path| self.layout.can_write(path));
            self.exposed.extend(readable);
        }
        let is_secret = |path: &PathBuf| path.ancestors().any(|folder| secrets.contains(folder));
        self.exposed.extend(opened.into_iter().filter(is_secret));
        self.exposed.extend(request.opened.iter().filter(|path| !site.is_protected(path)).cloned());
        // The command could move these to where the next search does not look.
        let movable = hidden.iter().filter(|path| is_secret(path) && self.layout.can_write(path));
        self.exposed.extend(movable.cloned());
        self.layout.hidden = hidden;
    }
}

/// The secret files that `read_file` could read by a rule.
fn opened_by_rules(request: &Request, site: &Site, secrets: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    if request.policy.allow.is_empty() {
        return Vec::new();
    }
    // A rule may name one file of a folder that is hidden as a whole.
    let rules = request.policy.allow.iter().map(ToString::to_string);
    let named = rules.filter_map(|rule| Some(PathBuf::from(rule.strip_prefix("read_file:")?)));
    let files = named.chain(secrets.iter().cloned()).map(|path| site.locate(&path));
    files
        .filter(|file| {
            let plan = Plan::new(Risk::ReadOnly, "", "").part(file.read_part());
            let verdict = request.policy.judge("read_file", &plan, &[]);
            file.path.is_file() && matches!(verdict, Verdict::Allow { by: DecidedBy::Rule, .. })
        })
        .map(|file| file.path)
        .collect()
}

/// Adds every value that an unconfined child could come across to `secrets`.
pub(crate) fn register_all_secrets(
    request: &Request,
    boundary: &Boundary,
    workspace: &Path,
    secrets: &Secrets,
) {
    let site = boundary.seen_from(workspace);
    let found = search::search(&site.workspace, &site.protected);
    let named =
        request.opened.iter().chain(&request.passed).filter(|path| !site.is_protected(path));
    register(found.secrets.iter().chain(named), secrets);
}

fn register<'a>(files: impl Iterator<Item = &'a PathBuf>, secrets: &Secrets) {
    let mut found = Vec::new();
    for (name, value) in variables::secret_variables() {
        values::of_setting(&name, &value, &mut found);
    }
    files.for_each(|file| values::of_path(file, &mut found));
    for value in BTreeSet::from_iter(found) {
        secrets.add(value);
    }
}
