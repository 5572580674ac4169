//! Reads a directory tree in a form that two runs can be compared in. It shares no code with the
//! sandbox.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use rustix::fs::{
    AtFlags, CWD, FileType, StatxAttributes, StatxFlags, lgetxattr, llistxattr, statx,
};
use rustix::time::{ClockId, clock_gettime};
use walkdir::WalkDir;

const SECOND: i128 = 1_000_000_000;

/// A file in which commands store an mtime, scrambled. It is compared by that mtime's [`Age`], so a
/// commit that has moved the mtime since shows at once.
pub(crate) const MEMO: &str = "memo";

#[derive(Debug, Clone, PartialEq)]
struct Node {
    kind: FileType,
    mode: String,
    owner: (u32, u32),
    /// A file's bytes or a symlink's target.
    content: String,
    xattrs: BTreeMap<String, String>,
    /// The flag that `chattr +d` sets.
    is_left_out_of_dumps: bool,
    /// A file's room on disk, in units of 32 KiB so that the filesystem's own blocks do not show.
    room: u64,
    /// For a file with several names, the first of them.
    first_name: String,
    age: Age,
}

/// What an mtime says that does not depend on the clock.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Age {
    Chosen(i128),
    /// The kernel set the mtime during this step.
    Step(usize),
    /// New, yet not later than all that earlier steps wrote, or with pauses not in a later second.
    OutOfOrder,
}

#[derive(Clone, Default)]
pub(crate) struct Tree {
    nodes: BTreeMap<String, Node>,
    stamps: BTreeMap<String, i128>,
}

impl Tree {
    pub(crate) fn paths(&self) -> impl Iterator<Item = (&str, FileType)> {
        self.nodes.iter().map(|(path, node)| (path.as_str(), node.kind))
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.nodes == other.nodes
    }

    pub(crate) fn check_against(&self, expected: &Self) -> Result<(), String> {
        for path in self.nodes.keys().chain(expected.nodes.keys()) {
            let (found, wanted) = (self.nodes.get(path), expected.nodes.get(path));
            if found != wanted {
                return Err(format!("./{path} is\n  {found:?}\nand should be\n  {wanted:?}"));
            }
        }
        // Two writes of one step may fall in one tick in either run, so only a reversal is wrong.
        for (a, b) in self.stamps.keys().flat_map(|a| self.stamps.keys().map(move |b| (a, b))) {
            if self.stamps[a] < self.stamps[b] && expected.stamps[a] > expected.stamps[b] {
                return Err(format!("./{a} should be newer than ./{b}"));
            }
        }
        Ok(())
    }
}

/// Reads one directory after each step, and remembers which step made which mtime.
pub(crate) struct Observer {
    pub(crate) root: PathBuf,
    ages: HashMap<i128, Age>,
    newest: i128,
    step: usize,
    is_paced: bool,
}

impl Observer {
    pub(crate) fn new(root: PathBuf, is_paced: bool) -> Self {
        Self { root, ages: HashMap::new(), newest: 0, step: 0, is_paced }
    }

    /// Begins to count steps anew.
    pub(crate) fn restart(&mut self) {
        let _ = rustix::fs::removexattr(&self.root, "user.tag");
        self.ages.clear();
        self.step = 0;
    }

    /// Stands in for a model's latency of a second or more.
    pub(crate) fn let_second_pass(&self) {
        while now(ClockId::RealtimeCoarse) / SECOND <= self.newest / SECOND {
            thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn observe(&mut self) -> Tree {
        let (mut tree, mut names, earlier) = (Tree::default(), HashMap::new(), self.newest);
        self.step += 1;
        for entry in WalkDir::new(&self.root).sort_by_file_name() {
            let path = entry.unwrap().into_path();
            let name = path.strip_prefix(&self.root).unwrap().to_str().unwrap().to_owned();
            let stat = path.symlink_metadata().unwrap();
            let kind = FileType::from_raw_mode(stat.mode());
            let stamp = i128::from(stat.mtime()) * SECOND + i128::from(stat.mtime_nsec());
            let node = Node {
                kind,
                mode: format!("{:o}", stat.mode() & 0o7777),
                owner: (stat.uid(), stat.gid()),
                content: content(&path, kind),
                xattrs: xattrs(&path),
                is_left_out_of_dumps: statx(
                    CWD,
                    &path,
                    AtFlags::SYMLINK_NOFOLLOW,
                    StatxFlags::empty(),
                )
                .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::NODUMP)),
                room: if stat.is_file() { stat.blocks() / 64 } else { 0 },
                first_name: match stat.nlink() > 1 && !stat.is_dir() {
                    true => names.entry(stat.ino()).or_insert(name.clone()).clone(),
                    false => String::new(),
                },
                age: self.age(stamp, earlier),
            };
            tree.nodes.insert(name.clone(), node);
            tree.stamps.insert(name, stamp);
        }
        let memo = &mut tree.nodes.get_mut(MEMO).unwrap().content;
        if let Some(Ok(scrambled)) = memo.lines().next().map(str::parse::<i128>) {
            *memo = format!("{:?}", self.ages.get(&(scrambled ^ 0x5555_5555_5555_5555)));
        }
        tree
    }

    fn age(&mut self, stamp: i128, earlier: i128) -> Age {
        const YEAR: i128 = 365 * 24 * 3600 * SECOND;
        if (stamp - now(ClockId::Realtime)).abs() > YEAR {
            return *self.ages.entry(stamp).or_insert(Age::Chosen(stamp));
        }
        self.newest = self.newest.max(stamp);
        let unit = if self.is_paced { SECOND } else { 1 };
        let age =
            if stamp / unit > earlier / unit { Age::Step(self.step) } else { Age::OutOfOrder };
        *self.ages.entry(stamp).or_insert(age)
    }
}

/// Stands in for a model's latency: the next write gets a later stamp than any so far.
pub(crate) fn let_clock_tick() {
    let start = now(ClockId::Realtime);
    while now(ClockId::RealtimeCoarse) <= start {
        thread::sleep(Duration::from_millis(1));
    }
}

fn now(clock: ClockId) -> i128 {
    let time = clock_gettime(clock);
    i128::from(time.tv_sec) * SECOND + i128::from(time.tv_nsec)
}

fn content(path: &Path, kind: FileType) -> String {
    match kind {
        FileType::RegularFile => {
            // Each run of zero bytes becomes its length.
            let bytes = fs::read(path).unwrap();
            let text = |run: &[u8]| match run[0] {
                0 => format!("<{} zeros>", run.len()),
                _ => String::from_utf8_lossy(run).into_owned(),
            };
            bytes.chunk_by(|a, b| (*a == 0) == (*b == 0)).map(text).collect()
        }
        FileType::Symlink => fs::read_link(path).unwrap().display().to_string(),
        _ => String::new(),
    }
}

fn xattrs(path: &Path) -> BTreeMap<String, String> {
    let read = |call: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        let mut buffer = [0; 512];
        let length = call(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).into_owned()
    };
    let value = |name: &str| read(&|buffer| lgetxattr(path, name, buffer));
    let names = read(&|buffer| llistxattr(path, buffer));
    names.split_terminator('\0').map(|name| (name.into(), value(name))).collect()
}
