//! The format's lenient reading of a judge's schemas: values are converted where the meaning is
//! plain, keys follow the schema's order, and keys that it does not declare are dropped.

use serde_json::{Map, Value};
use tole_core::text::headline;

use super::validate::{located, properties, required};

/// Bounds a `$ref` that leads back to itself.
const DEPTH_MAX: usize = 200;

/// What becomes of an optional property that has no value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Absent {
    /// It takes its default, or else null.
    Filled,
    LeftOut,
}

pub(crate) fn fit(schema: &Value, value: &Value, absent: Absent) -> Result<Value, String> {
    Fitter { root: schema, absent }.fit(schema, value, "", 0)
}

struct Fitter<'a> {
    root: &'a Value,
    absent: Absent,
}

impl<'a> Fitter<'a> {
    fn fit(
        &self,
        schema: &'a Value,
        value: &Value,
        at: &str,
        depth: usize,
    ) -> Result<Value, String> {
        let refuse = |wanted: &dyn std::fmt::Display| {
            located(at, format!("want {wanted}, but got {}", headline(&value.to_string(), 60)))
        };
        if depth > DEPTH_MAX {
            return Err(located(at, "the schema refers to itself without end"));
        }
        let target = schema["$ref"].as_str().and_then(|r| self.root.pointer(r.strip_prefix('#')?));
        if let Some(target) = target {
            return self.fit(target, value, at, depth + 1);
        }
        if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            // A choice that takes the value as it is beats one that converts it.
            let fits = choices.iter().filter_map(|c| self.fit(c, value, at, depth + 1).ok());
            return fits
                .min_by_key(|fit| fit != value)
                .ok_or_else(|| refuse(&"one of the choices"));
        }
        let fitted = match (schema["type"].as_str(), value) {
            (Some("object"), Value::Object(map)) if properties(schema).next().is_some() => {
                self.object(schema, map, at, depth)?
            }
            (Some("array"), Value::Array(items)) => (items.iter().enumerate())
                .map(|(n, item)| self.fit(&schema["items"], item, &format!("{at}/{n}"), depth + 1))
                .collect::<Result<_, _>>()?,
            (Some(name), _) => convert(name, value).ok_or_else(|| refuse(&name))?,
            (None, _) => value.clone(),
        };
        match schema["enum"].as_array() {
            Some(allowed) if allowed.contains(value) => Ok(value.clone()),
            Some(allowed) if !allowed.contains(&fitted) => {
                Err(refuse(&format!("one of {}", schema["enum"])))
            }
            _ => Ok(fitted),
        }
    }

    fn object(
        &self,
        schema: &'a Value,
        map: &Map<String, Value>,
        at: &str,
        depth: usize,
    ) -> Result<Value, String> {
        let extra = map.keys().find(|key| schema["properties"].get(key).is_none());
        if let Some(key) = extra.filter(|_| schema["additionalProperties"] == false) {
            return Err(located(at, format!("the property '{key}' is not allowed")));
        }
        let mut fitted = Map::new();
        for (name, property) in properties(schema) {
            let is_required = required(schema).any(|other| other == name);
            let value = match map.get(name) {
                None if is_required => return Err(located(at, format!("'{name}' is missing"))),
                None | Some(Value::Null) if !is_required && self.absent == Absent::LeftOut => {
                    continue;
                }
                None => property["default"].clone(),
                Some(Value::Null) if !is_required => Value::Null,
                Some(value) => self.fit(property, value, &format!("{at}/{name}"), depth + 1)?,
            };
            fitted.insert(name.to_owned(), value);
        }
        Ok(fitted.into())
    }
}

fn convert(type_name: &str, value: &Value) -> Option<Value> {
    let number = || match value {
        Value::String(text) => text.trim().parse().ok().filter(|n: &f64| n.is_finite()),
        Value::Bool(flag) => Some(f64::from(*flag)),
        _ => value.as_f64(),
    };
    match (type_name, value) {
        ("null", Value::Null)
        | ("string", Value::String(_))
        | ("boolean", Value::Bool(_))
        | ("object", Value::Object(_)) => Some(value.clone()),
        ("integer", Value::Number(number)) if !number.is_f64() => Some(value.clone()),
        ("integer", _) => {
            let exact = value.as_str().and_then(|text| text.trim().parse::<i64>().ok());
            let whole = || number().filter(|n| n.fract() == 0.0 && n.abs() < 2f64.powi(53));
            exact.or_else(|| Some(whole()? as i64)).map(Value::from)
        }
        ("number", _) => number().map(Value::from),
        ("boolean", _) => {
            match &*value.as_str().map_or_else(|| value.to_string(), str::to_lowercase) {
                "true" | "yes" | "on" | "t" | "y" | "1" | "1.0" => Some(true.into()),
                "false" | "no" | "off" | "f" | "n" | "0" | "0.0" => Some(false.into()),
                _ => None,
            }
        }
        _ => None,
    }
}
