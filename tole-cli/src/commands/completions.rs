use std::io::{self, Write};

use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

use super::Cli;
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
    pub(super) fn run(self) -> Result {
        let shell = match self.shell {
            Target::Bash => Shell::Bash,
            Target::Zsh => Shell::Zsh,
            Target::Fish => Shell::Fish,
            Target::Elvish => Shell::Elvish,
            Target::Powershell => Shell::PowerShell,
            Target::Man => return man_page().map(|()| Exit::Done).map_err(Into::into),
        };
        // The generator panics if it cannot write, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "tole", &mut script);
        io::stdout().write_all(&script)?;
        Ok(Exit::Done)
    }
}

/// One page, with a section for each command.
fn man_page() -> io::Result<()> {
    let (mut tole, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
    tole.build();
    clap_mangen::Man::new(tole.clone()).render(&mut page)?;
    let mut commands: Vec<_> = tole.get_subcommands().collect();
    commands.reverse();
    while let Some(command) = commands.pop() {
        let (man, mut section) = (clap_mangen::Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        writeln!(page, ".SH \"{}\"", command.get_bin_name().unwrap_or_default().to_uppercase())?;
        page.extend(String::from_utf8_lossy(&section).replace(".SH ", ".SS ").bytes());
        commands.extend(command.get_subcommands().collect::<Vec<_>>().into_iter().rev());
    }
    io::stdout().write_all(&page)
}
