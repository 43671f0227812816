//! The hosts that a command names, and the programs whose job is to reach one.

use std::net::IpAddr;

use tole_core::{Cover, Part, Risk, Rule};

use super::{
    arg::{self, Arg, Options},
    services::{asks_for_help, is_dry_run},
    state::Judge,
    table::among,
    verbs::{self, Effect},
};

/// The schemes in whose URLs a host follows, and not a bucket or a file.
const SCHEMES: &str = "amqp amqps dict ftp ftps git gopher grpc grpcs http https imap imaps ldap \
    ldaps mariadb mongodb mqtt mysql nats pop3 postgres postgresql redis rediss rsync scp sftp smb \
    smtp smtps socks5 socks5h ssh svn tcp telnet tftp tls udp ws wss";

const CURL_VALUED: &str = "-A -b -c -C -d -D -e -E -F -H -K -m -o -P -Q -r -T -u -U -w -x -X -y -Y -z \
    --aws-sigv4 --cacert --cert --config --connect-timeout --connect-to --cookie --cookie-jar --data \
    --data-ascii --data-binary --data-raw --data-urlencode --dump-header --form --form-string \
    --header --json --key --limit-rate --mail-from --mail-rcpt --max-redirs --max-time --noproxy \
    --oauth2-bearer --output --output-dir --proto --proxy --quote --range --referer --request \
    --resolve --retry --retry-delay --retry-max-time --unix-socket --upload-file --url --user \
    --user-agent --write-out";
const WGET_VALUED: &str = "-a -A -e -i -l -o -O -P -R -t -T -U -w --directory-prefix --header \
    --input-file --method --output-document --post-data --post-file --timeout --tries --user-agent";
const HTTPIE_VALUED: &str = "-a -A -o -p --auth --auth-type --output --print --session --timeout";
const HTTPIE: &str = "http https xh xhs";
const BODIES: &str = "-d -F -T --data --data-ascii --data-binary --data-raw --data-urlencode --form \
    --form-string --json --upload-file --post-data --post-file";
/// Options with which the request goes to a host that its URL does not name.
const DIVERTING: &str = "--config --connect-to --doh-url --execute --input-file --preproxy --proxy \
    --resolve --socks4 --socks5 --socks5-hostname";
/// Where databases, queues, container engines and the like listen for their administrators.
const SERVICE_PORTS: &str = "2019 2375 2376 2379 4646 5984 6333 6443 7474 7700 8001 8086 8123 8200 \
    8500 8983 9090 9093 9200 9901 15672";

/// Programs, their options that take a value, and how many of their operands are hosts.
pub(super) const CLIENTS: &[(&str, &str, usize)] = &[
    ("nc ncat netcat telnet ftp tftp lftp sftp mosh", "-b -e -i -o -p -P -q -s -u -w -x", 1),
    ("ping ping6 traceroute tracepath mtr whois nmap", "-c -i -m -p -s -t -w -W", usize::MAX),
    ("dig nslookup host drill", "-p -t", usize::MAX),
    ("aria2c lynx w3m links websocat grpcurl", "-d -H -o -x", 1),
];

pub(super) fn is_client(name: &str) -> bool {
    among("curl wget scp rsync ssh socat", name)
        || among(HTTPIE, name)
        || CLIENTS.iter().any(|(names, ..)| among(names, name))
}

/// The parts of `scheme://user@host:port/path`, of which only the host need be there.
struct Address<'a> {
    host: String,
    port: &'a str,
    path: &'a str,
}

impl<'a> Address<'a> {
    fn parse(text: &'a str) -> Self {
        let scheme = text.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '?', '.']));
        let rest = scheme.map_or(text, |(_, rest)| rest);
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Programs disagree about where the host starts in these, so none of it is dropped.
        if authority.contains(['\\', '{', ',']) || authority.matches('@').count() > 1 {
            return Self { host: authority.to_owned(), port: "", path };
        }
        let place = authority.rsplit('@').next().unwrap_or(authority);
        let host_bytes = match place.find(']') {
            Some(bracket) => bracket + 1,
            None if place.parse::<IpAddr>().is_ok() => place.len(),
            None => place.find(':').unwrap_or(place.len()),
        };
        let (host, port) = place.split_at(host_bytes);
        let host = host.trim_end_matches('.').to_lowercase();
        Self { host, port: port.trim_start_matches(':'), path }
    }

    /// No host at all, as in `:3000/health` or the path of a socket, is this machine too.
    fn is_loopback(&self) -> bool {
        let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
        matches!(&*self.host, "" | "localhost")
            || self
                .host
                .strip_suffix(".localhost")
                .is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || "-.".contains(c)))
            || self.host.trim_matches(['[', ']']).parse().is_ok_and(is_own)
    }
}

/// The URL that a word is, or that it gives as in `--index=URL` or `name@URL`.
pub(super) fn url_in(word: &str) -> Option<&str> {
    let (before, _) = word.split_once("://").filter(|(before, _)| !before.contains(' '))?;
    let scheme = before.rsplit(['=', '@', ':']).next()?;
    let is_network = scheme.split('+').any(|part| among(SCHEMES, &part.to_lowercase()));
    is_network.then(|| &word[before.len() - scheme.len()..])
}

/// The host in `host:path` or in a URL, as `scp`, `rsync` and `git` read them.
pub(super) fn remote_host(word: &str) -> Option<String> {
    let names_host = |(host, rest): (&str, &str)| {
        !host.is_empty() && !host.contains(['/', ' ']) && !rest.starts_with("//")
    };
    let is_remote = url_in(word).is_some() || word.split_once(':').is_some_and(names_host);
    is_remote.then(|| Address::parse(word).host)
}

impl Judge {
    /// The command reaches this host or URL, which takes the same rule as `fetch_url` does.
    pub(super) fn contacts(&mut self, call: &[Arg], target: &Arg) {
        let address = Address::parse(&target.text);
        if target.computed && (address.host.is_empty() || address.host.contains(['$', '`'])) {
            self.unsure(Risk::Write, "it reaches a host whose name is known only once it runs");
            return;
        }
        let host = &address.host;
        let for_fetch = |subject: &str, cover| Part::text(subject, cover).of_tool("fetch_url");
        for spelling in [host, &format!("{host}:{}", address.port), &target.text] {
            self.alias(for_fetch(spelling, Cover::Alias));
        }
        if address.is_loopback() {
            return;
        }
        // A rule that spells out the command names the host just as well.
        self.made_bytes += self.line.len();
        let part = for_fetch(host, Cover::Rule)
            .or(self.command_part(&self.subject(call), Cover::Exact))
            .or(self.command_part(&self.line, Cover::Exact));
        let reason = format!("{} sends a request to {host}", arg::quoted_name(call));
        self.add(Risk::Write, Cover::Rule, part, reason).rule =
            Some(Rule::exact("fetch_url", host));
    }

    /// A program may reach any URL among its arguments.
    pub(super) fn contacts_urls(&mut self, call: &[Arg]) {
        for arg in call {
            if let Some(url) = url_in(&arg.text).filter(|_| self.has_room()) {
                self.contacts(call, &arg.with_text(url));
            }
        }
    }

    pub(super) fn network_client(&mut self, name: &str, call: &[Arg]) -> Option<()> {
        match name {
            _ if !is_client(name) => return None,
            _ if call.len() == 2 && asks_for_help(&call[1..]) => {
                self.writes(call, "shows its help")
            }
            "ssh" => self.ssh(call),
            "scp" | "rsync" => self.remote_copy(name, call),
            "socat" => self.acts(call, Effect::Changes, None),
            _ if name == "curl" || name == "wget" || among(HTTPIE, name) => {
                self.request(name, call)
            }
            _ => {
                let (_, valued, hosts) = CLIENTS.iter().find(|(names, ..)| among(names, name))?;
                self.connection(name, call, valued, *hosts);
            }
        }
        Some(())
    }

    fn connection(&mut self, name: &str, call: &[Arg], valued: &str, hosts: usize) {
        let is_netcat = among("nc ncat netcat", name);
        let valued = if is_netcat { valued.replace("-u ", "") } else { valued.to_owned() };
        let options = Options::parse(&call[1..], &valued);
        let is_host = |arg: &&Arg| {
            !arg.text.starts_with('+')
                && !among("A AAAA ANY CNAME MX NS SOA TXT", &arg.text)
                && arg.text.parse::<u16>().is_err()
        };
        for host in options.operands.iter().filter(is_host).take(hosts) {
            self.contacts(call, host);
        }
        // What is said over a raw connection can be any order to any service.
        let is_raw = is_netcat && !options.has("-z") || among("telnet ftp lftp sftp mosh", name);
        self.acts(call, if is_raw { Effect::Changes } else { Effect::Reads }, None);
        self.mentions(&call[1..]);
    }

    fn ssh(&mut self, call: &[Arg]) {
        let options = Options::leading(&call[1..], "-b -c -D -E -F -i -J -l -L -o -p -R -S -W");
        let remote = options.operands.get(1..).unwrap_or_default();
        options.operands.iter().take(1).for_each(|host| self.contacts(call, host));
        self.opaque("it runs a command on another machine");
        self.elsewhere(|judge| drop(judge.script(&arg::texts(remote))));
    }

    fn remote_copy(&mut self, name: &str, call: &[Arg]) {
        let args = &call[1..];
        let valued = match name {
            "scp" => "-c -F -i -J -l -o -P -S",
            _ => "-e -f --exclude --exclude-from --files-from --filter --include --rsh",
        };
        let options = Options::parse(args, valued);
        let is_rehearsal = name == "rsync" && (is_dry_run(args, "") || options.has_exactly("-n"));
        for remote in options.operands.iter().filter(|arg| remote_host(&arg.text).is_some()) {
            self.contacts(call, remote);
        }
        if args.iter().any(|arg| arg.computed) {
            self.opaque(&format!("what `{name}` is told to do is known only once it runs"));
        }
        let destination =
            options.operands.last().filter(|_| options.operands.len() > 1 && !is_rehearsal);
        if let Some(why) = self.listed_destruction(name, args, &options).filter(|_| !is_rehearsal) {
            self.destroys(call, why);
        } else if destination.is_some_and(|last| remote_host(&last.text).is_some()) {
            self.destroys(call, "overwrites files on another machine");
        } else {
            self.writes(call, "copies files");
        }
        if let Some(local) = destination.filter(|last| remote_host(&last.text).is_none()) {
            self.write(local, &format!("`{name}`"), false);
        }
        self.mentions(args);
    }

    /// `curl`, `wget` and HTTPie.
    fn request(&mut self, name: &str, call: &[Arg]) {
        let args = &call[1..];
        let (valued, outputs, diverting) = match name {
            "curl" => {
                (CURL_VALUED, "-o -D -c --output --output-dir --dump-header --cookie-jar", "-K -x")
            }
            "wget" => (WGET_VALUED, "-O -P -o --output-document --directory-prefix", "-e -i"),
            _ => (HTTPIE_VALUED, "-o --output", ""),
        };
        let options = Options::parse(args, valued);
        let exactly = |list: &'static str| {
            let given = options.given.iter().filter(move |(option, _)| among(list, option));
            given.filter_map(|(_, value)| value.as_ref())
        };
        let mut urls: Vec<_> = options.operands.iter().chain(exactly("--url")).collect();
        let mut method =
            options.values("-X --request --method").last().map(|arg| arg.text.to_uppercase());
        let mut body: Vec<_> = exactly(BODIES).chain(exactly("-Q --quote")).collect();
        if among(HTTPIE, name) {
            let is_method = |word: &&Arg| {
                among("GET HEAD OPTIONS POST PUT PATCH DELETE PURGE", &word.text.to_uppercase())
            };
            if urls.first().is_some_and(is_method) {
                method = Some(urls.remove(0).text.to_uppercase());
            }
            body = urls.split_off(urls.len().min(1));
        }
        let method =
            method.unwrap_or_else(|| if body.is_empty() { "GET" } else { "POST" }.to_owned());

        if options.has_exactly(DIVERTING) || options.has_exactly(diverting) {
            self.unsure(Risk::Write, "it may reach a host that the command does not name");
        }
        if method.contains(['$', '`']) {
            self.opaque("the method of its request is known only once it runs");
        }
        for url in urls.iter().filter(|url| !url.text.starts_with("file:")) {
            self.contacts(call, url);
        }
        let is_overridden = exactly("-H --header")
            .any(|header| header.text.to_lowercase().ends_with("override: delete"));
        let effect = urls.iter().map(|url| request_effect(&method, &url.text, &body)).max();
        let effect = effect.unwrap_or(Effect::Local);
        if among("DELETE PURGE", &method) || is_overridden {
            self.destroys(call, "sends a DELETE request");
        } else if options.has("--unix-socket --abstract-unix-socket") && method != "GET" {
            self.acts(call, effect.max(Effect::Changes), None);
        } else if effect > Effect::Local {
            self.acts(call, effect, None);
        } else {
            self.changes(call, Cover::Yes, arg::plain_stem(&call[..1]), "sends a request");
        }
        for file in exactly(outputs).filter(|file| file.text != "-") {
            self.write(file, &format!("`{name}`"), false);
        }
        self.mentions(args);
    }
}

/// Many APIs take a POST, and say in the path or the body what it is for.
fn request_effect(method: &str, url: &str, body: &[&Arg]) -> Effect {
    let address = Address::parse(url);
    let path = address.path.replace("%20", " ");
    let has_sql =
        body.iter().map(|arg| &arg.text).chain([&path]).any(|text| verbs::has_deleting_sql(text));
    let orders_removal = |arg: &&Arg| {
        let pieces = verbs::pieces(&arg.text);
        let is_order = among("dele rmd", pieces.first().map_or("", String::as_str))
            || pieces.iter().any(|piece| among("action method mutation op operation", piece));
        is_order && pieces.iter().any(|piece| among("dele delete destroy purge rmd", piece))
    };
    if has_sql || body.iter().any(orders_removal) {
        return Effect::Destroys;
    } else if url.to_lowercase().starts_with("smtp") {
        return Effect::Irreversible;
    } else if among("GET HEAD OPTIONS", method) {
        return Effect::Local;
    }
    let pieces = verbs::pieces(path.split('?').next().unwrap_or(""));
    let said = pieces.iter().filter_map(|piece| verbs::in_unknown_program(piece)).max();
    let only_asks = pieces.last().is_some_and(|last| among("count query search", last));
    let is_service = among(SERVICE_PORTS, address.port) && !only_asks;
    said.unwrap_or(if is_service { Effect::Changes } else { Effect::Local })
}
