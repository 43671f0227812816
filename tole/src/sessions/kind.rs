use serde::{Deserialize, Serialize};

/// One of the stores that come with tole. Each needs the Cargo feature of its name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[strum(
    serialize_all = "lowercase",
    ascii_case_insensitive,
    parse_err_ty = UnknownStore,
    parse_err_fn = unknown
)]
pub enum StoreKind {
    /// A file for each session.
    Jsonl,
    /// The database `tole.db`.
    Sqlite,
    /// A server.
    Postgres,
}

/// A word that names no store.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the stores are jsonl, sqlite and postgres")]
pub struct UnknownStore;

fn unknown(_: &str) -> UnknownStore {
    UnknownStore
}

impl StoreKind {
    /// The word for each.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// Its word, which is also its [`Store::kind`](tole_core::Store::kind).
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl TryFrom<String> for StoreKind {
    type Error = UnknownStore;

    fn try_from(word: String) -> Result<Self, UnknownStore> {
        word.parse()
    }
}
