//! The lines of a log, as bytes.
//!
//! Every line but the header is a JSON object whose last member is `"crc"`, the CRC-32 of the bytes
//! before that member. Its first member tells its kind, so finding a line needs no parsing.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tole_core::{Commit, Digest, Entry, Head, Seq};

/// Four times the largest payload.
pub(crate) const LINE_BYTES_MAX: u64 = 256 << 20;
pub(crate) const HEADER_BYTES_MAX: u64 = 4 << 10;
/// No seal is longer.
const SEAL_BYTES_MAX: usize = 80;

const FORMAT: &str = "tole-session";
const COMMIT: &[u8] = br#"{"prev_seq":"#;
const SEAL: &[u8] = br#"{"seal":"#;
const CHECKPOINT: &[u8] = br#"{"checkpoint":"#;
const CRC_BYTES: usize = br#","crc":"01234567"}"#.len();

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    format: &'a str,
    storage_version: u32,
}

/// Vouches that all before it has reached the disk.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Seal {
    #[serde(rename = "seal")]
    pub(crate) seq: Seq,
    /// It was written before the log got its name, so it does not vouch for that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) aside: bool,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint<H> {
    checkpoint: H,
}

pub(crate) enum Line {
    Commit(Commit),
    Seal(Seal),
    Checkpoint(Head),
    Blank,
}

/// Why a line cannot be used.
pub(crate) type Cause = &'static str;

pub(crate) fn push_header(out: &mut Vec<u8>, storage_version: u32) {
    push_json(out, &Header { format: FORMAT, storage_version });
    out.push(b'\n');
}

/// The storage version, if `text` is a header. Whatever else a later version puts there is ignored.
pub(crate) fn header_version(text: &[u8]) -> Option<u32> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let header: Header<'_> = serde_json::from_slice(text).ok()?;
    (header.format == FORMAT && header.storage_version > 0).then_some(header.storage_version)
}

pub(crate) fn push_checkpoint(out: &mut Vec<u8>, head: &Head) {
    push(out, &Checkpoint { checkpoint: head });
}

/// Adds `object` as a line with a checksum.
pub(crate) fn push(out: &mut Vec<u8>, object: &impl Serialize) {
    let start = out.len();
    push_json(out, object);
    out.pop();
    let ending = ending(&out[start..]);
    out.extend_from_slice(&ending);
    out.push(b'\n');
}

fn push_json(out: &mut Vec<u8>, object: &impl Serialize) {
    serde_json::to_writer(out, object).expect("the record's types serialize");
}

fn ending(body: &[u8]) -> [u8; CRC_BYTES] {
    let mut ending = *br#","crc":"00000000"}"#;
    let crc = crc32fast::hash(body);
    for (place, digit) in ending[8..16].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(crc >> (4 * place) & 15) as usize];
    }
    ending
}

/// `text` without its line ending, if its checksum is right.
fn checked(text: &[u8]) -> Result<&[u8], Cause> {
    let text = text.trim_ascii_end();
    match text.split_last_chunk() {
        Some((body, found)) if *found == ending(body) => Ok(text),
        _ if text.contains(&0) => Err("the line holds NUL bytes"),
        _ => Err("the line does not match its checksum: it was edited or cut short"),
    }
}

/// The lines of a short file, without their line feeds.
pub(crate) fn split(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]);
    ends.map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
}

/// Reads a line that [`push`] wrote.
pub(crate) fn object<T: DeserializeOwned>(text: &[u8]) -> Result<T, Cause> {
    // Checking the whole line at once spares the parser a check of each string.
    let text = str::from_utf8(checked(text)?).map_err(|_| "the line is not UTF-8")?;
    serde_json::from_str(text).map_err(|_| "the line is not one that tole writes")
}

impl Line {
    pub(crate) fn parse(text: &[u8]) -> Result<Self, Cause> {
        if text.starts_with(SEAL) {
            object(text).map(Self::Seal)
        } else if text.starts_with(CHECKPOINT) {
            object(text).map(|line: Checkpoint<Head>| Self::Checkpoint(line.checkpoint))
        } else if text.trim_ascii().is_empty() {
            Ok(Self::Blank)
        } else {
            let commit: Commit = object(text)?;
            // A search by seq and a walk by pages both rely on this order.
            let mut seqs = commit.entries.iter().map(|entry| entry.seq);
            let last = seqs.try_fold(commit.prev_seq, |last, seq| (seq > last).then_some(seq));
            if commit.seq > commit.prev_seq && last.is_some_and(|last| last <= commit.seq) {
                return Ok(Self::Commit(commit));
            }
            Err("the line's seqs are out of order")
        }
    }
}

/// The entries of a commit line that fails its checksum, if it is still JSON: each one that matches
/// its own hash, and `None` for each other. `hash` is that of the entry before, and moves on.
pub(crate) fn remains(text: &[u8], hash: &mut Digest) -> Vec<Option<Entry>> {
    let commit: Commit = serde_json::from_str(&String::from_utf8_lossy(text)).unwrap_or_default();
    let check = |entry: Entry| {
        let before = std::mem::replace(hash, entry.hash);
        entry.check_hash(&before).is_ok().then_some(entry)
    };
    commit.entries.into_iter().map(check).collect()
}

/// The seq of a sound commit line, found without parsing its entries.
pub(crate) fn commit_seq(text: &[u8]) -> Option<Seq> {
    let mut members = text.strip_prefix(COMMIT)?.split(|byte| *byte == b',');
    let digits = members.nth(1)?.strip_prefix(br#""seq":"#)?;
    checked(text).ok()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

pub(crate) fn checkpoint(text: &[u8]) -> Option<Head> {
    let line: Checkpoint<Head> = text.starts_with(CHECKPOINT).then(|| object(text).ok())??;
    Some(line.checkpoint)
}

/// The seal that is or ends `text`, and where in `text` it starts. Damage that took the line feed
/// before a seal must not pass for a torn write, so the seal counts all the same.
pub(crate) fn final_seal(text: &[u8]) -> Option<(usize, Seal)> {
    // A torn commit could end in a payload's copy of a seal, but never with a line feed after it.
    let from = if text.ends_with(b"\n") { text.len().saturating_sub(SEAL_BYTES_MAX) } else { 0 };
    let start = from + memchr::memrchr(b'{', &text[from..])?;
    let whole = (start == 0 || text.ends_with(b"\n")) && text[start..].starts_with(SEAL);
    Some((start, whole.then(|| object(&text[start..]).ok())??))
}
