//! A span of time to look at.

use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};

use crate::error::Error;

/// From one moment until another. The default is all time.
///
/// ```
/// use tole_audit::Period;
///
/// let november = Period::parse_utc(Some("2026-11"), Some("2026-11-30"))?;
/// assert!(november.contains("2026-11-30T23:59:59.000Z"));
/// assert!(!november.contains("2026-12-01T00:00:00.000Z"));
/// # Ok::<(), tole_audit::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Period {
    since: Option<String>,
    until: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    First,
    Last,
}

impl Period {
    /// Each end is a day or a month in the local zone, which is then included, a time in RFC 3339,
    /// `today`, `yesterday`, or an age such as `90m`, `12h`, `7d`, `2w` or `6mo`.
    pub fn parse(since: Option<&str>, until: Option<&str>) -> Result<Self, Error> {
        Self::parse_in(since, until, TimeZone::system)
    }

    /// As [`parse`](Self::parse), with days in UTC.
    pub fn parse_utc(since: Option<&str>, until: Option<&str>) -> Result<Self, Error> {
        Self::parse_in(since, until, || TimeZone::UTC)
    }

    fn parse_in(
        since: Option<&str>,
        until: Option<&str>,
        zone: fn() -> TimeZone,
    ) -> Result<Self, Error> {
        let read = |text: Option<&str>, end| {
            let text = text.map(str::trim).filter(|text| !text.is_empty());
            let read = |text| {
                moment(text, end, zone())
                    .ok_or_else(|| Error::NotATime(tole_core::text::headline(text, 40)))
            };
            let moment = text.map(read).transpose()?;
            Ok::<_, Error>(moment.map(|moment| format!("{:.3}", moment.max(Timestamp::UNIX_EPOCH))))
        };
        let period = Self { since: read(since, End::First)?, until: read(until, End::Last)? };
        if period.since() > period.until() {
            return Err(Error::ReversedPeriod);
        }
        Ok(period)
    }

    /// Whether a time of the record is in it.
    pub fn contains(&self, at: &str) -> bool {
        self.overlaps(at, at)
    }

    /// Whether any time from `first` to `last` is in it.
    pub fn overlaps(&self, first: &str, last: &str) -> bool {
        last >= self.since() && first < self.until()
    }

    /// Its first moment, as the record writes times, or else a text that sorts before them all.
    pub fn since(&self) -> &str {
        self.since.as_deref().unwrap_or("")
    }

    /// The first moment after it, or else a text that sorts after all times.
    pub fn until(&self) -> &str {
        self.until.as_deref().unwrap_or("~")
    }
}

fn moment(text: &str, end: End, zone: TimeZone) -> Option<Timestamp> {
    if let Ok(moment) = text.parse() {
        return Some(moment);
    }
    let now = Timestamp::now().to_zoned_datetime(zone.clone());
    let day = Span::new().days(1);
    let (first, length) = match &*text.to_lowercase() {
        "today" => (now.date(), day),
        "yesterday" => (now.date().yesterday().ok()?, day),
        time if time.contains(':') && time.contains('-') => {
            let time: jiff::civil::DateTime = text.parse().ok()?;
            return Some(time.to_zoned_datetime(zone).ok()?.timestamp());
        }
        date if let Ok(date) = date.parse::<Date>() => (date, day),
        month if let Ok(date) = format!("{month}-01").parse::<Date>() => {
            (date, Span::new().months(1))
        }
        age => return Some(now.checked_sub(age.parse::<Span>().ok()?.abs()).ok()?.timestamp()),
    };
    let date = if end == End::Last { first.checked_add(length).ok()? } else { first };
    Some(date.to_zoned_datetime(zone).ok()?.timestamp())
}
