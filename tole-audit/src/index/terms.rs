//! What a search looks for, and which words of a text answer to it.
//!
//! The index holds each word's English stem, and in a second column the words that differ from
//! their stems. A word of a query finds the same stem, or any word that starts with it.

use std::{borrow::Cow, collections::VecDeque, ops::Range};

use rust_stemmers::{Algorithm, Stemmer};

use super::words::each_word;

/// Shorter beginnings fit too many words.
const PREFIX_BYTES_MIN: usize = 3;
/// With fewer words, a match of only some is no answer.
const PARTIAL_TERMS_MIN: usize = 3;
const STEMMED_BYTES_MAX: usize = 32;

/// The words that say nothing about what a question is after, in order.
const COMMON: &[&str] = &[
    "a", "about", "again", "all", "am", "an", "and", "any", "are", "as", "at", "be", "been", "but",
    "by", "can", "could", "d", "did", "do", "does", "for", "from", "had", "has", "have", "he",
    "her", "him", "his", "how", "i", "if", "in", "is", "it", "its", "ll", "m", "many", "me",
    "much", "my", "of", "on", "or", "our", "re", "s", "she", "should", "so", "some", "t", "that",
    "the", "their", "them", "there", "they", "this", "to", "us", "ve", "was", "we", "were", "what",
    "when", "where", "which", "who", "whom", "whose", "why", "will", "with", "would", "you",
    "your",
];

/// The forms that no rule leads back to their word, in order.
const IRREGULAR: &[(&str, &str)] = &[
    ("ate", "eat"),
    ("began", "begin"),
    ("begun", "begin"),
    ("bought", "buy"),
    ("broke", "break"),
    ("broken", "break"),
    ("brought", "bring"),
    ("built", "build"),
    ("came", "come"),
    ("caught", "catch"),
    ("children", "child"),
    ("chose", "choose"),
    ("chosen", "choose"),
    ("drank", "drink"),
    ("drove", "drive"),
    ("eaten", "eat"),
    ("feet", "foot"),
    ("felt", "feel"),
    ("flew", "fly"),
    ("forgot", "forget"),
    ("forgotten", "forget"),
    ("found", "find"),
    ("gave", "give"),
    ("given", "give"),
    ("gone", "go"),
    ("got", "get"),
    ("grew", "grow"),
    ("heard", "hear"),
    ("held", "hold"),
    ("hid", "hide"),
    ("hidden", "hide"),
    ("kept", "keep"),
    ("knew", "know"),
    ("lent", "lend"),
    ("lost", "lose"),
    ("made", "make"),
    ("meant", "mean"),
    ("men", "man"),
    ("met", "meet"),
    ("mice", "mouse"),
    ("paid", "pay"),
    ("ran", "run"),
    ("said", "say"),
    ("seen", "see"),
    ("sent", "send"),
    ("slept", "sleep"),
    ("sold", "sell"),
    ("spent", "spend"),
    ("spoke", "speak"),
    ("stole", "steal"),
    ("stolen", "steal"),
    ("taken", "take"),
    ("taught", "teach"),
    ("teeth", "tooth"),
    ("thought", "think"),
    ("told", "tell"),
    ("took", "take"),
    ("went", "go"),
    ("women", "woman"),
    ("wore", "wear"),
    ("written", "write"),
    ("wrote", "write"),
];

fn stem(word: &str) -> Cow<'_, str> {
    if word.len() > STEMMED_BYTES_MAX || !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word.into();
    }
    let regular =
        IRREGULAR.binary_search_by_key(&word, |(form, _)| form).map_or(word, |at| IRREGULAR[at].1);
    Stemmer::create(Algorithm::English).stem(regular)
}

/// The two columns of the index for `text`.
pub(super) fn columns(text: &str) -> (String, String) {
    let mut stems = String::with_capacity(text.len());
    let mut forms = String::new();
    each_word(text, |word, _| {
        let stem = stem(word);
        stems.extend([&stem, " "]);
        if !stem.starts_with(word) {
            forms.extend([word, " "]);
        }
    });
    (stems, forms)
}

/// What was typed without a space, such as `main.rs`.
#[derive(Clone, PartialEq)]
struct Term {
    stems: Vec<String>,
    /// The word itself, if it is one word that may begin others.
    prefix: Option<String>,
    is_common: bool,
}

/// The terms of a search. No character is syntax.
#[derive(Clone)]
pub(super) struct Terms(Vec<Term>);

impl Terms {
    pub(super) fn new(text: &str) -> Self {
        let mut terms = Vec::new();
        for typed in text.split_whitespace() {
            let mut words = Vec::new();
            each_word(typed, |word, _| words.push(word.to_owned()));
            // "Anna's" is looked for as "Anna".
            words.pop_if(|last| last == "s" && typed.contains(['\'', '’']));
            let prefix = match &words[..] {
                [] => continue,
                // 120 is not the start of 1200.
                [word]
                    if word.len() >= PREFIX_BYTES_MIN
                        && !word.ends_with(|c: char| c.is_ascii_digit()) =>
                {
                    Some(word.clone())
                }
                _ => None,
            };
            let term = Term {
                stems: words.iter().map(|word| stem(word).into_owned()).collect(),
                prefix,
                is_common: words.iter().all(|word| COMMON.binary_search(&word.as_str()).is_ok()),
            };
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        Self(terms)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The full-text query for texts that hold every term.
    pub(super) fn all(&self) -> String {
        self.joined(" AND ")
    }

    /// The terms to fall back on if no text holds them all.
    pub(super) fn telling(&self) -> Option<Self> {
        let telling: Vec<_> = self.0.iter().filter(|term| !term.is_common).cloned().collect();
        (self.0.len() >= PARTIAL_TERMS_MIN && !telling.is_empty()).then_some(Self(telling))
    }

    /// The full-text query for texts that hold any term.
    pub(super) fn any(&self) -> String {
        self.joined(" OR ")
    }

    /// The same word fits both halves of a term, and so ranks above one that only starts like it.
    fn joined(&self, operator: &str) -> String {
        let query = |term: &Term| match (&term.prefix, term.stems.join(" ")) {
            (Some(prefix), stem) if !term.is_common => {
                format!("(stems : \"{stem}\" OR \"{prefix}\"*)")
            }
            (_, stems) => format!("stems : \"{stems}\""),
        };
        self.0.iter().map(query).collect::<Vec<_>>().join(operator)
    }

    /// The first `count_max` places of any term in `text`, joined where they touch.
    pub(super) fn matches(&self, text: &str, count_max: usize) -> Vec<Range<usize>> {
        let longest = self.0.iter().map(|term| term.stems.len()).max().unwrap_or(1);
        let mut recent = VecDeque::<(String, usize)>::new();
        let mut found: Vec<Range<usize>> = Vec::new();
        each_word(text, |word, place| {
            if found.len() >= count_max {
                return;
            }
            if recent.len() == longest {
                recent.pop_front();
            }
            recent.push_back((stem(word).into_owned(), place.start));
            let start_of = |term: &Term| {
                let first = recent.len().checked_sub(term.stems.len())?;
                let begins = !term.is_common
                    && term.prefix.as_ref().is_some_and(|prefix| word.starts_with(prefix));
                let fits = begins || recent.range(first..).map(|(stem, _)| stem).eq(&term.stems);
                fits.then(|| recent[first].1)
            };
            if let Some(mut start) = self.0.iter().filter_map(start_of).min() {
                while let Some(before) = found.pop_if(|before| before.end >= start) {
                    start = start.min(before.start);
                }
                found.push(start..place.end);
            }
        });
        found
    }

    /// The first place of a term in `text`, passing over common words if there is another.
    pub(super) fn first_match(&self, text: &str) -> Range<usize> {
        let telling = Self(self.0.iter().filter(|term| !term.is_common).cloned().collect());
        let first = telling.matches(text, 1).pop().or_else(|| self.matches(text, 1).pop());
        first.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tables_are_in_order() {
        assert!(super::COMMON.is_sorted() && super::IRREGULAR.is_sorted());
    }
}
