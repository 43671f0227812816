//! What a tick costs when nothing is due.

use jiff::{SignedDuration, Timestamp};
use tole::{
    Assistant, Settings,
    schedule::{Schedule, Task, Timetable, When},
    settings::Layer,
};

use crate::{
    bench::{Bench, STORES, race, table},
    error::Result,
};

const SCHEDULES: usize = 1000;
const ROUNDS: usize = 21;

pub(crate) fn run(bench: &Bench) -> Result {
    table(
        &format!("A tick with nothing due, {SCHEDULES} daily schedules and a year of occurrences"),
        "Store | CPU ms | MB | Flushes",
    );
    for store in STORES {
        let job = bench.tole(store)?;
        let settings =
            Settings::new(job.home.join("tole"), Layer::from_toml(&format!("store = '{store}'"))?)?;
        let assistant = Assistant::new(settings)?;
        let start = Timestamp::now() - SignedDuration::from_hours(365 * 24 + 1);
        let mut when = When::default();
        when.every = Some("1d".into());
        when.tz = Some("UTC".into());
        for number in 0..SCHEDULES {
            let timetable = Timetable::new(&when, start)?;
            let schedule = Schedule::new(
                format!("s{number}"),
                timetable,
                Task::Remind("Tea".into()),
                &job.home,
            );
            assistant.schedules().as_of(start).create(schedule)?;
        }
        assistant.sessions().close()?;
        // The first tick gives the year's due times their rows.
        let tick = job.args(["tick"]);
        let cost = race(std::slice::from_ref(&tick), ROUNDS)?[0];
        println!("| {store} | {:.1} | {:.1} | {} |", cost.cpu_ms, cost.megabytes, tick.flushes()?);
    }
    Ok(())
}
