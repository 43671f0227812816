//! A long reply, streamed to a pseudo-terminal.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    time::Instant,
};

use rustix::{pty, termios};
use serde_json::json;

use crate::{
    bench::{Bench, median, table},
    error::Result,
};

const FILLER: &str = "Some **bold** words and `code`, as in any reply.";

pub(crate) fn run(bench: &Bench) -> Result {
    table(
        "Streaming to a terminal",
        "Reply kB | Pieces | Total ms | Median ms to show a piece | 99.9th centile",
    );
    for kilobytes in [250, 500, 1000] {
        let mut waits = stream(bench, kilobytes * 1000)?;
        waits.sort_by(f64::total_cmp);
        let pieces = waits.len();
        let total = waits.iter().sum::<f64>();
        let slow = waits[pieces - 1 - pieces / 1000];
        println!("| {kilobytes} | {pieces} | {total:.0} | {:.3} | {slow:.3} |", median(waits));
    }
    Ok(())
}

/// Sends each piece once the terminal has shown the one before, and returns each one's wait.
fn stream(bench: &Bench, bytes: usize) -> Result<Vec<f64>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let job =
        bench.tole("jsonl")?.env("TOLE_BASE_URL", url).env("TERM", "xterm").args(["run", "hi"]);
    job.write("tole/config.toml", "context_window = 1000000")?;

    let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let size = termios::Winsize { ws_row: 40, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    termios::tcsetwinsize(&master, size)?;
    let terminal = File::from(pty::ioctl_tiocgptpeer(&master, flags)?);
    let mut tole =
        job.under(Command::new("env")).stdout(terminal.try_clone()?).stderr(terminal).spawn()?;
    let mut screen = BufReader::new(File::from(master));

    let mut server = listener.accept()?.0;
    server.set_nodelay(true)?;
    server.read_exact(&mut [0])?;
    server.write_all(
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n",
    )?;
    let mut waits = Vec::new();
    for number in 0..bytes / (FILLER.len() + 3) {
        let text = format!("{FILLER} @{}", if number % 8 == 7 { "\n\n" } else { " " });
        let event = format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]}));
        let sent = Instant::now();
        server.write_all(event.as_bytes())?;
        screen.skip_until(b'@')?;
        waits.push(sent.elapsed().as_secs_f64() * 1e3);
    }
    tole.kill()?;
    tole.wait()?;
    Ok(waits)
}
