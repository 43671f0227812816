//! Judging a program from the table of readers.

use std::fs;

use super::{
    arg::{self, Arg, Options},
    reader_table::{Operands, QUERIES, READERS, REDIRECTING, VERSIONED},
    state::Judge,
    stream::{Listing, Stream},
    table::among,
    word::is_secret_name,
};

/// Filters that print only whole lines of their input, when given no options but these.
const LINE_FILTERS: [(&str, &str); 4] = [
    ("sort", "-r -u -n -f -z -V"),
    ("uniq cat", ""),
    ("head tail", "-n -0 -1 -2 -3 -4 -5 -6 -7 -8 -9"),
    ("grep egrep fgrep", "-v -i -E -F -e -w -x"),
];

impl Judge {
    /// `node --version`, `pip list` and their like.
    pub(super) fn query(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        let first = call.get(1).filter(|_| call.iter().all(|arg| !arg.computed))?;
        let short = if among("node npm ruby perl php", name) { "-v" } else { "-V -version" };
        let asks_version =
            call.len() == 2 && (first.text == "--version" || among(short, &first.text));
        let reports =
            QUERIES.iter().any(|(names, verbs)| among(names, name) && among(verbs, &first.text));
        let is_query = asks_version && among(VERSIONED, name) && !self.brings_own_toolchain()
            || reports && !Options::parse(&call[2..], "").has(REDIRECTING);
        is_query.then(|| self.only_reads(call))
    }

    /// rustup runs whatever programs a toolchain file points to.
    fn brings_own_toolchain(&self) -> bool {
        let folders = self.state.folders.iter().flat_map(|folder| folder.ancestors());
        let mut files = folders.flat_map(|folder| {
            ["rust-toolchain", "rust-toolchain.toml"].map(|name| folder.join(name))
        });
        let points = |text: String| text.contains("path") || text.contains(['/', '\\']);
        files.any(|file| file.is_file() && fs::read_to_string(file).map_or(true, points))
    }

    pub(super) fn reader(&mut self, name: &str, call: &[Arg]) -> Option<Stream> {
        let reader = READERS.iter().find(|reader| among(reader.names, name))?;
        let options = Options::parse(&call[1..], reader.valued);
        let has_risky_options = !reader.writes.is_empty() || !reader.hides.is_empty();
        let may_be_option = |arg: &Arg| {
            arg.computed
                && (arg.is_option()
                    || !arg.source.starts_with('"')
                    || arg.text.starts_with(['$', '`']))
        };
        if let Some(option) = options.find(reader.hides) {
            self.opaque(&format!("`{name} {option}` runs or reads what the command does not name"));
            self.commands_among(&call[1..]);
        } else if call.iter().any(may_be_option) && reader.operands != Operands::Words {
            let risk = if has_risky_options && name != "wc" {
                tole_core::Risk::Write
            } else {
                tole_core::Risk::ReadOnly
            };
            self.unsure(risk, &format!("what `{name}` is given is known only once it runs"));
        }
        let (inputs, outputs) =
            options.operands.split_at(options.operands.len().min(reader.inputs_max));
        let sets_clock = name == "date" && inputs.iter().any(|arg| !arg.text.starts_with('+'));
        if options.has(reader.writes) || !outputs.is_empty() || sets_clock {
            self.writes(call, "is told to write");
            let files = options.values(reader.writes).chain(outputs);
            files.for_each(|file| self.write(file, &format!("`{name}`"), true));
        } else {
            self.only_reads(call);
        }
        options.values(reader.files).for_each(|file| self.read(file));
        if shows_environment(name, &options) {
            self.shows_environment(call);
        }

        let has_pattern = reader.operands == Operands::PatternFirst
            && !options.has("-e -f --regexp --file --from-file --rawfile --slurpfile")
            && !options.has_exactly("--files")
            || name == "jq" && !options.has("-f --from-file --rawfile --slurpfile")
            || name.starts_with("fd");
        let files = inputs.get(usize::from(has_pattern)..).unwrap_or_default();
        let shows_contents = reader.operands != Operands::Names && !options.has_exactly("--files");
        match reader.operands {
            Operands::Words => return Some(Stream::Unknown),
            _ if shows_contents => files.iter().for_each(|file| self.read(file)),
            _ => files.iter().for_each(|file| self.look_at(file)),
        }
        if name == "jq"
            && call
                .iter()
                .any(|arg| arg.text.contains("import \"") || arg.text.contains("include \""))
        {
            self.opaque("its `jq` filter loads other files");
        }
        Some(self.search(name, &options, files, shows_contents))
    }

    /// Checks what a reader reaches below the folders that it is given, and returns what it prints.
    fn search(
        &mut self,
        name: &str,
        options: &Options,
        files: &[Arg],
        shows_contents: bool,
    ) -> Stream {
        let passes_lines = LINE_FILTERS.iter().any(|(names, plain)| {
            among(names, name) && options.given.iter().all(|(option, _)| among(plain, option))
        });
        if passes_lines && files.is_empty() {
            let is_exact = |input: &Stream| name == "cat" || matches!(input, Stream::Files(_));
            return Some(self.input.clone()).filter(is_exact).unwrap_or_default();
        }
        // An option that the table lacks may have taken what looks like an operand.
        let here = [Arg::literal(".")];
        let mut listing =
            self.listing(if files.iter().any(|file| self.exists(file)) { files } else { &here });
        let texts = |list| options.values(list).map(|arg| arg.text.clone()).collect::<Vec<_>>();
        let exactly = |wanted: &str| {
            let given = options.given.iter().filter(|(option, _)| option == wanted);
            given.filter_map(|(_, value)| Some(value.as_ref()?.text.clone())).collect::<Vec<_>>()
        };
        let lists = match name {
            "grep" | "egrep" | "fgrep"
                if options.has("-r -R -d --recursive --dereference-recursive --directories") =>
            {
                listing.follow_links = options.has("-R -S --dereference-recursive");
                // Mixed, these two depend on their order, and leave other files in.
                match (texts("--include"), exactly("--exclude")) {
                    (names, skipped) if skipped.is_empty() && !options.has("--exclude-from") => {
                        listing.names = names
                    }
                    (names, skipped) if names.is_empty() => listing.skipped_files = skipped,
                    _ => {}
                }
                listing.skipped_folders = exactly("--exclude-dir");
                options.has_exactly("-l -L --files-with-matches")
            }
            "rg" => {
                let unrestricted = options.given.iter().any(|(option, _)| option.starts_with("--no-ignore"))
                    || options.has("-u --unrestricted --iglob --glob-case-insensitive --type-add --ignore-file");
                listing.skip_ignored = !unrestricted;
                listing.skip_hidden = !unrestricted && !options.has("-. --hidden");
                listing.follow_links = options.has("-L --follow");
                if !unrestricted {
                    listing.globs = texts("-g --glob");
                    listing.types = texts("-t --type");
                }
                options.has_exactly("-l --files --files-with-matches")
            }
            "diff" if !files.iter().all(|file| !self.exists(file)) => {
                listing.follow_links = true;
                listing.depth_max = (!options.has("-r --recursive")).then_some(1);
                false
            }
            "ls" if !files.is_empty() && options.given.is_empty() => {
                let is_list = listing.roots.iter().all(|root| root.is_file());
                return if is_list { Stream::Files(listing) } else { Stream::Unknown };
            }
            _ => return Stream::Unknown,
        };
        if shows_contents {
            self.read_all(&listing);
        }
        if lists {
            Stream::Files(Listing { names_links: true, ..listing })
        } else {
            Stream::Unknown
        }
    }
}

fn shows_environment(name: &str, options: &Options) -> bool {
    let any = |test: &dyn Fn(&str) -> bool| {
        options.operands.iter().any(|arg| arg.computed || test(&arg.text))
    };
    match name {
        "printenv" => options.operands.is_empty() || any(&is_secret_name),
        "ps" => {
            options.has("-E")
                || any(&|flags| flags.contains('e'))
                || arg::texts(&options.values("-o").cloned().collect::<Vec<_>>()).contains("env")
        }
        "jq" => any(&mentions_environment),
        _ => false,
    }
}

/// Whether a `jq` filter uses `env` or `$ENV`, as opposed to a field such as `.env`.
pub(super) fn mentions_environment(filter: &str) -> bool {
    let mut words = filter.split(|c: char| !(c.is_alphanumeric() || "_./-".contains(c)));
    words
        .any(|word| word.split(['.', '/', '-']).next().is_some_and(|first| among("env ENV", first)))
}
