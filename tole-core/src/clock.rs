use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use uuid::Uuid;

/// Where a session gets the time and new ids. A simulation supplies its own, to replay a seed.
pub trait Clock: Send {
    /// The present.
    fn now(&mut self) -> SystemTime;

    /// The bits of a UUID that was never handed out before.
    fn uuid(&mut self) -> u128;
}

/// The system's time, and UUIDv7s.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&mut self) -> SystemTime {
        SystemTime::now()
    }

    fn uuid(&mut self) -> u128 {
        new_uuid().as_u128()
    }
}

/// A UUIDv7. It cannot hold a time before 1970, and the library panics at one.
pub(crate) fn new_uuid() -> Uuid {
    if SystemTime::now() < UNIX_EPOCH {
        return Uuid::new_v7(uuid::Timestamp::from_unix(uuid::NoContext, 0, 0));
    }
    Uuid::now_v7()
}

/// `time` as the record holds it: UTC text that sorts by time and that SQLite reads.
///
/// ```
/// assert_eq!(tole_core::timestamp(std::time::UNIX_EPOCH), "1970-01-01T00:00:00.000Z");
/// ```
pub fn timestamp(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or_default().max(Timestamp::UNIX_EPOCH))
}
