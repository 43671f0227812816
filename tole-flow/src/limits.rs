//! How large and how deep a value of a run may be.

use serde_json::Value;

/// For the run's input, a signal's payload and each step's output.
pub(crate) const VALUE_BYTES_MAX: usize = 16 << 20;
/// With what an entry wraps around it, a deeper value could be written but not read back.
const VALUE_DEPTH_MAX: usize = 100;

/// The error continues a sentence about the value.
pub(crate) fn check_size(value: &Value) -> Result<(), String> {
    if value.to_string().len() > VALUE_BYTES_MAX {
        return Err(format!("is over the limit of {} MiB", VALUE_BYTES_MAX >> 20));
    }
    check_depth(value)
}

pub(crate) fn check_depth(value: &Value) -> Result<(), String> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(map) => room > 0 && map.values().all(|item| fits(item, room - 1)),
            _ => true,
        }
    }
    let too_deep = || format!("is nested more than {VALUE_DEPTH_MAX} levels deep");
    fits(value, VALUE_DEPTH_MAX).then_some(()).ok_or_else(too_deep)
}
