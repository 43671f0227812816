//! The C ABI, declared in `include/tole.h`.
//!
//! Every string is UTF-8 JSON that ends in a NUL. Every result is `{"ok": VALUE}` or
//! `{"error": {"kind", "message"}}`, and goes back to [`tole_free`]. No panic crosses it.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_char},
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::api::{Answer, Conversation, ToleError, list_sessions, read_log, search, sql};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
enum Request {
    Send { text: String },
    Steer { text: String },
    Resume,
    Command { line: String },
    Confirm { id: String, yes: bool },
    NextEvent { timeout_ms: u32 },
    Answer { call: String, answer: Answer, reason: Option<String> },
    ToolResult { call: String, ok: bool, output: String },
    Cancel,
    ListSessions { home: String },
    ReadLog { home: String, session: String, from: u64, count: u32 },
    Search { home: String, text: String, limit: u32 },
    Sql { home: String, query: String },
}

/// Opens the session that `config` describes, and puts it in `*conversation` (or null, on an
/// error). The result holds the session's id.
///
/// # Safety
/// `config` is null or a C string, and `conversation` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tole_open(
    config: *const c_char,
    conversation: *mut *mut Conversation,
) -> *mut c_char {
    respond(|| {
        if conversation.is_null() {
            return Err(ToleError::invalid("there is no place to put the conversation"));
        }
        // SAFETY: the caller vouches for both pointers.
        unsafe {
            conversation.write(ptr::null_mut());
            let opened = Box::new(Conversation::open(parse(config)?)?);
            let id = opened.id();
            conversation.write(Box::into_raw(opened));
            Ok(id.into())
        }
    })
}

/// Does what `request` says. Its `op` is `send`, `steer`, `resume`, `command`, `next_event`,
/// `answer`, `confirm`, `tool_result` or `cancel`; or, with a null `conversation`, `list_sessions`,
/// `read_log`, `search` or `sql`. Its other fields are the arguments of the Rust function of that name.
///
/// # Safety
/// `conversation` is null or open, and `request` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tole_call(
    conversation: *const Conversation,
    request: *const c_char,
) -> *mut c_char {
    respond(|| {
        // SAFETY: the caller vouches for both pointers.
        let (conversation, request) = unsafe { (conversation.as_ref(), parse(request)?) };
        let open = || conversation.ok_or_else(|| ToleError::invalid("that needs a conversation"));
        match request {
            Request::Send { text } => open()?.send(text)?,
            Request::Steer { text } => open()?.steer(text)?,
            Request::Command { line } => open()?.command(line)?,
            Request::Confirm { id, yes } => open()?.confirm(id, yes)?,
            Request::Search { home, text, limit } => return Ok(json!(search(home, text, limit)?)),
            Request::Sql { home, query } => {
                return serde_json::from_str(&sql(home, query)?).map_err(ToleError::invalid);
            }
            Request::Resume => open()?.resume()?,
            Request::Answer { call, answer, reason } => open()?.answer(call, answer, reason)?,
            Request::ToolResult { call, ok, output } => open()?.tool_result(call, ok, output)?,
            Request::Cancel => open()?.cancel(),
            Request::NextEvent { timeout_ms } => return Ok(json!(open()?.next_event(timeout_ms))),
            Request::ListSessions { home } => return Ok(json!(list_sessions(home)?)),
            Request::ReadLog { home, session, from, count } => {
                return Ok(json!(read_log(home, session, from, count)?));
            }
        }
        Ok(Value::Null)
    })
}

/// Stops any turn, releases the session and frees `conversation`.
///
/// # Safety
/// `conversation` is null or open, no other thread is using it, and it is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tole_close(conversation: *mut Conversation) {
    if !conversation.is_null() {
        // SAFETY: it came from `Box::into_raw` in `tole_open`, and the caller gives it up.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(conversation) })));
    }
}

/// Frees a result.
///
/// # Safety
/// `result` is null or came from this library, and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tole_free(result: *mut c_char) {
    if !result.is_null() {
        // SAFETY: it came from `CString::into_raw` in `respond`, and the caller gives it up.
        drop(unsafe { CString::from_raw(result) });
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn parse<T: DeserializeOwned>(text: *const c_char) -> Result<T, ToleError> {
    if text.is_null() {
        return Err(ToleError::invalid("the JSON is a null pointer"));
    }
    // SAFETY: the caller vouches for it.
    let text = unsafe { CStr::from_ptr(text) };
    serde_json::from_slice(text.to_bytes()).map_err(ToleError::invalid)
}

fn respond(work: impl FnOnce() -> Result<Value, ToleError>) -> *mut c_char {
    let result =
        match catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(ToleError::panic())) {
            Ok(value) => json!({"ok": value}),
            Err(error) => json!({"error": error}),
        };
    // JSON escapes every NUL.
    CString::new(result.to_string()).unwrap_or_default().into_raw()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        // SAFETY: the pointer is fresh from `respond`.
        let result = unsafe { CString::from_raw(respond(|| panic!("on purpose"))) };
        assert!(result.to_str().unwrap().starts_with(r#"{"error":{"kind":"panic""#));
    }
}
