/// Why a slash command cannot be run as it was written. Nothing was sent or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommandError {
    /// Neither a command nor a skill has this name.
    #[error("there is no command {name}; nothing was sent")]
    Unknown {
        /// The name, with its slash.
        name: String,
        /// A command whose name is close to it.
        nearest: Option<String>,
    },
    /// Something follows a command that takes nothing.
    #[error("{0} takes nothing after it")]
    TakesNothing(String),
    /// What follows the command is not of its form.
    #[error("write {0}")]
    Form(String),
    /// The session is a draft.
    #[error("nothing has been said in this session yet")]
    NothingSaid,
    /// There is no reply yet.
    #[error("there is no reply to copy yet")]
    NoReply,
    /// The session holds a run of a flow, which a chat cannot carry on.
    #[error("this session belongs to a flow")]
    BelongsToFlow,
    /// The rule is none of the session's own.
    #[error("this session has no rule `{0}`")]
    NoSuchRule(String),
    /// The session has no such job, or the output is not kept.
    #[error("this session has no job or kept output {0}")]
    NoSuchJob(u32),
    /// The file of an export is there already.
    #[error("cannot create {0}: it exists; give another name")]
    FileExists(String),
    /// The command needs a Cargo feature that is off.
    #[error("that needs the feature `{0}`, which this build of tole lacks")]
    NotBuilt(&'static str),
    /// An undo or a redo needs a yes, and nobody could be asked.
    #[error("nothing was changed: nobody could be asked")]
    Unattended,
}
