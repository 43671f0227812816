//! What an emulated terminal shows after it was sent the renderer's output.

use proptest::{prelude::*, test_runner::RngSeed};
use tole_terminal::{Markdown, Style};
use vt100::{Color, Parser};

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(7);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn pieces(text: &str, chars: usize) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(chars).map(String::from_iter).collect()
}

fn send(terminal: &mut Parser, output: &str) {
    terminal.process(output.replace('\n', "\r\n").as_bytes());
}

fn show(text: &str, width: u16, chars: usize) -> Parser {
    let mut terminal = Parser::new(120, width, 0);
    let mut markdown = Markdown::new(Style::coloured(width.into()));
    for piece in pieces(text, chars) {
        send(&mut terminal, &markdown.push(&piece));
    }
    send(&mut terminal, &markdown.finish());
    terminal
}

fn rows(terminal: &Parser) -> String {
    let rows = terminal.screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned());
    rows.collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

/// The screen is the same however the text was cut into pieces.
#[track_caller]
fn check(width: u16, text: &str, expected: &str) {
    for chars in [usize::MAX, 1, 2, 3, 7, 20] {
        assert_eq!(rows(&show(text, width, chars)), expected, "in pieces of {chars}");
    }
}

#[test]
fn words_wrap_whole() {
    check(
        20,
        "The quick brown fox jumps over the lazy dog.",
        "The quick brown fox\njumps over the lazy\ndog.",
    );
    check(12, "日本語の文章には空白がない", "日本語の文\n章には空白\nがない");
    check(20, "\n\nOne\r\n\r\n\r\nTwo\n\n", "One\n\nTwo");
}

#[test]
fn a_long_link_is_left_for_the_terminal_to_wrap() {
    let link = "https://example.com/a/long/path";
    for chars in [1, 99] {
        let terminal = show(&format!("See {link} now"), 20, chars);
        assert_eq!(terminal.screen().contents().trim_end(), format!("See\n{link} now"));
    }
}

#[test]
fn lists_and_quotes_hang() {
    check(
        24,
        "## Plan\n- first item that is rather long\n  * nested one\n10. tenth item that wraps too\n\
         > quoted words that go on and on\n---",
        "Plan\n• first item that is\n  rather long\n  • nested one\n10. tenth item that\n    \
         wraps too\n│ quoted words that go\n│ on and on\n───────────────────────",
    );
}

#[test]
fn markers_become_looks() {
    let text = "**very bold** *it* `a * b` [the docs](http://x.y)";
    check(80, text, "very bold it a * b the docs (http://x.y)");
    let terminal = show(text, 80, 1);
    let cell = |column| terminal.screen().cell(0, column).unwrap();
    assert!(cell(0).bold() && cell(8).bold() && !cell(10).bold());
    assert!(cell(10).italic() && cell(19).underline());
    assert_eq!(cell(13).fgcolor(), Color::Idx(6));
}

#[test]
fn what_only_looks_like_a_marker_stays() {
    for text in [
        "rm *.rs and 2*3*4 and a * b",
        "snake_case_name and __init__ in ~/a:~/b",
        "Vec<String> & x[0] and `unclosed",
        "src/**/*.rs, *.py and lib/*.py",
        "42",
        "-5 degrees",
        ">= 3 and #hash",
        "| not a table",
    ] {
        check(80, text, text);
    }
}

#[test]
fn tables_are_aligned_and_fitted() {
    let table =
        "| Name | Size |\n|---|--:|\n| **日本** | 5 |\n| a \\| b and more words | 1200 |\nAfter";
    check(
        80,
        table,
        "Name                 │ Size\n─────────────────────┼─────\n日本                 │    5\n\
         a | b and more words │ 1200\nAfter",
    );
    check(
        20,
        table,
        "Name         │ Size\n─────────────┼─────\n日本         │    5\na | b and    │ 1200\n\
         more words   │\nAfter",
    );
    check(
        16,
        "|Alpha|Beta|Gamma|\n|-|-|-|\n|one|two|three|",
        "Alpha: one\nBeta: two\nGamma: three",
    );
}

#[test]
fn code_is_highlighted_and_otherwise_untouched() {
    let text = "```rust\nfn main() { // **x**\n\n    let s = \"# hi\";\n}\n```\n**done**";
    check(80, text, &text.replace("**done**", "done"));
    let terminal = show(text, 80, 3);
    assert_eq!(terminal.screen().cell(1, 0).unwrap().fgcolor(), Color::Idx(5));
    assert_eq!(terminal.screen().cell(3, 13).unwrap().fgcolor(), Color::Idx(2));
    assert!(Markdown::render("```go\n\tx\n```", Style::coloured(80)).contains("\n\tx\n"));
    let after_open_string = show("```rust\n\"open\n```\n```rust\nfn f\n```", 80, 3);
    assert_eq!(after_open_string.screen().cell(4, 0).unwrap().fgcolor(), Color::Idx(5));
    check(10, "```\n0123456789abc\n```", "```\n0123456789\nabc\n```");
}

#[test]
fn each_piece_is_on_the_screen_at_once() {
    let mut terminal = Parser::new(9, 80, 0);
    let mut markdown = Markdown::new(Style::coloured(80));
    for (piece, shown) in [
        ("4", "4"),
        ("2 is **the", "42 is **the"),
        (" answ", "42 is **the answ"),
        ("er**\n```sh\nec", "42 is the answer\n```sh\nec"),
    ] {
        send(&mut terminal, &markdown.push(piece));
        assert_eq!(rows(&terminal), shown);
    }
}

/// A terminal that is narrowed wraps its rows anew, so a move back over them would fall short and
/// print them twice.
#[test]
fn a_draft_that_a_narrower_window_may_have_wrapped_is_not_drawn_again() {
    let mut markdown = Markdown::new(Style::coloured(40));
    markdown.push("See **one two three four five six seven eight");
    let rest = markdown.resize(20) + &markdown.push(" nine** ten eleven twelve thirteen");
    assert_eq!(rest + &markdown.finish(), " nine** ten\neleven twelve\nthirteen\n");

    let mut markdown = Markdown::new(Style::coloured(40));
    markdown.push("```\nlet words = one + two + three");
    assert_eq!(markdown.resize(20) + &markdown.push(";\n"), ";\n");
}

#[test]
fn a_draft_that_still_fits_a_narrower_window_still_becomes_bold() {
    let mut markdown = Markdown::new(Style::coloured(40));
    let start = markdown.push("See **one") + &markdown.resize(20);
    let mut terminal = Parser::new(9, 20, 0);
    send(&mut terminal, &(start + &markdown.push(" two** three four five") + &markdown.finish()));
    assert_eq!(rows(&terminal), "See one two three\nfour five");
}

#[test]
fn control_codes_are_shown_even_as_entities() {
    check(80, "a\x1b[?1049h &#27;[2J [x](&#27;c)", r"a\x1b[?1049h \x1b[2J x (\x1bc)");
}

#[test]
fn without_colour_the_text_passes_through() {
    let mut markdown = Markdown::new(Style::plain());
    let pieces = ["# **a**\r", "\n\x1b[2J"].map(|piece| markdown.push(piece));
    assert_eq!(pieces.concat() + &markdown.finish(), "# **a**\n\\x1b[2J\n");
}

/// Drawing all of a line or a block again for each piece would show as output that is quadratic.
#[test]
fn output_grows_in_step_with_the_text() {
    for (start, unit) in [
        ("", "word "),
        ("", "x"),
        ("**", "never closed "),
        ("", "`a` *b* "),
        ("```json\n", "[1,2],"),
        ("|a|b|\n|-|-|\n", "|1|2|\n"),
    ] {
        let written = |bytes: usize| {
            let mut markdown = Markdown::new(Style::coloured(80));
            let text = start.to_owned() + &unit.repeat(bytes / unit.len());
            let pushed: usize = pieces(&text, 5).iter().map(|p| markdown.push(p).len()).sum();
            pushed + markdown.finish().len()
        };
        let small = written(4000);
        let large = written(16_000);
        assert!(large < 5 * small && large < 20 * 16_000, "{unit:?}: {small} then {large}");
    }
}

fn markup() -> impl Strategy<Value = String> {
    let parts = [
        "*",
        "**",
        "_",
        "`",
        "~~",
        "[",
        "](",
        ")",
        "|",
        "|-|\n",
        "- ",
        "1. ",
        "> ",
        "# ",
        "\n",
        "\n",
        "\r",
        "\t",
        " ",
        " ",
        "\\",
        "\"",
        "日",
        "é",
        "🦀",
        "ab",
        "cdefghijklm",
        "&#27;",
        "\x1b",
        "\n```js\n",
        "${",
        "}",
        "\n```\n",
    ];
    prop::collection::vec(prop::sample::select(parts.to_vec()), 0..50).prop_map(|p| p.concat())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_letter_is_lost_or_doubled(text in markup(), width in 12..60_u16, chars in 1..9_usize) {
        // Narrow tables interleave or repeat their cells, so letters are counted outside them.
        let text = text.replace("|-|", "");
        let letters = |text: &str| text.matches(|c| ('c'..='m').contains(&c)).collect::<String>();
        prop_assert_eq!(letters(&rows(&show(&text, width, chars))), letters(&text.replace("js", "j")));
    }

    #[test]
    fn only_looks_and_moves_reach_the_terminal(text in markup(), width in 0..40_usize) {
        let mut markdown = Markdown::new(Style::coloured(width));
        let out = pieces(&text, 3).iter().map(|p| markdown.push(p)).collect::<String>();
        for code in (out + &markdown.finish()).split('\x1b').skip(1) {
            let end = code.trim_start_matches(|c: char| "[;".contains(c) || c.is_ascii_digit());
            prop_assert!(code.starts_with('[') && end.starts_with(['m', 'A', 'D', 'G', 'J', 'K']));
        }
    }
}
