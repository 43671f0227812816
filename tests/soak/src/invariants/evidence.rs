//! What an invariant may look at.

use std::path::PathBuf;

use crate::{
    round::{History, Round},
    scratch::Scratch,
    server::Server,
};

pub(crate) struct Evidence<'a> {
    pub(crate) round: &'a Round<'a>,
    pub(crate) history: &'a History,
    pub(crate) scratch: &'a Scratch<'a>,
    pub(crate) server: &'a Server,
    /// The path and bytes of every file that tole keeps.
    pub(crate) stored: &'a [(PathBuf, Vec<u8>)],
    /// A home that holds only a copy of `tole.db`, if one was taken.
    pub(crate) database_copy: Option<PathBuf>,
    /// Whether to run queries. They bring the index up to date, so some rounds must leave it stale.
    pub(crate) query: bool,
}
