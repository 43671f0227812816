//! Streams the elements of a JSON array, which may stand under the key `messages`.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader, Read},
    ops::ControlFlow,
};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::{
    Error,
    source::{RECORD_BYTES_MAX, Source},
};

/// Takes the number of a document in the file, and the text of one of its elements.
type Visit<'a> = dyn FnMut(usize, &str) -> Result<ControlFlow<()>, Error> + 'a;

/// Visits the elements of each of the file's documents, of which there is usually one.
pub(crate) fn each(source: &mut Source<'_>, visit: &mut Visit<'_>) -> Result<(), Error> {
    let room = Cell::new(RECORD_BYTES_MAX);
    let text = BufReader::new(Limited { text: source.text()?, room: &room });
    let mut json = serde_json::Deserializer::from_reader(text);
    let mut walk = Walk { visit, room: &room, document: 0, stopped: None };
    // `end` only looks ahead, so its failure means that another document follows.
    let error = loop {
        let Err(rest) = json.end() else { return Ok(()) };
        let walked = if rest.is_io() { Err(rest) } else { walk.deserialize(&mut json) };
        match (walk.stopped.take(), walked) {
            (Some(stopped), _) => return stopped,
            (None, Err(_)) if room.get() == 0 => {
                let place = "a record".to_owned();
                return Err(Error::TooLong { place, bytes_max: RECORD_BYTES_MAX });
            }
            (None, Err(error)) if error.is_io() => return Err(Error::Read(error.into())),
            (None, Err(error)) => break error,
            (None, Ok(())) => walk.document += 1,
        }
    };
    drop(json);
    Err(source.find_bad_encoding()?.unwrap_or(Error::Json(error)))
}

struct Limited<'a, R> {
    text: R,
    /// What the element in progress may still take.
    room: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.room.set(self.room.get().saturating_sub(count as u64));
        if self.room.get() == 0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(count)
    }
}

struct Walk<'a, 'b> {
    visit: &'a mut Visit<'b>,
    room: &'a Cell<u64>,
    document: usize,
    /// Why `visit` ended the walk, which serde's errors cannot carry.
    stopped: Option<Result<(), Error>>,
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        // As raw text first, so that one odd element does not end the array.
        while let Some(raw) = array.next_element::<Box<RawValue>>()? {
            self.room.set(RECORD_BYTES_MAX);
            let visited = (self.visit)(self.document, raw.get());
            if !matches!(visited, Ok(ControlFlow::Continue(()))) {
                self.stopped = Some(visited.map(drop));
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            self.room.set(RECORD_BYTES_MAX);
            if key == "messages" {
                object.next_value_seed(&mut *self)?;
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
