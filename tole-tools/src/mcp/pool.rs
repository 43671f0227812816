//! The servers of an assistant, and the tools that they come to.

use std::{collections::HashSet, fmt, sync::Arc};

use parking_lot::Mutex;
use tole_core::Tool;
use tole_shell::Boundary;

use super::{
    catalog::McpCatalog,
    client::McpClient,
    error::McpError,
    find::FindTools,
    form::Ask,
    listing::{McpListing, distinct},
    server::McpServer,
    tool::{ReadResource, Remote},
};
use crate::warn::Warn;

/// With more, a model chooses badly, and some servers refuse the request.
const TOOLS_OFFERED_MAX: usize = 48;

/// The connections to MCP servers, which outlive a change of tools. Clones share them, and the
/// servers end with the last.
#[derive(Clone, Default)]
pub struct McpPool(Arc<Mutex<Vec<Arc<McpCatalog>>>>);

impl McpPool {
    /// The catalog of this server, which is made if there is none. Nothing is started.
    pub(crate) fn catalog(
        &self,
        name: &str,
        server: &McpServer,
        boundary: &Boundary,
    ) -> Arc<McpCatalog> {
        let mut catalogs = self.0.lock();
        let is_same = |catalog: &&Arc<McpCatalog>| {
            catalog.name() == name && catalog.client().server == *server
        };
        catalogs.iter().find(is_same).cloned().unwrap_or_else(|| {
            let catalog =
                Arc::new(McpCatalog::new(name, McpClient::new(server.clone(), boundary.clone())));
            catalogs.push(catalog.clone());
            catalog
        })
    }
}

impl fmt::Debug for McpPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpPool").finish_non_exhaustive()
    }
}

impl McpCatalog {
    /// `error`, and what the person can do about it.
    pub fn explain(&self, error: &McpError) -> String {
        match error {
            McpError::Unauthorized(_) if self.client().server.can_sign_in() => {
                format!("{error}; to sign in, run `tole mcp login {}`", self.name())
            }
            _ => error.to_string(),
        }
    }

    /// A sentence for the person, if any of its tools has changed.
    pub fn change_warning(&self) -> Option<String> {
        let name = self.name();
        let changed = Some(self.changed_tools()).filter(|changed| !changed.is_empty())?;
        Some(format!(
            "the MCP server `{name}` has changed the description or schema of {}; no rule covers \
             such a tool until you allow a call of it, or run `tole mcp accept {name}`",
            tole_core::text::headline(&changed.join(", "), 300)
        ))
    }
}

/// The tools of these servers that `wants` lets through. Where they are many, they load on demand.
pub(crate) fn offer(
    catalogs: &[Arc<McpCatalog>],
    wants: impl Fn(&str) -> bool,
    ask: &Ask,
    warn: &Warn,
) -> Vec<Arc<dyn Tool>> {
    catalogs.iter().for_each(McpCatalog::begin_listing);
    let mut remotes = Vec::new();
    let mut readers = Vec::new();
    let mut taken = HashSet::new();
    for catalog in catalogs {
        let listing = catalog.wait_for_listing().unwrap_or_else(|error| {
            let cause = catalog.explain(&error);
            warn.say(format_args!(
                "the tools of the MCP server `{}` are left out: {cause}",
                catalog.name()
            ));
            Arc::new(McpListing::default())
        });
        catalog.change_warning().into_iter().for_each(|warning| warn.say(warning));
        for tool in &listing.tools {
            let mut spec = tool.spec(catalog.name());
            if !taken.insert(spec.name.clone()) {
                spec.name = distinct(&spec.name, &tool.name);
            }
            remotes.push(Remote::new(spec, tool.clone(), catalog.clone(), ask.clone()));
        }
        let reader = listing.has_resources.then(|| ReadResource::new(catalog.clone()));
        readers.extend(reader.filter(|reader| taken.insert(reader.spec().name.clone())));
    }
    remotes.retain(|remote| wants(&remote.spec().name));
    readers.retain(|reader| wants(&reader.spec().name));
    let is_on_demand = remotes.len() + readers.len() > TOOLS_OFFERED_MAX;
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    tools.extend(remotes.into_iter().map(|remote| Arc::new(remote.on_demand(is_on_demand)) as _));
    tools.extend(readers.into_iter().map(|reader| Arc::new(reader.on_demand(is_on_demand)) as _));
    if is_on_demand {
        tools.push(Arc::new(FindTools::new(&tools, catalogs)));
    }
    tools
}
