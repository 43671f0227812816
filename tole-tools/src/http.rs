//! The HTTP settings that searching, fetching pages and calling MCP servers share.

use std::time::Duration;

use ureq::{
    Agent,
    config::Config,
    tls::{RootCerts, TlsConfig},
};
use url::{Host, Url};

/// Reads an `http` or `https` address.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let mut url = Url::parse(text).map_err(|error| format!("it is not a full URL ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it must start with http:// or https://".to_owned());
    }
    url.set_fragment(None);
    Ok(url)
}

/// An agent for the host of `url`. It follows no redirect, and a status is never an error.
pub(crate) fn agent(url: &Url) -> Agent {
    config(url, None).new_agent()
}

pub(crate) fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

pub(crate) fn config(url: &Url, timeout: Option<Duration>) -> Config {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but spares us aws-lc")]
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .timeout_global(timeout)
        .max_redirects(0)
        .user_agent(concat!("tole/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.root_certs(RootCerts::PlatformVerifier).build());
    if is_local(url) { config.proxy(None) } else { config }.build()
}
