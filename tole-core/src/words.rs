//! Helpers for the stored form of the record's types.

/// Defines an enum that is stored, and shown, as one of a few words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        pub enum $name {
            $($(#[$each])* #[serde(rename = $word)] #[strum(serialize = $word)] $variant,)*
        }

        impl $name {
            /// The word that the record holds.
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }
    };
}
pub(crate) use words;

/// A field with its default value is left out of a payload.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
