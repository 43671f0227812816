//! The programs that are known only to read. Each row has an example in `tests/it/examples.txt`.

/// What a reader does with its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operands {
    /// They are not files.
    Words,
    /// It shows their names, sizes and the like.
    Names,
    /// It shows what is in them.
    Contents,
    /// The same, but for the first, which is a pattern unless an option gave that.
    PatternFirst,
}

/// Options are listed as `-x` or `--name`, with spaces between.
pub(super) struct Reader {
    pub(super) names: &'static str,
    pub(super) operands: Operands,
    /// Options that take a value.
    pub(super) valued: &'static str,
    /// Those of them whose value is a file that it reads.
    pub(super) files: &'static str,
    /// Options that make it write. A value is the file.
    pub(super) writes: &'static str,
    /// Options that make it run a program, or read files that the command does not name.
    pub(super) hides: &'static str,
    /// Operands past this many are written to.
    pub(super) inputs_max: usize,
}

const fn reader(names: &'static str, operands: Operands, valued: &'static str) -> Reader {
    Reader { names, operands, valued, files: "", writes: "", hides: "", inputs_max: usize::MAX }
}

use Operands::{Contents, Names, PatternFirst, Words};

pub(super) const READERS: &[Reader] = &[
    reader(": true false exit return break continue shift wait sleep", Words, ""),
    Reader { hides: "-x", ..reader("jobs", Words, "") },
    reader("basename dirname expr seq tr yes cal type which whereis", Words, ""),
    reader(
        "uname arch whoami id groups nproc uptime free locale tty getconf sw_vers lscpu",
        Words,
        "",
    ),
    reader(
        "df lsblk lsb_release vm_stat pgrep pidof who ps printenv",
        Words,
        "-o -p -u -C -t --sort",
    ),
    Reader {
        files: "-f --file",
        writes: "-s --set",
        ..reader("date", Words, "-d -r -f -I --date --file")
    },
    Reader { writes: "-F --file -b --boot", inputs_max: 0, ..reader("hostname", Words, "") },
    reader("ls dir", Names, "-I -w -T --ignore --hide --sort --time-style"),
    reader("stat readlink realpath", Names, "-c --format --printf --relative-to"),
    Reader {
        files: "-X --exclude-from",
        hides: "--files0-from",
        ..reader("du", Names, "-d -t -B -X --max-depth --exclude --exclude-from")
    },
    Reader {
        writes: "-o -R",
        hides: "--fromfile",
        ..reader("tree", Names, "-L -I -P -o --filelimit")
    },
    Reader {
        writes: "-C --compile",
        hides: "-f --files-from -m --magic-file",
        ..reader("file", Names, "")
    },
    Reader { hides: "--files0-from", ..reader("wc", Contents, "") },
    reader("cat tac rev zcat bzcat xzcat comm cmp", Contents, ""),
    reader("head tail", Contents, "-n -c --lines --bytes"),
    reader("cut", Contents, "-d -f -c -b --delimiter --fields"),
    reader("paste", Contents, "-d"),
    reader("column", Contents, "-s -c -o -N"),
    reader("join", Contents, "-t -1 -2 -j -o -a -v -e"),
    reader("nl fold fmt expand unexpand", Contents, "-w"),
    reader("od strings", Contents, "-A -N -j -n"),
    Reader { files: "-f", ..reader("hexdump", Contents, "-n -s -e -f") },
    Reader { writes: "-o --output", ..reader("base64 base32", Contents, "-w -o") },
    Reader { writes: "-o -O --log-file --LOG-FILE", ..reader("less more", Contents, "") },
    Reader {
        hides: "-c --check",
        ..reader("sha256sum sha1sum sha512sum md5sum b2sum shasum cksum md5", Contents, "-a")
    },
    Reader { inputs_max: 1, ..reader("uniq", Contents, "-f -s -w") },
    Reader { inputs_max: 1, ..reader("xxd", Contents, "-l -s -c -g") },
    Reader {
        files: "--random-source",
        writes: "-o --output",
        hides: "--compress-program --files0-from",
        ..reader("sort", Contents, "-k -t -S -o --key --field-separator --output --random-source")
    },
    Reader {
        files: "-X --exclude-from --from-file --to-file",
        ..reader("diff", Contents, "-U -C -I -x -X -W --exclude --label --from-file --to-file")
    },
    Reader {
        files: "-f --file --exclude-from",
        ..reader(
            "grep egrep fgrep",
            PatternFirst,
            "-e -f -m -A -B -C -d -D --regexp --file --include --exclude --exclude-dir --max-count \
             --exclude-from --context --after-context --before-context --directories",
        )
    },
    Reader {
        files: "-f --file --ignore-file",
        hides: "--pre --hostname-bin",
        ..reader(
            "rg",
            PatternFirst,
            "-e -f -g -t -T -m -A -B -C -M -j -r -d -E --regexp --file --glob --iglob --type \
             --type-not --type-add --max-count --context --after-context --before-context --replace \
             --max-depth --max-columns --max-filesize --sort --sortr --color --ignore-file",
        )
    },
    Reader {
        hides: "-x -X --exec --exec-batch --base-directory --search-path",
        ..reader("fd fdfind", Names, "-e -t -d -E -S --extension --type --max-depth --exclude")
    },
    Reader {
        files: "-f --from-file",
        hides: "-L --library-path",
        ..reader("jq", PatternFirst, "--indent")
    },
];

/// Programs that print their version, and do nothing else, when that is all they are asked.
pub(super) const VERSIONED: &str = "bash cargo cc clang cmake curl deno docker g++ gcc java javac \
    make node npm openssl perl php pip pip3 psql python python3 ruby rustc rustup sqlite3 uv";

/// Subcommands that only report, whatever follows them but the options of [`REDIRECTING`].
pub(super) const QUERIES: &[(&str, &str)] = &[
    ("pip pip3", "list show freeze check"),
    ("npm", "ls list"),
    ("docker podman", "ps images version info logs"),
];
pub(super) const REDIRECTING: &str = "--log --python --config --host -H";
