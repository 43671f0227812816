use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tole::Risk;

use super::timer::{Kind, Timer, crontab};
use crate::{
    error::{CliError, Exit, Result},
    output,
};

/// Set up the timer that runs `tole tick` each minute, or take it away
#[derive(clap::Args)]
pub(super) struct Args {
    /// Which kind [default: launchd on macOS, else systemd if it runs for you, else cron]
    #[arg(long, value_name = "KIND")]
    with: Option<Kind>,
    /// Only show what would be written
    #[arg(long, conflicts_with = "remove")]
    print: bool,
    /// Take the timer away
    #[arg(long)]
    remove: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub(super) fn run(self, data: &Path) -> Result {
        let timer = Timer::new()?;
        let script = data.join("schedules/tick.sh");
        if self.remove {
            let installed = timer.installed();
            installed.iter().try_for_each(|kind| remove(&timer, *kind, &script))?;
            output::note(if installed.is_empty() {
                "There is no timer."
            } else {
                "Removed the timer."
            });
            return Ok(Exit::Done);
        }
        let kind = self.with.unwrap_or_else(usual_kind);
        let mut files = timer.files(kind);
        files.extend((kind == Kind::Cron).then(|| (script.clone(), timer.script())));
        for (path, text) in &files {
            output::line(format!("# {}\n{text}", path.display()))?;
        }
        let line = timer.cron_line(&script);
        if kind == Kind::Cron {
            output::line(format!("# In your crontab\n{line}"))?;
        }
        if self.print {
            return Ok(Exit::Done);
        }
        if !self.yes && tole_terminal::confirm("Install it?", Risk::Write) == Some(false) {
            return Ok(Exit::Failed);
        }
        let installed = write(&files).and_then(|()| switch_on(&timer, kind, &files[0].0, &line));
        if installed.is_err() {
            // Files that are left would pass for a timer.
            files.iter().for_each(|(path, _)| drop(fs::remove_file(path)));
        }
        installed?;
        output::note("Installed. `tole doctor` shows the last tick, and --remove takes it away.");
        Ok(Exit::Done)
    }
}

fn usual_kind() -> Kind {
    if cfg!(target_os = "macos") {
        Kind::Launchd
    } else if run("systemctl", &["--user", "show-environment"], "").is_ok() {
        Kind::Systemd
    } else {
        Kind::Cron
    }
}

fn write(files: &[(PathBuf, String)]) -> Result<()> {
    for (path, text) in files {
        path.parent().into_iter().try_for_each(tole_os::create_private_dir)?;
        tole_os::replace_file(path, text.as_bytes())?;
    }
    Ok(())
}

fn switch_on(timer: &Timer, kind: Kind, file: &Path, cron_line: &str) -> Result<()> {
    match kind {
        Kind::Systemd => {
            run("systemctl", &["--user", "daemon-reload"], "")?;
            run("systemctl", &["--user", "enable", "--now", &format!("{}.timer", timer.name)], "")
        }
        Kind::Launchd => {
            // It fails if there is no earlier one.
            let _ = run("launchctl", &["remove", &timer.name], "");
            run("launchctl", &["load", "-w", &file.to_string_lossy()], "")
        }
        Kind::Cron => run("crontab", &["-"], &format!("{}{cron_line}\n", other_lines(timer)?)),
    }
}

fn remove(timer: &Timer, kind: Kind, script: &Path) -> Result<()> {
    match kind {
        Kind::Systemd => {
            run(
                "systemctl",
                &["--user", "disable", "--now", &format!("{}.timer", timer.name)],
                "",
            )?;
        }
        Kind::Launchd => run("launchctl", &["remove", &timer.name], "")?,
        Kind::Cron => {
            run("crontab", &["-"], &other_lines(timer)?)?;
            let _ = fs::remove_file(script);
        }
    }
    Ok(timer.files(kind).iter().try_for_each(|(path, _)| fs::remove_file(path))?)
}

fn other_lines(timer: &Timer) -> Result<String> {
    Ok(crontab()?
        .lines()
        .filter(|line| !timer.is_own(line))
        .flat_map(|line| [line, "\n"])
        .collect())
}

fn run(program: &str, args: &[&str], input: &str) -> Result<()> {
    let attempt = || {
        let mut command = Command::new(program);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        child
            .stdin
            .take()
            .into_iter()
            .try_for_each(|mut stdin| stdin.write_all(input.as_bytes()))?;
        child.wait_with_output()
    };
    let cause = match attempt() {
        Ok(ended) if ended.status.success() => return Ok(()),
        Ok(ended) => String::from_utf8_lossy(&ended.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(CliError::new(format!("`{program} {}` failed: {cause}", args.join(" ")))
        .hint("--with chooses another kind of timer"))
}
