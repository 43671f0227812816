//! What tole's stores and tools need of a file system, on each platform: locks that die with
//! their holder, flushes of folders, and files that only their owner can read.
//!
//! ```
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("session.lock");
//!
//! let lock = tole_os::Lock::try_acquire(&path)?;
//! assert!(lock.is_some() && tole_os::Lock::is_held(&path));
//! drop(lock);
//! assert!(!tole_os::Lock::is_held(&path));
//! # Ok::<(), std::io::Error>(())
//! ```

mod file;
mod flush;
mod lock;
mod private;
mod replace;
mod text;

pub use file::{file_identity, read_at, write_at};
pub use flush::flush_dir;
pub use lock::Lock;
pub use private::{create_private_dir, private_dir, private_file};
pub use replace::{is_disk_full, remove_file, replace_file};
pub use text::{TextError, decode_text, decode_text_as, find_encoding, is_binary};
