//! When a schedule is due.

use std::{fmt, iter};

use croner::{Cron, parser::CronParser};
use jiff::{Span, Timestamp, Unit, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{
    error::ScheduleError,
    moment::{on_clock, parse_span, parse_time},
};

const CRON_BYTES_MAX: usize = 1000;

/// When something is to happen, in a person's words.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct When {
    /// The one time, or with `every` the first.
    pub at: Option<String>,
    /// The time between two.
    pub every: Option<String>,
    /// A cron expression.
    pub cron: Option<String>,
    /// The name of the time zone. By default, this machine's.
    pub tz: Option<String>,
}

/// The due times of a schedule. It keeps the name of its zone, so it follows that zone's rules.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Timetable {
    written: Written,
    zone: TimeZone,
    repeat: Repeat,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Written {
    zone: String,
    /// The first due time, or for a cron expression the time after which it counts.
    start: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    every: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cron: Option<String>,
}

#[derive(Clone, Debug)]
enum Repeat {
    Never,
    Every(Span),
    Cron(Box<Cron>),
}

impl Timetable {
    /// Reads `when`, as it was meant at the time `now`.
    pub fn new(when: &When, now: Timestamp) -> Result<Self, ScheduleError> {
        let own = || TimeZone::system().iana_name().map(str::to_owned);
        let name = when.tz.clone().or_else(own).ok_or(ScheduleError::UnnamedZone)?;
        let zone = find_zone(&name)?;
        let here = now.to_zoned_datetime(zone.clone());
        let start = match (&when.at, &when.every, &when.cron) {
            (Some(at), _, None) => parse_time(at, &here)?,
            (None, Some(every), None) => {
                parse_span(every)?;
                parse_time(&format!("in {every}"), &here)?
            }
            (None, None, Some(_)) => now,
            _ => return Err(ScheduleError::NoTiming),
        };
        let zone = zone.iana_name().unwrap_or(&name).to_owned();
        Written { zone, start, every: when.every.clone(), cron: when.cron.clone() }.try_into()
    }

    /// The due times that follow `time`, in order.
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> + '_ {
        iter::successors(self.next(time), |due| self.next(*due))
    }

    /// `time` as a clock in this zone shows it, with its weekday.
    pub fn show(&self, time: Timestamp) -> String {
        let time = time.to_zoned_datetime(self.zone.clone());
        let clock = if time.second() == 0 { "%H:%M" } else { "%H:%M:%S" };
        time.strftime(&format!("%a %-d %b %Y, {clock} %Z")).to_string()
    }

    pub(super) fn repeats(&self) -> bool {
        !matches!(self.repeat, Repeat::Never)
    }

    fn next(&self, time: Timestamp) -> Option<Timestamp> {
        let start = self.written.start;
        match &self.repeat {
            Repeat::Cron(cron) => {
                let time = time.max(start);
                let whole_second = Timestamp::from_second(time.as_second()).ok()?;
                let times = cron.iter_after(self.zone.to_datetime(whole_second));
                times.map_while(|clock| on_clock(clock, &self.zone)).find(|due| *due > time)
            }
            _ if time < start => Some(start),
            Repeat::Never => None,
            Repeat::Every(span) => self.next_multiple(*span, time),
        }
    }

    /// Days and longer follow the clock, so 9:00 stays 9:00. Hours and shorter are elapsed time.
    fn next_multiple(&self, span: Span, time: Timestamp) -> Option<Timestamp> {
        let start = self.written.start;
        let clock = self.zone.to_datetime(start);
        let nth = |count: i64| match span.checked_mul(count).ok()? {
            since if since.total(Unit::Second).is_ok() => start.checked_add(since).ok(),
            since => on_clock(clock.checked_add(since).ok()?, &self.zone),
        };
        // Doubling and then halving finds the count in a few steps, however many have passed.
        let has_passed = |count| nth(count).is_some_and(|due| due <= time);
        let mut passed = 0;
        let mut ahead = 1;
        while has_passed(ahead) {
            passed = ahead;
            ahead *= 2;
        }
        while ahead - passed > 1 {
            let middle = passed.midpoint(ahead);
            if has_passed(middle) { passed = middle } else { ahead = middle }
        }
        nth(ahead)
    }
}

fn find_zone(name: &str) -> Result<TimeZone, ScheduleError> {
    TimeZone::get(name.trim()).map_err(|_| ScheduleError::UnknownZone(name.to_owned()))
}

fn parse_cron(expression: &str) -> Result<Cron, ScheduleError> {
    let invalid = |cause: String| ScheduleError::InvalidCron {
        expression: tole_core::text::headline(expression, 80),
        cause,
    };
    if expression.len() > CRON_BYTES_MAX {
        return Err(invalid(format!("it is longer than {CRON_BYTES_MAX} bytes")));
    }
    let parser = CronParser::builder().sloppy_ranges(true).build();
    parser.parse(expression).map_err(|error| invalid(error.to_string()))
}

impl TryFrom<Written> for Timetable {
    type Error = ScheduleError;

    fn try_from(written: Written) -> Result<Self, ScheduleError> {
        let repeat = match (&written.every, &written.cron) {
            (Some(every), _) => Repeat::Every(parse_span(every)?),
            (None, Some(cron)) => Repeat::Cron(Box::new(parse_cron(cron)?)),
            (None, None) => Repeat::Never,
        };
        Ok(Self { zone: find_zone(&written.zone)?, repeat, written })
    }
}

impl From<Timetable> for Written {
    fn from(timetable: Timetable) -> Self {
        timetable.written
    }
}

impl fmt::Display for Timetable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = &self.written.zone;
        match &self.repeat {
            Repeat::Never => write!(f, "once, on {}", self.show(self.written.start)),
            Repeat::Every(span) => write!(f, "every {span:#} ({zone})"),
            Repeat::Cron(cron) => write!(f, "cron {} ({zone})", cron.as_str()),
        }
    }
}
