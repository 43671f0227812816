//! Which program gets which credential.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{caches::user_path, git, request::Request};
use crate::resolve::resolve;

/// Programs that need a credential, and what they get. Lists are separated by spaces.
struct Holder {
    programs: &'static [&'static str],
    /// The subcommands that need it, or `*` for all. `-` stands for none at all.
    subcommands: &'static str,
    /// Paths as for [`user_path`]. One that starts with `./` is in the workspace.
    files: &'static str,
    /// The starts of variables' names.
    variables: &'static str,
    sockets: &'static str,
    writable: &'static str,
}

const NOTHING: Holder =
    Holder { programs: &[], subcommands: "*", files: "", variables: "", sockets: "", writable: "" };

const GIT_REMOTE: Holder = Holder {
    programs: &["git", "gh"],
    subcommands: "clone fetch lfs ls-remote pull push remote submodule",
    files: ".ssh .netrc .git-credentials $XDG_CONFIG_HOME/git/credentials \
        $XDG_CONFIG_HOME/gh/hosts.yml $GH_CONFIG_DIR/hosts.yml",
    variables: "GIT_ GH_ GITHUB_TOKEN GITHUB_ENTERPRISE_TOKEN GITLAB_TOKEN",
    sockets: "$SSH_AUTH_SOCK $XDG_RUNTIME_DIR/bus $XDG_CACHE_HOME/git/credential \
        .git-credential-cache $VSCODE_GIT_IPC_HANDLE",
    writable: "",
};
/// Applies only where git is set up to sign.
const GIT_SIGNING: Holder = Holder {
    programs: &["git", "gh"],
    subcommands: "am cherry-pick commit merge pull rebase revert tag",
    files: ".ssh $GNUPGHOME",
    sockets: "$SSH_AUTH_SOCK $GNUPGHOME $XDG_RUNTIME_DIR/gnupg",
    writable: "$GNUPGHOME",
    ..NOTHING
};

const HOLDERS: &[Holder] = &[
    GIT_REMOTE,
    Holder {
        subcommands: "api auth browse cache gist issue label org pr project release repo ruleset \
            run search secret variable workflow",
        ..GIT_REMOTE
    },
    Holder { programs: &["gh"], subcommands: "status", ..GIT_REMOTE },
    Holder {
        programs: &["glab"],
        files: "$XDG_CONFIG_HOME/glab-cli",
        variables: "GITLAB_",
        ..NOTHING
    },
    Holder {
        programs: &["ssh", "scp", "sftp", "rsync"],
        files: ".ssh",
        sockets: "$SSH_AUTH_SOCK",
        ..NOTHING
    },
    Holder {
        programs: &["npm", "pnpm", "yarn", "bun"],
        subcommands: "- add audit ci i info install outdated publish search show up update upgrade \
            view whoami",
        files: ".npmrc .yarnrc.yml ./.npmrc $NPM_CONFIG_USERCONFIG",
        variables: "NPM_ NODE_AUTH_TOKEN YARN_",
        ..NOTHING
    },
    Holder {
        programs: &["pip", "pip3", "uv", "poetry", "pipenv"],
        subcommands: "add download index install lock pip sync update wheel",
        files: ".netrc .pip/pip.conf $XDG_CONFIG_HOME/pip/pip.conf $XDG_CONFIG_HOME/uv/uv.toml \
            $XDG_CONFIG_HOME/pypoetry/auth.toml $XDG_DATA_HOME/uv/credentials",
        variables: "PIP_ UV_ POETRY_",
        ..NOTHING
    },
    Holder {
        programs: &["cargo"],
        subcommands: "add fetch generate-lockfile info search update vendor",
        files: "$CARGO_HOME/credentials $CARGO_HOME/credentials.toml",
        variables: "CARGO_REGISTR",
        sockets: "$SSH_AUTH_SOCK",
        ..NOTHING
    },
    Holder {
        programs: &["go"],
        subcommands: "get install list mod",
        files: ".netrc .git-credentials",
        variables: "GOPROXY GOAUTH",
        sockets: "$SSH_AUTH_SOCK",
        ..NOTHING
    },
    // Every build of these two resolves its dependencies.
    Holder { programs: &["mvn"], files: ".m2/settings.xml", variables: "MAVEN_", ..NOTHING },
    Holder {
        programs: &["gradle"],
        files: ".gradle/gradle.properties",
        variables: "ORG_GRADLE_",
        ..NOTHING
    },
    Holder {
        programs: &["bundle", "gem"],
        subcommands: "- add fetch install lock outdated update",
        files: ".gem/credentials .bundle/config",
        variables: "BUNDLE_ GEM_",
        ..NOTHING
    },
    Holder {
        programs: &["aws"],
        files: ".aws $AWS_SHARED_CREDENTIALS_FILE",
        variables: "AWS_",
        writable: ".aws/cli/cache .aws/sso/cache",
        ..NOTHING
    },
    Holder {
        programs: &["gcloud", "gsutil", "bq"],
        files: "$XDG_CONFIG_HOME/gcloud .boto $GOOGLE_APPLICATION_CREDENTIALS",
        variables: "CLOUDSDK_ GOOGLE_",
        writable: "$XDG_CONFIG_HOME/gcloud",
        ..NOTHING
    },
    Holder {
        programs: &["az"],
        files: ".azure",
        variables: "AZURE_",
        writable: ".azure",
        ..NOTHING
    },
    Holder {
        programs: &["kubectl", "helm"],
        files: ".kube $KUBECONFIG",
        variables: "HELM_",
        writable: ".kube/cache",
        ..NOTHING
    },
    Holder {
        programs: &["docker", "docker-compose", "podman"],
        files: ".docker/config.json",
        variables: "DOCKER_",
        sockets: "/run/docker.sock $XDG_RUNTIME_DIR/docker.sock $XDG_RUNTIME_DIR/podman \
            .docker/desktop .docker/run",
        writable: ".docker/buildx",
        ..NOTHING
    },
    Holder {
        programs: &["terraform", "tofu"],
        files: ".terraform.d/credentials.tfrc.json ./terraform.tfvars ./terraform.tfstate",
        variables: "TF_",
        ..NOTHING
    },
    Holder {
        programs: &["psql", "pg_dump", "pg_isready"],
        files: ".pgpass",
        variables: "PG DATABASE_URL",
        sockets: "/run/postgresql",
        ..NOTHING
    },
    Holder {
        programs: &["mysql", "mysqldump", "mariadb"],
        files: ".my.cnf",
        variables: "MYSQL_",
        sockets: "/run/mysqld",
        ..NOTHING
    },
    Holder { programs: &["rclone"], files: "$XDG_CONFIG_HOME/rclone", ..NOTHING },
    Holder {
        programs: &["systemctl", "hostnamectl", "loginctl", "timedatectl"],
        sockets: "/run/dbus /run/systemd $XDG_RUNTIME_DIR/bus $XDG_RUNTIME_DIR/systemd",
        ..NOTHING
    },
];

/// What the programs of one command get.
#[derive(Debug, Default)]
pub(super) struct Credentials {
    pub(super) files: Vec<PathBuf>,
    pub(super) sockets: Vec<PathBuf>,
    pub(super) writable: Vec<PathBuf>,
    variables: Vec<&'static str>,
    /// A program that got nothing because other programs share its command, and would get it too.
    pub(super) withheld_from: Option<String>,
}

impl Credentials {
    pub(super) fn of(request: &Request, workspace: &Path) -> Self {
        let mut credentials = Self::default();
        let signing = Some(&GIT_SIGNING)
            .filter(|holder| holder.needed_by(request).is_some() && git::signs_commits(workspace));
        for holder in HOLDERS.iter().chain(signing) {
            let Some(program) = holder.needed_by(request) else { continue };
            let paths = |list: &'static str| {
                let expand = |path: &str| match path.strip_prefix("./") {
                    Some(path) => Some(workspace.join(path)),
                    None => user_path(path),
                };
                let paths = list.split_whitespace().filter_map(expand);
                // A command could make a link in the workspace that leads to another secret.
                let paths =
                    paths.filter(|path| !(path.starts_with(workspace) && path.is_symlink()));
                paths.map(|path| resolve(&path)).filter(|path| path.exists())
            };
            if request.runs_only(holder.programs) {
                for path in paths(holder.files) {
                    // A manager of dotfiles leaves links to the real files.
                    let entries = fs::read_dir(&path).ok().filter(|_| !path.starts_with(workspace));
                    let entries = entries.into_iter().flatten().flatten();
                    let links = entries.map(|entry| entry.path()).filter(|path| path.is_symlink());
                    credentials.files.extend(links.map(|link| resolve(&link)));
                    credentials.files.push(path);
                }
                credentials.sockets.extend(paths(holder.sockets));
                credentials.writable.extend(paths(holder.writable));
                credentials.variables.extend(holder.variables.split_whitespace());
            } else if paths(holder.files).chain(paths(holder.sockets)).next().is_some() {
                credentials.withheld_from = Some(program.to_owned());
            }
        }
        credentials
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|start| name.to_ascii_uppercase().starts_with(start))
    }
}

impl Holder {
    /// The program of `request` that needs this credential.
    fn needed_by<'a>(&self, request: &'a Request) -> Option<&'a str> {
        let is_listed = |subcommand: &str| {
            let subcommand = if subcommand.is_empty() { "-" } else { subcommand };
            self.subcommands.split_whitespace().any(|listed| listed == "*" || listed == subcommand)
        };
        let mut calls = request.calls.iter();
        let call = calls
            .find(|call| self.programs.contains(&call.program()) && is_listed(call.subcommand()))?;
        Some(call.program())
    }
}
