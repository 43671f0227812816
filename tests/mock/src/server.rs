//! HTTP/1.1 with keep-alive, on a thread for each connection.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::{Response, response::End, strict};

type Answer = Box<dyn Fn(&Value) -> Response + Send + Sync>;

/// A request as it arrived.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Seen {
    /// Such as `POST`.
    pub method: String,
    /// The path with its query.
    pub path: String,
    /// Names and values.
    pub headers: Vec<(String, String)>,
    /// Null unless the body is JSON.
    pub body: Value,
    /// The body's length.
    pub body_bytes: usize,
}

impl Seen {
    /// The value of a header, whatever the case of its name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(each, _)| each.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub(crate) fn is_chat(&self) -> bool {
        self.method == "POST" && self.route().ends_with("/chat/completions")
    }

    fn route(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }

    /// `None` once the client has closed the connection.
    fn read(reader: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).map_err(io::Error::other)?;
        let pair = |header: &httparse::Header<'_>| {
            (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned())
        };
        let mut seen = Self {
            method: request.method.unwrap_or_default().to_owned(),
            path: request.path.unwrap_or_default().to_owned(),
            headers: request.headers.iter().map(pair).collect(),
            body: Value::Null,
            body_bytes: 0,
        };
        let length = seen.header("content-length").and_then(|text| text.parse().ok()).unwrap_or(0);
        let mut body = Vec::new();
        seen.body_bytes = reader.take(length).read_to_end(&mut body)?;
        seen.body = serde_json::from_slice(&body).unwrap_or_default();
        // A client that was killed halfway through its request has sent none.
        Ok((seen.body_bytes as u64 == length).then_some(seen))
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) seen: Vec<Seen>,
    pub(crate) rejections: Vec<String>,
    pub(crate) connections: usize,
    pub(crate) pages: HashMap<String, Response>,
    pub(crate) forgetful: bool,
    chats: usize,
    open: HashMap<usize, Arc<TcpStream>>,
    stopped: bool,
}

pub(crate) struct Server {
    answer: Answer,
    log: Mutex<Log>,
    arrived: Condvar,
}

impl Server {
    pub(crate) fn new(answer: Answer) -> Self {
        let models = json!({"object": "list", "data": [{"id": "mock", "object": "model"}]});
        let pages = HashMap::from([("/v1/models".into(), Response::raw(models.to_string()))]);
        Self { answer, log: Mutex::new(Log { pages, ..Log::default() }), arrived: Condvar::new() }
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }

    /// Returns how many have arrived.
    pub(crate) fn wait_for_chats(&self, count: usize, patience: Duration) -> usize {
        let mut log = self.log();
        self.arrived.wait_while_for(&mut log, |log| log.chats < count, patience);
        log.chats
    }

    pub(crate) fn stop(&self) {
        let mut log = self.log();
        log.stopped = true;
        for stream in log.open.values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub(crate) fn accept(self: Arc<Self>, listener: &TcpListener) {
        for stream in listener.incoming().flatten().map(Arc::new) {
            let mut log = self.log();
            if log.stopped {
                return;
            }
            log.connections += 1;
            let key = log.connections;
            log.open.insert(key, Arc::clone(&stream));
            let server = Arc::clone(&self);
            thread::spawn(move || {
                // Clients are killed in mid-reply on purpose, and a failed assertion in `answer`
                // must close the connection rather than leave its client waiting.
                let serve = std::panic::AssertUnwindSafe(|| server.serve(&stream));
                let _ = std::panic::catch_unwind(serve);
                server.log().open.remove(&key);
            });
        }
    }

    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        let mut writer = BufWriter::with_capacity(64 << 10, stream);
        while let Some(seen) = Seen::read(&mut reader)? {
            let (response, number) = self.respond(&seen);
            thread::sleep(response.delay);
            if response.end != End::Silent {
                let (content_type, pieces) = response.render(&seen.body, seen.body_bytes, number);
                send(&mut writer, &response, content_type, &pieces)?;
            }
            match response.end {
                End::Complete => {}
                End::HangUp => break,
                End::Stall | End::Silent => {
                    return io::copy(&mut reader, &mut io::sink()).map(drop);
                }
            }
        }
        Ok(())
    }

    /// The response, and how many chat requests there have been.
    fn respond(&self, seen: &Seen) -> (Response, usize) {
        let mut log = self.log();
        if !log.forgetful {
            log.seen.push(seen.clone());
        }
        if !seen.is_chat() {
            let missing = || Response::error(404, json!({"error": {"message": "no such path"}}));
            return (log.pages.get(seen.route()).cloned().unwrap_or_else(missing), log.chats);
        }
        log.chats += 1;
        let number = log.chats;
        drop(log);
        self.arrived.notify_all();

        let response = match strict::check(&seen.body) {
            Ok(()) => (self.answer)(&seen.body),
            Err(fault) => Response::refusal(&fault),
        };
        self.log().rejections.extend(response.refusal.clone());
        (response, number)
    }
}

fn send(
    writer: &mut impl Write,
    response: &Response,
    content_type: &str,
    pieces: &[Vec<u8>],
) -> io::Result<()> {
    write!(writer, "HTTP/1.1 {} Mock\r\n", response.status.unwrap_or(200))?;
    for (name, value) in &response.headers {
        write!(writer, "{name}: {value}\r\n")?;
    }
    write!(writer, "content-type: {content_type}\r\ntransfer-encoding: chunked\r\n\r\n")?;
    for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
        write!(writer, "{:x}\r\n", piece.len())?;
        writer.write_all(piece)?;
        writer.write_all(b"\r\n")?;
        if !response.pause.is_zero() {
            writer.flush()?;
            thread::sleep(response.pause);
        }
    }
    if response.end == End::Complete {
        writer.write_all(b"0\r\n\r\n")?;
    }
    writer.flush()
}
