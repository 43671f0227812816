//! What carries a session: a runtime, and a program's pipes or HTTP.

use std::{
    env,
    io::{self, Read},
    ops::ControlFlow,
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::{
    process::{ChildStdin, ChildStdout},
    runtime::{self, Runtime},
    sync::{mpsc::UnboundedReceiver, oneshot},
};
use tole_core::{Cancel, Secrets};
use tole_shell::{Boundary, Program, Running};
use ureq::{
    Agent,
    http::{HeaderName, HeaderValue},
};

use super::{error::McpError, handler::Incoming, http::Http, oauth::TokenFile, server::McpServer};

/// How long a server gets to notice that the session is over.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);
const STDERR_BYTES_KEPT: usize = 16 << 10;

/// Dropping it releases all of it, also if no session came about.
pub(super) struct Transport {
    runtime: Option<Runtime>,
    pub(super) program: Option<Running>,
    agent: Option<Agent>,
    stderr: Arc<Mutex<Vec<u8>>>,
}

/// Takes what a server sends while a call runs. Each message starts the call's timeout again.
pub(super) struct Follower<'a> {
    pub(super) incoming: &'a mut UnboundedReceiver<Incoming>,
    pub(super) take: &'a dyn Fn(Incoming),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WaitError {
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
    #[error("it was cancelled")]
    Cancelled,
}

impl Transport {
    pub(super) fn new() -> io::Result<Self> {
        // A worker of its own answers the server's pings between calls.
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { runtime: Some(runtime), program: None, agent: None, stderr: Arc::default() })
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is taken only on drop")
    }

    pub(super) fn start(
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
        let _inside = self.runtime().enter();
        Ok((ChildStdout::from_std(stdout)?, ChildStdin::from_std(stdin)?))
    }

    pub(super) fn prepare_http(
        &mut self,
        server: &McpServer,
        secrets: &Secrets,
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
        let agent = self.agent.insert(crate::http::agent(&url)).clone();
        Ok((Http { agent, tokens: TokenFile::of(server), secrets: secrets.clone() }, config))
    }

    /// Dropping an unfinished request tells the server that it is cancelled.
    pub(super) fn wait<T>(
        &self,
        work: impl Future<Output = T>,
        timeout: Duration,
        mut follower: Option<Follower<'_>>,
        cancel: &Cancel,
    ) -> Result<T, WaitError> {
        let (sender, mut cancelled) = oneshot::channel();
        let _guard = cancel.on_cancel(move || {
            let _ = sender.send(());
        });
        // An unfinished request is dropped inside the runtime, which sends its cancellation.
        let _inside = self.runtime().enter();
        let mut work = std::pin::pin!(work);
        loop {
            let next = async {
                let incoming = async { follower.as_mut()?.incoming.recv().await };
                tokio::select! {
                    biased;
                    outcome = &mut work => ControlFlow::Break(Ok(outcome)),
                    _ = &mut cancelled => ControlFlow::Break(Err(WaitError::Cancelled)),
                    Some(incoming) = incoming => ControlFlow::Continue(incoming),
                    () = tokio::time::sleep(timeout) => ControlFlow::Break(Err(WaitError::TimedOut(timeout))),
                }
            };
            match self.runtime().block_on(next) {
                ControlFlow::Continue(incoming) => follower
                    .iter()
                    .zip([incoming])
                    .for_each(|(follower, incoming)| (follower.take)(incoming)),
                ControlFlow::Break(outcome) => return outcome,
            }
        }
    }

    /// `cause`, with the end of what the program wrote to its error output.
    pub(super) fn with_stderr(&self, cause: &str) -> String {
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
