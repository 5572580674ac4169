//! Searches the files that a speculation read or wrote for given texts.

use std::fs;
use std::path::PathBuf;

use memchr::memmem;

use crate::linux::files::Stat;
use crate::linux::record::Record;
use crate::miss::miss_if;
use crate::{Miss, Reason};

/// A larger file is not searched, and counts as holding the texts.
const MOST_BYTES: u64 = 1 << 30;

pub(crate) fn check_unmentioned(record: &Record, texts: &[String]) -> Result<(), Miss> {
    let Record { base, trace, layer, .. } = record;
    let read = trace.dependencies.iter().filter(|dependency| dependency.content);
    let read = read.map(|dependency| {
        // A parent's file has been moved to its real place by now.
        (&dependency.path, dependency.real.clone())
    });
    let written = layer.changes.keys().map(|path| (path, layer.upper(&base.layout, path)));
    read.chain(written).try_for_each(|(path, source): (&PathBuf, PathBuf)| {
        let size = Stat::of(&source)?.filter(|stat| stat.kind().is_file()).map(|stat| stat.size);
        miss_if(
            size > Some(MOST_BYTES),
            Reason::UnlikeHost,
            format_args!("{} is too large to search", path.display()),
        )?;
        let mut bytes = size.map(|_| fs::read(&source)).transpose()?.unwrap_or_default();
        bytes.extend(path.as_os_str().as_encoded_bytes());
        let is_found = texts.iter().any(|text| memmem::find(&bytes, text.as_bytes()).is_some());
        miss_if(is_found, Reason::UnlikeHost, path.display())
    })
}
