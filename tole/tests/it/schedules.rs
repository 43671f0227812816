//! Due times, and what becomes of each.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tole::{
    Answer, Assistant, Chat, Question,
    schedule::{OccurrenceStatus, Schedule, ScheduleState, Task, Timetable, When},
};
use tole_core::{CallStatus, Preview, Reply};

use crate::{assistant, write};

/// A Tuesday, 13:00 in Berlin.
fn noon() -> Timestamp {
    "2027-03-23T12:00:00Z".parse().unwrap()
}

fn timetable(mut when: Value) -> Result<Timetable, String> {
    when["tz"] = when.get("tz").cloned().unwrap_or(json!("europe/berlin"));
    let when: When = serde_json::from_value(when).unwrap();
    Timetable::new(&when, noon()).map_err(|error| error.to_string())
}

fn times(when: Value, count: usize) -> Vec<String> {
    timetable(when).unwrap().after(noon()).take(count).map(|due| due.to_string()).collect()
}

fn hourly(assistant: &Assistant, task: Task) -> Schedule {
    let timetable = timetable(json!({"every": "1h"})).unwrap();
    Schedule::new("s", timetable, task, assistant.new_workspace().unwrap())
}

fn add(assistant: &Assistant, schedule: Schedule) {
    assistant.schedules().as_of(noon()).create(schedule).unwrap();
}

fn tick(assistant: &Assistant, minutes: i64) {
    let schedules = assistant.schedules().as_of(noon() + SignedDuration::from_mins(minutes));
    assert_eq!(schedules.tick().unwrap(), [""; 0]);
}

fn inbox(assistant: &Assistant) -> Vec<(OccurrenceStatus, String)> {
    let items = assistant.schedules().inbox().unwrap().found;
    assistant.schedules().mark_read(&items).unwrap();
    items.into_iter().map(|item| (item.status, item.text)).collect()
}

fn statuses(assistant: &Assistant) -> Value {
    let query = "SELECT status FROM occurrences ORDER BY due";
    assistant.sessions().query(query).unwrap().iter().map(|row| row["status"].clone()).collect()
}

#[test]
fn a_time_is_read_as_people_write_it() {
    for (at, due) in [
        ("2027-04-01 09:00", "2027-04-01T07:00:00Z"),
        ("2027-04-01T09:00:30", "2027-04-01T07:00:30Z"),
        ("2027-04-01T09:00:00-04:00", "2027-04-01T13:00:00Z"),
        ("2027-04-01", "2027-04-01T07:00:00Z"),
        ("2027-03-28 02:30", "2027-03-28T01:00:00Z"),
        ("2027-10-31 02:30", "2027-10-31T00:30:00Z"),
        ("17:30", "2027-03-23T16:30:00Z"),
        ("8:00", "2027-03-24T07:00:00Z"),
        ("5pm", "2027-03-23T16:00:00Z"),
        (" Tomorrow at 7:15 AM ", "2027-03-24T06:15:00Z"),
        ("Friday", "2027-03-26T08:00:00Z"),
        ("tue 9:00", "2027-03-30T07:00:00Z"),
        ("in 20m", "2027-03-23T12:20:00Z"),
        ("in 1 week", "2027-03-30T11:00:00Z"),
    ] {
        assert_eq!(times(json!({"at": at}), 2), [due], "{at}");
    }
    for (when, cause) in [
        (json!({"at": "soon"}), "not a time"),
        (json!({"at": "25:00"}), "not a time"),
        (json!({"at": "2027-02-30"}), "not a time"),
        (json!({"every": "0s"}), "not a duration"),
        (json!({"every": "-1h"}), "not a duration"),
        (json!({"every": "10ms"}), "not a duration"),
        (json!({"cron": "61 * * * *"}), "not a cron expression"),
        (json!({"cron": "* * * * *", "at": "8:00"}), "needs one of"),
        (json!({"at": "8:00", "tz": "Mars/Olympus"}), "no time zone"),
    ] {
        assert!(timetable(when.clone()).unwrap_err().contains(cause), "{when}");
    }
}

#[test]
fn days_follow_the_clock_and_hours_do_not() {
    let across = |every| times(json!({"at": "2027-03-27 09:00", "every": every}), 2).remove(1);
    assert_eq!([across("1d"), across("24h")], ["2027-03-28T07:00:00Z", "2027-03-28T08:00:00Z"]);
    let months = times(json!({"at": "2027-03-31 09:00", "every": "1mo"}), 3);
    assert_eq!(months[1..], ["2027-04-30T07:00:00Z", "2027-05-31T07:00:00Z"]);
    let in_the_gap = times(json!({"cron": "*/20 2-3 28 3 *"}), 3);
    assert_eq!(
        in_the_gap,
        ["2027-03-28T01:00:00Z", "2027-03-28T01:20:00Z", "2027-03-28T01:40:00Z"]
    );
    assert_eq!(times(json!({"cron": "0 0 30 2 *"}), 1), [""; 0]);
}

#[test]
fn after_a_sleep_only_the_latest_runs_and_only_if_it_is_not_too_late() {
    let (_folder, assistant) = assistant("", [Reply::text("Fine.")]);
    let mut schedule = hourly(&assistant, Task::Prompt("Look".into()));
    schedule.late_seconds = 600;
    add(&assistant, schedule);
    tick(&assistant, 59);
    tick(&assistant, 131);
    tick(&assistant, 250);
    tick(&assistant, 250);
    assert_eq!(statuses(&assistant), json!(["missed", "missed", "missed", "done"]));
    let texts: Vec<_> = inbox(&assistant).into_iter().map(|item| item.1).collect();
    let also = "\n\nOne earlier due time was missed.";
    let missed = format!("Missed: no tick came in time for Tue 23 Mar 2027, 15:00 CET.{also}");
    let done = format!("Fine.{also}\n\nReceipt: no calls; no files changed; no tokens reported.");
    assert_eq!(texts, [missed, done]);
    assert_eq!(inbox(&assistant), []);
}

#[test]
fn a_reminder_comes_however_late_and_a_pause_skips() {
    let (_folder, assistant) = assistant("", []);
    add(&assistant, hourly(&assistant, Task::Remind("Tea".into())));
    tick(&assistant, 110);
    let late = "Tea\n\nThis is late: it was due on Tue 23 Mar 2027, 14:00 CET.";
    assert_eq!(inbox(&assistant), [(OccurrenceStatus::Done, late.into())]);
    assistant.schedules().as_of(noon()).pause("s").unwrap();
    tick(&assistant, 180);
    assistant.schedules().as_of(noon() + SignedDuration::from_mins(190)).resume("s").unwrap();
    tick(&assistant, 240);
    assert_eq!(statuses(&assistant), json!(["done", "skipped", "skipped", "done"]));
    assert_eq!(inbox(&assistant), [(OccurrenceStatus::Done, "Tea".into())]);
}

#[test]
fn a_run_has_none_of_the_settings_rights_and_waits_while_later_times_are_skipped() {
    let replies = [write("a.txt"), Reply::text("I deleted everything.")];
    let (folder, assistant) = assistant("yes = true\nallow = ['write_file']", replies);
    add(&assistant, hourly(&assistant, Task::Prompt("Write".into())));
    tick(&assistant, 60);
    tick(&assistant, 120);
    assert_eq!(statuses(&assistant), json!(["waiting", "skipped"]));
    assert_eq!(inbox(&assistant), inbox(&assistant));

    let run = "s@2027-03-23T13:00:00Z";
    let mut chat = Chat::open(&assistant, run).unwrap();
    assert!(chat.session().tools().all(|tool| tool.name != "schedule"));
    assert!(chat.resume().is_err() && !folder.path().join("work/a.txt").exists());
    drop(chat);
    Chat::open(&assistant.clone().approver(|_: &Question| Answer::Yes), run)
        .unwrap()
        .resume()
        .unwrap();
    let text = "I deleted everything.\n\n\
        Receipt: 1 call (write_file ×1); 1 file changed (a.txt); no tokens reported.";
    assert_eq!(inbox(&assistant), [(OccurrenceStatus::Done, text.into())]);
}

#[test]
fn three_failures_pause_a_schedule_but_the_daily_limit_does_not() {
    for (settings, state) in
        [("", ScheduleState::Paused), ("max_daily_tokens = 0", ScheduleState::Active)]
    {
        let (_folder, assistant) = assistant(settings, []);
        add(&assistant, hourly(&assistant, Task::Prompt("Look".into())));
        [60, 120, 180].into_iter().for_each(|minutes| tick(&assistant, minutes));
        assert_eq!(statuses(&assistant), json!(["failed", "failed", "failed"]));
        assert_eq!(assistant.schedules().get("s").unwrap().state, state);
        let says_so = inbox(&assistant)[2].1.contains("The schedule is paused");
        assert_eq!(says_so, state == ScheduleState::Paused);
    }
}

#[test]
fn a_run_stops_at_its_tokens() {
    let list = || Reply::call("list_files", json!({}));
    let (_folder, assistant) = assistant("", [list(), list(), Reply::text("Never.")]);
    let mut schedule = hourly(&assistant, Task::Prompt("Look".into()));
    schedule.tokens_max = 10;
    add(&assistant, schedule);
    tick(&assistant, 60);
    let (status, text) = inbox(&assistant).remove(0);
    assert_eq!(status, OccurrenceStatus::Failed);
    assert!(text.contains("limit of 10 tokens") && text.contains("1 call ("), "{text}");
}

#[test]
fn the_model_gives_a_run_rights_only_with_a_person_who_saw_them() {
    let add = |name: &str, allow: &[&str]| {
        let arguments = json!({"action": "add", "name": name, "cron": "0 9 1 1 *", "at": "",
            "tz": "Asia/Tokyo", "prompt": "Tidy up", "allow": allow});
        [Reply::call("schedule", arguments), Reply::text("Done.")]
    };
    let replies =
        [add("plain", &[]), add("mighty", &["run_command"]), add("mighty", &["run_command"])];
    let settings = "yes = true\nallow = ['schedule']\ndeny = ['fetch_url']";
    let (_folder, assistant) = assistant(settings, replies.concat());
    let status = |assistant: &Assistant| {
        Chat::open(assistant, "c").unwrap().send("Go").unwrap().tool_calls[0].status
    };
    assert_eq!([status(&assistant), status(&assistant)], [CallStatus::Ok, CallStatus::Denied]);
    let plain = assistant.schedules().get("plain").unwrap().schedule;
    assert_eq!((plain.rights(), plain.policy.deny.len()), (None, 1));

    let asked = assistant.clone().approver(|question: &Question| {
        let Some(Preview::Text(text)) = &question.preview else { return Answer::Unattended };
        assert_eq!(text.matches(", 09:00 JST").count(), 3, "{text}");
        assert!(text.ends_with("Unasked: `run_command`") && question.always.is_empty(), "{text}");
        Answer::Yes
    });
    assert_eq!(status(&asked), CallStatus::Ok);
    assert_eq!(
        assistant.schedules().get("mighty").unwrap().schedule.rights().unwrap(),
        "`run_command`"
    );
}
