//! Reading and writing at an offset, and telling files apart.

use std::{
    fs::{File, Metadata},
    io,
};

/// Reads at `offset` until `buffer` is full or the file ends, and returns how much was read.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut done = 0;
    while done < buffer.len() {
        match platform::read(file, &mut buffer[done..], offset + done as u64) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

/// Writes all of `bytes` at `offset`.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    platform::write_all(file, bytes, offset)
}

/// A number that differs between two files of one folder. On Windows it is always 0.
pub fn file_identity(metadata: &Metadata) -> u64 {
    platform::identity(metadata)
}

#[cfg(unix)]
mod platform {
    use std::os::unix::fs::{FileExt, MetadataExt};

    use super::{File, Metadata, io};

    pub(super) fn read(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.read_at(buffer, offset)
    }

    pub(super) fn write_all(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    pub(super) fn identity(metadata: &Metadata) -> u64 {
        metadata.ino()
    }
}

#[cfg(windows)]
mod platform {
    use std::{
        io::{Seek, SeekFrom, Write},
        os::windows::fs::FileExt,
    };

    use super::{File, Metadata, io};

    pub(super) fn read(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        file.seek_read(buffer, offset)
    }

    pub(super) fn write_all(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }

    pub(super) fn identity(_: &Metadata) -> u64 {
        0
    }
}
