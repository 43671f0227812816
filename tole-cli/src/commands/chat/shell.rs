//! `!COMMAND`: the person's own command, whose output the model is shown.

use std::{
    io::{self, Read},
    process::Command,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use tole::Chat;
use tole_core::{Secrets, text::Clipper};
use tole_terminal::{Screen, safe};

use crate::{output, signals::Signals};

const POLL: Duration = Duration::from_millis(20);
/// How long output is awaited once the command has ended, from what it left in the background.
const LINGER: Duration = Duration::from_millis(200);

/// Runs `command` on the person's keyboard, shows its output as it comes, and returns that.
pub(super) fn watch(
    mut command: Command,
    secrets: &Secrets,
    screen: &Screen,
    signals: &Signals,
) -> io::Result<String> {
    let (mut reader, writer) = io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds the pipe's other end open.
    drop(command);
    let (sender, pieces) = mpsc::sync_channel(4);
    thread::Builder::new().spawn(move || {
        let mut bytes = [0; 8192];
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        while let Ok(count @ 1..) = reader.read(&mut bytes) {
            let mut text = String::with_capacity(3 * count + 16);
            let _ = decoder.decode_to_string(&bytes[..count], &mut text, false);
            // Once nobody listens it reads on, so that a job in the background is not killed.
            let _ = sender.send(text);
        }
    })?;
    let mut kept = Clipper::new(Chat::COMMAND_OUTPUT_BYTES_MAX);
    let mut undecided = String::new();
    let mut ended = None;
    let status = loop {
        match pieces.recv_timeout(POLL) {
            Ok(piece) => {
                screen.print(&safe(&piece));
                kept.push(secrets.redact_piece(&mut undecided, &piece).as_bytes());
            }
            Err(RecvTimeoutError::Disconnected) => break child.wait()?,
            Err(RecvTimeoutError::Timeout) => {}
        }
        if signals.leaving() {
            child.kill()?;
        }
        if let Some(status) = child.try_wait()?
            && ended.get_or_insert_with(Instant::now).elapsed() > LINGER
        {
            break status;
        }
    };
    kept.push(secrets.redact(&undecided).as_bytes());
    let mut text = kept.clipped().text;
    if !text.is_empty() && !text.ends_with('\n') {
        screen.print("\n");
        text.push('\n');
    }
    if !status.success() {
        output::note(status.to_string());
        text += &format!("[{status}]");
    }
    Ok(text)
}
