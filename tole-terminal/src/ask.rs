//! Plain questions, put to the terminal and never to piped input.

use tole_core::Risk;

use crate::{
    Style, safe, safe_line,
    tty::{Lent, Tty},
};

/// Asks for a yes or a no; for [`Risk::Destructive`], for the whole word `yes`. Keys typed before
/// the question do not count. `None` if there is no terminal.
pub fn confirm(prompt: &str, risk: Risk) -> Option<bool> {
    let _lent = Lent::new();
    let mut tty = Tty::open()?;
    let choices = if risk == Risk::Destructive { "Type yes to confirm:" } else { "[y/n]" };
    loop {
        tty.discard_input().ok()?;
        tty.write(&format!("{} {choices} ", Style::stderr().bold(&safe(prompt))));
        let Some(answer) = tty.read_line(None) else { return Some(false) };
        match &*answer.to_lowercase() {
            "yes" => return Some(true),
            _ if risk == Risk::Destructive => return Some(false),
            "y" => return Some(true),
            "n" | "no" => return Some(false),
            _ => {}
        }
    }
}

/// Asks for a line of text, which is trimmed. `None` if there is no terminal, or on Ctrl-D.
pub fn ask_line(prompt: &str) -> Option<String> {
    let _lent = Lent::new();
    let mut tty = Tty::open()?;
    tty.write(&format!("{} ", Style::stderr().bold(safe(prompt).trim_end())));
    tty.read_line(None)
}

/// Like [`ask_line`], for a question that comes unannounced: keys typed before it do not count.
pub fn ask_afresh(prompt: &str) -> Option<String> {
    let _lent = Lent::new();
    let mut tty = Tty::open()?;
    tty.discard_input().ok()?;
    tty.write(&format!("{} ", Style::stderr().bold(safe(prompt).trim_end())));
    tty.read_line(None)
}

/// Offers a numbered list, and returns the index of the choice. `None` if there is no terminal,
/// or if the person chooses nothing.
pub fn choose(prompt: &str, choices: &[String]) -> Option<usize> {
    let _lent = Lent::new();
    let mut tty = Tty::open().filter(|_| !choices.is_empty())?;
    let style = Style::stderr();
    tty.write(&format!("{}\n", style.bold(&safe(prompt))));
    for (number, choice) in (1..).zip(choices) {
        tty.write(&format!("{} {}\n", style.cyan(&format!("{number:>3}")), safe_line(choice)));
    }
    loop {
        tty.write(&format!("Number (1-{}), or Enter for none: ", choices.len()));
        let answer = tty.read_line(None).filter(|answer| !answer.is_empty())?;
        match answer.parse::<usize>() {
            Ok(number) if (1..=choices.len()).contains(&number) => return Some(number - 1),
            _ => {}
        }
    }
}
