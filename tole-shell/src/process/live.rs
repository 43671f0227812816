//! Output on its way to a listener, who may be slower than the child.

/// What waits for the listener. Past it, lines are skipped.
const PENDING_BYTES_MAX: usize = 128 << 10;
const SKIPPED: &[u8] = b"\n[output skipped]\n";

/// Only whole lines are skipped, so a secret value is never split where redaction would miss it.
#[derive(Debug, Default)]
pub(super) struct Live {
    pending: Vec<u8>,
    state: State,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    #[default]
    Passing,
    /// Discarding until the listener has caught up.
    Full,
    /// Discarding the rest of a line.
    Resuming,
}

impl Live {
    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        match self.state {
            State::Passing => {}
            State::Full => return,
            State::Resuming => {
                let Some(at) = bytes.iter().position(is_break) else { return };
                bytes = &bytes[at + 1..];
                self.state = State::Passing;
            }
        }
        self.pending.extend(bytes);
        if self.pending.len() > PENDING_BYTES_MAX {
            let end = self.pending[..PENDING_BYTES_MAX].iter().rposition(is_break);
            self.pending.truncate(end.unwrap_or(PENDING_BYTES_MAX));
            self.pending.extend(SKIPPED);
            self.state = State::Full;
        }
    }

    /// What is waiting, up to its last whole character.
    pub(super) fn take(&mut self) -> String {
        if self.state == State::Full {
            self.state = State::Resuming;
        }
        let torn = self.pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<_> = self.pending.drain(..self.pending.len() - torn).collect();
        String::from_utf8_lossy(&whole).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_listener_misses_whole_lines_only() {
        let mut live = Live::default();
        "0123456789\n".repeat(50_000).as_bytes().chunks(1000).for_each(|part| live.push(part));
        let text = live.take();
        assert!(text.len() <= PENDING_BYTES_MAX + SKIPPED.len());
        assert!(text.ends_with("\n0123456789\n[output skipped]\n"));
        live.push(b"789\nnext \xE6\x97");
        assert_eq!(live.take(), "next ");
        live.push(b"\xA5");
        assert_eq!(live.take(), "日");
    }
}
