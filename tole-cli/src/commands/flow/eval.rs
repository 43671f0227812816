use std::{io, num::NonZeroU32, path::PathBuf};

use tole::{Baseline, EvalPlan, Evaluation, Side};
use tole_core::text::duration;
use tole_terminal::{Replies, Screen, safe_line};

use super::{flags::RunFlags, values};
use crate::{
    error::{CliError, Exit, Result},
    flags::Global,
    output,
    signals::Signals,
    wiring,
};

/// Measure a flow beside the skill that it was compiled from
#[derive(clap::Args)]
#[command(after_help = "\
Each trial is a real session: it passes the gate, and has its effects anew.

Examples:
  tole flow eval flows/expenses --input @march.json --trials 5
  tole flow eval flows/expenses --input @march.json --against march")]
pub(super) struct Args {
    /// A pipeline.yaml, its folder, or the name of a saved flow
    file: PathBuf,
    /// The skill for the assistant to follow [default: the one that the flow was compiled from]
    #[arg(long, value_name = "PATH")]
    skill: Option<PathBuf>,
    /// Compare with this recorded conversation, and do not run the skill
    #[arg(long, value_name = "SESSION", conflicts_with = "skill")]
    against: Option<String>,
    /// The input of every trial: a JSON object, @FILE, or - for standard input
    #[arg(long, short, value_name = "JSON", default_value = "{}")]
    input: String,
    /// How often each side does the job
    #[arg(long, value_name = "N", default_value = "3")]
    trials: NonZeroU32,
    /// Answer the gates with this signal; JSON may be @FILE
    #[arg(long = "signal", value_name = "NAME=JSON")]
    signals: Vec<String>,
    /// Print {skill, flow}, each with its trials
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Result {
        let assistant = self.flags.assistant(global)?;
        let flow = assistant.flows().load(&self.file)?;
        let skill = || self.skill.or_else(|| flow.skill()).map(Baseline::Skill);
        let baseline = self.against.map(Baseline::Session).or_else(skill).ok_or_else(|| {
            CliError::usage(format!("the skill that `{}` came from was not found", flow.name()))
                .hint("add --skill PATH, or --against SESSION")
        })?;
        let mut plan = EvalPlan::new(baseline);
        plan.input = values::read("--input", &self.input)?;
        plan.trials = self.trials;
        plan.answers = values::read_signals(&self.signals)?;
        let screen = Screen::new(Replies::Hidden);
        let signals = Signals::watch()?;
        let assistant = wiring::at_terminal(assistant, &screen, &signals);
        let evaluation = signals.busy(|| assistant.flows().evaluate(&flow, &plan));
        screen.finish();
        let evaluation = evaluation?;
        if self.json { output::json(&evaluation) } else { print(&evaluation) }?;
        Ok(Exit::Done)
    }
}

fn print(Evaluation { skill, flow, .. }: &Evaluation) -> io::Result<()> {
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let cells = |side: &Side| {
        [
            format!("{} of {}", side.successes, side.trials.len()),
            duration((side.seconds * 1000.0) as u64),
            format!("{:.1}", side.turns),
            side.tokens.map_or("unreported".into(), |tokens| format!("{tokens:.0}")),
            side.cost.map_or("unpriced".into(), |cost| format!("{cost:.4}")),
            percent(side.agreement),
        ]
    };
    let names = ["Successes", "Mean time", "Mean turns", "Mean tokens", "Mean cost", "Agreement"];
    output::line(format!("{:11}  {:>10}  {:>10}", "", "skill", "flow"))?;
    for (name, (left, right)) in names.iter().zip(cells(skill).iter().zip(cells(flow))) {
        output::line(format!("{name:11}  {left:>10}  {right:>10}"))?;
    }
    for (name, side) in [("skill", skill), ("flow", flow)] {
        for (field, share) in side.field_agreement.iter().filter(|(_, share)| **share < 1.0) {
            let field = safe_line(field);
            output::line(format!("The {name} agrees on `{field}` in {}.", percent(*share)))?;
        }
        for trial in &side.trials {
            if let Some(failure) = &trial.failure {
                let session = trial.session.short();
                output::line(format!("The {name} failed in {session}: {}", safe_line(failure)))?;
            }
        }
    }
    Ok(())
}
