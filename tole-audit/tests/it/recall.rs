//! How often search finds the message that a question is about.

use std::time::{Duration, SystemTime};

use tole_audit::Period;
use tole_core::*;

use crate::support::*;

const CONVERSATIONS: &str = include_str!("../recall/conversations.tsv");

struct Day(SystemTime);

impl Clock for Day {
    fn now(&mut self) -> SystemTime {
        self.0
    }

    fn uuid(&mut self) -> u128 {
        SystemClock.uuid()
    }
}

/// Each question, with the session and the kind of entry that answers it.
fn converse(home: &Home) -> Vec<(&'static str, SessionId, &'static str)> {
    let converse = |line: &'static str| {
        let [date, message, reply, question, label] = *line.split('\t').collect::<Vec<_>>() else {
            panic!("{line}");
        };
        let noon: jiff::Timestamp = format!("{date}T12:00:00Z").parse().unwrap();
        let builder = builder([Reply::text(reply)])
            .clock(Day(SystemTime::UNIX_EPOCH + Duration::from_secs(noon.as_second() as u64)));
        let mut session = builder.create(&home.sqlite).unwrap();
        session.send(message).unwrap();
        (question, session.id(), if label == "user" { "user" } else { "assistant" })
    };
    CONVERSATIONS.lines().filter(|line| !line.starts_with('#')).map(converse).collect()
}

#[test]
fn the_right_message_is_among_the_first_five_for_most_questions() {
    let home = Home::new();
    let mut questions = converse(&home);
    assert_eq!(questions.len(), 100);
    questions.retain(|(question, session, kind)| {
        let hits = home.index().search(question, 5).unwrap().found;
        !hits.iter().any(|hit| hit.session == *session && hit.kind == *kind)
    });
    println!("{} of 100; missed: {questions:#?}", 100 - questions.len());
    assert!(questions.len() <= 15, "{questions:#?}");
}

#[test]
fn a_period_includes_both_of_its_ends() {
    let home = Home::new();
    converse(&home);
    let days = |since, until| {
        let period = Period::parse_utc(since, until).unwrap();
        let hits = home.index().search_in("Leila", &period, 9).unwrap().found;
        let mut days: Vec<_> = hits.iter().map(|hit| hit.at[5..10].to_owned()).collect();
        days.sort();
        days
    };
    assert_eq!(days(None, None), ["07-17", "10-12"]);
    assert_eq!(days(Some("2026-07-17"), Some("2026-10-12")), ["07-17", "10-12"]);
    assert_eq!(days(Some("2026-07-18"), None), ["10-12"]);
    assert_eq!(days(None, Some("2026-09")), ["07-17"]);
    assert_eq!(days(Some("100y"), Some("2026-07-17T11:00:00Z")), [""; 0]);
    assert!(Period::parse(Some("2026-13-01"), None).is_err());
}
