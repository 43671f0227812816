//! Database clients, by the statements that they are given.

use super::{
    arg::{self, Arg, Options},
    services::asks_for_help,
    state::Judge,
    stream::Stream,
    table::among,
    verbs::Effect,
};

/// Clients whose database is a file, which the sandbox and the snapshot contain.
const EMBEDDED: &str = "sqlite3 duckdb";
const KEY_VALUE: &str = "redis-cli valkey-cli keydb-cli";
const SERVERS: &str = "psql pgcli mysql mycli mariadb mongosh mongo clickhouse-client sqlcmd cqlsh \
    usql snowsql sqlplus trino beeline cypher-shell";
const STATEMENTS: &str = "-c -e -q -Q --command --execute --eval --query";
const KEY_VALUE_OPTIONS: &str = "-h -p -a -n -u -s --user --pass --pattern";

const DESTROYING: &str = "drop truncate delete dropdatabase dropindex dropindexes dropuser deletemany \
    deleteone findoneanddelete remove flushall flushdb flush del unlink hdel xtrim ltrim revoke shutdown \
    pg_terminate_backend";
/// The words that start a statement which only reads, and those that spoil it.
const READING: &str =
    "select show explain describe desc with table values use begin commit rollback";
const CHANGING: &str = "insert update merge into create alter grant call setval nextval set_config \
    pg_cancel_backend pg_reload_conf lo_import lo_export lo_unlink dblink_exec";
const READING_METHODS: &str = "aggregate count countdocuments distinct estimateddocumentcount explain \
    find findone getcollection getcollectionnames getindexes getsiblingdb limit pretty printjson skip \
    sort stats status toarray version";
const READING_KEYS: &str = "dbsize exists get hget hgetall hkeys hlen info keys llen lrange mget ping \
    pttl scan scard sismember smembers strlen ttl type xinfo xlen xrange zcard zrange zscore";
const ESCAPES: [&str; 12] = [
    ".shell",
    ".system",
    ".read",
    ".load",
    ".restore",
    "\\!",
    "\\i",
    "\\o",
    "\\g",
    "edit(",
    "writefile",
    "program",
];

pub(super) fn is_client(name: &str) -> bool {
    [EMBEDDED, KEY_VALUE, SERVERS].iter().any(|names| among(names, name))
}

impl Judge {
    pub(super) fn database(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        let args = &call[1..];
        if !is_client(name) {
            return None;
        } else if args.len() == 1 && asks_for_help(args) {
            self.writes(call, "shows its help");
            return Some(());
        }
        let mut statements = given_statements(name, args);
        let lists = Options::parse(args, STATEMENTS).has_exactly("-l --list --scan");
        if let Stream::Text(input) = &self.input {
            statements.push(input.clone());
        } else if statements.is_empty() && !lists {
            self.opaque(&format!("`{name}` runs statements that it is fed"));
        }
        let code = format!("{};{}", arg::texts(args), statements.join(";")).to_lowercase();
        let from_file = call.iter().any(|arg| {
            among("-f --file -init source eval", &arg.text) || arg.text.starts_with("--file=")
        });
        if from_file
            || call.iter().any(|arg| arg.computed)
            || ESCAPES.iter().any(|escape| code.contains(escape))
        {
            self.opaque(&format!("`{name}` runs more than the statements shown"));
        }
        if destroys_data(&code) {
            self.destroys(call, "is told to delete data");
        } else if among(EMBEDDED, name) {
            self.writes(call, "can change a database");
            let file = args.iter().find(|arg| !arg.is_option() && self.exists(arg));
            file.into_iter().for_each(|file| self.touch(file));
        } else {
            let reads = statements.iter().all(|text| only_reads(name, &text.to_lowercase()));
            self.acts(call, if reads { Effect::Reads } else { Effect::Changes }, None);
        }
        if !among(EMBEDDED, name) {
            let hosts = if name == "sqlcmd" { "-S" } else { "-h --host" };
            let options = Options::parse(args, &format!("{hosts} {STATEMENTS} -u -U -d -D"));
            options.values(hosts).for_each(|host| self.contacts(call, host));
            self.contacts_urls(call);
        }
        self.mentions(args);
        Some(())
    }
}

fn given_statements(name: &str, args: &[Arg]) -> Vec<String> {
    if among(EMBEDDED, name) {
        let operands = args.iter().filter(|arg| !arg.is_option());
        operands.skip(1).map(|arg| arg.text.clone()).collect()
    } else if among(KEY_VALUE, name) {
        let command = arg::texts(&Options::leading(args, KEY_VALUE_OPTIONS).operands);
        Some(command).filter(|command| !command.is_empty()).into_iter().collect()
    } else {
        // In psql, `-e` and `-q` take no value.
        let valued = if name == "psql" { "-c --command" } else { STATEMENTS };
        Options::parse(args, valued).values(valued).map(|arg| arg.text.clone()).collect()
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn only_reads(client: &str, code: &str) -> bool {
    if among(KEY_VALUE, client) {
        return code
            .lines()
            .all(|line| words(line).next().is_none_or(|verb| among(READING_KEYS, verb)));
    }
    if client.starts_with("mongo") {
        let mut methods = code.split('(').rev().skip(1).map(|before| words(before).last());
        return methods.all(|method| method.is_some_and(|method| among(READING_METHODS, method)))
            && !code.contains("$out")
            && !code.contains("$merge");
    }
    code.split(';').map(str::trim).all(|statement| {
        let is_listing =
            ["\\d", "\\l", "\\conninfo"].iter().any(|start| statement.starts_with(start))
                && !statement.contains('\n');
        let starts_well = words(statement).next().is_none_or(|verb| among(READING, verb));
        let shows = statement.starts_with("show ");
        is_listing || shows || starts_well && !words(statement).any(|word| among(CHANGING, word))
    })
}

fn destroys_data(code: &str) -> bool {
    code.split(';').any(|statement| {
        let words: Vec<_> = words(statement).collect();
        let deletes = |at: usize| among(DESTROYING, words[at]) && words[..at].last() != Some(&"on");
        let overwrites =
            words.contains(&"update") && words.contains(&"set") && !words.contains(&"where");
        overwrites || (0..words.len()).any(deletes)
    })
}
