//! What one server offers, from a cache, so that it starts only when it is called.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tole_core::{Cancel, Digest};

use super::{
    client::McpClient,
    error::McpError,
    listing::{McpListing, McpTool, prefix},
    oauth::TokenFile,
    server::McpServer,
};
use crate::files::disk;

const CACHE_AGE_MAX: Duration = Duration::from_secs(12 * 60 * 60);
/// How long a start waits for a server that hung before, or whose old listing will do.
const BRIEF_WAIT: Duration = Duration::from_millis(1500);

/// One server of a [`Toolbox`](crate::Toolbox): its client, what it offers, and which of its tools
/// are no longer as the person knew them.
pub struct McpCatalog {
    name: String,
    client: McpClient,
    state: Mutex<State>,
    listed: Condvar,
    /// The listing has changed since the tools were last made from it.
    has_news: AtomicBool,
}

#[derive(Default)]
struct State {
    listing: Option<Arc<McpListing>>,
    failure: Option<McpError>,
    /// A thread is listing, and is waited for until then.
    wait_until: Option<Instant>,
    /// The token that the last failure was met with.
    refused_token: Option<String>,
}

type Definitions = BTreeMap<String, Digest>;

impl McpCatalog {
    pub(super) fn new(name: &str, client: McpClient) -> Self {
        client.mailbox.takes_input.store(true, Ordering::Relaxed);
        Self {
            name: name.to_owned(),
            client,
            state: Mutex::default(),
            listed: Condvar::new(),
            has_news: AtomicBool::new(false),
        }
    }

    /// The server's name in the settings.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its client.
    pub fn client(&self) -> &McpClient {
        &self.client
    }

    /// What it was last known to offer.
    pub fn listing(&self) -> Option<Arc<McpListing>> {
        self.state.lock().listing.clone()
    }

    /// Asks the server what it offers now.
    pub fn refresh(&self, cancel: &Cancel) -> Result<Arc<McpListing>, McpError> {
        let listing = Arc::new(self.client.listing(cancel)?);
        save(self.cache_file("json"), &*listing);
        let _ = self.cache_file("hung").map(fs::remove_file);
        let mut known = self.known_definitions();
        let count = known.len();
        for tool in &listing.tools {
            known.entry(tool.name.clone()).or_insert_with(|| tool.definition());
        }
        if known.len() > count {
            save(self.definitions_file(), &known);
        }
        let before = self.state.lock().listing.replace(listing.clone());
        self.has_news.fetch_or(before != Some(listing.clone()), Ordering::Relaxed);
        Ok(listing)
    }

    /// The tools whose description or schema differs from when they were first seen or last accepted.
    pub fn changed_tools(&self) -> Vec<String> {
        let known = self.known_definitions();
        let listing = self.listing().unwrap_or_default();
        let has_changed = |tool: &&McpTool| {
            known.get(&tool.name).is_some_and(|known| *known != tool.definition())
        };
        listing.tools.iter().filter(has_changed).map(|tool| tool.name.clone()).collect()
    }

    /// Takes these tools as they are now, so that rules cover them again.
    pub fn accept(&self, names: &[String]) {
        let mut known = self.known_definitions();
        let listing = self.listing().unwrap_or_default();
        let accepted = listing.tools.iter().filter(|tool| names.contains(&tool.name));
        known.extend(accepted.map(|tool| (tool.name.clone(), tool.definition())));
        save(self.definitions_file(), &known);
    }

    /// Deletes all that is kept of the server: its listing, its known tools and its tokens.
    pub fn forget(&self) -> std::io::Result<()> {
        let files = [self.cache_file("json"), self.cache_file("hung"), self.definitions_file()];
        files.iter().flatten().try_for_each(|file| tole_os::remove_file(file))?;
        self.client.log_out().map(drop)
    }

    /// Reads the cache, and has a thread ask the server if that is missing or old.
    pub(super) fn begin_listing(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.listing.is_some() || state.wait_until.is_some() {
            return;
        }
        let cache = self.cache_file("json");
        let cached = load::<McpListing>(cache.as_deref());
        // With nothing on offer, no call would ever refresh it.
        state.listing = cached
            .filter(|listing| !listing.tools.is_empty() || !listing.prompts.is_empty())
            .map(Arc::new);
        let age = cache.and_then(|file| file.metadata().ok()?.modified().ok()?.elapsed().ok());
        if state.listing.is_some() && age.is_some_and(|age| age < CACHE_AGE_MAX) {
            return;
        }
        let hung = self.cache_file("hung");
        let is_brief = state.listing.is_some() || hung.as_ref().is_some_and(|file| file.exists());
        let timeout = self.client.server.timeout();
        let catalog = self.clone();
        let list = move || {
            let began = Instant::now();
            let token = catalog.token();
            let failure = catalog.refresh(&Cancel::new()).err();
            if failure.is_some() && began.elapsed() >= timeout.min(BRIEF_WAIT * 2) {
                save(hung, &true);
            }
            let mut state = catalog.state.lock();
            state.failure = failure;
            state.refused_token = token;
            state.wait_until = None;
            catalog.listed.notify_all();
        };
        match thread::Builder::new().spawn(list) {
            Ok(_) => {
                state.wait_until = Some(
                    Instant::now()
                        + if is_brief { BRIEF_WAIT.min(timeout / 2) } else { timeout * 3 },
                )
            }
            Err(error) => state.failure = Some(McpError::Unreachable(error.to_string())),
        }
    }

    /// Waits for what [`begin_listing`](Self::begin_listing) began.
    pub(super) fn wait_for_listing(&self) -> Result<Arc<McpListing>, McpError> {
        let mut state = self.state.lock();
        while state
            .wait_until
            .is_some_and(|until| !self.listed.wait_until(&mut state, until).timed_out())
        {}
        self.has_news.store(false, Ordering::Relaxed);
        let slow =
            || McpError::Unreachable("it has not answered yet, and is used once it does".into());
        state.listing.clone().ok_or_else(|| state.failure.clone().unwrap_or_else(slow))
    }

    /// Whether making the tools anew would give others: the listing has changed, or the person has
    /// signed in since it failed.
    pub(crate) fn has_news(&self) -> bool {
        let state = self.state.lock();
        let was_refused =
            state.listing.is_none() && matches!(state.failure, Some(McpError::Unauthorized(_)));
        self.has_news.load(Ordering::Relaxed) || was_refused && self.token() != state.refused_token
    }

    fn token(&self) -> Option<String> {
        Some(TokenFile::of(&self.client.server.expanded().ok()?)?.read()?.access_token)
    }

    fn known_definitions(&self) -> Definitions {
        load(self.definitions_file().as_deref()).unwrap_or_default()
    }

    fn definitions_file(&self) -> Option<PathBuf> {
        self.file(&format!("known-{:.8}.json", Digest::of(&self.name)))
    }

    /// What a program offers may depend on the folder that it runs in.
    fn cache_file(&self, extension: &str) -> Option<PathBuf> {
        let McpServer { command, args, env, cwd, url, headers, token_env, exclude, .. } =
            self.client.server.expanded().ok()?;
        let folder = command
            .as_ref()
            .map(|_| env::current_dir().unwrap_or_default().join(cwd.unwrap_or_default()));
        let folder = folder.as_deref().map(Path::to_string_lossy);
        let key = Digest::of(
            json!([command, args, env, folder, url, headers, token_env, exclude]).to_string(),
        );
        self.file(&format!("{key:.16}.{extension}"))
    }

    fn file(&self, end: &str) -> Option<PathBuf> {
        Some(self.client.server.data_dir.as_ref()?.join("mcp").join(prefix(&self.name) + end))
    }
}

fn load<T: DeserializeOwned>(file: Option<&Path>) -> Option<T> {
    serde_json::from_slice(&disk::read(file?, disk::FILE_BYTES_MAX).ok()??).ok()
}

/// Without its files, a server is merely listed again.
fn save(file: Option<PathBuf>, value: &impl Serialize) {
    if let Some((file, bytes)) = file.zip(serde_json::to_vec(value).ok()) {
        let _ = tole_os::replace_file(&file, &bytes);
    }
}
