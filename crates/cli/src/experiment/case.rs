//! One case of an experiment: its `runahead replay`, its shards and its run folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use runahead_analysis::Shard;
use runahead_engine::check_interrupt;
use runahead_experiment::{Case, Finished, Origin};
use runahead_replay::{RunFolder, merge};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Arguments;
use crate::text::{self, Readers, warn};
use crate::{children, flags, replay};

const RECEIPT: &str = "experiment.json";

/// Lies in a finished run folder, unless a plain `replay` wrote that.
#[derive(Serialize, Deserialize)]
struct Receipt {
    format: u32,
    /// Only a digest, since a command among them may hold a key.
    flags: String,
    origins: Vec<Origin>,
}

pub(super) struct Runner<'a> {
    case: &'a Case,
    arguments: &'a Arguments,
    pub(super) name: String,
    pub(super) folder: PathBuf,
    /// The arguments of `replay`, with the variables filled in.
    words: Vec<String>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(case: &'a Case, arguments: &'a Arguments) -> Result<Self> {
        let words = words(case)?.into_iter().map(|word| filled(&word, &arguments.set));
        let (name, words) = (case.name(), words.collect::<Result<_>>()?);
        let runner = Self { case, arguments, folder: arguments.folder().join(&name), name, words };
        let shard = arguments.slurm.map(|count| format!("--shard=0/{count}"));
        let trial = ["replay", "--out=."].map(String::from).into_iter().chain(shard);
        replay::Arguments::try_parse_from(trial.chain(runner.all_words()))
            .map_err(|it| flags::complaint(&it))?;
        Ok(runner)
    }

    pub(super) fn is_finished(&self) -> Result<bool> {
        self.receipt(&self.folder).map(|it| it.is_some())
    }

    pub(super) fn replay(&self) -> Result<()> {
        let Arguments { file, shard, .. } = self.arguments;
        let part = shard.as_ref().map(|it| self.shards().join(it.replace('/', "-of-")));
        let out = part.as_ref().unwrap_or(&self.folder);
        if self.receipt(out)?.is_some() {
            return Ok(());
        }
        let origins = vec![Origin::here(&std::path::absolute(file)?.with_file_name(""))];
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["replay", "--resume", "--out"]).arg(std::path::absolute(out)?);
        see_through(command.args(self.all_words()))?;
        write_receipt(out, &Receipt { origins, ..self.blank_receipt() })
    }

    /// Only a whole merge comes into view, and the shards go last.
    pub(super) fn merge(&self) -> Result<()> {
        let (shards, mut receipt) = (self.shards(), self.blank_receipt());
        let merged = shards.join(".merged");
        let _ = fs::remove_dir_all(&merged);
        let entries = fs::read_dir(&shards).into_iter().flatten().flatten();
        let mut parts = Vec::from_iter(entries.map(|it| it.path()));
        ensure!(!parts.is_empty(), "it is not finished, and {} holds no shard", shards.display());
        parts.sort();
        for part in &parts {
            let Some(Receipt { origins, .. }) = self.receipt(part)? else {
                bail!("{} is not finished; run or submit it again", part.display());
            };
            let new =
                Vec::from_iter(origins.into_iter().filter(|it| !receipt.origins.contains(it)));
            receipt.origins.extend(new);
        }
        merge(&parts, Shard::default(), |setup| RunFolder::create(&merged, setup))?;
        write_receipt(&merged, &receipt)?;
        fs::rename(&merged, &self.folder).with_context(|| self.folder.display().to_string())?;
        Ok(fs::remove_dir_all(shards)?)
    }

    pub(super) fn result(&self) -> Result<Option<Finished<'a>>> {
        let Some(receipt) = self.receipt(&self.folder)? else { return Ok(None) };
        let mut finished = Finished::read(self.case, &self.folder)?;
        if let Some(fault) = finished.replayed.fault {
            bail!(fault);
        }
        if receipt.origins.is_empty() {
            let folder = self.folder.display();
            warn(format_args!(
                "{folder} has no {RECEIPT}: its flags are taken on trust, and its commit and machine left blank"
            ));
        }
        finished.origins = receipt.origins;
        finished.flags = shlex::try_join(words(self.case)?.iter().map(String::as_str))?;
        Ok(Some(finished))
    }

    fn shards(&self) -> PathBuf {
        self.arguments.folder().join(".shards").join(&self.name)
    }

    fn all_words(&self) -> impl Iterator<Item = String> {
        let jobs = self.arguments.jobs.map(|jobs| format!("--jobs={jobs}"));
        let shard = self.arguments.shard.as_ref().map(|shard| format!("--shard={shard}"));
        jobs.into_iter().chain(shard).chain(self.words.clone())
    }

    fn blank_receipt(&self) -> Receipt {
        let flags = blake3::hash(json!(self.words).to_string().as_bytes()).to_hex()[..16].into();
        Receipt { format: 1, flags, origins: Vec::new() }
    }

    /// `None` if the folder is not finished. One that other flags made is refused.
    fn receipt(&self, folder: &Path) -> Result<Option<Receipt>> {
        let (path, blank) = (folder.join(RECEIPT), self.blank_receipt());
        let found: Receipt = match (folder.join("summary.json").exists(), path.exists()) {
            (false, _) => return Ok(None),
            (true, false) => return Ok(Some(blank)),
            (true, true) => text::read(&path, |text| serde_json::from_str(text))?,
        };
        ensure!(found.format == blank.format, "{}: a newer runahead wrote it", path.display());
        ensure!(
            found.flags == blank.flags,
            "{}: it was measured with other settings or another --set; remove it, or name another --runs",
            folder.display()
        );
        Ok(Some(found))
    }
}

fn write_receipt(folder: &Path, receipt: &Receipt) -> Result<()> {
    text::write(&folder.join(RECEIPT), &format!("{:#}\n", json!(receipt)), Readers::Owner)
}

fn words(case: &Case) -> Result<Vec<String>> {
    let mut settings = case.settings.clone();
    let logs = settings.remove("logs").context("it has no `logs`")?;
    let logs = logs.as_array().map_or(std::slice::from_ref(&logs), Vec::as_slice).iter();
    let logs = logs.map(|it| it.as_str().map(String::from)).collect::<Option<_>>();
    let logs = logs.context("`logs` must be a path or a list of paths")?;
    Ok([flags::spelt(&settings), vec!["--".into()], logs].concat())
}

/// A value is not searched for variables in its turn.
fn filled(word: &str, variables: &[(String, String)]) -> Result<String> {
    let mut parts = word.split("${");
    let mut text = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let (name, rest) = part.split_once('}').context("a ${ is not closed")?;
        let found = variables.iter().rfind(|it| it.0 == name);
        text.extend([&found.with_context(|| format!("it needs --set {name}=…"))?.1, rest]);
    }
    Ok(text)
}

fn see_through(replay: &mut Command) -> Result<()> {
    let status = children::wait(children::start(replay)?)?;
    if !matches!(status.code(), Some(0 | 1)) {
        check_interrupt()?;
        bail!("its replay failed ({status}); the same command goes on from here");
    }
    Ok(())
}
