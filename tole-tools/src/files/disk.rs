//! Reading whole files, and replacing them so that a crash leaves the old bytes or the new.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use tole_core::Digest;

/// The largest file that the tools change or delete, since it is held in memory and copied for undo.
pub(crate) const FILE_BYTES_MAX: usize = 16 << 20;

/// Opens a regular file. Opening a pipe or a device could block for ever.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let kind = fs::metadata(path)?.file_type();
    if kind.is_dir() {
        return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder"));
    }
    if !kind.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// A regular file's bytes, or `None` if there is no such file.
pub(crate) fn read(path: &Path, bytes_max: usize) -> io::Result<Option<Vec<u8>>> {
    let file = match open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let length = file.metadata()?.len();
    if length > bytes_max as u64 {
        let message = format!("it has {length} bytes, and the limit is {bytes_max}");
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(bytes_max as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Gives `path` these bytes, creating its folders as needed. A file that exists keeps its mode and
/// owner; a new one gets `mode`. The change is durable once [`flush`] has returned.
///
/// After an error the file is as it was, unless it has several names: see [`is_shared`].
pub(crate) fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(is_shared) {
        // A rename would part this name from the others.
        let mut file = File::options().write(true).open(path)?;
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)?;
        return file.sync_all();
    }
    let mode = old.as_ref().and_then(self::mode).or(mode);
    replace_with(path, &Digest::of(bytes), mode, |file| file.write_all(bytes))
}

/// Puts a new file with `mode` in the place of `path`. `write` gives it the bytes of `content`.
pub(crate) fn replace_with(
    path: &Path,
    content: &Digest,
    mode: Option<u32>,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let old = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
    create_folders(path)?;
    let aside = aside(path, content);
    let _ = fs::remove_file(&aside);
    let mut options = if mode.is_some() { tole_os::private_file() } else { File::options() };
    let mut file = options.write(true).create_new(true).open(&aside)?;
    let written = write(&mut file)
        .and_then(|()| platform::adopt(&file, old.as_ref(), mode))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&aside, path));
    if written.is_err() {
        let _ = fs::remove_file(&aside);
    }
    written
}

/// Where [`replace`] writes first. The name is predictable so that recovery can clear it away.
pub(crate) fn aside(path: &Path, content: &Digest) -> PathBuf {
    let name = Digest::of(format!("{}{content}", path.display()));
    path.with_file_name(format!(".tole-{name:.16}.tmp"))
}

/// Whether `path` has a name that [`aside`] gives.
pub(crate) fn is_aside(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let digits = name.strip_prefix(".tole-").and_then(|rest| rest.strip_suffix(".tmp"));
    digits.is_some_and(|digits| digits.len() == 16 && digits.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// The outermost thing above `path` that is not a folder, such as a link.
pub(crate) fn obstacle(path: &Path) -> Option<&Path> {
    let is_other = |above: &&Path| fs::symlink_metadata(above).is_ok_and(|found| !found.is_dir());
    path.ancestors().skip(1).filter(is_other).last()
}

/// Makes the creation, replacement or removal of `path` durable.
pub(crate) fn flush(path: &Path) -> io::Result<()> {
    path.ancestors().skip(1).find(|folder| folder.is_dir()).map_or(Ok(()), tole_os::flush_dir)
}

/// The folders above `path` that do not exist, innermost first.
pub(crate) fn missing_folders(path: &Path) -> Vec<&Path> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    path.ancestors().skip(1).take_while(is_missing).collect()
}

pub(crate) fn create_folders(path: &Path) -> io::Result<()> {
    missing_folders(path).into_iter().rev().try_for_each(|folder| {
        fs::create_dir_all(folder)?;
        flush(folder)
    })
}

pub(crate) use platform::{is_shared, mode, set_mode, symlink};

#[cfg(unix)]
mod platform {
    use std::{
        fs::{File, Metadata, Permissions},
        io,
        os::unix::fs::{self, MetadataExt, PermissionsExt},
        path::Path,
    };

    /// Whether the file has further hard links, and so is written in place.
    pub(crate) fn is_shared(file: &Metadata) -> bool {
        file.nlink() > 1
    }

    pub(crate) fn mode(file: &Metadata) -> Option<u32> {
        Some(file.mode() & 0o7777)
    }

    pub(crate) fn set_mode(path: &Path, mode: Option<u32>) -> io::Result<()> {
        mode.map_or(Ok(()), |mode| std::fs::set_permissions(path, Permissions::from_mode(mode)))
    }

    pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
        fs::symlink(target, link)
    }

    pub(super) fn adopt(file: &File, old: Option<&Metadata>, mode: Option<u32>) -> io::Result<()> {
        if let Some(old) = old {
            // Only root may give a file away; others can at most keep its group.
            let _ = fs::fchown(file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fs::fchown(file, None, Some(old.gid())));
        }
        mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))
    }
}

/// A new file takes its rights from its folder, and stable Rust cannot count a file's links.
#[cfg(windows)]
mod platform {
    use std::{
        fs::{File, Metadata},
        io,
        os::windows::fs,
        path::Path,
    };

    pub(crate) fn is_shared(_: &Metadata) -> bool {
        false
    }

    pub(crate) fn mode(_: &Metadata) -> Option<u32> {
        None
    }

    pub(crate) fn set_mode(_: &Path, _: Option<u32>) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
        let is_dir = link.with_file_name("").join(target).is_dir();
        if is_dir { fs::symlink_dir(target, link) } else { fs::symlink_file(target, link) }
    }

    pub(super) fn adopt(_: &File, _: Option<&Metadata>, _: Option<u32>) -> io::Result<()> {
        Ok(())
    }
}
