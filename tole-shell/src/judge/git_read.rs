//! The `git` commands that only read.

use tole_core::{Cover, Risk};

use super::{
    arg::{Arg, Options},
    state::Judge,
    stream::{Listing, Stream},
    table::among,
};

/// Subcommands that show no file's content.
const LOOKING: &str = "check-attr check-ignore cherry count-objects describe for-each-ref ls-files \
    ls-tree merge-base name-rev rev-list rev-parse shortlog show-branch show-ref status var version";
/// Subcommands that can show it.
const SHOWING: &str =
    "annotate blame cat-file diff diff-files diff-index diff-tree grep log show whatchanged";
/// Subcommands that read with one of these first operands; `-` stands for none.
const LISTING: &[(&str, &str)] = &[
    ("stash", "list show"),
    ("remote", "- get-url"),
    ("worktree", "list"),
    ("reflog", "- show HEAD"),
    ("submodule", "- status"),
    ("notes", "- list show"),
    ("config", "list get"),
];
const BRANCH_READING: &str = "-a -r -v -l -n -i --all --remotes --verbose --list --show-current --sort \
    --format --color --no-color --column --no-column --contains --no-contains --merged --no-merged \
    --points-at -0 -1 -2 -3 -4 -5 -6 -7 -8 -9";
/// With these, operands select what is listed, rather than name something to create.
const SELECTING: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
const VALUED: &str = "-n -S -G -L -e -f -O --grep --author --since --until --sort --file --contents \
    --exclude-from --ignore-revs-file --output";
const FILE_OPTIONS: &str = "--contents --exclude-from --ignore-revs-file --pathspec-from-file";
const PATCHING: &str = "-p -u -U -c -L --patch --cc --unified --word-diff --patch-with-stat \
    --patch-with-raw --binary --dd --remerge-diff --diff-merges --color-words --check";
const SUMMARIZING: &str =
    "--stat --name-only --name-status --numstat --shortstat --quiet --summary -s --no-patch";

impl Judge {
    /// Judges `words`, a subcommand and its arguments, unless it is one that changes something.
    pub(super) fn git_read(&mut self, call: &[Arg], words: &[Arg]) -> Option<Stream> {
        let subcommand = &*words[0].text;
        let options = Options::parse(
            &words[1..],
            if among(SHOWING, subcommand) { VALUED } else { "--sort --file --ref" },
        );
        if !only_reads(subcommand, &options) {
            return None;
        }
        if words.iter().any(|arg| arg.computed) {
            self.opaque(&format!("what `git {subcommand}` is given is known only once it runs"));
            return among(SHOWING, subcommand).then_some(Stream::Unknown);
        }
        if subcommand == "grep" && options.has("-O --open-files-in-pager")
            || options.has_exactly("--help")
        {
            self.opaque(&format!("`git {subcommand}` is told to start another program"));
        }
        let saves = options.has("--output");
        if saves {
            options.values("--output").for_each(|file| self.write(file, "`git`", true));
            self.writes(call, "is told to write");
        }
        if let Some(key) =
            self.repositories().iter().find_map(|repository| repository.program.clone())
        {
            let reason = format!("the repository's own setting {key} can make git run a program");
            self.note(Risk::Write, Cover::Exact, &self.subject(call), &reason);
            return Some(Stream::Unknown);
        }
        if !saves {
            self.only_reads(call);
        }
        if subcommand == "status" && options.has("-v --verbose")
            || subcommand == "reflog" && options.has(PATCHING)
        {
            let reason = "it prints a patch that cannot be checked for secrets";
            self.note(Risk::ReadOnly, Cover::Exact, &self.subject(call), reason);
        }
        let file_options = match subcommand {
            "config" | "grep" => "-f --file",
            "blame" | "annotate" => "-S",
            _ => "",
        };
        let given = options.given.iter().filter(|(option, _)| among(file_options, option));
        let files = given.filter_map(|(_, file)| file.as_ref()).chain(options.values(FILE_OPTIONS));
        files.for_each(|file| self.read(file));
        if subcommand == "config" && options.has("-f --blob") {
            options.operands.iter().for_each(|file| self.read(file));
        }

        let here = [Arg::literal(".")];
        if among(SHOWING, subcommand) || subcommand == "stash" {
            let skipped = usize::from(subcommand == "grep" && !options.has("-e -f"));
            let operands = options.operands.get(skipped..).unwrap_or_default();
            let summarizes = options.has_exactly(SUMMARIZING) || among("log stash", subcommand);
            let shows_patch = options.has(PATCHING) || !summarizes;
            for operand in operands
                .iter()
                .chain(options.values("-L"))
                .filter(|arg| !arg.text.starts_with(":!") && !arg.text.starts_with(":(exclude"))
            {
                // `HEAD:path` shows a file whatever the options say.
                match operand.text.rsplit_once(':') {
                    Some((_, path)) => self.read(&operand.with_text(path)),
                    None if shows_patch => self.read(operand),
                    None => self.look_at(operand),
                }
            }
            let paths: Vec<_> = operands.iter().filter(|arg| self.exists(arg)).cloned().collect();
            let only_paths = !paths.is_empty() && paths.len() == operands.len();
            let listing = self.listing(if only_paths { &paths } else { &here });
            let names_file = |arg: &Arg| arg.text.contains(':') && !arg.text.starts_with(":/");
            let shows_files = subcommand == "show"
                && !operands.is_empty()
                && options.separator.is_none()
                && operands.iter().all(names_file);
            if options.has("--no-index --untracked") {
                self.read_all(&listing);
            } else if subcommand == "grep" {
                let patterns = operands.iter().map(|arg| arg.text.clone());
                let by_name = operands
                    .iter()
                    .all(|arg| arg.text.starts_with("*.") && !arg.text.contains('/'));
                self.read_all(&Listing {
                    tracked: true,
                    names: patterns.filter(|_| by_name).collect(),
                    ..listing
                });
            } else if shows_patch && !shows_files && !among("annotate blame cat-file", subcommand) {
                self.read_patched(words);
            } else if subcommand == "cat-file"
                && options.given.iter().any(|(option, _)| among("--batch --batch-command", option))
            {
                self.unsure(Risk::ReadOnly, "it reads objects that the command does not name");
            }
        }
        Some(self.printed_by_git(subcommand, &options))
    }

    fn printed_by_git(&mut self, subcommand: &str, options: &Options) -> Stream {
        let all_among = |list| options.given.iter().all(|(option, _)| among(list, option));
        let lists = match subcommand {
            "rev-parse"
                if all_among("--show-toplevel")
                    && options.given.len() == 1
                    && options.operands.is_empty() =>
            {
                return self.top_folder().map_or(Stream::Unknown, Stream::Text);
            }
            "ls-files" => all_among("-z -m -c --modified --cached"),
            "diff" => {
                options.has_exactly("--name-only")
                    && all_among("-z --name-only --cached --staged --diff-filter")
            }
            "grep" => options.has_exactly("-l") && all_among("-l -z -i -w -E -F -e"),
            _ => false,
        };
        if !lists {
            return Stream::Unknown;
        }
        let by_name = subcommand == "ls-files"
            && options.operands.iter().all(|arg| arg.text.starts_with("*."));
        let names =
            options.operands.iter().filter(|_| by_name).map(|arg| arg.text.clone()).collect();
        let stays_here = options
            .operands
            .iter()
            .all(|arg| !arg.text.contains("..") && !arg.text.starts_with([':', '/']));
        let listing = Listing {
            tracked: true,
            names_links: true,
            names,
            ..self.listing(&[Arg::literal(".")])
        };
        if stays_here { Stream::Files(listing) } else { Stream::Unknown }
    }
}

fn only_reads(subcommand: &str, options: &Options) -> bool {
    let all_among = |list| options.given.iter().all(|(option, _)| among(list, option));
    let first = if options.operands.is_empty() { "-" } else { options.operand(0) };
    match subcommand {
        "branch" | "tag" => {
            all_among(BRANCH_READING)
                && (options.operands.is_empty() || options.has_exactly(SELECTING))
        }
        "clean" => options.has_exactly("-n --dry-run") && all_among("-n --dry-run -d -x -X -f"),
        "symbolic-ref" => options.operands.len() == 1 && all_among("--short -q --quiet"),
        "config" if options.has_exactly("-l --list --get --get-all --get-regexp") => true,
        "config" if options.operands.len() == 1 && first.contains('.') => {
            all_among("--global --local --system")
        }
        "config" if options.has("-e --edit --unset-all --remove-section --rename-section") => false,
        "config" | "remote" | "submodule" | "notes" | "worktree" | "reflog" | "stash" => {
            // In `git stash -m list`, the word is a message.
            let verb_is_first = subcommand != "stash"
                || !options.has("-m --message") && options.separator != Some(0);
            verb_is_first
                && LISTING.iter().any(|(name, firsts)| *name == subcommand && among(firsts, first))
        }
        _ => among(LOOKING, subcommand) || among(SHOWING, subcommand),
    }
}
