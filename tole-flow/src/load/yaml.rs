//! One YAML document as a tree that knows its lines, with scalars typed as YAML 1.1 types them.

use std::{collections::HashMap, rc::Rc};

use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{Event, Parser};

use crate::Problem;

const DEPTH_MAX: usize = 64;
/// What the document may come to with every alias written out.
const EXPANDED_BYTES_MAX: usize = 16 << 20;
/// What a value counts for beside its text.
const VALUE_BYTES: usize = 16;

/// An alias shares its anchor's body, so a bomb is measured without being built.
#[derive(Clone)]
pub(super) struct Yaml {
    pub(super) line: usize,
    pub(super) body: Rc<Body>,
    bytes: usize,
    depth: usize,
}

pub(super) enum Body {
    Scalar { text: String, value: Value },
    List(Vec<Yaml>),
    Map(Vec<Pair>),
}

#[derive(Clone)]
pub(super) struct Pair {
    pub(super) key: String,
    pub(super) line: usize,
    pub(super) value: Yaml,
}

impl Yaml {
    pub(super) fn scalar(&self) -> Option<(&str, &Value)> {
        match &*self.body {
            Body::Scalar { text, value } => Some((text, value)),
            _ => None,
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.scalar(), Some((_, Value::Null)))
    }

    pub(super) fn to_json(&self) -> Value {
        match &*self.body {
            Body::Scalar { value, .. } => value.clone(),
            Body::List(items) => items.iter().map(Self::to_json).collect(),
            Body::Map(pairs) => pairs.iter().map(|p| (p.key.clone(), p.value.to_json())).collect(),
        }
    }
}

/// A list or a map whose end has not been read yet.
struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    items: Vec<Yaml>,
}

pub(super) fn parse(text: &str) -> Result<Yaml, Problem> {
    let mut anchors: HashMap<usize, Yaml> = HashMap::new();
    let mut open = Vec::<Open>::new();
    let mut root = None;
    let mut bytes = 0;
    for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
        let (event, span) = event.map_err(|error| {
            let fix = match text.contains('\u{a0}') {
                true => "replace the file's no-break spaces with plain ones",
                false => "indent with spaces, close every bracket, and quote text that holds `: `",
            };
            Problem::error(error.marker().line(), format!("bad YAML: {}", error.info()), fix)
        })?;
        let line = span.start.line();
        let too_deep = || {
            Problem::error(line, format!("nested more than {DEPTH_MAX} levels deep"), "flatten it")
        };
        let (anchor, node, added_bytes) = match event {
            Event::SequenceStart { anchor_id: anchor, .. }
            | Event::MappingStart { anchor_id: anchor, .. } => {
                let is_map = matches!(event, Event::MappingStart { .. });
                open.push(Open { line, anchor, is_map, items: Vec::new() });
                if open.len() > DEPTH_MAX {
                    return Err(too_deep());
                }
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(ended) = open.pop() else { continue };
                (ended.anchor, close(ended)?, VALUE_BYTES)
            }
            Event::Scalar { value: text, style, anchor_id: anchor, tag, .. } => {
                let typed = match tag {
                    Some(tag) => tag.is_yaml_core_schema() && !tag.is_yaml_core_schema_tag("str"),
                    None => style.is_plain(),
                };
                let value = if typed { plain(&text, line)? } else { Value::from(&*text) };
                let bytes = VALUE_BYTES + text.len();
                let body = Rc::new(Body::Scalar { text: text.into(), value });
                (anchor, Yaml { line, body, bytes, depth: 0 }, bytes)
            }
            Event::Alias { anchor_id: anchor, .. } => {
                let target = anchors.get(&anchor).ok_or_else(|| {
                    Problem::error(line, "an alias is inside its own anchor", "write the value out")
                })?;
                (0, Yaml { line, ..target.clone() }, target.bytes)
            }
            _ => continue,
        };
        bytes += added_bytes;
        if bytes > EXPANDED_BYTES_MAX {
            let what = format!("with its aliases it is over {} MiB", EXPANDED_BYTES_MAX >> 20);
            return Err(Problem::error(line, what, "use fewer aliases of aliases"));
        }
        if open.len() + node.depth > DEPTH_MAX {
            return Err(too_deep());
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.items.push(node),
            None if root.is_none() => root = Some(node),
            None if node.is_null() => {}
            None => {
                let fix = "keep one pipeline in a file, and remove the `---` above this line";
                return Err(Problem::error(node.line, "a second YAML document begins", fix));
            }
        }
    }
    root.ok_or_else(|| {
        Problem::error(1, "the file is empty", "give it a `name`, `input`, `nodes` and `edges`")
    })
}

fn close(Open { line, is_map, items, .. }: Open) -> Result<Yaml, Problem> {
    let bytes = VALUE_BYTES + items.iter().map(|item| item.bytes).sum::<usize>();
    let depth = 1 + items.iter().map(|item| item.depth).max().unwrap_or(0);
    let body = if is_map { Body::Map(pairs(&items)?) } else { Body::List(items) };
    Ok(Yaml { line, body: Rc::new(body), bytes, depth })
}

/// A map's own keys beat those merged in with `<<`, and a repeated key keeps its last value.
fn pairs(items: &[Yaml]) -> Result<Vec<Pair>, Problem> {
    let mut merged = Vec::new();
    let mut own = Vec::new();
    for [key, value] in items.as_chunks().0 {
        let (text, _) = key.scalar().ok_or_else(|| {
            Problem::error(key.line, "a key is not text", "quote text that starts with `{` or `[`")
        })?;
        if text != "<<" {
            own.push(Pair { key: text.to_owned(), line: key.line, value: value.clone() });
            continue;
        }
        let sources = match &*value.body {
            Body::List(sources) => sources,
            _ => std::slice::from_ref(value),
        };
        for source in sources.iter().rev() {
            let Body::Map(pairs) = &*source.body else {
                return Err(Problem::error(key.line, "`<<` merges only maps", "give it a map"));
            };
            merged.extend(pairs.iter().cloned());
        }
    }
    let mut pairs = Vec::<Pair>::new();
    let mut places = HashMap::new();
    for pair in merged.into_iter().chain(own) {
        let place = *places.entry(pair.key.clone()).or_insert(pairs.len());
        match pairs.get_mut(place) {
            Some(earlier) => *earlier = pair,
            None => pairs.push(pair),
        }
    }
    Ok(pairs)
}

fn plain(text: &str, line: usize) -> Result<Value, Problem> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ if matches!(&*text.trim_start_matches(['+', '-']).to_lowercase(), ".inf" | ".nan") => {
            return Err(Problem::error(line, format!("JSON has no `{text}`"), "use a number"));
        }
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.').then_some(())?;
    let digits = unsigned.replace('_', "");
    let sign = if text.starts_with('-') { -1 } else { 1 };
    if digits.contains('.') {
        // An exponent needs its sign.
        let signed = digits.split_once(['e', 'E']).is_none_or(|(_, e)| e.starts_with(['+', '-']));
        return Number::from_f64(digits.parse::<f64>().ok().filter(|_| signed)? * f64::from(sign));
    }
    let in_base = |digits: &str, base| {
        u64::from_str_radix(digits, base).ok().filter(|_| !digits.starts_with('+'))
    };
    let magnitude = match digits.split_at_checked(2) {
        Some(("0x", rest)) => in_base(rest, 16)?,
        Some(("0b", rest)) => in_base(rest, 2)?,
        _ if digits.starts_with('0') => in_base(&digits, 8)?,
        // `1:30` is in base 60.
        _ => {
            let mut parts = digits.split(':').map(|part| in_base(part, 10));
            let first = parts.next()??;
            parts.try_fold(first, |sum, part| {
                sum.checked_mul(60)?.checked_add(part.filter(|part| *part < 60)?)
            })?
        }
    };
    Number::from_i128(i128::from(magnitude) * i128::from(sign))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_and_merges_follow_yaml_1_1() {
        let text = "a: &a {x: 1, y: off}\nb: {<<: *a, x: 2, x: 3}\n\
                    n: [010, 0x1f, 1_000, 1:30, -1.5, 1e3, 1.0e+3, 09, 1.2.3, '7', !!str 8, ~]";
        let n = json!([8, 31, 1000, 90, -1.5, "1e3", 1000.0, "09", "1.2.3", "7", "8", null]);
        assert_eq!(
            parse(text).unwrap().to_json(),
            json!({"a": {"x": 1, "y": false}, "b": {"x": 3, "y": false}, "n": n})
        );
    }
}
