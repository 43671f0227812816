/// Why a schedule cannot be made or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// The name would not do in a session's name or a notice.
    #[error("a schedule's name needs 1 to 64 letters, digits, `-`, `_` or `.`")]
    InvalidName,
    /// No zone has this name.
    #[error("there is no time zone `{0}`; write one like Europe/Berlin")]
    UnknownZone(String),
    /// This machine's zone has no name to keep.
    #[error("this machine's time zone has no name; give one, such as Europe/Berlin")]
    UnnamedZone,
    /// The text is not a time.
    #[error("`{0}` is not a time; write it like 2027-03-05 09:00, friday 17:30, 8:00 or in 20m")]
    InvalidTime(String),
    /// The text is not a length of time.
    #[error("`{0}` is not a duration of a second or more; write it like 90s, 30m, 2h, 1d or 1w")]
    InvalidDuration(String),
    /// The text is not a cron expression.
    #[error("`{expression}` is not a cron expression ({cause}); `0 9 * * 1-5` is 9:00 on weekdays")]
    InvalidCron {
        /// The text.
        expression: String,
        /// What is wrong with it.
        cause: String,
    },
    /// It was not said when, or in two ways.
    #[error(
        "a schedule needs one of at, every and cron; only every can have at, as its first time"
    )]
    NoTiming,
    /// All its times have passed.
    #[error("it would never be due: {0} is not in the future")]
    NeverDue(String),
    /// The text is empty or too long.
    #[error("a reminder or a prompt needs some text, and at most 64 KiB")]
    InvalidText,
    /// The name is taken.
    #[error("there is a schedule `{0}` already; remove it, or choose another name")]
    Exists(String),
    /// The name is free.
    #[error("there is no schedule `{0}`")]
    NotFound(String),
    /// Its last run has not ended.
    #[error("`{0}` has a run that is going, or waits for you; only one runs at a time")]
    Running(String),
    /// The name is how the schedule is found.
    #[error("the session of a schedule keeps its name")]
    Renamed,
}
