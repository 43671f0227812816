//! The one place where a host gets its tools.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use tole_core::{Plan, Policy, Tool, ToolError};
use tole_shell::{Boundary, Gh, Git, JobTool, Jobs, RunCommand};

#[cfg(feature = "mcp")]
use super::servers::Servers;
use crate::{
    Memory, Skills, WebSearch, cora,
    files::{Action, ChangeFile, ListFiles, ReadFile, SearchFiles},
    helper::{Helper, find_program},
    instructions::WithInstructions,
    skills::LoadSkill,
    snapshot::{
        store::Snapshots,
        tool::{Snapshotted, with_caps},
    },
    uteke,
    warn::Warn,
    web::{FetchUrl, SearchTool},
};

/// Describes the tools of a session, and makes them.
#[derive(Clone, Debug)]
pub struct Toolbox {
    pub(super) boundary: Boundary,
    policy: Policy,
    jobs: Jobs,
    pub(super) data_dir: Option<PathBuf>,
    skills: Option<Skills>,
    web_search: Option<WebSearch>,
    search_path: Option<OsString>,
    only: Option<Vec<String>>,
    #[cfg(feature = "mcp")]
    pub(super) mcp: Servers,
    #[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "only a server can be left out"))]
    warn: Warn,
}

impl Toolbox {
    /// The tools for files, commands and web pages, and those of git, gh, cora and uteke if installed.
    pub fn new(boundary: Boundary) -> Self {
        Self {
            boundary,
            policy: Policy::new(),
            jobs: Jobs::new(),
            data_dir: None,
            skills: None,
            web_search: None,
            search_path: None,
            only: None,
            #[cfg(feature = "mcp")]
            mcp: Default::default(),
            warn: Warn::default(),
        }
    }

    /// Makes commands undoable, with [`Snapshots`] in this folder, and adds `remember` and
    /// `forget`, which keep the [`Memory`] here. MCP tool lists are cached here too.
    pub fn data_dir(self, data_dir: impl Into<PathBuf>) -> Self {
        let data_dir = data_dir.into();
        let jobs = Jobs::with_data_dir(&data_dir);
        Self { jobs, data_dir: Some(data_dir), boundary: self.boundary.snapshots(), ..self }
    }

    /// The background jobs and the long output of this toolbox's commands. Setting the
    /// [`data_dir`](Self::data_dir), where that output is then kept, replaces them.
    pub fn jobs(&self) -> Jobs {
        self.jobs.clone()
    }

    /// Uses the jobs of another toolbox, so that they outlive a change of tools.
    pub fn share_jobs(self, jobs: Jobs) -> Self {
        Self { jobs, ..self }
    }

    /// Adds `load_skill`, and lets calls read and run the files of the user's own skills.
    pub fn skills(self, skills: Skills) -> Self {
        let boundary = skills.personal().into_iter().fold(self.boundary, Boundary::library);
        Self { skills: Some(skills), boundary, ..self }
    }

    /// Adds `web_search`.
    pub fn web_search(self, settings: WebSearch) -> Self {
        let boundary = settings.tavily_key_env.iter().fold(self.boundary, Boundary::hide_env);
        Self { web_search: Some(settings), boundary, ..self }
    }

    /// Keeps `search_files` from showing the lines of a file that this policy denies reading.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Looks for programs in these folders, in place of those on the `PATH`.
    pub fn search_path(self, folders: impl Into<OsString>) -> Self {
        Self { search_path: Some(folders.into()), ..self }
    }

    /// Offers only the tools with these names. `NAME__*` stands for all those of an MCP server.
    pub fn only(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Tells `listener` when an MCP server's tools are left out, and why.
    pub fn on_warning(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { warn: Warn::new(listener), ..self }
    }

    /// Makes the tools, always in the same order. It starts nothing, except an MCP server whose
    /// tool list is not cached. Past 48 MCP tools, `find_tools` loads those on demand.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let boundary = || self.boundary.clone();
        let mut tools: Vec<Arc<dyn Tool>> = vec![
            self.instructed(ReadFile::new(boundary())),
            Arc::new(ListFiles::new(boundary())),
            Arc::new(SearchFiles::new(boundary(), self.policy.clone())),
            self.instructed(ChangeFile::new(Action::Write, boundary(), self.snapshots())),
            self.instructed(ChangeFile::new(Action::Edit, boundary(), self.snapshots())),
            Arc::new(ChangeFile::new(Action::Delete, boundary(), self.snapshots())),
            self.undoable(RunCommand::new(boundary()).jobs(self.jobs())),
            Arc::new(JobTool::new(self.jobs())),
        ];
        if self.can_run("git") {
            tools.push(self.undoable(Git::new(boundary()).jobs(self.jobs())));
        }
        if self.can_run("gh") {
            tools.push(self.undoable(Gh::new(boundary()).jobs(self.jobs())));
        }
        tools.push(Arc::new(FetchUrl::new(boundary())));
        if let Some(settings) = &self.web_search {
            tools.push(Arc::new(SearchTool::new(settings.clone())));
        }
        if let Some(memory) = self.data_dir.as_ref().map(Memory::new) {
            tools.extend([memory.remember_tool(), memory.forget_tool()]);
        }
        if let Some(skills) = &self.skills {
            tools.push(Arc::new(LoadSkill::new(skills.clone(), boundary())));
        }
        tools.extend(self.helper("cora").into_iter().flat_map(cora::tools));
        tools.extend(self.helper("uteke").into_iter().flat_map(uteke::tools));
        tools.retain(|tool| self.wants(&tool.spec().name));
        #[cfg(feature = "mcp")]
        tools.extend(crate::mcp::offer(
            &self.mcp_servers(),
            |name| self.wants(name),
            &self.mcp.ask,
            &self.warn,
        ));
        tools
    }

    /// What `run_command` would plan for `command` in `workspace`. Nothing of it is run.
    pub fn judge_command(&self, workspace: &Path, command: &str) -> Result<Plan, ToolError> {
        let plan = RunCommand::new(self.boundary.clone()).judge(workspace, command)?;
        Ok(match self.snapshots() {
            Some(store) => with_caps(&store, workspace, plan),
            None => plan,
        })
    }

    fn snapshots(&self) -> Option<Snapshots> {
        self.data_dir.as_ref().map(Snapshots::new)
    }

    fn undoable(&self, tool: impl Tool + 'static) -> Arc<dyn Tool> {
        match self.snapshots() {
            Some(store) => Arc::new(Snapshotted::new(tool, store)),
            None => Arc::new(tool),
        }
    }

    fn instructed(&self, tool: impl Tool + 'static) -> Arc<dyn Tool> {
        Arc::new(WithInstructions::new(tool, self.boundary.clone()))
    }

    /// A tool that is asked for by name is offered anyway, and says itself what is missing.
    fn can_run(&self, program: &str) -> bool {
        self.only.iter().flatten().any(|name| name == program)
            || self.folders().is_some_and(|folders| find_program(program, &folders).is_some())
    }

    fn folders(&self) -> Option<OsString> {
        self.search_path.clone().or_else(|| env::var_os("PATH"))
    }

    fn helper(&self, name: &'static str) -> Option<Helper> {
        if !self.wants_any(name) {
            return None;
        }
        Helper::find(name, &self.folders()?, &self.boundary)
    }

    fn wants(&self, tool: &str) -> bool {
        let names = |name: &String| match name.strip_suffix('*') {
            Some(start) => tool.starts_with(start),
            None => tool == name,
        };
        self.only.as_ref().is_none_or(|only| only.iter().any(names))
    }

    pub(super) fn wants_any(&self, prefix: &str) -> bool {
        self.wants(prefix) || self.only.iter().flatten().any(|name| name.starts_with(prefix))
    }
}
