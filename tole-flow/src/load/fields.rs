//! Typed values from the YAML tree. A reader reports what is wrong and goes on, so that one pass
//! finds every mistake.

use std::time::Duration;

use serde_json::Value;
use tole_core::{Schema, text::headline};

use super::yaml::{Body, Pair, Yaml};
use crate::{
    pipeline::{Named, is_ident},
    problem::Problems,
};

/// Far enough to mean never, and near enough to add to any clock.
const DURATION_MAX: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A value, and what to call it in a message.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) name: &'a str,
    pub(super) line: usize,
    pub(super) yaml: &'a Yaml,
}

/// A map whose keys have been checked.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(&'a [Pair]);

impl<'a> Fields<'a> {
    /// A null counts as absent.
    pub(super) fn get(self, key: &str) -> Option<Field<'a>> {
        self.0.iter().find(|pair| pair.key == key && !pair.value.is_null()).map(Field::of)
    }

    pub(super) fn read<T>(
        self,
        key: &str,
        problems: &mut Problems,
        read: impl FnOnce(Field<'a>, &mut Problems) -> Option<T>,
    ) -> Option<T> {
        read(self.get(key)?, problems)
    }

    /// Checks fields that are only notes.
    pub(super) fn notes(self, keys: &[&str], problems: &mut Problems) {
        for key in keys {
            self.read(key, problems, Field::text);
        }
    }
}

impl<'a> Field<'a> {
    fn of(pair: &'a Pair) -> Self {
        Self { name: &pair.key, line: pair.line, yaml: &pair.value }
    }

    /// Reports that the value is not `wanted`.
    pub(super) fn refuse<T>(self, problems: &mut Problems, wanted: &str, fix: &str) -> Option<T> {
        let found = match &*self.yaml.body {
            Body::Scalar { value: Value::Null, .. } => "empty".to_owned(),
            Body::Scalar { text, .. } => format!("`{}`", headline(text, 80)),
            Body::List(_) => "a list".to_owned(),
            Body::Map(_) => "a map".to_owned(),
        };
        problems.error(self.line, format!("`{}` must be {wanted}, but is {found}", self.name), fix);
        None
    }

    fn pairs(self, problems: &mut Problems) -> Option<&'a [Pair]> {
        match &*self.yaml.body {
            Body::Map(pairs) => Some(pairs),
            _ => self.refuse(problems, "a map", "write it as `key: value` lines"),
        }
    }

    /// A map with fixed keys, which `keys` lists between spaces. One that ends in `*` is required.
    pub(super) fn fields(self, problems: &mut Problems, keys: &str) -> Option<Fields<'a>> {
        let fields = Fields(self.pairs(problems)?);
        let known = || keys.split_whitespace().map(|key| key.trim_end_matches('*'));
        for Pair { key, line, .. } in fields.0.iter().filter(|p| !known().any(|k| k == p.key)) {
            problems.unknown(*line, format!("unknown key `{}`", headline(key, 80)), key, known());
        }
        for key in keys.split_whitespace().filter_map(|key| key.strip_suffix('*')) {
            if fields.get(key).is_none() {
                let what = format!("`{}` lacks `{key}`", self.name);
                problems.error(self.line, what, format!("add `{key}:` with a value"));
            }
        }
        Some(fields)
    }

    /// A map with keys of the author's choice.
    pub(super) fn map<T>(
        self,
        problems: &mut Problems,
        mut read: impl FnMut(Self, &mut Problems) -> Option<T>,
    ) -> Option<Vec<(String, T)>> {
        let each = |pair: &'a Pair| Some((pair.key.clone(), read(Self::of(pair), problems)?));
        match &*self.yaml.body {
            Body::Map(pairs) => Some(pairs.iter().filter_map(each).collect()),
            _ => self.pairs(problems).and(None),
        }
    }

    pub(super) fn list<T>(
        self,
        problems: &mut Problems,
        mut read: impl FnMut(Self, &mut Problems) -> Option<T>,
    ) -> Option<Vec<T>> {
        let Body::List(items) = &*self.yaml.body else {
            return self.refuse(problems, "a list", "write it as `[a, b]`, or `[]` for none");
        };
        let each = |yaml: &'a Yaml| read(Self { line: yaml.line, yaml, ..self }, problems);
        Some(items.iter().filter_map(each).collect())
    }

    pub(super) fn text(self, problems: &mut Problems) -> Option<String> {
        match self.yaml.scalar() {
            Some((_, Value::String(text))) => Some(text.clone()),
            _ => self.refuse(problems, "text", "put it in quotes"),
        }
    }

    pub(super) fn texts(self, problems: &mut Problems) -> Option<Vec<String>> {
        self.list(problems, Self::text)
    }

    /// Text that `parse` accepts.
    pub(super) fn parsed<T>(
        self,
        problems: &mut Problems,
        (wanted, fix): (&str, &str),
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        parse(&self.text(problems)?).or_else(|| self.refuse(problems, wanted, fix))
    }

    pub(super) fn ident(self, problems: &mut Problems) -> Option<String> {
        let rule = ("an identifier", "use letters, digits and `_`, and start with a letter");
        self.parsed(problems, rule, |text| is_ident(text).then(|| text.to_owned()))
    }

    /// Checks the key of this field, in a map whose keys become names in code.
    pub(super) fn keyed_by_ident(self, problems: &mut Problems) -> Option<Self> {
        if !is_ident(self.name) {
            let what = format!("the key `{}` is not an identifier", self.name);
            problems.error(self.line, what, "use letters, digits and `_`, and start with a letter");
        }
        Some(self)
    }

    pub(super) fn word<T: Copy>(self, problems: &mut Problems, words: &[(&str, T)]) -> Option<T> {
        let text = self.text(problems)?;
        let found = words.iter().find(|(word, _)| *word == text);
        if found.is_none() {
            let what = format!("unknown {} `{}`", self.name, headline(&text, 80));
            problems.unknown(self.line, what, &text, words.iter().map(|(word, _)| *word));
        }
        found.map(|(_, value)| *value)
    }

    pub(super) fn flag(self, problems: &mut Problems) -> Option<bool> {
        match &*self.yaml.scalar().map(|(text, _)| text.to_lowercase()).unwrap_or_default() {
            "true" | "yes" | "on" | "t" | "y" | "1" => Some(true),
            "false" | "no" | "off" | "f" | "n" | "0" => Some(false),
            _ => self.refuse(problems, "true or false", "write `true` or `false`"),
        }
    }

    pub(super) fn number(self) -> Option<f64> {
        let (text, value) = self.yaml.scalar()?;
        value.as_f64().or_else(|| text.trim().parse().ok())
    }

    pub(super) fn count(self, problems: &mut Problems, least: u32) -> Option<u32> {
        match self.number().filter(|n| n.fract() == 0.0 && *n >= f64::from(least)) {
            Some(count) => Some(count as u32),
            None => self.refuse(problems, &format!("a whole number from {least} up"), "change it"),
        }
    }

    pub(super) fn duration(self, problems: &mut Problems) -> Option<Duration> {
        let fix = "write one number and one of ms, s, m, h and d, such as `30s` or `90m`";
        let parsed = self.yaml.scalar().and_then(|(text, _)| duration(text));
        parsed.or_else(|| self.refuse(problems, "a duration", fix))
    }

    pub(super) fn object(self, problems: &mut Problems) -> Option<Value> {
        self.pairs(problems).map(|_| self.yaml.to_json())
    }
}

fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.trim().split_at(text.trim().find(char::is_alphabetic)?);
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let (_, seconds) = units.into_iter().find(|(name, _)| *name == unit)?;
    let number: f64 = number.parse().ok().filter(|_| !number.starts_with(['+', '-']))?;
    Some(Duration::from_secs_f64((number * seconds).min(DURATION_MAX.as_secs_f64())))
}

pub(super) fn named(field: Field<'_>, problems: &mut Problems) -> Option<Named> {
    Some(Named { id: field.text(problems)?, line: field.line })
}

/// A schema that a run applies.
pub(super) fn json_schema(field: Field<'_>, problems: &mut Problems) -> Option<Value> {
    let schema = field.object(problems)?;
    if let Err(cause) = Schema::new(schema.clone()) {
        let what = format!("`{}` is not a usable JSON Schema: {cause}", field.name);
        problems.error(field.line, what, "correct it, and refer only to its own `#/$defs`");
        return None;
    }
    Some(schema)
}
