use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::clock::new_uuid;

/// A place in a session, counted from 1. Gaps are legal.
pub type Seq = u64;

/// Text that is not an id or a hash.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct InvalidId(pub(super) &'static str);

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Uuid);

        impl $name {
            /// A new UUIDv7.
            pub fn generate() -> Self {
                Self(new_uuid())
            }

            /// The id with these bits.
            pub const fn from_u128(bits: u128) -> Self {
                Self(Uuid::from_u128(bits))
            }

            /// The id's bits.
            pub const fn as_u128(self) -> u128 {
                self.0.as_u128()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.parse().map(Self).map_err(|_| InvalidId("a UUID"))
            }
        }
    };
}

uuid_id! {
    /// Names a session in every store.
    SessionId
}

uuid_id! {
    /// Names an entry within its session. A fork repeats the ids of its source.
    EntryId
}

impl SessionId {
    /// The last eight digits. The first ones are a time, which neighbouring sessions share.
    pub fn short(self) -> String {
        format!("{:08x}", self.as_u128() as u32)
    }
}

/// tole's own id for a tool call. The ids that servers send repeat, so nothing is keyed by them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(String);

impl CallId {
    /// A new id.
    pub fn generate() -> Self {
        Self::from_uuid(new_uuid().as_u128())
    }

    pub(crate) fn from_uuid(bits: u128) -> Self {
        Self(format!("{:016x}", (bits >> 64) as u64 ^ bits as u64))
    }

    /// The id as it is stored.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for CallId {
    fn from(id: &str) -> Self {
        Self(id.to_owned())
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
