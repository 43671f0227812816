//! Files and folders, each in two forms: as a process sees it, and as the disk holds it.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    mem,
    path::{Component, Path},
    sync::Arc,
};

use fastrand::Rng;
use tole_store_jsonl::simulation::Stat;

pub(crate) type NodeId = usize;
const ROOT: NodeId = 0;

/// A file system with a cache. A clone shares what it has not changed.
#[derive(Clone)]
pub struct Medium {
    nodes: Vec<Arc<Node>>,
    /// Changes of folders that are not on the disk yet, oldest first.
    links: Vec<Link>,
    time: u64,
}

#[derive(Clone, Default)]
struct Node {
    is_folder: bool,
    cached: Form,
    durable: Form,
    /// Changes of a file that are not on the disk yet, oldest first.
    changes: Vec<Change>,
}

#[derive(Clone, Default)]
struct Form {
    bytes: Vec<u8>,
    names: BTreeMap<String, NodeId>,
    modified: u64,
}

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

/// A name that is given, or taken away.
#[derive(Clone)]
struct Link {
    time: u64,
    folder: NodeId,
    name: String,
    node: Option<NodeId>,
    /// A rename never loses its file: the old name goes only once the link of this time is there.
    after: Option<u64>,
}

/// How much of what is unflushed reaches the disk.
#[derive(Clone, Copy)]
enum Luck {
    Nothing,
    Everything,
    /// Each piece by itself, with this chance in 256.
    Scattered(u8),
    /// All up to some piece.
    Prefix(usize),
}

impl Luck {
    fn draw(rng: &mut Rng, pieces: usize) -> Self {
        match rng.u8(..6) {
            0 => Self::Nothing,
            1 => Self::Everything,
            2 => Self::Prefix(rng.usize(..=pieces)),
            3 => Self::Scattered(128),
            _ => Self::Scattered(232),
        }
    }

    fn keeps(self, piece: usize, rng: &mut Rng) -> bool {
        match self {
            Self::Nothing => false,
            Self::Everything => true,
            Self::Scattered(chance) => rng.u8(..) < chance,
            Self::Prefix(count) => piece < count,
        }
    }
}

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl Node {
    /// Sends the changes to the disk, where they arrive whole.
    fn write_back(&mut self) {
        for change in mem::take(&mut self.changes) {
            match change {
                Change::Write(offset, bytes) => put(&mut self.durable.bytes, offset, &bytes),
                Change::Truncate(len) => self.durable.bytes.resize(len, 0),
            }
        }
    }

    /// Sends the changes to the disk in pieces, of which any may be lost. A lost piece can leave
    /// a hole, of zeros or of noise.
    fn write_back_badly(&mut self, rng: &mut Rng) {
        let piece_bytes = [1 + rng.usize(..300), 512, 4096][rng.usize(..3)];
        let size = |change: &Change| match change {
            Change::Write(_, bytes) => bytes.len().div_ceil(piece_bytes),
            Change::Truncate(_) => 1,
        };
        let luck = Luck::draw(rng, self.changes.iter().map(size).sum());
        let grows = rng.bool();
        let is_noisy = rng.u8(..4) == 0;
        let mut number = 0..;
        let file = &mut self.durable.bytes;
        for change in mem::take(&mut self.changes) {
            let mut keeps = |rng: &mut Rng| luck.keeps(number.next().unwrap_or_default(), rng);
            match change {
                Change::Truncate(len) if keeps(rng) => file.resize(len, 0),
                Change::Truncate(_) => {}
                Change::Write(start, bytes) => {
                    for (piece, at) in bytes.chunks(piece_bytes).zip((start..).step_by(piece_bytes))
                    {
                        if keeps(rng) {
                            put(file, at, piece);
                        } else if grows && file.len() < at + piece.len() {
                            file.resize_with(at + piece.len(), || rng.u8(..) * u8::from(is_noisy));
                        }
                    }
                }
            }
        }
    }
}

impl Default for Medium {
    fn default() -> Self {
        let root = Node { is_folder: true, ..Node::default() };
        Self { nodes: vec![Arc::new(root)], links: Vec::new(), time: 0 }
    }
}

fn names(path: &Path) -> impl Iterator<Item = &str> {
    path.components().filter_map(|part| match part {
        Component::Normal(name) => name.to_str(),
        _ => None,
    })
}

impl Medium {
    /// The file at `path`, as a process sees it.
    pub fn file(&self, path: &Path) -> Option<&[u8]> {
        Some(self.bytes(self.find(path).ok()?))
    }

    /// Loses the cache, and with it any part of what was not flushed.
    pub fn cut_power(&mut self, rng: &mut Rng) {
        let luck = Luck::draw(rng, self.links.len());
        let times: Vec<_> = self.links.iter().map(|link| link.time).collect();
        for (number, time) in times.into_iter().enumerate() {
            if luck.keeps(number, rng) {
                self.settle(time);
            }
        }
        self.links.clear();
        for node in &mut self.nodes {
            if node.cached.modified != node.durable.modified
                || node.cached.bytes != node.durable.bytes
                || node.cached.names != node.durable.names
            {
                let node = Arc::make_mut(node);
                node.write_back_badly(rng);
                if rng.bool() {
                    node.durable.modified = node.cached.modified;
                }
                node.cached = node.durable.clone();
            }
        }
    }

    /// Reads every file anew, so that what a failed flush dropped shows as missing.
    pub(crate) fn evict(&mut self) {
        for node in self.nodes.iter_mut().filter(|node| !node.is_folder) {
            let mut read = Node::clone(node);
            read.write_back();
            read.durable.bytes.resize(node.cached.bytes.len(), 0);
            Arc::make_mut(node).cached.bytes = read.durable.bytes;
        }
    }

    /// The path of a file that holds `text`.
    pub(crate) fn holder(&self, text: &str) -> Option<String> {
        let mut open = vec![(String::new(), ROOT)];
        while let Some((path, id)) = open.pop() {
            if String::from_utf8_lossy(self.bytes(id)).contains(text) {
                return Some(path);
            }
            open.extend(self.children(id).iter().map(|(name, id)| (format!("{path}/{name}"), *id)));
        }
        None
    }

    pub(crate) fn find(&self, path: &Path) -> io::Result<NodeId> {
        let child = |id: NodeId, name| self.nodes[id].cached.names.get(name).copied();
        names(path).try_fold(ROOT, child).ok_or(ErrorKind::NotFound.into())
    }

    pub(crate) fn bytes(&self, file: NodeId) -> &[u8] {
        &self.nodes[file].cached.bytes
    }

    pub(crate) fn children(&self, folder: NodeId) -> &BTreeMap<String, NodeId> {
        &self.nodes[folder].cached.names
    }

    pub(crate) fn stat(&self, id: NodeId) -> Stat {
        let Form { bytes, modified, .. } = &self.nodes[id].cached;
        Stat { len: bytes.len() as u64, modified_ns: *modified, identity: id as u64 }
    }

    pub(crate) fn create(&mut self, path: &Path, is_folder: bool) -> io::Result<NodeId> {
        let id = self.nodes.len();
        self.link(path, Some(id), None)?;
        self.nodes.push(Arc::new(Node { is_folder, ..Node::default() }));
        Ok(id)
    }

    pub(crate) fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.find(path)?;
        self.link(path, None, None).map(drop)
    }

    pub(crate) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let id = self.find(from)?;
        if self.find(to).ok() != Some(id) {
            let linked = self.link(to, Some(id), None)?;
            self.link(from, None, Some(linked))?;
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, file: NodeId, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            let node = self.touch(file);
            put(&mut node.cached.bytes, offset, bytes);
            node.changes.push(Change::Write(offset, bytes.to_vec()));
        }
    }

    pub(crate) fn truncate(&mut self, file: NodeId, len: usize) {
        let node = self.touch(file);
        node.cached.bytes.resize(len, 0);
        node.changes.push(Change::Truncate(len));
    }

    pub(crate) fn flush(&mut self, id: NodeId) {
        while let Some(link) = self.links.iter().find(|link| link.folder == id) {
            self.settle(link.time);
        }
        let node = Arc::make_mut(&mut self.nodes[id]);
        node.write_back();
        node.durable.bytes.resize(node.cached.bytes.len(), 0);
        node.durable.modified = node.cached.modified;
    }

    /// As on Linux, the cache still shows what was lost, and no later flush will write it.
    pub(crate) fn fail_flush(&mut self, id: NodeId, rng: &mut Rng) {
        Arc::make_mut(&mut self.nodes[id]).write_back_badly(rng);
    }

    fn touch(&mut self, id: NodeId) -> &mut Node {
        self.time += 1;
        let node = Arc::make_mut(&mut self.nodes[id]);
        node.cached.modified = self.time;
        node
    }

    fn link(&mut self, path: &Path, node: Option<NodeId>, after: Option<u64>) -> io::Result<u64> {
        let folder = self.find(path.parent().ok_or(ErrorKind::InvalidInput)?)?;
        let name = names(path).last().ok_or(ErrorKind::InvalidInput)?.to_owned();
        set_name(&mut self.touch(folder).cached, &name, node);
        self.links.push(Link { time: self.time, folder, name, node, after });
        Ok(self.time)
    }

    /// Puts a link on the disk, unless it or a later one of the same name is there.
    fn settle(&mut self, time: u64) {
        let Some(link) = self.links.iter().find(|link| link.time == time).cloned() else { return };
        let is_replaced =
            |old: &Link| old.time <= time && (old.folder, &old.name) == (link.folder, &link.name);
        let replaced: Vec<_> = self.links.extract_if(.., |old| is_replaced(old)).collect();
        replaced.iter().filter_map(|old| old.after).for_each(|first| self.settle(first));
        set_name(&mut Arc::make_mut(&mut self.nodes[link.folder]).durable, &link.name, link.node);
    }
}

fn set_name(folder: &mut Form, name: &str, node: Option<NodeId>) {
    match node {
        Some(node) => folder.names.insert(name.to_owned(), node),
        None => folder.names.remove(name),
    };
}
