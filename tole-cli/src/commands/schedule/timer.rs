//! The timer that calls `tole tick` each minute: what each kind is made of.
//!
//! It holds only paths, and nothing that a model wrote. The schedules' own times are not in it,
//! since systemd skips a time that a clock change skips.

use std::{
    env,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use tole_core::Digest;

use crate::error::{CliError, Result};

/// What tells a timer where the home and the programs are. No key is among them.
const VARIABLES: [&str; 5] =
    ["PATH", "TOLE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Kind {
    Systemd,
    Launchd,
    Cron,
}

pub(crate) struct Timer {
    /// Each `TOLE_HOME` has a timer of its own.
    pub(super) name: String,
    program: String,
    variables: Vec<(&'static str, String)>,
}

impl Timer {
    pub(crate) fn new() -> Result<Self> {
        let mut variables = Vec::new();
        let mut name = "tole-tick".to_owned();
        for variable in VARIABLES {
            let Some(mut value) = env::var(variable).ok().filter(|v| !v.is_empty()) else {
                continue;
            };
            if variable == "TOLE_HOME" {
                value = path::absolute(value)?.to_string_lossy().into_owned();
                name += &format!("-{:.8}", Digest::of(&value).to_string());
            }
            variables.push((variable, value));
        }
        let program = env::current_exe()?.to_string_lossy().into_owned();
        let texts: Vec<_> = variables.iter().map(|(_, value)| value).chain([&program]).collect();
        if let Some(text) = texts.iter().find(|text| text.contains(char::is_control)) {
            return Err(CliError::usage(format!("a timer cannot hold the path {text:?}")));
        }
        Ok(Self { name, program, variables })
    }

    /// The kinds of which this timer is in place.
    pub(crate) fn installed(&self) -> Vec<Kind> {
        let has_files = |kind| self.files(kind).first().is_some_and(|(path, _)| path.exists());
        let mut kinds = vec![Kind::Systemd, Kind::Launchd];
        kinds.retain(|kind| has_files(*kind));
        let has_line = crontab().is_ok_and(|table| table.lines().any(|line| self.is_own(line)));
        kinds.extend(has_line.then_some(Kind::Cron));
        kinds
    }

    pub(super) fn files(&self, kind: Kind) -> Vec<(PathBuf, String)> {
        let home = env::home_dir().unwrap_or_default();
        let name = &self.name;
        match kind {
            Kind::Systemd => {
                let config = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
                let folder =
                    config.map_or(home.join(".config"), PathBuf::from).join("systemd/user");
                let timer = "[Unit]\nDescription=Run tole's schedules\n\n[Timer]\n\
                    OnCalendar=minutely\nAccuracySec=1s\n\n[Install]\nWantedBy=timers.target\n";
                vec![
                    (folder.join(format!("{name}.timer")), timer.to_owned()),
                    (folder.join(format!("{name}.service")), self.service()),
                ]
            }
            Kind::Launchd => {
                vec![(home.join(format!("Library/LaunchAgents/{name}.plist")), self.agent())]
            }
            Kind::Cron => Vec::new(),
        }
    }

    /// systemd starts no unit that is still running, so each tick gets one of its own.
    fn service(&self) -> String {
        let quote = |word: &str| {
            let escapes = [("\\", "\\\\"), ("\"", "\\\""), ("%", "%%"), ("$", "$$")];
            format!("\"{}\"", escaped(word, &escapes))
        };
        let variables =
            self.variables.iter().map(|(name, value)| format!("--setenv={name}={value}"));
        let words: Vec<_> =
            variables.chain([self.program.clone()]).map(|word| quote(&word)).collect();
        format!(
            "[Unit]\nDescription=Start a tick of tole's schedules\n\n[Service]\nType=oneshot\n\
             ExecStart=systemd-run --user --collect --quiet {} tick\n",
            words.join(" ")
        )
    }

    /// Nor does launchd, so the job puts the tick in the background and ends.
    fn agent(&self) -> String {
        let text = |text: &str| escaped(text, &[("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")]);
        let variable = |(name, value): &(&str, String)| {
            format!("    <key>{name}</key><string>{}</string>\n", text(value))
        };
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\">\n<dict>\n  \
             <key>Label</key><string>{}</string>\n  <key>ProgramArguments</key>\n  <array>\n    \
             <string>/bin/sh</string><string>-c</string><string>\"$0\" tick &amp;</string>\n    \
             <string>{}</string>\n  </array>\n  <key>EnvironmentVariables</key>\n  <dict>\n{}  \
             </dict>\n  <key>StartInterval</key><integer>60</integer>\n  \
             <key>AbandonProcessGroup</key><true/>\n</dict>\n</plist>\n",
            self.name,
            text(&self.program),
            self.variables.iter().map(variable).collect::<String>()
        )
    }

    /// cron ends a command at a `%`, and takes at most 1,000 bytes. A script has neither limit.
    pub(super) fn script(&self) -> String {
        let variable =
            |(name, value): &(&str, String)| format!("export {name}={}\n", quoted(value));
        let variables: String = self.variables.iter().map(variable).collect();
        format!("{variables}exec {} tick\n", quoted(&self.program))
    }

    pub(super) fn cron_line(&self, script: &Path) -> String {
        // Outside the quotes, the shell takes away a backslash that cron has left.
        let script = quoted(&script.to_string_lossy()).replace('%', "'\\%'");
        format!("* * * * * sh {script} # {}", self.name)
    }

    pub(super) fn is_own(&self, cron_line: &str) -> bool {
        cron_line.trim_end().ends_with(&format!("# {}", self.name))
    }
}

/// The sentence for a home that has no timer.
pub(crate) fn missing() -> Option<String> {
    let is_missing = Timer::new().is_ok_and(|timer| timer.installed().is_empty());
    let text = "no timer is installed, so schedules run only while a chat is open; \
        `tole schedule install` sets one up";
    is_missing.then(|| text.to_owned())
}

/// The user's table. A failure to read it is not taken for an empty one, which would then replace it.
pub(super) fn crontab() -> Result<String> {
    let listed = Command::new("crontab").arg("-l").env("LC_ALL", "C").stdin(Stdio::null()).output();
    let listed = listed.map_err(|error| {
        CliError::new(format!("cannot run crontab: {error}"))
            .hint("install cron, or have any other timer run `tole tick` each minute")
    })?;
    let complaint = String::from_utf8_lossy(&listed.stderr);
    let is_empty = ["no crontab", "No such file"].iter().any(|words| complaint.contains(words));
    if !listed.status.success() && !is_empty {
        return Err(CliError::new(format!("cannot read your crontab: {}", complaint.trim())));
    }
    String::from_utf8(listed.stdout).map_err(|_| CliError::new("your crontab is not UTF-8"))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''"))
}

fn escaped(text: &str, escapes: &[(&str, &str)]) -> String {
    escapes.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
}
