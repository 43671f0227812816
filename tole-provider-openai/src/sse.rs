//! Splits a stream of server-sent events into the data of each event.

use std::mem;

/// An event was longer than the parser's limit.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TooLong;

/// Works on bytes, so it does not matter where a read ends, even within a character.
pub(crate) struct Parser {
    bytes_max: usize,
    line: Vec<u8>,
    data: Vec<u8>,
    after_cr: bool,
}

impl Parser {
    /// It holds at most `bytes_max` of an unfinished event.
    pub(crate) fn new(bytes_max: usize) -> Self {
        Self { bytes_max, line: Vec::new(), data: Vec::new(), after_cr: false }
    }

    /// Consumes `bytes` up to the end of the next event that has data, and returns that data.
    pub(crate) fn next(&mut self, bytes: &mut &[u8]) -> Result<Option<Vec<u8>>, TooLong> {
        while let [first, rest @ ..] = *bytes {
            if mem::take(&mut self.after_cr) && *first == b'\n' {
                *bytes = rest;
                continue;
            }
            let end = bytes.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let (text, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            if self.line.len() + self.data.len() + text.len() > self.bytes_max {
                return Err(TooLong);
            }
            self.line.extend_from_slice(text);
            *bytes = rest.get(1..).unwrap_or_default();
            let Some(line_end) = rest.first() else { break };
            self.after_cr = *line_end == b'\r';
            if !self.line.is_empty() {
                self.end_line();
            } else if let Some(data) = self.take_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The data of an event that the stream ended in.
    pub(crate) fn finish(mut self) -> Option<Vec<u8>> {
        self.end_line();
        self.take_data()
    }

    fn end_line(&mut self) {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if let Some(value) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
            self.data.push(b'\n');
        }
        self.line.clear();
    }

    fn take_data(&mut self) -> Option<Vec<u8>> {
        let mut data = mem::take(&mut self.data);
        data.pop();
        (!data.trim_ascii().is_empty()).then_some(data)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn parse(stream: &[u8], piece: usize, bytes_max: usize) -> Result<Vec<Vec<u8>>, TooLong> {
        let mut parser = Parser::new(bytes_max);
        let mut events = Vec::new();
        for mut bytes in stream.chunks(piece) {
            while let Some(data) = parser.next(&mut bytes)? {
                events.push(data);
            }
            assert!(parser.line.len() + parser.data.len() <= bytes_max);
        }
        events.extend(parser.finish());
        Ok(events)
    }

    #[test]
    fn an_endless_line_or_event_is_refused() {
        assert_eq!(parse(&[b'x'; 65], 7, 64), Err(TooLong));
        assert_eq!(parse(&b"data: x\n".repeat(40), 7, 64), Err(TooLong));
        assert_eq!(parse(&b": alive\n".repeat(40), 7, 64), Ok(vec![]));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_legal_framing_gives_back_the_events(
            events in vec(vec("[a-z:你🦀][a-z :你🦀]{0,8}", 1..4), 0..6),
            line_end in select(vec!["\n", "\r\n", "\r"]),
            field in select(vec!["data:", "data: "]),
            noise in select(vec!["", ": alive\n", "event: x\nid: 1\n", "data:\n\n", "\u{feff}"]),
            piece in 1..20_usize,
        ) {
            let framed = events.iter().map(|lines| {
                format!("{noise}{field}{}\n\n", lines.join(&format!("\n{field}")))
            });
            let stream = framed.collect::<String>().replace('\n', line_end);
            let expected: Vec<_> = events.iter().map(|lines| lines.join("\n").into()).collect();
            prop_assert_eq!(parse(stream.as_bytes(), piece, 1000), Ok(expected));
        }

        #[test]
        fn any_bytes_parse_alike_however_they_are_split_and_within_the_limit(
            parts in vec(prop_oneof![
                select(vec!["data:", " ", "\r", "\n", ":"]).prop_map(Vec::from),
                vec(any::<u8>(), 0..6),
            ], 0..60),
            piece in 1..9_usize,
        ) {
            let stream = parts.concat();
            prop_assert_eq!(parse(&stream, piece, 32), parse(&stream, usize::MAX, 32));
        }
    }
}
