use crate::error::Error;

/// An answer, and what it leaves out because that could not be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Partial<T> {
    /// What could be read.
    pub found: T,
    /// One sentence for each thing that is left out. Empty if the answer is whole.
    pub missing: Vec<String>,
}

impl<T> Partial<T> {
    /// The answer if it is whole, and otherwise [`Error::Incomplete`].
    pub fn whole(self) -> Result<T, Error> {
        if self.missing.is_empty() { Ok(self.found) } else { Err(Error::Incomplete(self.missing)) }
    }
}
