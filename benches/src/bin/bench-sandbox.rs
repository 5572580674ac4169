//! What the sandbox costs: to launch, to trace, to commit, and to a real command beside it.
//!
//! It takes the folder that `experiments/sandbox/run` prepares, the folder for its results, and to
//! run only one part, that part's name.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use runahead_benches::{Sheet, medians, milliseconds};
use runahead_sandbox::{Config, Event, Sandbox, Workspace};

/// Without `--rootdir`, pytest would keep its cache in the checkout that holds the inputs.
const PYTEST: &str = "cd toolz && python -m pytest -q --rootdir . toolz";

const COMMANDS: [(&str, &str); 4] = [
    ("pytest", PYTEST),
    ("grep", "grep -rl 'def get_queryset' django"),
    ("git status", "git status --short"),
    ("compile", "cc -O2 -c -o /dev/null -I$PYTHON_INCLUDE markupsafe/src/markupsafe/_speedups.c"),
];

/// The workspaces that are forked, each a git repository.
const SIZES: [(&str, &str); 3] =
    [("small", "10 files"), ("projects", "10000 files"), ("large", "100000 files")];

fn main() -> Result<()> {
    runahead_sandbox::supervise_if_asked();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [folder, results, only @ ..] = &arguments[..] else {
        bail!("usage: bench-sandbox FOLDER RESULTS [PART]");
    };
    let folder = std::fs::canonicalize(folder)?;
    let mut sheet = Sheet::new("bench-sandbox", &["bwrap", "strace", "git", "cp"])?;
    // Copying comes last, since the disk stays busy after it.
    let parts = [
        ("trace", trace as fn(&Path, &mut Sheet) -> _),
        ("commit", commit),
        ("priority", priority),
        ("launch", launch),
    ];
    parts
        .iter()
        .filter(|part| only.first().is_none_or(|it| it == part.0))
        .try_for_each(|part| part.1(&folder, &mut sheet))?;
    sheet.write(results.as_ref())
}

/// Each way makes a private view of a workspace, runs `true` in it, and throws it away.
fn launch(folder: &Path, sheet: &mut Sheet) -> Result<()> {
    let sites = SIZES.iter().map(|it| Site::new(folder, it.0));
    let mut sites = sites.collect::<Result<Vec<_>>>()?;
    let overlays = overlays(folder, &mut sites)?;
    for (((_, size), site), &[ours, bubblewrap]) in SIZES.iter().zip(&sites).zip(&overlays) {
        let [worktree, copy] = copies(site)?;
        let times = [
            ("runahead", ours),
            ("bubblewrap", bubblewrap),
            ("git worktree", worktree),
            ("cp -a", copy),
        ];
        for (way, time) in times {
            sheet.row("launch", &format!("{way} on {size}"), time, "ms");
            sheet.bar("launch", "ms to fork, run `true` and discard", size, way, time);
        }
        for (way, time) in &times[1..] {
            sheet.row("launch", &format!("runahead / {way} on {size}"), ours / time, "ratio");
        }
    }
    sheet.row("launch", "100000 files / 10 files", overlays[2][0] / overlays[0][0], "ratio");
    Ok(())
}

/// Launches follow each other at once, so that a teardown in the background is paid for too.
fn overlays(folder: &Path, sites: &mut [Site]) -> Result<Vec<[f64; 2]>> {
    const BATCH: u32 = 20;
    let batch = |once: &mut dyn FnMut() -> Result<()>| {
        let total = milliseconds(|| (0..BATCH).try_for_each(|_| once()))?;
        std::thread::sleep(Duration::from_millis(100));
        Ok::<_, anyhow::Error>(total / f64::from(BATCH))
    };
    let times: [f64; 2 * SIZES.len()] = medians(15, || {
        let mut times = Vec::new();
        for site in &mut *sites {
            let mut theirs = bubblewrap(folder, &site.config)?;
            times.push(batch(&mut || site.try_out("true"))?);
            times.push(batch(&mut || succeed(&mut theirs))?);
        }
        Ok(times[..].try_into()?)
    })?;
    Ok(times.as_chunks().0.into())
}

/// Neither contains the command, and a worktree lacks whatever is not committed.
fn copies(site: &Site) -> Result<[f64; 2]> {
    let worktree = "git worktree add -q --detach ../fork && (cd ../fork && true) \
        && git worktree remove --force ../fork";
    let copy = "cp -a . ../fork && (cd ../fork && true) && rm -rf ../fork";
    site.outside(&[], "rm -rf ../fork && git worktree prune")?;
    let time = |command| milliseconds(|| site.outside(&[], command));
    medians(3, || Ok([time(worktree)?, time(copy)?]))
}

/// The mounts that a speculation sees: a read-only root with its own /proc, /dev and /run, and
/// overlays on the workspace, the home folder and the temporary folders.
fn bubblewrap(folder: &Path, config: &Config) -> Result<Command> {
    let mut command = Command::new("bwrap");
    command.args("--ro-bind / / --unshare-pid --proc /proc --dev /dev --tmpfs /run".split(' '));
    let (home, empty) = (PathBuf::from(&config.variables["HOME"]), folder.join("empty"));
    std::fs::create_dir_all(&empty)?;
    let temporary = ["/tmp", "/var/tmp", "/dev/shm"].map(|at| (&empty, Path::new(at)));
    for (from, at) in
        temporary.into_iter().chain([&home, &config.mount_point].map(|it| (it, &**it)))
    {
        command.arg("--overlay-src").arg(from).arg("--tmp-overlay").arg(at);
    }
    command.args(["bash", "-c", "true"]).env_clear().envs(&config.variables);
    Ok(command)
}

/// The traced time is a whole speculation's, with its launch and overlay.
fn trace(folder: &Path, sheet: &mut Sheet) -> Result<()> {
    let mut site = Site::new(folder, "projects")?;
    let strace = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null"];
    let strace_files = [&strace[..], &["-e", "trace=%file"]].concat();
    for (name, command) in COMMANDS {
        let [bare, traced, straced, straced_files] = medians(7, || {
            Ok([
                milliseconds(|| site.outside(&[], command))?,
                milliseconds(|| site.try_out(command))?,
                milliseconds(|| site.outside(&strace, command))?,
                milliseconds(|| site.outside(&strace_files, command))?,
            ])
        })?;
        let times =
            [("traced", traced), ("strace", straced), ("strace of file calls", straced_files)];
        sheet.row(name, "bare", bare, "ms");
        for (way, time) in times {
            sheet.row(name, way, time, "ms");
            sheet.bar("trace", "time, as a multiple of the bare command's", name, way, time / bare);
        }
        sheet.row(name, "traced / bare", traced / bare, "ratio");
        sheet.row(name, "traced / strace", traced / straced, "ratio");
        sheet.row(name, "traced / strace of file calls", traced / straced_files, "ratio");
    }
    Ok(())
}

fn commit(folder: &Path, sheet: &mut Sheet) -> Result<()> {
    let (mut small, mut large) = (Site::new(folder, "projects")?, Site::new(folder, "large")?);
    let [small_time, large_time] =
        medians(11, || Ok([small.commit(PYTEST)?, large.commit(PYTEST)?]))?;
    sheet.row("verify and commit", "pytest among 10000 files", small_time, "ms");
    sheet.row("verify and commit", "pytest among 100000 files", large_time, "ms");
    for count in [10, 100, 1000] {
        let command = format!("mkdir -p out; for n in {{1..{count}}}; do echo >out/$n; done");
        let [time] = medians(7, || {
            large.outside(&[], "rm -rf out")?;
            Ok([large.commit(&command)?])
        })?;
        sheet.row("verify and commit", &format!("{count} new files"), time, "ms");
    }
    large.outside(&[], "rm -rf out")
}

fn priority(folder: &Path, sheet: &mut Sheet) -> Result<()> {
    let mut site = Site::new(folder, "projects")?;
    let [alone, beside] = medians(11, || {
        let alone = milliseconds(|| site.run(PYTEST))?;
        let busy: Vec<_> =
            (0..4).map(|_| site.start("while :; do :; done")).collect::<Result<_>>()?;
        std::thread::sleep(Duration::from_millis(500));
        let beside = milliseconds(|| site.run(PYTEST))?;
        busy.into_iter().try_for_each(|id| site.sandbox.discard(id))?;
        std::thread::sleep(Duration::from_millis(100));
        Ok([alone, beside])
    })?;
    sheet.row("real pytest", "alone", alone, "ms");
    sheet.row("real pytest", "beside four busy speculations", beside, "ms");
    sheet.row("real pytest", "beside / alone", beside / alone, "ratio");
    Ok(())
}

/// A sandbox on a workspace in place, which commands see at its own path.
struct Site {
    sandbox: Sandbox,
    events: Receiver<Event>,
    config: Config,
    last_id: u64,
}

impl Site {
    fn new(folder: &Path, name: &str) -> Result<Self> {
        let mut config = Config::new(Workspace::InPlace(folder.join(name)));
        config.mount_point = folder.join(name);
        // Otherwise the rounds would wait for each other's seconds to end.
        config.pace_writes = false;
        for name in ["PATH", "HOME", "PYTHON_INCLUDE"] {
            config.variables.insert(name.into(), std::env::var(name).context(name)?);
        }
        let (sender, events) = mpsc::channel();
        let sandbox = Sandbox::start(config.clone(), move |event| drop(sender.send(event)))?;
        Ok(Self { sandbox, events, config, last_id: 0 })
    }

    fn start(&mut self, command: &str) -> Result<u64> {
        self.last_id += 1;
        self.sandbox.speculate(self.last_id, command, &[])?;
        Ok(self.last_id)
    }

    fn speculate(&mut self, command: &str) -> Result<u64> {
        let id = self.start(command)?;
        self.wait().map(|()| id)
    }

    fn try_out(&mut self, command: &str) -> Result<()> {
        let id = self.speculate(command)?;
        Ok(self.sandbox.discard(id)?)
    }

    /// Returns the time that verifying and committing took.
    fn commit(&mut self, command: &str) -> Result<f64> {
        let id = self.speculate(command)?;
        // In an agent's run, the teardown is over by the time that the actor asks.
        std::thread::sleep(Duration::from_millis(100));
        milliseconds(|| {
            let verified = self.sandbox.verify(id)?.map_err(|miss| anyhow!("{miss:?}"))?;
            self.sandbox.commit(verified, false)?.map_err(|miss| anyhow!("{miss:?}"))
        })
    }

    fn run(&mut self, command: &str) -> Result<()> {
        self.sandbox.run(command, false)?;
        self.wait()
    }

    fn wait(&mut self) -> Result<()> {
        match self.events.recv()? {
            Event::Ran(output) if output.exit_code == 0 => Ok(()),
            Event::Speculated(_, Ok(finished)) if finished.output.exit_code == 0 => Ok(()),
            other => bail!("{other:?}"),
        }
    }

    fn outside(&self, wrapper: &[&str], command: &str) -> Result<()> {
        let words = [wrapper, &["bash", "-c", command]].concat();
        let mut process = Command::new(words[0]);
        process.args(&words[1..]).current_dir(&self.config.mount_point);
        succeed(process.env_clear().envs(&self.config.variables))
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("{command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {output:?}");
    Ok(())
}
