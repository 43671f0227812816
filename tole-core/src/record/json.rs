use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

/// One JSON value on one line, kept byte for byte because the hash chain covers its text.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Serializes `value`.
    pub fn new(value: &impl Serialize) -> serde_json::Result<Self> {
        Self::from_raw(serde_json::value::to_raw_value(value)?)
    }

    /// Takes text that is JSON already.
    pub fn from_text(text: String) -> serde_json::Result<Self> {
        Self::from_raw(RawValue::from_string(text)?)
    }

    /// For the core's own types, whose maps all have text keys.
    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self::new(value).expect("the record's types serialize")
    }

    fn from_raw(raw: Box<RawValue>) -> serde_json::Result<Self> {
        if raw.get().contains('\n') || raw.get().contains('\r') {
            return Err(de::Error::custom("a stored JSON value must be on one line"));
        }
        Ok(Self(raw))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Reads the value as a `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_raw(Deserialize::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
