//! Times and durations, as people write them.

use std::time::Duration;

use jiff::{
    Span, SpanRelativeTo, Timestamp, ZonedDateTime,
    civil::{Date, DateTime, Time},
    tz::{AmbiguousOffset, TimeZone},
};

use super::error::ScheduleError;

/// For a day that is given without a time.
const MORNING: Time = Time::constant(9, 0, 0, 0);

/// Reads a duration such as `90s`, `2h30m` or `1 week`.
pub fn parse_duration(text: &str) -> Result<Duration, ScheduleError> {
    let length = parse_span(text)?.to_duration(SpanRelativeTo::days_are_24_hours());
    let length = length.map_err(|_| ScheduleError::InvalidDuration(text.to_owned()))?;
    Ok(length.unsigned_abs())
}

/// A positive span of whole seconds.
pub(super) fn parse_span(text: &str) -> Result<Span, ScheduleError> {
    let is_whole = |span: &Span| {
        span.get_milliseconds() == 0 && span.get_microseconds() == 0 && span.get_nanoseconds() == 0
    };
    let span = text.trim().to_lowercase().parse::<Span>().ok();
    span.filter(|span| span.is_positive() && is_whole(span))
        .ok_or_else(|| ScheduleError::InvalidDuration(text.to_owned()))
}

/// The instant at which a clock in `zone` shows `time`. A time that a clock change skips is the
/// end of the gap, and one that it repeats is the first of the two.
pub(super) fn on_clock(time: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let instant = zone.to_ambiguous_timestamp(time);
    let earlier = instant.earlier().ok()?;
    match instant.offset() {
        AmbiguousOffset::Gap { .. } => Some(zone.following(earlier).next()?.timestamp()),
        _ => Some(earlier),
    }
}

/// Reads a time. One that leaves out the date is the next that fits.
pub(super) fn parse_time(text: &str, now: &ZonedDateTime) -> Result<Timestamp, ScheduleError> {
    let words = text.trim().to_lowercase();
    let from_now = || {
        let span = parse_span(words.trim_start_matches("in ")).ok()?;
        Some(now.checked_add(span).ok()?.timestamp())
    };
    let on_date = || {
        let (date, time) = words.split_once([' ', 't']).unwrap_or((&words, ""));
        on_clock(date.parse::<Date>().ok()?.to_datetime(time_of_day(time)?), now.time_zone())
    };
    let exact = text.trim().parse::<Timestamp>().ok();
    let time = exact.or_else(|| next_that_fits(&words, now)).or_else(on_date).or_else(from_now);
    time.and_then(|time| Timestamp::from_second(time.as_second()).ok())
        .ok_or_else(|| ScheduleError::InvalidTime(text.to_owned()))
}

/// Reads a day of the coming week, a time of day, or both.
fn next_that_fits(words: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (day, time) = match words.starts_with(|first: char| first.is_ascii_digit()) {
        true => ("", words),
        false => words.split_once(' ').unwrap_or((words, "")),
    };
    let time = time_of_day(time).filter(|_| !words.is_empty())?;
    let fits = |(days_ahead, date): &(usize, Date)| match day {
        "" => true,
        "today" => *days_ahead == 0,
        "tomorrow" => *days_ahead == 1,
        _ => day.len() >= 3 && date.strftime("%A").to_string().to_lowercase().starts_with(day),
    };
    let week = now.date().series(Span::new().days(1)).enumerate().take(8).filter(fits);
    let mut times = week.filter_map(|(_, date)| on_clock(date.to_datetime(time), now.time_zone()));
    times.find(|time| *time > now.timestamp() || day == "today")
}

fn time_of_day(words: &str) -> Option<Time> {
    match words.trim().trim_start_matches("at ") {
        "" => Some(MORNING),
        time => ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I%p"]
            .iter()
            .find_map(|format| Time::strptime(format, time.replace(' ', "")).ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_takes_the_same_times_of_day_as_a_weekday() {
        let now = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
        let read = |text| parse_time(text, &now).ok().map(|time| time.to_string());
        for text in ["2027-01-31", "2027-01-31 9:00", "2027-01-31T09:00", "2027-01-31 at 9 AM"] {
            assert_eq!(read(text).as_deref(), Some("2027-01-31T09:00:00Z"), "{text}");
        }
        assert_eq!(read("2027-01-31 5pm").as_deref(), Some("2027-01-31T17:00:00Z"));
        assert_eq!((read("2027-01-31 25:00"), read("")), (None, None));
    }
}
