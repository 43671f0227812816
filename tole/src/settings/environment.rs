//! The variables that settings are read from.

use std::{collections::BTreeMap, env, ffi::OsString, fmt::Display, path::PathBuf, str::FromStr};

use super::error::SettingsError;

/// The variables that [`Settings`](crate::Settings) may read. By default there are none.
#[derive(Clone, Default)]
pub struct Environment {
    given: BTreeMap<String, OsString>,
    is_process: bool,
}

impl Environment {
    /// The variables of this process, its proxy settings and its home folder included.
    pub fn of_process() -> Self {
        Self { is_process: true, ..Self::default() }
    }

    /// Sets one variable.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.given.insert(name.into(), value.into());
        self
    }

    /// The value of a variable. One that is blank counts as unset.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, SettingsError> {
        let invalid = |cause| SettingsError::Variable { name: name.to_owned(), cause };
        let Some(value) = self.raw(name) else { return Ok(None) };
        let text = value.to_str().ok_or_else(|| invalid("is not UTF-8".into()))?.trim();
        let parsed = Some(text).filter(|text| !text.is_empty()).map(str::parse).transpose();
        parsed.map_err(|error| invalid(format!("cannot be `{text}`: {error}")))
    }

    pub(crate) fn raw(&self, name: &str) -> Option<OsString> {
        let of_process = || self.is_process.then(|| env::var_os(name)).flatten();
        self.given.get(name).cloned().or_else(of_process)
    }

    pub(crate) fn is_process(&self) -> bool {
        self.is_process
    }

    /// What `~` stands for.
    pub(crate) fn home_dir(&self) -> Option<PathBuf> {
        let of_process = || self.is_process.then(env::home_dir).flatten();
        self.given.get("HOME").map(PathBuf::from).or_else(of_process)
    }
}
