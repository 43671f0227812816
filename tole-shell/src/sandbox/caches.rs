//! The download and compile caches without which builds fail. None is on a `PATH` or holds settings.

use std::{
    env,
    fs::{self, OpenOptions},
    path::{Path, PathBuf},
};

use super::request::Request;

/// Each program, with the paths that it writes. They are in the notation of [`user_path`].
const CACHES: &[(&[&str], &[&str])] = &[
    (&["bun"], &[".bun/install/cache"]),
    (&["cargo"], &["$CARGO_HOME/registry", "$CARGO_HOME/git", "$CARGO_TARGET_DIR"]),
    (&["ccache"], &["$XDG_CACHE_HOME/ccache", "$CCACHE_DIR"]),
    (&["composer"], &["$XDG_CACHE_HOME/composer"]),
    (&["corepack"], &["$XDG_CACHE_HOME/node"]),
    (&["deno"], &["$XDG_CACHE_HOME/deno"]),
    (&["gh"], &["$XDG_CACHE_HOME/gh"]),
    (&["go"], &["$XDG_CACHE_HOME/go-build", "$GOPATH/pkg", "$GOCACHE", "$GOMODCACHE"]),
    (&["golangci-lint"], &["$XDG_CACHE_HOME/golangci-lint"]),
    (
        &["gradle", "gradlew"],
        &[".gradle/.tmp", ".gradle/caches", ".gradle/daemon", ".gradle/native", ".gradle/wrapper"],
    ),
    (&["mvn", "mvnw"], &[".m2/repository", ".m2/wrapper"]),
    (&["npm"], &[".npm", "$XDG_CACHE_HOME/node-gyp", "$npm_config_cache", "$NPM_CONFIG_CACHE"]),
    (&["pnpm"], &["$XDG_CACHE_HOME/pnpm", "$XDG_DATA_HOME/pnpm/store"]),
    (&["poetry"], &["$XDG_CACHE_HOME/pypoetry"]),
    // These tools are often installed in a project's own environment, where the `PATH` misses them.
    (
        &["python3", "python", "uv", "uvx", "pre-commit"],
        &[
            "$XDG_CACHE_HOME/pip",
            "$XDG_CACHE_HOME/pre-commit",
            "$XDG_CACHE_HOME/uv",
            "$XDG_CACHE_HOME/virtualenv",
            "$XDG_DATA_HOME/uv/python",
            "$XDG_DATA_HOME/virtualenv",
            "$PIP_CACHE_DIR",
            "$PRE_COMMIT_HOME",
            "$UV_CACHE_DIR",
        ],
    ),
    (&["sccache"], &["$XDG_CACHE_HOME/sccache"]),
    (&["yarn"], &["$XDG_CACHE_HOME/yarn", ".yarn/berry", "$YARN_CACHE_FOLDER"]),
    (&["zig"], &["$XDG_CACHE_HOME/zig"]),
];
/// Cargo's locks lie beside its settings and programs, so each is granted by itself.
const CARGO_FILES: &[&str] = &[".global-cache", ".package-cache", ".package-cache-mutate"];
/// What a variable stands for when it is not set, relative to the home folder.
const DEFAULTS: &[(&str, &str)] = &[
    ("CARGO_HOME", ".cargo"),
    ("GNUPGHOME", ".gnupg"),
    ("GOPATH", "go"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
];

/// Expands a path that is absolute, starts with a `$VARIABLE`, or is relative to the home folder.
pub(super) fn user_path(path: &str) -> Option<PathBuf> {
    let Some(path) = path.strip_prefix('$') else { return Some(env::home_dir()?.join(path)) };
    let mut parts = path.split('/');
    let variable = parts.next()?;
    let default = || {
        let (_, folder) = DEFAULTS.iter().find(|(name, _)| *name == variable)?;
        Some(env::home_dir()?.join(folder))
    };
    let set = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let mut expanded = set.or_else(default)?;
    expanded.extend(parts);
    Some(expanded)
}

/// The caches. Only what exists can be granted, so those of installed programs are created.
pub(super) fn prepare(request: &Request, workspace: &Path) -> Vec<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = env::split_paths(&search_path).chain([workspace.to_owned()]).collect();
    let is_installed = |program: &&str| folders.iter().any(|folder| folder.join(program).is_file());
    let mut caches = Vec::new();
    for (programs, paths) in CACHES {
        let paths: Vec<_> = paths.iter().filter_map(|path| user_path(path)).collect();
        if request.runs(programs) || programs.iter().any(is_installed) {
            for path in paths.iter().filter(|path| !path.exists()) {
                // The program could not create it either, and will say so itself.
                let _ = fs::create_dir_all(path);
            }
        }
        caches.extend(paths);
    }
    if let Some(cargo) = user_path("$CARGO_HOME") {
        for path in CARGO_FILES.iter().map(|name| cargo.join(name)) {
            let _ = OpenOptions::new().write(true).create_new(true).open(&path);
            caches.push(path);
        }
    }
    caches.retain(|path| path.exists());
    caches
}
