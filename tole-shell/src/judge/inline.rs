//! Python and JavaScript given on the command line.
//!
//! The same code in a file is an ordinary Write command, so where a snapshot and the sandbox
//! contain it, this is too. The judge only looks for what the code visibly does beyond that.

use std::env;

use tole_core::{Cover, Risk};

use super::{
    arg::{self, Arg},
    network::url_in,
    state::{Judge, Kind},
    verbs,
};

/// These are looked for in the code with its white space removed.
const REMOVING: &[&str] = &[
    "os.remove",
    "os.truncate",
    "'os').remove",
    "\"os\").remove",
    "fromosimportremove",
    "removedirs",
    "rmtree",
    "rmdir",
    "unlink",
    "send2trash",
    "rmSync",
    ".rm(",
    "rimraf",
    "removeSync",
    "emptyDir",
    "truncateSync",
    "fs.remove(",
    "fs.truncate(",
    "Deno.remove",
];
const SPAWNING: &[&str] =
    &["subprocess", "system(", "popen", "os.exec", "spawn", "child_process", "Bun.$"];
const REQUESTING: &[&str] = &[
    "aiohttp",
    "axios",
    "fetch(",
    "http.client",
    "http.get",
    "http.request",
    "https",
    "httpx",
    "read_csv",
    "requests",
    "socket",
    "urllib3",
    "urlopen",
    "urlretrieve",
    "urllib.request",
];
/// Libraries that act on a service, and ways to keep code from being read.
const UNCONTAINED: &[&str] = &[
    "smtplib",
    "nodemailer",
    "boto3",
    "@aws-sdk",
    "aws-sdk",
    "google.cloud",
    "azure.mgmt",
    "kubernetes",
    "importdocker",
    "paramiko",
    "psycopg",
    "pymysql",
    "pymongo",
    "importredis",
    "requests.delete",
    "httpx.delete",
    "axios.delete",
    "'DELETE'",
    "\"DELETE\"",
    "os.kill",
    "process.kill",
    "exec(base64",
    "exec(bytes",
    "exec(codecs",
    "eval(Buffer",
    "eval(atob",
];

/// Whether code can be seen to remove files.
pub(super) fn removes_files(code: &str) -> bool {
    has_any(code, REMOVING)
}

fn has_any(code: &str, signs: &[&str]) -> bool {
    // A URL is no sign that the code requests it.
    let code = code.split_whitespace().collect::<String>().replace("https://", "");
    signs.iter().any(|sign| code.contains(sign))
}

impl Judge {
    pub(super) fn inline_code(&mut self, call: &[Arg], code: &str) {
        let literals = string_literals(code);
        if removes_files(code) {
            self.destroys(call, "is given code that removes files");
            literals.iter().for_each(|path| self.keep_if_named(path));
            return;
        }
        if has_any(code, SPAWNING) {
            // A literal may be a whole command, or one word of it.
            let words: Vec<_> =
                literals.iter().filter(|word| !word.text.contains(' ')).cloned().collect();
            self.keeping(
                |judge| {
                    for command in literals.iter().filter(|word| word.text.contains(' ')) {
                        judge.script(&command.text);
                    }
                    judge.first_known_command(&words);
                },
                |finding| {
                    finding.risk == Risk::Destructive
                        || finding.cover > Cover::Yes && finding.kind != Kind::Opaque
                },
            );
        }
        if !self.site.contained || has_any(code, UNCONTAINED) || verbs::has_deleting_sql(code) {
            return self.opaque(&format!("it gives {} code to run", arg::quoted_name(call)));
        }
        self.changes(call, Cover::Yes, None, "runs the code that it is given");
        let makes_requests = has_any(code, REQUESTING);
        for literal in &literals {
            match url_in(&literal.text) {
                _ if !self.step() => return,
                Some(url) if makes_requests => self.contacts(call, &literal.with_text(url)),
                Some(_) => {}
                None if literal.text.contains(char::is_alphanumeric) => {
                    self.mentions(&[with_home(literal)]);
                    self.keep_if_named(literal);
                }
                None => {}
            }
        }
    }

    /// The code may change any file that it names, so a snapshot should keep that.
    fn keep_if_named(&mut self, literal: &Arg) {
        for place in self.places(&literal.text) {
            let is_named = place.path.is_file()
                || literal.text.contains(char::is_alphanumeric)
                    && removes_files(&self.line)
                    && place.path.exists();
            if is_named {
                self.record_written(&place);
            }
        }
    }
}

fn with_home(literal: &Arg) -> Arg {
    let expanded =
        literal.text.strip_prefix("~/").and_then(|rest| Some(env::home_dir()?.join(rest)));
    expanded.map_or_else(|| literal.clone(), |path| Arg::literal(&path.to_string_lossy()))
}

/// The quoted strings of each line. A stray quote, as in a comment, spoils only its own line.
fn string_literals(code: &str) -> Vec<Arg> {
    let mut literals = Vec::new();
    for mut rest in code.lines() {
        while let Some(start) = rest.find(['\'', '"', '`']) {
            let quote = &rest[start..=start];
            let Some((literal, after)) = rest[start + 1..].split_once(quote) else { break };
            if !literal.is_empty() {
                literals.push(Arg::literal(literal));
            }
            rest = after;
        }
    }
    literals
}
