//! Splitting text into words, the same way for the index, a query and a snippet.
//!
//! Case, accents and compatibility forms are folded away. In scripts that are written without
//! spaces each character is a word, and a query finds a run of them as a phrase.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Calls `visit` with each folded word and its place in `text`.
pub(super) fn each_word(text: &str, mut visit: impl FnMut(&str, Range<usize>)) {
    let mut word = String::new();
    let mut place = 0..0;
    let mut alone = false;
    for (at, c) in text.char_indices().chain([(text.len(), ' ')]) {
        let class = Class::of(c);
        let goes_on = class == Class::Mark || class == Class::Letter && !alone;
        if !goes_on && !word.is_empty() {
            visit(&word, place.clone());
            word.clear();
        }
        if class == Class::Space || class == Class::Mark && word.is_empty() {
            continue;
        }
        if word.is_empty() {
            place.start = at;
            alone = class == Class::Alone;
        }
        place.end = at + c.len_utf8();
        fold(c, &mut word);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Space,
    Letter,
    /// A word by itself.
    Alone,
    /// Belongs to the character before it.
    Mark,
}

impl Class {
    fn of(c: char) -> Self {
        match u32::from(c) {
            _ if c.is_ascii_alphanumeric() => Self::Letter,
            _ if c.is_ascii() => Self::Space,
            // The later letters of a Hangul syllable, and half-width voicing marks.
            0x1160..=0x11FF | 0xFF9E..=0xFF9F => Self::Mark,
            _ if is_combining_mark(c) => Self::Mark,
            // Emoji and other pictographs.
            0x2600..=0x27BF | 0x1F300..=0x1FAFF => Self::Alone,
            _ if !c.is_alphanumeric() => Self::Space,
            // Thai, Lao, Tibetan and Myanmar; Hangul; Khmer; kana and Han.
            0x0E00..=0x109F | 0x1100..=0x115F | 0xAC00..=0xD7A3 | 0x1780..=0x17FF => Self::Alone,
            0x2E80..=0x9FFF | 0xF900..=0xFAFF | 0xFF66..=0xFFDC | 0x20000..=0x3FFFF => Self::Alone,
            _ => Self::Letter,
        }
    }
}

fn fold(c: char, word: &mut String) {
    if c.is_ascii() {
        return word.push(c.to_ascii_lowercase());
    }
    decompose_compatible(c, |part| {
        // Accents, Hebrew and Arabic vowel points, and variation selectors. Other marks spell.
        let is_accent = matches!(u32::from(part), 0x300..=0x36F | 0x591..=0x5C7 | 0x64B..=0x65F | 0xFE00..=0xFE0F);
        if is_accent || part.is_ascii() && !part.is_ascii_alphanumeric() {
            return;
        }
        // Going through upper case folds ß, ς and ı too.
        let upper = part.to_lowercase().flat_map(char::to_uppercase);
        word.extend(upper.flat_map(char::to_lowercase).map(|letter| match letter {
            'ø' => 'o',
            'ł' => 'l',
            'đ' => 'd',
            other => other,
        }));
    });
}
