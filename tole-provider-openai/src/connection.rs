//! HTTP on a thread of its own, so that every wait can be timed or cancelled: not even a name
//! lookup or a connection attempt, which no socket call can interrupt, holds up the caller.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender, SyncSender},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tole_core::{Cancel, CancelGuard};
use ureq::{
    Agent, Proxy,
    config::Config,
    http::{self, HeaderMap, HeaderValue, Method, Uri, header, response::Parts},
    tls::{RootCerts, TlsConfig},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Under the minute after which many gateways drop a connection without a word.
const IDLE_CONNECTION_AGE_MAX: Duration = Duration::from_secs(50);
/// How long a connection gets to end a body whose content is complete, and so be used again.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
const BUFFER_BYTES: usize = 64 << 10;
const PIECES_QUEUED_MAX: usize = 16;

/// The body of a request, if it has one.
type Json = Option<Arc<Vec<u8>>>;

/// Why an exchange stopped short.
#[derive(Debug)]
pub(crate) enum TransportError {
    Cancelled,
    TimedOut(Duration),
    Http(ureq::Error),
}

enum Piece {
    Head(Box<Parts>),
    Bytes(Vec<u8>),
    End,
    Failed(ureq::Error),
    /// Makes the reader look at its [`Cancel`].
    Wake,
}

/// The connections that are not in use. Each request has one to itself, so cancelling it leaves the
/// requests of other threads alone.
pub(crate) struct Pool {
    config: Config,
    headers: HeaderMap,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    pub(crate) fn new(headers: HeaderMap, roots: RootCerts, proxy: Option<Proxy>) -> Self {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but spares us aws-lc")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let config = Agent::config_builder()
            .http_status_as_error(false)
            // A redirect would take the conversation, and any custom key header, elsewhere.
            .max_redirects(0)
            .proxy(proxy)
            .tls_config(tls.root_certs(roots).build())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .max_idle_age(IDLE_CONNECTION_AGE_MAX)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .user_agent(concat!("tole/", env!("CARGO_PKG_VERSION")))
            .build();
        Self { config, headers, idle: Mutex::default() }
    }

    /// POSTs `json`, or GETs if there is none, and waits for the head of the response.
    pub(crate) fn send<'a>(
        &'a self,
        uri: &Uri,
        json: Option<Vec<u8>>,
        timeout: Duration,
        cancel: &'a Cancel,
    ) -> Result<(Parts, Exchange<'a>), TransportError> {
        if cancel.is_cancelled() {
            return Err(TransportError::Cancelled);
        }
        let idle = self.idle.lock().pop();
        let json = json.map(Arc::new);
        match idle.map(|connection| self.send_on(connection, uri, json.clone(), timeout, cancel)) {
            // A server may close a kept connection at any time, and llama.cpp does after a stream.
            None | Some(Err(TransportError::Http(ureq::Error::Io(_)))) => {}
            Some(sent) => return sent,
        }
        let connection =
            Connection::start(&self.config).map_err(|error| TransportError::Http(error.into()))?;
        self.send_on(connection, uri, json, timeout, cancel)
    }

    fn send_on<'a>(
        &'a self,
        connection: Connection,
        uri: &Uri,
        json: Json,
        timeout: Duration,
        cancel: &'a Cancel,
    ) -> Result<(Parts, Exchange<'a>), TransportError> {
        let mut request = http::Request::new(json);
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = self.headers.clone();
        if request.body().is_some() {
            *request.method_mut() = Method::POST;
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().insert(header::CONTENT_TYPE, json);
        }
        let lost = || TransportError::Http(ureq::Error::ConnectionFailed);
        connection.requests.send(request).map_err(|_| lost())?;

        let waker = connection.waker.clone();
        // If the queue is full, the reader is not asleep.
        let _hook = cancel.on_cancel(move || drop(waker.try_send(Piece::Wake)));
        let mut exchange =
            Exchange { pool: self, connection, cancel, timeout, ended: false, _hook };
        match exchange.receive()? {
            Piece::Head(head) => Ok((*head, exchange)),
            _ => Err(lost()),
        }
    }
}

/// A thread and its connection. Dropping it closes the connection, which ends the thread.
struct Connection {
    agent: Agent,
    requests: Sender<http::Request<Json>>,
    pieces: Receiver<Piece>,
    waker: SyncSender<Piece>,
}

impl Connection {
    fn start(config: &Config) -> io::Result<Self> {
        let (requests, queue) = mpsc::channel();
        let (waker, pieces) = mpsc::sync_channel(PIECES_QUEUED_MAX);
        let connection = Self { agent: config.new_agent(), requests, pieces, waker };
        let agent = connection.agent.clone();
        let out = connection.waker.clone();
        thread::Builder::new().name("tole-http".into()).spawn(move || {
            let mut buffer = vec![0; BUFFER_BYTES];
            for request in queue {
                let pumped = pump(&agent, request, &mut buffer, &out);
                let _ = out.send(pumped.map_or_else(Piece::Failed, |()| Piece::End));
            }
        })?;
        Ok(connection)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.agent.clone().shutdown();
    }
}

fn pump(
    agent: &Agent,
    request: http::Request<Json>,
    buffer: &mut [u8],
    out: &SyncSender<Piece>,
) -> Result<(), ureq::Error> {
    let response = match request.into_parts() {
        (head, Some(json)) => agent.run(http::Request::from_parts(head, &json[..])),
        (head, None) => agent.run(http::Request::from_parts(head, ())),
    };
    let (head, body) = response?.into_parts();
    let mut piece = Piece::Head(Box::new(head));
    let mut body = body.into_reader();
    while out.send(piece).is_ok() {
        piece = match body.read(buffer)? {
            0 => break,
            count => Piece::Bytes(buffer[..count].to_vec()),
        };
    }
    Ok(())
}

/// The body of one response.
pub(crate) struct Exchange<'a> {
    pool: &'a Pool,
    connection: Connection,
    cancel: &'a Cancel,
    pub(crate) timeout: Duration,
    ended: bool,
    _hook: CancelGuard,
}

impl Exchange<'_> {
    /// The next bytes, or `None` at the body's clean end.
    pub(crate) fn read(&mut self) -> Result<Option<Vec<u8>>, TransportError> {
        if !self.ended
            && let Piece::Bytes(bytes) = self.receive()?
        {
            return Ok(Some(bytes));
        }
        self.ended = true;
        Ok(None)
    }

    /// Adds the rest of the body to `body`, stopping once that is longer than `bytes_max`.
    pub(crate) fn read_rest(
        mut self,
        body: &mut Vec<u8>,
        bytes_max: usize,
    ) -> Result<(), TransportError> {
        while body.len() <= bytes_max
            && let Some(bytes) = self.read()?
        {
            body.extend(bytes);
        }
        self.release();
        Ok(())
    }

    /// Keeps the connection for the next request, if its body ends promptly.
    pub(crate) fn release(mut self) {
        self.timeout = DRAIN_TIMEOUT;
        // A last line break may come in a piece of its own.
        if matches!(self.read(), Ok(Some(_))) {
            let _ = self.read();
        }
        if self.ended {
            self.pool.idle.lock().push(self.connection);
        }
    }

    fn receive(&mut self) -> Result<Piece, TransportError> {
        loop {
            if self.cancel.is_cancelled() {
                return Err(TransportError::Cancelled);
            }
            match self.connection.pieces.recv_timeout(self.timeout) {
                Ok(Piece::Wake) => {}
                Ok(Piece::Failed(error)) => return Err(TransportError::Http(error)),
                Ok(piece) => return Ok(piece),
                Err(_) => return Err(TransportError::TimedOut(self.timeout)),
            }
        }
    }
}
