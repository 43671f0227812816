//! Exports that hold whole conversations: an array of them, or one by itself.

use std::ops::ControlFlow;

use serde_json::Value;

use crate::{Error, elements, json, source::Source, target::Target};

pub(super) fn each(
    source: &mut Source<'_>,
    target: &mut Target<'_>,
    import_one: fn(&Value, &mut Target<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut take = |text: &str| {
        match json::parse(text) {
            Some(conversation) => import_one(&conversation, target)?,
            None => json::count_unreadable(text, &mut target.skipped),
        }
        Ok(ControlFlow::Continue(()))
    };
    let walked = match source.object()? {
        Some(text) => take(&text).map(drop),
        None => elements::each(source, &mut |_, text| take(text)),
    };
    match walked {
        Err(error @ (Error::Json(_) | Error::Encoding { .. } | Error::TooLong { .. }))
            if !target.is_empty() =>
        {
            target.skipped.lose(&format!("the rest of the file ({error})"));
            Ok(())
        }
        walked => walked,
    }
}
