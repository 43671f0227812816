use tole_crash::{Flush, Sabotage, Tally, jsonl, sqlite};

#[test]
fn jsonl_keeps_every_promise_at_every_step() {
    let mut total = Tally::default();
    (0..10).for_each(|seed| total.add(jsonl::run(seed, None).unwrap()));
    assert!(total.points > 700, "{total:?}");
    for reached in
        ["torn tail", "outcome unknown", "power cut in a recovery", "flush Rewrite", "Kill"]
    {
        assert!(total.seen.contains_key(reached), "{reached} is not in {total:?}");
    }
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
fn assert_caught(sabotage: Sabotage, first_seed: u64) {
    let caught =
        (first_seed..first_seed + 2000).find_map(|seed| jsonl::run(seed, Some(sabotage)).err());
    println!("{sabotage:?}: {}", caught.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed")));
}

/// The flush after a cut has a test of its own, since it needs lines of equal length to show.
#[test]
fn each_flush_of_the_jsonl_store_is_missed_when_it_is_left_out() {
    use Flush::*;
    for (flush, first_seed) in [
        (Home, 1),
        (Draft, 0),
        (Rewrite, 4),
        (Placed, 0),
        (Commit, 0),
        (Tail, 0),
        (Blob, 0),
        (BlobName, 1),
        (BlobFolder, 0),
        (Claim, 1),
        (Removal, 1),
        (Erase, 1),
        (Reindex, 8),
        (Adopted, 0),
    ] {
        assert_caught(Sabotage::Skip(flush), first_seed);
    }
}

#[test]
fn trusting_the_cache_after_a_failed_flush_is_caught() {
    assert_caught(Sabotage::TrustCache, 35);
}

#[test]
fn each_flush_that_a_session_asks_for_is_missed_on_both_stores() {
    for kind in ["user", "tool_started", "turn_end"] {
        let sabotage = Sabotage::Unflushed(kind);
        assert_caught(sabotage, 0);
        assert!((0..50).any(|seed| sqlite::run(seed, Some(sabotage)).is_err()), "{kind}");
    }
}
