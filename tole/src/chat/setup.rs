//! A chat's model, tools and instructions.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use tole_core::{Answer, Approver, Cancel, Facts, Question, SessionBuilder, payload::ModelChoice};
use tole_tools::Instructions;

use super::{offer::Offer, tools};
use crate::{assistant::Assistant, error::Error, host::SharedApprover};

/// What a chat keeps of how its session was set up.
pub(crate) struct Setup {
    /// With the profile of the session.
    pub(crate) assistant: Assistant,
    /// `None` for a provider of the program's own.
    pub(super) model: Option<ModelChoice>,
    pub(super) instructions: Option<Instructions>,
    pub(super) parks: Arc<AtomicBool>,
}

impl Setup {
    /// `facts` are those of a session that exists. It keeps its profile unless the host names one.
    pub(super) fn new(
        given: &Assistant,
        facts: Option<&Facts>,
        workspace: &Path,
    ) -> Result<(Self, SessionBuilder), Error> {
        let assistant =
            facts.map_or_else(|| Ok(given.clone()), |facts| given.for_session(facts))?;
        let (provider, model) = assistant.model(None)?;
        let tools = tools::offered(&assistant)?;
        let parks = Arc::new(AtomicBool::new(false));
        let approver = Parking { approver: assistant.host.approver.clone(), parks: parks.clone() };
        let builder = assistant.session_builder()?.provider(provider).approver(approver);
        let offer = Offer::new(&assistant, tools.clone());
        let watched = offer.clone();
        let builder = builder.watch_tools(move || watched.changed());
        let builder = model.iter().cloned().fold(builder, SessionBuilder::model_choice);

        let system = assistant.settings().values().system.clone();
        let mut instructions = None;
        let builder = if assistant.is_bare {
            builder.system(system.unwrap_or_default())
        } else {
            let folders = assistant.settings().folders();
            let host = assistant.host.clone();
            let made = Instructions::new(&folders.config, &folders.data)
                .skills(assistant.skills())
                .for_tools(&tools)
                .on_warning(move |text| host.warn(text));
            let made = system.into_iter().fold(made, Instructions::add);
            let made = assistant.skill.iter().fold(made, Instructions::skill);
            made.check(workspace)?;
            instructions = Some(made.clone());
            builder
                .system_with(move |workspace| made.system_prompt(workspace) + &offer.instructions())
        };
        Ok((Self { assistant, model, instructions, parks }, builder.tools(tools)))
    }
}

/// While `parks` is set, a question that nobody can answer is left open.
struct Parking {
    approver: SharedApprover,
    parks: Arc<AtomicBool>,
}

impl Approver for Parking {
    fn ask(&mut self, question: &Question, cancel: &Cancel) -> Answer {
        match self.approver.ask(question, cancel) {
            Answer::Unattended if self.parks.load(Ordering::Relaxed) => Answer::Park,
            answer => answer,
        }
    }

    fn actor(&self) -> Option<String> {
        self.approver.actor()
    }

    fn via(&self) -> Option<String> {
        self.approver.via()
    }
}
