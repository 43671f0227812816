//! Waiting on loopback for the browser to come back from a sign-in.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    time::{Duration, Instant},
};

use tole_core::Cancel;

use super::endpoint::LoginError;

const PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(20);
/// A browser opens connections that it never uses.
const READ_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_BYTES_MAX: u64 = 64 << 10;

type Parameters = HashMap<String, String>;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) url: String,
}

impl Callback {
    pub(super) fn open(port: Option<u16>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)))?;
        listener.set_nonblocking(true)?;
        Ok(Self { url: format!("http://{}/callback", listener.local_addr()?), listener })
    }

    /// The parameters of the first request that has this `state`. Any page could send another.
    pub(super) fn wait(&self, state: &str, cancel: &Cancel) -> Result<Parameters, LoginError> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE && !cancel.wait(POLL) {
            match self.listener.accept() {
                Ok((stream, _)) => {
                    if let Ok(Some(parameters)) = answer(stream, state) {
                        return Ok(parameters);
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(LoginError::Unfinished)
    }
}

fn answer(mut stream: TcpStream, state: &str) -> io::Result<Option<Parameters>> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(READ_TIMEOUT))?;
    let lines = BufReader::new((&stream).take(REQUEST_BYTES_MAX)).lines();
    let head: Vec<_> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let query = target.strip_prefix("/callback?").unwrap_or_default();
    let parameters: Parameters =
        url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let is_expected = parameters.get("state").is_some_and(|given| given == state);
    let (status, text) = match is_expected {
        true => ("200 OK", "You can close this page, and go back to tole."),
        false => ("400 Bad Request", "This is not the sign-in that tole waits for."),
    };
    let length = text.len();
    let _ = write!(
        stream,
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{text}"
    );
    Ok(is_expected.then_some(parameters))
}
