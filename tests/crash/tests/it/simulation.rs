use tole_crash::{Flush, Run, Sabotage, jsonl, soak, sqlite};

#[test]
fn jsonl_keeps_every_promise_at_ten_thousand_crash_points() {
    let total = soak(jsonl::run, 10_000, 0).unwrap();
    assert!(total.points >= 10_000, "{total:?}");
    for reached in [
        "torn tail",
        "outcome unknown",
        "power cut in a recovery",
        "flush Rewrite",
        "Kill",
        "steered",
        "parked",
        "cancelled",
        "progress",
        "answer repaired",
    ] {
        assert!(total.seen.contains_key(reached), "{reached} is not in {total:?}");
    }
}

#[test]
fn a_failure_gives_its_seed() {
    let broken =
        soak(|seed, _| if seed == 5 { Err("lost".into()) } else { jsonl::run(0, None) }, 1, 5);
    assert_eq!(broken, Err((5, "lost".into())));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(jsonl::run(3, None), jsonl::run(3, None));
}

#[test]
fn sqlite_keeps_every_promise_after_every_commit() {
    let total = sqlite::run(0, None).unwrap();
    assert!(total.points > 20 && total.seen.contains_key("commits lost"), "{total:?}");
}

/// Searches from a seed that is known to be quick, and on from there if the lives have changed.
fn assert_caught(run: Run, sabotage: Sabotage, first_seed: u64) {
    let caught = (first_seed..first_seed + 2000)
        .find_map(|seed| Some((seed, run(seed, Some(sabotage)).err()?)));
    let (seed, violation) = caught.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
    println!("{sabotage:?}: {violation}");
    assert_eq!(run(seed, None).err(), None, "it fails without {sabotage:?} too");
}

/// The flush after a cut has a test of its own, since it needs lines of equal length to show.
#[test]
fn each_flush_of_the_jsonl_store_is_missed_when_it_is_left_out() {
    use Flush::*;
    for (flush, first_seed) in [
        (Home, 1),
        (Draft, 0),
        (Rewrite, 8),
        (Placed, 0),
        (Commit, 0),
        (Tail, 0),
        (Anchor, 1),
        (Blob, 0),
        (BlobName, 1),
        (BlobFolder, 0),
        (Claim, 1),
        (Removal, 3),
        (Erase, 3),
        (Reindex, 8),
        (Adopted, 17),
    ] {
        assert_caught(jsonl::run, Sabotage::Skip(flush), first_seed);
    }
}

#[test]
fn trusting_the_cache_after_a_failed_flush_is_caught() {
    assert_caught(jsonl::run, Sabotage::TrustCache, 142);
}

#[test]
fn each_flush_that_a_session_asks_for_is_missed_on_both_stores() {
    for kind in ["user", "tool_started", "turn_end"] {
        let sabotage = Sabotage::Unflushed(kind);
        assert_caught(jsonl::run, sabotage, 0);
        assert_caught(sqlite::run, sabotage, 0);
    }
}
