//! `sslmode` and its companions, with libpq's meanings.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use postgres::{Client, Config, NoTls, config::Host, config::SslMode};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{InvalidUrl, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Default)]
pub(crate) struct Tls {
    mode: Option<Mode>,
    root: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Tls {
    /// Takes a parameter of the URL, or returns false if it is not one of these.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> std::result::Result<bool, InvalidUrl> {
        match (key, value) {
            ("sslmode", "disable") => self.mode = Some(Mode::Disable),
            ("sslmode", "allow") => self.mode = Some(Mode::Allow),
            ("sslmode", "prefer") => self.mode = Some(Mode::Prefer),
            ("sslmode", "require") => self.mode = Some(Mode::Require),
            ("sslmode", "verify-ca") => self.mode = Some(Mode::VerifyCa),
            ("sslmode", "verify-full") => self.mode = Some(Mode::VerifyFull),
            ("sslmode", _) => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(InvalidUrl(format!("sslmode must be {modes}")));
            }
            ("sslrootcert", _) => self.root = Some(value.into()),
            ("sslcert", _) => self.certificate = Some(value.into()),
            ("sslkey", _) => self.key = Some(value.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Anyone can get a certificate from a public authority, so only its name proves anything.
    pub(crate) fn check(&self) -> std::result::Result<(), InvalidUrl> {
        if self.trusts_system() && self.mode() != Mode::VerifyFull {
            return Err(InvalidUrl("sslrootcert=system needs sslmode=verify-full".into()));
        }
        Ok(())
    }

    fn trusts_system(&self) -> bool {
        self.root.as_deref() == Some(Path::new("system"))
    }

    fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.trusts_system() { Mode::VerifyFull } else { Mode::Prefer })
    }

    pub(crate) fn connect(&self, config: &Config) -> Result<Client> {
        let plain = || Ok(config.clone().ssl_mode(SslMode::Disable).connect(NoTls)?);
        let secure = |mode| -> Result<_> {
            Ok(config.clone().ssl_mode(mode).connect(MakeRustlsConnect::new(self.client()?))?)
        };
        let hosts = config.get_hosts();
        let is_socket = !hosts.is_empty() && !hosts.iter().any(|host| matches!(host, Host::Tcp(_)));
        // The second way is tried only if the server was there, and refused the first.
        let or = |first: Result<Client>, second: &dyn Fn() -> Result<Client>| match first {
            Err(error) if error.is_refusal() => second().map_err(|_| error),
            first => first,
        };
        match self.mode() {
            _ if is_socket => plain(),
            Mode::Disable => plain(),
            Mode::Allow => or(plain(), &|| secure(SslMode::Require)),
            Mode::Prefer => or(secure(SslMode::Prefer), &plain),
            _ => secure(SslMode::Require),
        }
    }

    fn client(&self) -> io::Result<ClientConfig> {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but spares us aws-lc")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier: Arc<dyn ServerCertVerifier> = if self.trusts_system() {
            let system = rustls_platform_verifier::Verifier::new(provider.clone());
            Arc::new(system.map_err(io::Error::other)?)
        } else {
            Arc::new(Verifier {
                roots: self.roots()?,
                checks_name: self.mode() == Mode::VerifyFull,
                algorithms: provider.signature_verification_algorithms,
            })
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let certificate =
            self.certificate.clone().or(usual("postgresql.crt").filter(|p| p.exists()));
        let mut client = match certificate {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let key = self.key.clone().or(usual("postgresql.key")).unwrap_or_default();
                let key = PrivateKeyDer::from_pem_file(&key).map_err(|e| unreadable(&key, e))?;
                builder
                    .with_client_auth_cert(certificates(&path)?, key)
                    .map_err(io::Error::other)?
            }
        };
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(client)
    }

    /// If there are roots, the server is checked against them in every mode.
    fn roots(&self) -> io::Result<Option<Vec<CertificateDer<'static>>>> {
        match self.root.clone().or(usual("root.crt").filter(|path| path.exists())) {
            Some(path) => certificates(&path).map(Some),
            None if self.mode() < Mode::VerifyCa => Ok(None),
            None => Err(io::Error::other(
                "this sslmode needs a root certificate: add sslrootcert=FILE or sslrootcert=system",
            )),
        }
    }
}

/// Where libpq looks for a file that the URL does not name.
fn usual(name: &str) -> Option<PathBuf> {
    let folder = if cfg!(windows) { "AppData/Roaming/postgresql" } else { ".postgresql" };
    Some(std::env::home_dir()?.join(folder).join(name))
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    match all.map_err(|error| unreadable(path, error))? {
        none if Vec::is_empty(&none) => Err(unreadable(path, "it holds no PEM certificate")),
        all => Ok(all),
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot read {}: {cause}", path.display()))
}

#[derive(Debug)]
struct Verifier {
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(server)?;
        // A self-signed server is its own root, which the Web's rules for a chain do not allow.
        if !roots.contains(server) {
            let mut anchors = RootCertStore::empty();
            anchors.add_parsable_certificates(roots.iter().cloned());
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &anchors,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
