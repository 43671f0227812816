//! One live connection: its runtime, its session and the program behind it.

use std::{
    env,
    error::Error,
    io::{self, Read},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rmcp::{
    Peer, RoleClient, ServiceExt,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientInitializeError, RunningService},
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{
    process::{ChildStdin, ChildStdout},
    runtime::{self, Runtime},
    sync::oneshot,
};
use tole_core::Cancel;
use tole_shell::{Boundary, Program, Running};
use ureq::{
    Agent,
    http::{HeaderName, HeaderValue},
};

use super::{
    error::McpError,
    http::{Http, not_sent},
    server::McpServer,
};

/// How long a server gets to notice that the session is over.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);
const STDERR_BYTES_KEPT: usize = 16 << 10;
pub(super) const WENT_AWAY: &str = "the server went away";

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    pub(super) peer: Peer<RoleClient>,
    service: Service,
    transport: Transport,
}

/// What carries a session. Dropping it releases all of it, also if no session came about.
struct Transport {
    runtime: Option<Runtime>,
    program: Option<Running>,
    agent: Option<Agent>,
    stderr: Arc<Mutex<Vec<u8>>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WaitError {
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
    #[error("it was cancelled")]
    Cancelled,
}

impl Connection {
    pub(super) fn open(
        server: &McpServer,
        boundary: &Boundary,
        cancel: &Cancel,
    ) -> Result<Self, McpError> {
        server.check()?;
        let unreachable = |error: io::Error| McpError::Unreachable(error.to_string());
        // A worker of its own answers the server's pings between calls.
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(unreachable)?;
        let handle = runtime.handle().clone();
        let mut transport = Transport {
            runtime: Some(runtime),
            program: None,
            agent: None,
            stderr: Arc::default(),
        };

        let tole = Implementation::new("tole", env!("CARGO_PKG_VERSION"));
        let mut client = ClientConfig::new(ClientCapabilities::default(), tole);
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        let timeout = server.timeout();
        let served = if let Some(command) = &server.command {
            let pipes = {
                let _inside = handle.enter();
                transport.start(command, server, boundary)
            };
            let pipes = pipes.map_err(|error| {
                McpError::Unreachable(format!("cannot start {command}: {error}"))
            })?;
            transport.wait(async { client.serve(pipes).await }, timeout, cancel)
        } else {
            let (http, config) = transport.prepare_http(server)?;
            let serve = async {
                client.serve(StreamableHttpClientTransport::with_client(http, config)).await
            };
            transport.wait(serve, timeout, cancel)
        };
        let cause = match served {
            Ok(Ok(service)) => {
                return Ok(Self { peer: service.peer().clone(), service, transport });
            }
            Ok(Err(ClientInitializeError::TransportError { error, .. }))
                if transport.agent.is_some() =>
            {
                if let Some(known) = not_sent(root(&error)) {
                    return Err(known);
                }
                root(&error).to_string()
            }
            Ok(Err(
                ClientInitializeError::ConnectionClosed(_)
                | ClientInitializeError::TransportError { .. },
            )) => transport.with_stderr(WENT_AWAY),
            Ok(Err(error)) => transport.with_stderr(&root(&error).to_string()),
            Err(stopped @ WaitError::Cancelled) => stopped.to_string(),
            Err(stopped) => transport.with_stderr(&stopped.to_string()),
        };
        Err(McpError::Unreachable(cause))
    }

    pub(super) fn is_open(&self) -> bool {
        !self.peer.is_transport_closed()
    }

    /// Dropping an unfinished request tells the server that it is cancelled.
    pub(super) fn wait<T>(
        &self,
        work: impl Future<Output = T>,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<T, WaitError> {
        self.transport.wait(work, timeout, cancel)
    }

    pub(super) fn with_stderr(&self, cause: &str) -> String {
        self.transport.with_stderr(cause)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.transport.wait(self.service.close(), CLOSE_TIMEOUT, &Cancel::new());
        if let Some(program) = &mut self.transport.program {
            let _ = program.wait(CLOSE_TIMEOUT, &Cancel::new());
        }
    }
}

impl Transport {
    fn start(
        &mut self,
        command: &str,
        server: &McpServer,
        boundary: &Boundary,
    ) -> io::Result<(ChildStdout, ChildStdin)> {
        let program = Program::new(command).args(&server.args);
        let program = server.env.iter().fold(program, |all, (name, value)| all.env(name, value));
        let folder = server.cwd.as_deref().unwrap_or(".".as_ref());
        let running = self.program.insert(program.spawn(boundary, folder)?);
        let (Some(stdin), Some(stdout), Some(mut stderr)) =
            (running.stdin.take(), running.stdout.take(), running.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let kept = self.stderr.clone();
        thread::Builder::new().spawn(move || {
            let mut piece = [0; 8192];
            while let Ok(length @ 1..) = stderr.read(&mut piece) {
                let mut kept = kept.lock();
                kept.extend_from_slice(&piece[..length]);
                let excess = kept.len().saturating_sub(STDERR_BYTES_KEPT);
                if excess > 0 {
                    // The cut falls between words, since a part of a secret could not be redacted.
                    let word = kept[excess..].iter().take_while(|byte| !byte.is_ascii_whitespace());
                    let end = excess + word.count();
                    kept.drain(..end);
                }
            }
        })?;
        Ok((ChildStdout::from_std(stdout)?, ChildStdin::from_std(stdin)?))
    }

    fn prepare_http(
        &mut self,
        server: &McpServer,
    ) -> Result<(Http, StreamableHttpClientTransportConfig), McpError> {
        let url = crate::http::parse_url(server.url.as_deref().unwrap_or_default());
        let url = url.map_err(McpError::Settings)?;
        let mut headers = server.headers.clone();
        if let Some(name) = &server.token_env {
            let token = env::var(name)
                .map_err(|_| McpError::Settings(format!("the variable {name} is not set")))?;
            headers.insert("authorization".to_owned(), format!("Bearer {}", token.trim()));
        }
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        // rmcp's own recovery would report other calls in flight as errors from the server.
        config.reinit_on_expired_session = false;
        for (name, value) in headers {
            let (Ok(key), Ok(value)) = (HeaderName::try_from(&name), HeaderValue::try_from(value))
            else {
                return Err(McpError::Settings(format!("the header `{name}` is not valid")));
            };
            config.custom_headers.insert(key, value);
        }
        Ok((Http(self.agent.insert(crate::http::agent(&url)).clone()), config))
    }

    fn wait<T>(
        &self,
        work: impl Future<Output = T>,
        timeout: Duration,
        cancel: &Cancel,
    ) -> Result<T, WaitError> {
        let (sender, cancelled) = oneshot::channel();
        let _guard = cancel.on_cancel(move || {
            let _ = sender.send(());
        });
        self.runtime.as_ref().expect("it is taken only on drop").block_on(async {
            tokio::select! {
                biased;
                outcome = work => Ok(outcome),
                _ = cancelled => Err(WaitError::Cancelled),
                () = tokio::time::sleep(timeout) => Err(WaitError::TimedOut(timeout)),
            }
        })
    }

    /// `cause`, with the end of what the program wrote to its error output.
    fn with_stderr(&self, cause: &str) -> String {
        // The reader lets go of the buffer once the pipe has closed.
        for _ in 0..20 {
            if Arc::strong_count(&self.stderr) > 1 {
                thread::sleep(CLOSE_TIMEOUT / 20);
            }
        }
        let kept = self.stderr.lock();
        match String::from_utf8_lossy(&kept).trim() {
            "" => cause.to_owned(),
            said => format!("{cause}; it last said: {said}"),
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if let Some(agent) = self.agent.take() {
            agent.shutdown();
        }
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// The outer errors only name rmcp's own types.
pub(super) fn root<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root)
}
