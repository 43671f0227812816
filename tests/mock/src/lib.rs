//! A strict chat-completions server on loopback, for tests and benchmarks.
//!
//! A [`Mock`] answers each request with a [`Response`], from a script or from a closure. Like the
//! pickiest real servers, it answers 400 to a malformed history; such a request reaches neither
//! the script nor the closure, and [`Mock::rejections`] says what was wrong with it.
//!
//! ```
//! use serde_json::json;
//! use tole_mock::{Mock, Response};
//!
//! let mock = Mock::script([
//!     Response::call("read_file", json!({"path": "notes.txt"})),
//!     Response::text("The secret word is plum."),
//! ]);
//! assert!(mock.url().ends_with("/v1"));
//! ```

mod programs;
mod response;
mod server;
mod strict;

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;

pub use programs::{program, skip};
pub use response::Response;
pub use server::Seen;
use server::Server;

/// A running server. Dropping it stops it and closes its connections.
pub struct Mock {
    address: SocketAddr,
    server: Arc<Server>,
}

impl Mock {
    /// Answers each well-formed chat request with what `answer` makes of its body.
    ///
    /// # Panics
    ///
    /// If no port on loopback is free.
    pub fn start(answer: impl Fn(&Value) -> Response + Send + Sync + 'static) -> Self {
        Self::start_on(0, answer).expect("a free port on loopback")
    }

    /// Answers with these responses in order, and with 400 once they have run out.
    pub fn script(responses: impl IntoIterator<Item = Response>) -> Self {
        let left = Mutex::new(responses.into_iter().collect::<VecDeque<_>>());
        Self::start(move |_| {
            left.lock().pop_front().unwrap_or_else(|| Response::refusal("the script has run out"))
        })
    }

    /// Like [`start`](Self::start), on a given port.
    pub fn start_on(
        port: u16,
        answer: impl Fn(&Value) -> Response + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let address = listener.local_addr()?;
        let server = Arc::new(Server::new(Box::new(answer)));
        let serving = Arc::clone(&server);
        thread::spawn(move || serving.accept(&listener));
        Ok(Self { address, server })
    }

    /// Answers `GET path` with `response`. At first only `/v1/models` is served, naming `mock`.
    pub fn on_get(&self, path: &str, response: Response) {
        self.server.log().pages.insert(path.to_owned(), response);
    }

    /// Keeps no requests from now on, so that a long run takes no memory.
    pub fn stop_recording(&self) {
        self.server.log().forgetful = true;
    }

    /// The base URL, which ends in `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The bodies of the chat requests so far, rejected ones included.
    pub fn requests(&self) -> Vec<Value> {
        let log = self.server.log();
        log.seen.iter().filter(|seen| seen.is_chat()).map(|seen| seen.body.clone()).collect()
    }

    /// Every request so far, with its path and headers.
    pub fn seen(&self) -> Vec<Seen> {
        self.server.log().seen.clone()
    }

    /// A header of the latest request.
    pub fn header(&self, name: &str) -> Option<String> {
        self.server.log().seen.last()?.header(name).map(str::to_owned)
    }

    /// What was wrong with each request that was malformed.
    pub fn rejections(&self) -> Vec<String> {
        self.server.log().rejections.clone()
    }

    /// How many connections were opened.
    pub fn connections(&self) -> usize {
        self.server.log().connections
    }

    /// Waits until `count` chat requests have arrived.
    ///
    /// # Panics
    ///
    /// If they have not after a minute.
    pub fn wait_for_requests(&self, count: usize) {
        let arrived = self.server.wait_for_chats(count, Duration::from_secs(60));
        assert!(arrived >= count, "waited for {count} requests, and {arrived} came");
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.stop();
        // Only a connection wakes the thread that waits for one.
        let _ = TcpStream::connect(self.address);
    }
}
