//! One case of an experiment: its `runahead replay`, its shards and its run folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;
use runahead_method::{Method, flags};
use runahead_runlog::{RunFolder, Shard, merge};
use runahead_runtime::files::{self, Readers};
use runahead_runtime::{Failure, Interrupt, wait_for_children};
use runahead_trajectory::Warn;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::results::Finished;
use crate::{Case, Options, Origin};

type Result<T> = std::result::Result<T, Failure>;

const RECEIPT: &str = "experiment.json";

/// Lies in a finished run folder, unless a plain `replay` wrote that.
#[derive(Serialize, Deserialize)]
struct Receipt {
    format: u32,
    /// Only a digest, since a command among them may hold a key.
    flags: String,
    origins: Vec<Origin>,
}

pub(crate) struct Runner<'a> {
    case: &'a Case,
    options: &'a Options,
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    /// The arguments of `replay`, with the variables filled in.
    words: Vec<String>,
    /// What the case's `--method` file holds.
    method_file: Option<Method>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(case: &'a Case, options: &'a Options) -> Result<Self> {
        let words = words(case)?.into_iter().map(|word| filled(&word, &options.set));
        let (name, words) = (case.name(), words.collect::<Result<_>>()?);
        let folder = options.folder().join(&name);
        let mut runner = Self { case, options, folder, name, words, method_file: None };
        let shard = options.slurm.map(|count| format!("--shard=0/{count}"));
        let trial = ["replay", "--out=."].map(String::from).into_iter().chain(shard);
        let parsed = runahead_replay::Options::try_parse_from(trial.chain(runner.all_words()));
        runner.method_file = parsed.map_err(flags::complaint)?.method.checked_file()?;
        Ok(runner)
    }

    pub(crate) fn is_finished(&self) -> Result<bool> {
        self.receipt(&self.folder).map(|it| it.is_some())
    }

    pub(crate) fn replay(&self, interrupt: &Interrupt) -> Result<()> {
        let Options { file, shard, .. } = self.options;
        let part = shard.as_ref().map(|it| self.shards().join(it.replace('/', "-of-")));
        let out = part.as_ref().unwrap_or(&self.folder);
        if self.receipt(out)?.is_some() {
            return Ok(());
        }
        let origins = vec![Origin::here(
            &std::path::absolute(file).map_err(Failure::at(file))?.with_file_name(""),
        )];
        let start = || {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["replay", "--resume", "--out"]).arg(std::path::absolute(out)?);
            command.args(self.all_words()).spawn()
        };
        if !wait_for_children(vec![start().map_err(Failure::new)?], interrupt)? {
            return Err(Failure::new("its replay failed; the same command goes on from here"));
        }
        write_receipt(out, &Receipt { origins, ..self.blank_receipt() })
    }

    /// Only a whole merge comes into view, and the shards go last.
    pub(crate) fn merge(&self) -> Result<()> {
        let (shards, mut receipt) = (self.shards(), self.blank_receipt());
        let merged = shards.join(".merged");
        let _ = fs::remove_dir_all(&merged);
        let entries = fs::read_dir(&shards).into_iter().flatten().flatten();
        let mut parts = Vec::from_iter(entries.map(|it| it.path()));
        if parts.is_empty() {
            return Err(Failure::new(format!(
                "it is not finished, and {} holds no shard",
                shards.display()
            )));
        }
        parts.sort();
        for part in &parts {
            let Some(Receipt { origins, .. }) = self.receipt(part)? else {
                return Err(Failure::new(format!(
                    "{} is not finished; run or submit it again",
                    part.display()
                )));
            };
            let new =
                Vec::from_iter(origins.into_iter().filter(|it| !receipt.origins.contains(it)));
            receipt.origins.extend(new);
        }
        merge(&parts, Shard::default(), |setup| RunFolder::create(&merged, setup))?;
        write_receipt(&merged, &receipt)?;
        fs::rename(&merged, &self.folder).map_err(Failure::at(&self.folder))?;
        fs::remove_dir_all(&shards).map_err(Failure::at(&shards))
    }

    pub(crate) fn result(&self, warn: Warn<'_>) -> Result<Option<Finished<'a>>> {
        let Some(receipt) = self.receipt(&self.folder)? else { return Ok(None) };
        let mut finished = Finished::read(self.case, &self.folder)?;
        if let Some(fault) = finished.replayed.fault {
            return Err(Failure::Failed(fault));
        }
        if receipt.origins.is_empty() {
            let folder = self.folder.display();
            warn(format!(
                "{folder} has no {RECEIPT}: its flags are taken on trust, and its commit and machine left blank"
            ));
        }
        finished.origins = receipt.origins;
        finished.flags =
            shlex::try_join(words(self.case)?.iter().map(String::as_str)).map_err(Failure::new)?;
        Ok(Some(finished))
    }

    fn shards(&self) -> PathBuf {
        self.options.folder().join(".shards").join(&self.name)
    }

    fn all_words(&self) -> impl Iterator<Item = String> {
        let jobs = self.options.jobs.map(|jobs| format!("--jobs={jobs}"));
        let shard = self.options.shard.as_ref().map(|shard| format!("--shard={shard}"));
        jobs.into_iter().chain(shard).chain(self.words.clone())
    }

    fn blank_receipt(&self) -> Receipt {
        let file = self.method_file.as_ref().map(|method| json!(method).to_string());
        let settings = json!(self.words).to_string() + &file.unwrap_or_default();
        let flags = blake3::hash(settings.as_bytes()).to_hex()[..16].into();
        Receipt { format: 1, flags, origins: Vec::new() }
    }

    /// `None` if the folder is not finished. One that other flags made is refused.
    fn receipt(&self, folder: &Path) -> Result<Option<Receipt>> {
        let (path, blank) = (folder.join(RECEIPT), self.blank_receipt());
        let found: Receipt = match (folder.join("summary.json").exists(), path.exists()) {
            (false, _) => return Ok(None),
            (true, false) => return Ok(Some(blank)),
            (true, true) => files::read(&path, |text| serde_json::from_str(text))?,
        };
        if found.format != blank.format {
            return Err(Failure::at(&path)("a newer runahead wrote it"));
        } else if found.flags != blank.flags {
            return Err(Failure::at(folder)(
                "it was measured with other settings or another --set; remove it, or name another --runs",
            ));
        }
        Ok(Some(found))
    }
}

fn write_receipt(folder: &Path, receipt: &Receipt) -> Result<()> {
    files::write(&folder.join(RECEIPT), &format!("{:#}\n", json!(receipt)), Readers::Owner)
}

fn words(case: &Case) -> Result<Vec<String>> {
    let mut settings = case.settings.clone();
    let logs = settings.remove("logs").ok_or(Failure::new("it has no `logs`"))?;
    let logs = logs.as_array().map_or(std::slice::from_ref(&logs), Vec::as_slice).iter();
    let logs = logs.map(|it| it.as_str().map(String::from)).collect::<Option<_>>();
    let logs = logs.ok_or(Failure::new("`logs` must be a path or a list of paths"))?;
    Ok([flags::to_flags(&settings), vec!["--".into()], logs].concat())
}

/// A value is not searched for variables in its turn.
fn filled(word: &str, variables: &[(String, String)]) -> Result<String> {
    let mut parts = word.split("${");
    let mut text = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or(Failure::new("a ${ is not closed"))?;
        let found = variables.iter().rfind(|it| it.0 == name);
        text.extend([&found.ok_or(Failure::new(format!("it needs --set {name}=…")))?.1, rest]);
    }
    Ok(text)
}
