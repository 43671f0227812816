//! One live session with a server, in whichever revision of the protocol that speaks.

use std::error::Error;

use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::StreamableHttpClientTransport,
};
use tole_core::{Cancel, Secrets};
use tole_shell::Boundary;

use super::{
    error::McpError,
    handler::Handler,
    http::not_sent,
    server::McpServer,
    transport::{CLOSE_TIMEOUT, Transport, WaitError},
};

pub(super) const WENT_AWAY: &str = "the server went away";

pub(super) type Service = RunningService<RoleClient, Handler>;

pub(super) struct Connection {
    pub(super) service: Service,
    pub(super) transport: Transport,
}

/// What is needed to connect.
pub(super) struct Connector<'a> {
    pub(super) server: &'a McpServer,
    pub(super) boundary: &'a Boundary,
    pub(super) handler: Handler,
    pub(super) secrets: Secrets,
    pub(super) cancel: &'a Cancel,
}

struct Failure {
    error: McpError,
    /// The server was there, and may take the other way to begin.
    may_be_other_revision: bool,
}

impl From<McpError> for Failure {
    fn from(error: McpError) -> Self {
        Self { error, may_be_other_revision: false }
    }
}

impl Connector<'_> {
    /// An older program may die or hang at a request that it does not know, so a program is greeted
    /// in the old way first. Over HTTP the new way comes first, as the protocol asks.
    pub(super) fn open(&self) -> Result<Connection, McpError> {
        self.server.check()?;
        let server = self.server.expanded()?;
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let [first, second] = match server.command {
            Some(_) => [
                ClientLifecycleMode::Initialize,
                ClientLifecycleMode::Discover { preferred_versions },
            ],
            None => [
                ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
                ClientLifecycleMode::Initialize,
            ],
        };
        match self.attempt(&server, first) {
            Err(failure) if failure.may_be_other_revision => {
                self.attempt(&server, second).map_err(|again| {
                    if matches!(again.error, McpError::Unauthorized(_)) {
                        again.error
                    } else {
                        failure.error
                    }
                })
            }
            attempt => attempt.map_err(|failure| failure.error),
        }
    }

    fn attempt(
        &self,
        server: &McpServer,
        mode: ClientLifecycleMode,
    ) -> Result<Connection, Failure> {
        let mut transport =
            Transport::new().map_err(|error| McpError::Unreachable(error.to_string()))?;
        let handler = self.handler.clone();
        let timeout = server.timeout();
        let served = if let Some(command) = &server.command {
            let pipes = transport.start(command, server, self.boundary);
            let pipes = pipes.map_err(|error| {
                McpError::Unreachable(format!("cannot start {command}: {error}"))
            })?;
            let serve = async { handler.serve_with_lifecycle(pipes, mode).await };
            transport.wait(serve, timeout, None, self.cancel)
        } else {
            let (http, config) = transport.prepare_http(server, &self.secrets)?;
            let serve = async {
                let carrier = StreamableHttpClientTransport::with_client(http, config);
                handler.serve_with_lifecycle(carrier, mode).await
            };
            transport.wait(serve, timeout, None, self.cancel)
        };
        match served {
            Ok(Ok(service)) => Ok(Connection { service, transport }),
            Ok(Err(error)) => Err(explain(error, &transport)),
            Err(stopped @ WaitError::Cancelled) => {
                Err(McpError::Unreachable(stopped.to_string()).into())
            }
            Err(stopped) => {
                Err(McpError::Unreachable(transport.with_stderr(&stopped.to_string())).into())
            }
        }
    }
}

fn explain(error: ClientInitializeError, transport: &Transport) -> Failure {
    let cause = match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            return explain(*fallback, transport).error.into();
        }
        ClientInitializeError::TransportError { error, .. } if transport.program.is_none() => {
            if let Some(known) = not_sent(root(&error)) {
                return known.into();
            }
            root(&error).to_string()
        }
        ClientInitializeError::ConnectionClosed(_)
        | ClientInitializeError::TransportError { .. }
            if transport.program.is_some() =>
        {
            return McpError::Unreachable(transport.with_stderr(WENT_AWAY)).into();
        }
        error => transport.with_stderr(&root(&error).to_string()),
    };
    Failure { error: McpError::Unreachable(cause), may_be_other_revision: true }
}

impl Connection {
    pub(super) fn is_open(&self) -> bool {
        !self.service.is_transport_closed()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.transport.wait(self.service.close(), CLOSE_TIMEOUT, None, &Cancel::new());
        if let Some(program) = &mut self.transport.program {
            let _ = program.wait(CLOSE_TIMEOUT, &Cancel::new());
        }
    }
}

/// The outer errors only name rmcp's own types.
pub(super) fn root<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root)
}
