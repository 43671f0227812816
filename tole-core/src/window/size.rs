//! Estimating tokens, and sharing a window out.

use crate::{Message, Reply};

/// True of English prose and code. A server's own count corrects it from reply to reply.
const BYTES_PER_TOKEN: u64 = 4;
const TOKENS_PER_MESSAGE: u64 = 4;
const TOKENS_PER_IMAGE: u64 = 1000;
/// However many results a reply has, each keeps this much.
const RESULT_BYTES_MIN: usize = 64;

pub(crate) fn tokens_in(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

pub(crate) fn bytes_in(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX)
}

pub(super) fn message_tokens(message: &Message) -> u64 {
    TOKENS_PER_MESSAGE
        + match message {
            Message::User { text, images } => {
                tokens_in(text.len()) + TOKENS_PER_IMAGE * images.len() as u64
            }
            Message::Assistant(reply) => reply_tokens(reply),
            Message::Tool { text, .. } => tokens_in(text.len()),
        }
}

pub(super) fn reply_tokens(reply: &Reply) -> u64 {
    let calls: usize = reply.calls.iter().map(|call| call.tool.len() + call.arguments.len()).sum();
    tokens_in(reply.text.len() + calls)
}

/// The most that each result of one reply keeps, given their sizes. One may fill a quarter of the
/// window and all together two fifths, so that the model always sees them before they are folded.
/// Short ones stay whole, and the long ones share the rest evenly.
pub(super) fn result_bytes_max(sizes: impl Iterator<Item = usize>, capacity_tokens: u64) -> usize {
    let one_max = bytes_in(capacity_tokens / 4);
    let mut sizes: Vec<_> = sizes.map(|size| size.min(one_max)).collect();
    sizes.sort_unstable();
    let mut room = bytes_in(capacity_tokens / 5 * 2);
    for (done, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - done);
        if *size > share {
            return share.max(RESULT_BYTES_MIN);
        }
        room -= size;
    }
    one_max
}
