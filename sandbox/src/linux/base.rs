//! Looks paths up in the state that a speculation starts from, which is the real files under the
//! layers of its parents.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::linux::clock::Stamp;
use crate::linux::contain::Layout;
use crate::linux::files::{self, Entries, Stat};
use crate::linux::layer::{Change, Layer};

pub(crate) struct Base {
    pub(crate) layout: Arc<Layout>,
    /// The parents' layers, oldest first.
    pub(crate) chain: Vec<Arc<Layer>>,
}

/// The outcome of looking one path up.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Found {
    pub(crate) stat: Option<Stat>,
    /// The index of the layer that decided the lookup, or `None` if the real files did.
    pub(crate) layer: Option<usize>,
    /// For a directory, this is the oldest layer whose entries show in it, or `None` if the real
    /// directory's entries show too.
    pub(crate) lowest_layer: Option<usize>,
}

impl Found {
    pub(crate) fn is_dir(&self) -> bool {
        self.stat.is_some_and(|stat| stat.is_dir())
    }
}

impl Base {
    /// Looks `path` up as overlayfs would, given the `lowest_layer` of its directory.
    pub(crate) fn lookup(
        &self,
        path: &Path,
        real: &Path,
        lowest_layer: Option<usize>,
    ) -> io::Result<Found> {
        let mut directory: Option<Found> = None;
        for (index, layer) in self.layers_above(lowest_layer).rev() {
            let found = |stat| Found { stat, layer: Some(index), lowest_layer: Some(index) };
            match layer.changes.get(path) {
                None => {}
                Some(Change::Removed) => return Ok(directory.unwrap_or(found(None))),
                Some(Change::File(stat)) => return Ok(directory.unwrap_or(found(Some(*stat)))),
                Some(Change::Directory(upper)) => {
                    let top = directory.get_or_insert(found(Some(upper.stat)));
                    top.lowest_layer = Some(index);
                    if upper.is_opaque {
                        return Ok(*top);
                    }
                }
            }
        }
        let stat = if lowest_layer.is_none() { Stat::of(real)? } else { None };
        Ok(match directory {
            Some(top) if stat.is_some_and(|stat| stat.is_dir()) => {
                Found { lowest_layer: None, ..top }
            }
            Some(top) => top,
            None => Found { stat, layer: lowest_layer, lowest_layer: None },
        })
    }

    pub(crate) fn entries(&self, path: &Path, found: &Found) -> io::Result<Entries> {
        let mut entries = match found.lowest_layer {
            None => files::entries(&self.layout.real(path))?,
            Some(_) => Entries::new(),
        };
        for (_, layer) in self.layers_above(found.lowest_layer) {
            for (name, change) in layer.children(path) {
                match change.stat() {
                    Some(stat) => entries.insert(name.to_owned(), stat.kind()),
                    None => entries.remove(name),
                };
            }
        }
        Ok(entries)
    }

    /// Returns the newest mtime that a parent has given a file.
    pub(crate) fn last_write(&self) -> Stamp {
        self.chain.iter().filter_map(|layer| Some(*layer.stamps.as_ref()?.end())).max().unwrap_or(0)
    }

    /// Returns the path at which the supervisor can read the file that a lookup found.
    pub(crate) fn source(&self, path: &Path, found: &Found) -> PathBuf {
        let upper = |index: usize| self.layout.upper(&self.chain[index].folder.path, path);
        found.layer.and_then(upper).unwrap_or_else(|| self.layout.real(path))
    }

    fn layers_above(
        &self,
        lowest_layer: Option<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, &Arc<Layer>)> {
        self.chain.iter().enumerate().skip(lowest_layer.unwrap_or(0))
    }
}
