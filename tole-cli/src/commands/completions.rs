use std::io::{self, Write};

use clap::{Command, ValueEnum};
use clap_complete::Shell;

use crate::error::{Exit, Result};

/// Print shell completions, or the man page
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tole completions bash > ~/.local/share/bash-completion/completions/tole
  tole completions man > ~/.local/share/man/man1/tole.1")]
pub(super) struct Args {
    shell: Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    Bash,
    Zsh,
    Fish,
    Elvish,
    Powershell,
    Man,
}

impl Args {
    /// `tole` describes the whole command line.
    pub(super) fn run(self, mut tole: Command) -> Result {
        let shell = match self.shell {
            Target::Bash => Shell::Bash,
            Target::Zsh => Shell::Zsh,
            Target::Fish => Shell::Fish,
            Target::Elvish => Shell::Elvish,
            Target::Powershell => Shell::PowerShell,
            Target::Man => return man_page(tole).map(|()| Exit::Done).map_err(Into::into),
        };
        // The generator panics if it cannot write, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut tole, "tole", &mut script);
        io::stdout().write_all(&script)?;
        Ok(Exit::Done)
    }
}

/// One page, with a section for each command.
fn man_page(tole: Command) -> io::Result<()> {
    let mut tole = tole.disable_help_subcommand(true);
    let mut page = Vec::new();
    tole.build();
    clap_mangen::Man::new(tole.clone()).render(&mut page)?;
    let mut commands: Vec<_> = tole.get_subcommands().collect();
    commands.reverse();
    while let Some(command) = commands.pop() {
        let man = clap_mangen::Man::new(command.clone());
        let mut section = Vec::new();
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        writeln!(page, ".SH \"{}\"", command.get_bin_name().unwrap_or_default().to_uppercase())?;
        page.extend(String::from_utf8_lossy(&section).replace(".SH ", ".SS ").bytes());
        commands.extend(command.get_subcommands().collect::<Vec<_>>().into_iter().rev());
    }
    io::stdout().write_all(&page)
}
