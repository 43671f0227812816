//! Notices to the desktop, to ntfy or to a command. Their text is only ever data.

use std::{env, fmt, path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tole_core::{Cancel, text::headline};
use tole_shell::{Boundary, Exit, Program};

use crate::{helper::find_program, http};

const TIMEOUT: Duration = Duration::from_secs(20);
const APPLE_SCRIPT: [&str; 3] =
    ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];

/// Where notices go: the table `[notify]` of `config.toml`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Notify {
    /// A shell command, which gets the item as JSON on standard input.
    pub command: Option<String>,
    /// The address of a topic on an ntfy server.
    pub ntfy_url: Option<String>,
    /// The variable that holds a token for that server.
    pub token_env: Option<String>,
    /// Whether to use the desktop. By default it is used if there is one, and nothing else is set.
    pub desktop: Option<bool>,
}

/// One place that notices go to.
#[derive(Clone)]
pub struct Channel(Kind);

#[derive(Clone)]
enum Kind {
    Command(String),
    Ntfy { url: String, token_env: Option<String> },
    Desktop,
}

/// What a notice says.
#[derive(Clone, Debug)]
pub struct Notification {
    title: String,
    body: String,
    item: Value,
}

/// Why a notice did not go out.
#[derive(Debug, thiserror::Error)]
#[error("{channel}: {cause}")]
pub struct NotifyError {
    channel: String,
    cause: String,
}

impl Notification {
    /// A command gets `item`, and the others the title and the body.
    pub fn new(title: String, body: String, item: Value) -> Self {
        Self { title, body: body.replace(char::is_control, " "), item }
    }
}

impl Notify {
    /// The places that these settings name.
    pub fn channels(&self) -> Vec<Channel> {
        let ntfy = |url| Kind::Ntfy { url, token_env: self.token_env.clone() };
        let mut kinds: Vec<_> = self.command.clone().map(Kind::Command).into_iter().collect();
        kinds.extend(self.ntfy_url.clone().map(ntfy));
        if self.desktop.unwrap_or_else(|| kinds.is_empty() && has_desktop()) {
            kinds.push(Kind::Desktop);
        }
        kinds.into_iter().map(Channel).collect()
    }

    /// The token and the password in these settings.
    pub fn credentials(&self) -> Vec<String> {
        let url = self.ntfy_url.as_deref().and_then(|url| http::parse_url(url).ok());
        let password = url.and_then(|url| url.password().map(str::to_owned));
        self.token_env.iter().filter_map(|name| env::var(name).ok()).chain(password).collect()
    }
}

impl Channel {
    /// Sends it, and waits at most 20 seconds. A program gets none of the keys that `boundary` hides.
    pub fn send(&self, notice: &Notification, boundary: &Boundary) -> Result<(), NotifyError> {
        let sent = match &self.0 {
            Kind::Command(line) => {
                let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
                let program = Program::new(shell).args([flag, line]);
                run(program.stdin_bytes(format!("{}\n", notice.item)), boundary)
            }
            Kind::Ntfy { url, token_env } => publish(url, token_env.as_deref(), notice),
            Kind::Desktop => run(desktop_program(notice), boundary),
        };
        sent.map_err(|cause| NotifyError { channel: self.to_string(), cause })
    }
}

fn run(program: Program, boundary: &Boundary) -> Result<(), String> {
    let folder = env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(env::temp_dir);
    let finished = program.timeout(TIMEOUT).run(boundary, &folder, &Cancel::new());
    let finished = finished.map_err(|error| format!("it cannot be started: {error}"))?;
    match finished.exit {
        Exit::Code(0) => Ok(()),
        Exit::TimedOut => Err(format!("it took more than {} s", TIMEOUT.as_secs())),
        _ => Err(format!("it failed: {}", headline(&finished.stderr, 200))),
    }
}

fn publish(url: &str, token_env: Option<&str>, notice: &Notification) -> Result<(), String> {
    let mut url = http::parse_url(url)?;
    url.query_pairs_mut().append_pair("title", &notice.title);
    let mut request = http::config(&url, Some(TIMEOUT)).new_agent().post(url.as_str());
    if let Some(name) = token_env {
        let token = env::var(name).map_err(|_| format!("${name} is not set"))?;
        request = request.header("Authorization", format!("Bearer {}", token.trim()));
    }
    match request.send(&notice.body).map_err(|error| error.to_string())?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("the server answered {status}")),
    }
}

fn has_desktop() -> bool {
    let is_installed = || find_program("notify-send", &env::var_os("PATH").unwrap_or_default());
    cfg!(target_os = "macos") || session_bus().is_some() && is_installed().is_some()
}

/// cron does not pass on the desktop's address, which has a fixed place under systemd.
fn session_bus() -> Option<String> {
    env::var("DBUS_SESSION_BUS_ADDRESS").ok().or_else(|| {
        let socket = Path::new(&env::var_os("XDG_RUNTIME_DIR")?).join("bus");
        socket.exists().then(|| format!("unix:path={}", socket.display()))
    })
}

fn desktop_program(notice: &Notification) -> Program {
    if cfg!(target_os = "macos") {
        let script = APPLE_SCRIPT.into_iter().flat_map(|line| ["-e", line]);
        return Program::new("osascript").args(script).args([&notice.title, &notice.body]);
    }
    // notify-send reads backslashes in the body, and the desktop reads markup.
    let escapes = [("\\", "\\\\"), ("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")];
    let body = escapes.iter().fold(notice.body.clone(), |body, (from, to)| body.replace(from, to));
    let program = Program::new("notify-send").args(["--app-name=tole", "--", &notice.title, &body]);
    session_bus()
        .into_iter()
        .fold(program, |program, bus| program.env("DBUS_SESSION_BUS_ADDRESS", bus))
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Kind::Command(_) => "the command",
            Kind::Ntfy { .. } => "ntfy",
            Kind::Desktop => "the desktop",
        })
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Notify {
    /// The address may hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notify").finish_non_exhaustive()
    }
}
