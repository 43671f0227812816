//! A connection URL as libpq reads it.

use std::{error::Error, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use postgres::{Config, config::Host};

use crate::{error::InvalidUrl, tls::Tls};

#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) config: Config,
    pub(crate) tls: Tls,
    /// Names the database in messages.
    pub(crate) place: String,
    pub(crate) secrets: Vec<String>,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, InvalidUrl> {
        let invalid = |why: &str| InvalidUrl(why.to_owned());
        let rest = ["postgres://", "postgresql://"].iter().find_map(|s| url.trim().strip_prefix(s));
        let rest =
            rest.ok_or_else(|| invalid("write it as postgres://USER:PASSWORD@HOST/DATABASE"))?;
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Part of such a password would be taken for the host, and then looked up and shown.
        let is_cut_short = query
            .split('&')
            .any(|pair| pair.split_once('@').is_some_and(|(before, _)| !before.contains('=')));
        if is_cut_short
            || base.rsplit_once('@').is_some_and(|(before, _)| before.contains(['@', '/']))
        {
            return Err(invalid("in a name or a password, write @ as %40, / as %2F and ? as %3F"));
        }
        let mut tls = Tls::default();
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_decode_str(value).decode_utf8_lossy();
            if !tls.set(key, &value)? {
                // The client's parser would take an `@` here for the end of the login.
                others.push(format!("{key}={}", utf8_percent_encode(&value, NON_ALPHANUMERIC)));
            }
        }
        let parsed = format!("postgres://{base}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| match error.source() {
            Some(cause) if !query.contains("password=") => InvalidUrl(cause.to_string()),
            _ => invalid("a parameter is unknown or has a wrong value; write & in one as %26"),
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host(default_host());
        }
        let port = config.get_ports().first().copied().unwrap_or(5432);
        let server = match (config.get_hosts().first(), config.get_hostaddrs().first()) {
            (Some(Host::Tcp(host)), _) => format!("{host}:{port}"),
            #[cfg(unix)]
            (Some(Host::Unix(folder)), _) => folder.display().to_string(),
            (None, Some(address)) => format!("{address}:{port}"),
            (None, None) => return Err(invalid("it names no host, and no folder of a socket")),
        };
        let place = match config.get_dbname().or(config.get_user()) {
            Some(name) => format!("database {name} on {server}"),
            None => format!("the database on {server}"),
        };
        tls.check()?;
        set_defaults(&mut config, query);
        let secrets = secrets(&config, base, query);
        Ok(Self { config, tls, place, secrets })
    }
}

/// The folder of the server's socket is chosen when libpq is built, and these are the usual two.
fn default_host() -> &'static str {
    const DISTRIBUTIONS: &str = "/var/run/postgresql";
    match std::path::Path::new(DISTRIBUTIONS).is_dir() {
        _ if cfg!(windows) => "localhost",
        true => DISTRIBUTIONS,
        false => "/tmp",
    }
}

fn secrets(config: &Config, base: &str, query: &str) -> Vec<String> {
    let in_login = base.split_once('@').and_then(|(login, _)| Some(login.split_once(':')?.1));
    let in_query = query.split('&').filter_map(|pair| pair.strip_prefix("password="));
    let spellings = |text: &str| [text.into(), percent_decode_str(text).decode_utf8_lossy().into()];
    let mut secrets: Vec<String> =
        in_login.into_iter().chain(in_query).flat_map(spellings).collect();
    let public = [Some(""), config.get_user(), config.get_dbname()];
    secrets.retain(|secret| !public.contains(&Some(secret)));
    secrets.dedup();
    secrets
}

/// By the system's own defaults, a server that has vanished is noticed after hours.
fn set_defaults(config: &mut Config, query: &str) {
    let seconds = Duration::from_secs;
    if !query.contains("connect_timeout=") {
        config.connect_timeout(seconds(10));
    }
    if !query.contains("keepalives") && !query.contains("tcp_user_timeout=") {
        config.keepalives_idle(seconds(20)).keepalives_interval(seconds(5)).keepalives_retries(3);
        config.tcp_user_timeout(seconds(35));
    }
    if config.get_application_name().is_none() {
        config.application_name("tole");
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn a_url_is_read_as_libpq_would() {
        let address = Address::parse(
            " postgresql://ada:p%40ss@db:6432/team?sslmode=verify-ca&connect_timeout=3\r\n",
        )
        .unwrap();
        assert_eq!(address.place, "database team on db:6432");
        assert_eq!(address.config.get_password(), Some(&b"p@ss"[..]));
        assert_eq!(address.config.get_connect_timeout().unwrap().as_secs(), 3);
    }

    #[test]
    fn a_parameter_may_hold_an_at_sign_and_the_host_may_be_left_out() {
        let config =
            Address::parse("postgres:///tole?user=ada@corp&tcp_user_timeout=1500").unwrap().config;
        assert_eq!((config.get_user(), config.get_dbname()), (Some("ada@corp"), Some("tole")));
        assert_eq!(config.get_hosts().len(), 1);
        assert_eq!(config.get_tcp_user_timeout().unwrap().as_millis(), 1500);
    }

    #[test]
    fn the_password_is_a_secret_in_each_spelling() {
        let secrets = |url| Address::parse(url).unwrap().secrets;
        assert_eq!(secrets("postgres://ada:p%40:ss@db:1/team"), ["p%40:ss", "p@:ss"]);
        assert_eq!(secrets("postgres://db:1/team?user=ada&password=hunter2"), ["hunter2"]);
        assert_eq!(secrets("postgres://postgres:postgres@db/team"), [""; 0]);
        assert_eq!(secrets("postgres://ada@db:1/team"), [""; 0]);
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, why) in [
            ("host=db password=hunter2", "postgres://USER"),
            ("postgres://ada:x@hunter2@db/team", "%40"),
            ("postgres://ada:hunter2/x@db/team", "%2F"),
            ("postgres://ada:x?hunter2@db/team", "%3F"),
            ("postgres://db/team?password=x&hunter2=y", "%26"),
            ("postgres://ada:hunter2/team", "`port`"),
            ("postgres://ada:hunter2@db?colour=red", "`colour`"),
            ("postgres://ada:hunter2@db?sslmode=strict", "verify-full"),
            ("postgres://ada:hunter2@db?sslmode=require&sslrootcert=system", "verify-full"),
        ] {
            let error = Address::parse(url).err().unwrap().to_string();
            assert!(error.contains(why) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
