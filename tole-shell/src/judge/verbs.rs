//! The verbs that command-line programs have in common, and what each says about a command.

use super::table::among;

/// What a command does beyond the workspace, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    /// It works on local files, where the sandbox and the snapshot contain it.
    Local,
    Reads,
    /// It reads, and may print a credential.
    Reveals,
    /// It changes something that can be changed back, or nothing is known about it.
    Changes,
    /// It removes nothing, but cannot be taken back or has a broad impact.
    Irreversible,
    Destroys,
}

/// Verbs that remove things in any program, a local one too.
const REMOVING: &str = "autoremove clean del delete deletefile deregister destroy distclean drop \
    erase erasedisk flush forget fresh nuke prune purge remove reset rm rmdir rmi terminate \
    truncate undefine uninstall unregister wipe";
/// Verbs that remove or overwrite things in a service.
const DISCARDING: &str = "cleanup clear compact decommission dedupe deprovision discard dispose \
    empty evict expire expunge flushall flushdb gc obliterate overwrite rb recreate reimage \
    restore revert rmdirs teardown trash unset untag";
/// Verbs that cannot be taken back in any program.
const PUBLISHING: &str = "deploy publish redeploy revoke undeploy unpublish yank";
/// Verbs that cannot be taken back in a service. In an unknown program they raise a doubt.
const ACTING: &str = "abort apply ban cancel deactivate deallocate demote deprecate detach disable \
    disassociate drain failover halt invalidate kill poweroff promote push reboot refund \
    regenerate release rollback rotate seal send shutdown stop submit suspend switchover sync \
    transfer unsubscribe upload";
/// More of them, which local programs use too often for them to raise a doubt.
const ALTERING: &str = "downgrade merge migrate replace upgrade";
const CHANGING: &str = "add annotate approve assign associate attach authorize build commit config \
    configure connect copy cordon cp create download edit enable exec execute export generate grant \
    import init insert install invoke join label link load lock login logout mb mkdir modify mount \
    move mv new patch pause post pull put register reload rename renew resize restart resume retry \
    run save scale set shell ssh start tag taint trigger unlock up update use write";
const READING: &str = "cat describe explain get help inspect list ls lsd lsf lsjson lsl ping print \
    ps retrieve show top tree view whoami";
/// Verbs that read, and that elsewhere name a group of commands, as in `gcloud logging logs delete`.
const READING_NOUNS: &str = "check count diff doctor du events find head health history info lint \
    log logs members query read search size stat stats status tail usage validate verify version \
    wait watch";
/// The other verbs that also name groups of commands, as in `gcloud run services list`.
const OTHER_NOUNS: &str = "apply build config connect deploy export import label link lock release \
    restore run ssh sync tag transfer update";
/// The parts of a command's name which say that what it reads is a credential.
const CREDENTIALS: &str = "apikey appsettings connection credential credentials decryption keys \
    kubeconfig password passwords publishing secret secrets token";

/// The words in `delete-bucket`, `db:drop`, `delete_vhost` and `deleteJob`, in lower case.
pub(super) fn pieces(word: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    let mut after_lowercase = false;
    for letter in word.chars() {
        if !letter.is_alphanumeric() || letter.is_uppercase() && after_lowercase {
            pieces.push(String::new());
        }
        if let Some(piece) = pieces.last_mut().filter(|_| letter.is_alphanumeric()) {
            piece.extend(letter.to_lowercase());
        }
        after_lowercase = letter.is_lowercase();
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

/// What a verb does in a program that acts on a service.
pub(super) fn in_service(verb: &str) -> Option<Effect> {
    let is = |lists: &[&str]| lists.iter().any(|list| among(list, verb));
    if is(&[REMOVING, DISCARDING]) {
        Some(Effect::Destroys)
    } else if is(&[PUBLISHING, ACTING, ALTERING]) {
        Some(Effect::Irreversible)
    } else if is(&[CHANGING]) {
        Some(Effect::Changes)
    } else {
        is(&[READING, READING_NOUNS]).then_some(Effect::Reads)
    }
}

/// What a verb suggests in a program of which nothing is known.
pub(super) fn in_unknown_program(verb: &str) -> Option<Effect> {
    if among(REMOVING, verb) {
        Some(Effect::Destroys)
    } else if among(PUBLISHING, verb) {
        Some(Effect::Irreversible)
    } else {
        (among(ACTING, verb) || among(DISCARDING, verb)).then_some(Effect::Changes)
    }
}

/// Whether this word may name a group of commands rather than say what is done.
pub(super) fn may_be_noun(word: &str) -> bool {
    among(READING_NOUNS, word) || among(OTHER_NOUNS, word)
}

pub(super) fn names_credential(word: &str) -> bool {
    pieces(word).iter().any(|piece| among(CREDENTIALS, piece))
}

/// Whether an option such as `--delete` or `--purge-all` tells any program to remove things.
pub(super) fn is_removing_option(option: &str) -> bool {
    let Some(name) = option.strip_prefix("--") else { return false };
    let verb = name.strip_prefix("force-").unwrap_or(name).split('-').next().unwrap_or(name);
    among("delete destroy drop erase purge wipe", verb) && name != "delete-conflicting-outputs"
        || among("remove prune remove-all remove-source-files accept-data-loss force-reset", name)
}

/// Whether text holds a statement that can only be SQL, and that deletes data.
pub(super) fn has_deleting_sql(text: &str) -> bool {
    let text = text.to_lowercase();
    let words: Vec<_> = text.split(|c: char| c.is_whitespace() || "\"'`;=(+".contains(c)).collect();
    words.windows(2).any(|pair| match pair[0] {
        "drop" => among("column database index keyspace partition schema table user view", pair[1]),
        "delete" => pair[1] == "from",
        "truncate" => pair[1] == "table",
        _ => false,
    })
}
