use proptest::prelude::*;
use tole_core::Risk;
use tole_terminal::{Style, safe, safe_line};

#[test]
fn control_codes_and_direction_overrides_are_spelled_out() {
    assert_eq!(safe("\x1b[?1049h\u{9b}2J\x07\x7f"), r"\x1b[?1049h\x9b2J\x07\x7f");
    assert_eq!(safe("rm -rf ~\rls      "), r"rm -rf ~\rls      ");
    assert_eq!(safe("photo\u{202e}gnp.exe"), r"photo\u{202e}gnp.exe");
    assert_eq!(safe("a\tb\r\nc\n"), "a\tb\nc\n");
    assert_eq!(safe_line("a\tb\r\nc"), r"a\tb\r\nc");
}

#[test]
fn ordinary_text_in_any_script_is_left_alone() {
    let text = "é 日本語 שלום 👩‍👩‍👧 می\u{200c}خواهم C:\\temp";
    assert_eq!(safe(text), text);
    assert_eq!(safe_line(text), text);
}

#[test]
fn a_removed_line_that_began_with_dashes_is_not_a_file_name() {
    let diff = "--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- old\n+new\x1b[2J\n";
    let expected = "\x1b[1m--- a/q.sql\x1b[0m\n\x1b[1m+++ b/q.sql\x1b[0m\n\
                    \x1b[36m@@ -1 +1 @@\x1b[0m\n\x1b[31m--- old\x1b[0m\n\x1b[32m+new\\x1b[2J\x1b[0m\n";
    assert_eq!(Style::coloured(80).diff(diff), expected);
    assert_eq!(Style::plain().diff(diff), diff.replace('\x1b', r"\x1b"));
    assert_eq!(Style::plain().risk(Risk::Destructive), "destructive");
}

proptest! {
    #![proptest_config(crate::markdown::seeded(256))]

    #[test]
    fn no_control_code_gets_through(text in "[\\x00-\\xa0]{0,40}") {
        prop_assert!(!safe(&text).contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        prop_assert!(!safe_line(&text).contains(char::is_control));
    }
}
