//! The parser, kept from the input on which it would panic, loop or backtrack without end.

use brush_parser::{ParserOptions, Token, ast};

use super::table::among;

pub(super) const INTRICATE: &str = "it is too intricate";
const MALFORMED: &str = "it does not parse as a shell command";

/// The tokenizer recurses once for each bracket that is open.
const BRACKETS_MAX: usize = 4096;
/// The parser tries some compound commands twice at each level.
const NESTING_MAX: u32 = 10;
/// Enough for the longest command to be one quoted substitution.
const EFFORT_MAX: u64 = 600_000;

/// As `bash -c` starts: extended patterns are off.
pub(super) fn dialect() -> ParserOptions {
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}

/// The commands in `text`, or why they cannot be told.
pub(super) fn program(text: &str) -> Result<ast::Program, &'static str> {
    if text.matches(['(', '{', '[']).count() > BRACKETS_MAX {
        return Err(INTRICATE);
    }
    if text.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
        return Err(MALFORMED);
    }
    // The tokenizer never returns if its input ends on the line that opens a here-document with
    // an empty tag.
    let ended = format!("{text}\n\n");
    let tokens = brush_parser::uncached_tokenize_str(&ended, &dialect().tokenizer_options());
    let tokens = tokens.map_err(|_| MALFORMED)?;
    let is_operator = |at: Option<usize>, test: fn(&str) -> bool| matches!(at.and_then(|at| tokens.get(at)), Some(Token::Operator(text, _)) if test(text));
    let mut nesting = 0_u32;
    for (at, token) in tokens.iter().enumerate() {
        let text = token.to_str();
        if among("( case", text) {
            nesting += 1;
        } else if among(") esac", text) && !(at > 2 && tokens[at - 2].to_str() == "in") {
            nesting = nesting.saturating_sub(1);
        }
        let is_document = is_operator(at.checked_sub(2), |before| among("<< <<-", before));
        if nesting > NESTING_MAX || !is_document && !is_tractable(text, false) {
            return Err(INTRICATE);
        }
        let is_descriptor = text.bytes().all(|byte| byte.is_ascii_digit())
            && is_operator(Some(at + 1), |after| after.starts_with(['<', '>']))
            && tokens[at + 1].location().start.index == token.location().end.index;
        if is_descriptor && text.len() > 9 {
            return Err(MALFORMED);
        }
    }
    brush_parser::parse_tokens(&tokens, &dialect()).map_err(|_| MALFORMED)
}

/// Whether the parser of words can take this word, or the body of a here-document.
///
/// It reads what stands in brackets several times over, so its effort multiplies with each level.
/// It also panics on a number in braces or after `~` that does not fit 64 bits.
pub(super) fn is_tractable(word: &str, is_document: bool) -> bool {
    let mut open: Vec<(u8, u64)> = Vec::new();
    let mut quote = None;
    let mut previous = b' ';
    let mut effort = 0_u64;
    let mut digits = 0;
    let has_numbers = word.contains('~') || word.contains('{') && word.contains("..");
    let mut bytes = word.bytes();
    while let Some(byte) = bytes.next() {
        let (closer, times) = open.last().copied().unwrap_or((0, 1));
        let at_top = open.is_empty();
        let is_quoted = is_document || quote.is_some();
        match byte {
            b'\'' if quote == Some(byte) => quote = None,
            _ if quote == Some(b'\'') => {}
            b'\\' => drop(bytes.next()),
            b'\'' | b'"' if at_top && !is_quoted => quote = Some(byte),
            b'"' if at_top => quote = None,
            b'(' | b'{' | b'[' if at_top && is_quoted && previous != b'$' => {}
            b'(' => open.push((b')', times * 4)),
            b'{' => open.push((b'}', times * 4)),
            // An index is read once for each form that a parameter can take.
            b'[' if closer == b'}' => open.push((b']', times * 32)),
            b'[' if previous == b'$' || !at_top && previous.is_ascii_alphanumeric() => {
                open.push((b']', times * 4));
            }
            _ if byte == closer => drop(open.pop()),
            _ => {}
        }
        digits = if byte.is_ascii_digit() && (!is_quoted || !at_top) { digits + 1 } else { 0 };
        previous = byte;
        effort += times;
        if effort > EFFORT_MAX || has_numbers && digits > 18 {
            return false;
        }
    }
    true
}
