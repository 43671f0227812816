//! Which addresses are on the public internet. A search result may be opened unasked only there:
//! anyone can have a page listed whose name leads into the person's own network.

use std::{io, net::IpAddr};

use ureq::{
    Agent,
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};
use url::{Host, Url};

const LOCAL_ENDINGS: [&str; 6] =
    [".home.arpa", ".internal", ".lan", ".local", ".localdomain", ".localhost"];

/// Whether the address looks public. Only [`public_agent`] can tell where a name leads.
pub(super) fn looks_public(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            name.contains('.') && !LOCAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
        }
        Some(Host::Ipv4(address)) => is_public(address.into()),
        Some(Host::Ipv6(address)) => is_public(address.into()),
        None => false,
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_special = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..]
            );
            !(is_special
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local())
        }
        IpAddr::V6(address) => {
            matches!(address.segments(), [0x2000..=0x2001 | 0x2003..=0x3fff, ..])
        }
    }
}

/// An agent that refuses a name which leads to a private address. Behind a proxy, the proxy looks
/// names up.
pub(super) fn public_agent(url: &Url) -> Agent {
    Agent::with_parts(
        crate::http::config(url, None),
        DefaultConnector::default(),
        PublicOnly::default(),
    )
}

#[derive(Debug, Default)]
struct PublicOnly(DefaultResolver);

impl Resolver for PublicOnly {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = self.0.resolve(uri, config, timeout)?;
        let is_proxy = config.proxy().is_some_and(|proxy| proxy.uri() == uri);
        if is_proxy || addresses.iter().all(|address| is_public(address.ip())) {
            return Ok(addresses);
        }
        Err(io::Error::other("it is on a private network; call again, and the user is asked")
            .into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_open_internet_is_public() {
        let looks = |host: &str| looks_public(&format!("http://{host}/").parse().unwrap());
        for host in ["example.org", "8.8.8.8", "[2606:4700::1]"] {
            assert!(looks(host), "{host}");
        }
        for host in [
            "localhost",
            "router",
            "nas.local.",
            "10.0.0.1",
            "0x7f.1",
            "169.254.0.9",
            "100.64.0.1",
            "0.0.0.0",
            "[::1]",
            "[::ffff:192.168.0.1]",
            "[fd00::1]",
            "[fe80::1]",
        ] {
            assert!(!looks(host), "{host}");
        }
    }

    #[test]
    fn a_name_that_leads_to_this_machine_is_refused_before_any_connection() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port());
        let error = public_agent(&url.parse().unwrap()).get(&url).call().unwrap_err();
        assert!(error.to_string().contains("private network"), "{error}");
        assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }
}
