//! What one command is, and what it needs of the sandbox.

use std::path::PathBuf;

use tole_core::Policy;

/// Options whose value comes before the subcommand, and must not be taken for it.
const OPTIONS_WITH_VALUE: &[&str] =
    &["-C", "-c", "--cwd", "--dir", "--filter", "--git-dir", "--prefix", "--work-tree"];

/// Programs that pass data on and run nothing unseen, so a credential is safe beside them.
const INERT: &str = ": [ cat cd command cut date echo env exit false grep head jq ls mkdir nice \
    nohup printf pwd rg sed set sleep sort tail tee test time timeout tr true uniq wait wc";

/// What is known of a command. The default knows nothing, and so is granted nothing extra.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    /// The simple commands in it.
    pub(crate) calls: Vec<Call>,
    /// Whether the gate found that all of them only read.
    pub(crate) only_reads: bool,
    /// Whether it keeps the network although it only reads.
    pub(crate) reader_needs_network: bool,
    /// Whether it gets a private temporary folder although it only reads.
    pub(crate) reader_needs_temp: bool,
    /// Whether the host itself wrote the command and keeps its output, so nothing need be hidden.
    pub(crate) is_trusted: bool,
    /// Secret files that the gate has let it read.
    pub(crate) opened: Vec<PathBuf>,
    /// Secret files that it would come across, wherever they lie.
    pub(crate) passed: Vec<PathBuf>,
    /// The files that it redirects output to.
    pub(crate) redirects: Vec<PathBuf>,
    /// The rules in force, of which those for `read_file` open secret files.
    pub(crate) policy: Policy,
}

impl Request {
    /// Whether it visibly runs one of `programs`.
    pub(super) fn runs(&self, programs: &[&str]) -> bool {
        self.calls.iter().any(|call| programs.contains(&call.program()))
    }

    /// Whether it runs one of `programs`, and nothing else that does more than read.
    pub(super) fn runs_only(&self, programs: &[&str]) -> bool {
        self.runs(programs) && self.only_reads || self.runs_nothing_but(programs)
    }

    /// Whether it runs one of `programs`, and besides them only such as `cat` and `grep`.
    pub(super) fn runs_nothing_but(&self, programs: &[&str]) -> bool {
        let is_harmless = |call: &Call| {
            let program = call.program();
            let is_inert = INERT.split_whitespace().any(|inert| inert == program);
            call.is_installed() && (is_inert || programs.contains(&program))
        };
        self.runs(programs) && self.calls.iter().all(is_harmless)
    }
}

/// One simple command.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// The program and its arguments. Empty if they cannot be known.
    pub(crate) words: Vec<String>,
}

impl Call {
    /// The words from the program on, where `python -m pip` is `pip`.
    fn command(&self) -> &[String] {
        match &self.words[..] {
            [python, option, _, ..]
                if option == "-m" && file_name(python).starts_with("python") =>
            {
                &self.words[2..]
            }
            words => words,
        }
    }

    pub(super) fn program(&self) -> &str {
        self.command().first().map_or("", |word| file_name(word))
    }

    /// The first argument that is not an option, or an empty text.
    pub(super) fn subcommand(&self) -> &str {
        let is_subcommand = |pair: &&[String]| {
            !pair[1].starts_with(['-', '+']) && !OPTIONS_WITH_VALUE.contains(&pair[0].as_str())
        };
        self.command().windows(2).find(is_subcommand).map_or("", |pair| &pair[1])
    }

    /// Whether the program is the system's, and not a script such as `./git` that took its name.
    fn is_installed(&self) -> bool {
        self.words.first().is_some_and(|word| match word.rsplit_once('/') {
            None => true,
            Some((folder, _)) => {
                ["/bin", "/usr/bin", "/usr/local/bin"].contains(&folder)
                    || folder.ends_with("/bin") && self.program().starts_with("pip")
            }
        })
    }
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}
