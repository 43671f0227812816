//! Reading git's index, in the versions 2 to 4 of gitformat-index(5).

use std::ops::Range;

use super::stat::{NANOSECONDS, Stat};

/// The ten numbers that precede an entry's object id.
const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: u16 = 0x4000;
const LINK_MODE: u32 = 0o120_000;

/// The entries, in order of path. An index that cannot be read has none, so its files are copied.
#[derive(Debug, Default)]
pub(super) struct Index {
    pub(super) bytes: Vec<u8>,
    id_bytes: usize,
    paths: Vec<u8>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    offset: usize,
    path: Range<usize>,
}

impl Index {
    /// `id_bytes` is the length of the repository's object ids.
    pub(super) fn parse(bytes: Vec<u8>, id_bytes: usize) -> Self {
        let mut index = Self { bytes, id_bytes, ..Self::default() };
        if index.read_entries().is_none() {
            index.entries.clear();
        }
        index
    }

    fn read_entries(&mut self) -> Option<()> {
        let version = self.number(4).filter(|version| (2..=4).contains(version))?;
        self.bytes.starts_with(b"DIRC").then_some(())?;
        let mut offset = 12;
        let mut previous = 0..0;
        for _ in 0..self.number(8)? {
            let mut at = offset + STAT_BYTES + self.id_bytes;
            let flags = u16::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?);
            at += if flags & EXTENDED_FLAG == 0 { 2 } else { 4 };
            let start = self.paths.len();
            if version == 4 {
                let shared = previous.len().checked_sub(self.varint(&mut at)?)?;
                self.paths.extend_from_within(previous.start..previous.start + shared);
            }
            let end = at + memchr::memchr(0, self.bytes.get(at..)?)?;
            self.paths.extend_from_slice(&self.bytes[at..end]);
            // Version 4 can spell out far more than it holds.
            (self.paths.len() <= self.bytes.len() * 16).then_some(())?;
            previous = start..self.paths.len();
            self.entries.push(Entry { offset, path: previous.clone() });
            let length = end + 1 - offset;
            offset += if version == 4 { length } else { length.next_multiple_of(8) };
        }
        Some(())
    }

    fn number(&self, at: usize) -> Option<u32> {
        Some(u32::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    fn varint(&self, at: &mut usize) -> Option<usize> {
        let mut value = 0_usize;
        loop {
            let byte = *self.bytes.get(*at)?;
            *at += 1;
            value += usize::from(byte & 0x7f);
            if byte < 0x80 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }

    fn path(&self, entry: &Entry) -> &[u8] {
        &self.paths[entry.path.clone()]
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The entries whose path starts with `prefix`.
    pub(super) fn under(&self, prefix: &str) -> Range<usize> {
        let prefix = prefix.as_bytes();
        let start = self.entries.partition_point(|entry| self.path(entry) < prefix);
        let rest = &self.entries[start..];
        start..start + rest.partition_point(|entry| self.path(entry).starts_with(prefix))
    }

    /// The entry for `name` among those [`under`](Self::under) `prefix`.
    pub(super) fn find(&self, among: &Range<usize>, prefix: &str, name: &str) -> Option<usize> {
        let rest = |entry| self.path(entry).get(prefix.len()..).unwrap_or_default();
        let found =
            self.entries[among.clone()].binary_search_by(|entry| rest(entry).cmp(name.as_bytes()));
        Some(among.start + found.ok()?)
    }

    pub(super) fn has_file_named(&self, name: &str) -> bool {
        memchr::memmem::find(&self.paths, name.as_bytes()).is_some()
    }

    pub(super) fn object_id(&self, entry: usize) -> Option<&[u8]> {
        self.bytes.get(self.entries.get(entry)?.offset + STAT_BYTES..)?.get(..self.id_bytes)
    }

    /// Whether the file is as git last saw it. The index holds the low 32 bits of each number.
    pub(super) fn agrees_with(&self, entry: usize, stat: &Stat) -> bool {
        let offset = self.entries[entry].offset;
        let field = |number: usize| self.number(offset + 4 * number).unwrap_or_default();
        let time = |number| i64::from(field(number)) * NANOSECONDS + i64::from(field(number + 1));
        time(0) == stat.changed_ns
            && time(2) == stat.modified_ns
            && field(5) == stat.inode as u32
            && (field(6) == LINK_MODE) == stat.is_link
            && field(9) == stat.size as u32
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Index;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_bytes_give_an_index_whose_entries_can_be_read(
            version in 2_u8..=4,
            count in 0_u8..4,
            body in proptest::collection::vec(prop_oneof![Just(0_u8), any::<u8>()], 0..400),
        ) {
            let header = [b'D', b'I', b'R', b'C', 0, 0, 0, version, 0, 0, 0, count];
            let index = Index::parse([&header[..], &body].concat(), 20);
            prop_assert!([0, usize::from(count)].contains(&index.len()));
            for entry in index.under("") {
                prop_assert_eq!(index.object_id(entry).map(<[u8]>::len), Some(20));
            }
        }
    }
}
