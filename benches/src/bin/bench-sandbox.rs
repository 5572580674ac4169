//! What the sandbox costs: to launch, to trace, to commit, and to a real command beside it.
//!
//! It takes the folder that `benches/run` prepares, and to run only one part, that part's name.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use runahead_benches::{HEADER, medians, milliseconds, row};
use runahead_sandbox::{Config, Event, Sandbox, Workspace};

const PYTEST: &str = "cd toolz && python -m pytest -q toolz";

const COMMANDS: [(&str, &str); 4] = [
    ("pytest", PYTEST),
    ("grep", "grep -rl 'def get_queryset' django"),
    ("git status", "git status --short"),
    ("compile", "cc -O2 -c -o /dev/null -I$PYTHON_INCLUDE markupsafe/src/markupsafe/_speedups.c"),
];

fn main() -> Result<()> {
    runahead_sandbox::supervise_if_asked();
    let folder = std::env::args_os().nth(1).context("usage: bench-sandbox FOLDER [PART]")?;
    let folder = std::fs::canonicalize(folder)?;
    println!("{HEADER}");
    let only = std::env::args().nth(2);
    let parts = [
        ("launch", launch as fn(&Path) -> _),
        ("trace", trace),
        ("commit", commit),
        ("priority", priority),
    ];
    parts
        .iter()
        .filter(|part| only.as_ref().is_none_or(|it| it == part.0))
        .try_for_each(|part| part.1(&folder))
}

/// Launches follow each other at once, so that a teardown in the background is paid for too.
fn launch(folder: &Path) -> Result<()> {
    const BATCH: u32 = 20;
    let (mut small, mut large) = (Site::new(folder, "small")?, Site::new(folder, "large")?);
    let batch = |once: &mut dyn FnMut() -> Result<()>| {
        let total = milliseconds(|| (0..BATCH).try_for_each(|_| once()))?;
        std::thread::sleep(Duration::from_millis(100));
        Ok::<_, anyhow::Error>(total / f64::from(BATCH))
    };
    let mut bubblewrap = bubblewrap(folder, &large.config)?;
    let [small, large, theirs] = medians(15, || {
        Ok([
            batch(&mut || small.try_out("true"))?,
            batch(&mut || large.try_out("true"))?,
            batch(&mut || succeed(&mut bubblewrap))?,
        ])
    })?;
    row("launch", "10 files", small, "ms");
    row("launch", "100000 files", large, "ms");
    row("launch", "bubblewrap on 100000 files", theirs, "ms");
    row("launch", "100000 files / 10 files", large / small, "ratio");
    row("launch", "100000 files / bubblewrap", large / theirs, "ratio");
    Ok(())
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
fn trace(folder: &Path) -> Result<()> {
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
        row(name, "bare", bare, "ms");
        row(name, "traced", traced, "ms");
        row(name, "strace", straced, "ms");
        row(name, "strace of file calls", straced_files, "ms");
        row(name, "traced / bare", traced / bare, "ratio");
        row(name, "traced / strace", traced / straced, "ratio");
        row(name, "traced / strace of file calls", traced / straced_files, "ratio");
    }
    Ok(())
}

fn commit(folder: &Path) -> Result<()> {
    let (mut small, mut large) = (Site::new(folder, "projects")?, Site::new(folder, "large")?);
    let [small_time, large_time] =
        medians(11, || Ok([small.commit(PYTEST)?, large.commit(PYTEST)?]))?;
    row("verify and commit", "pytest among 10000 files", small_time, "ms");
    row("verify and commit", "pytest among 100000 files", large_time, "ms");
    for count in [10, 100, 1000] {
        let command = format!("mkdir -p out; for n in {{1..{count}}}; do echo >out/$n; done");
        let [time] = medians(7, || {
            large.outside(&[], "rm -rf out")?;
            Ok([large.commit(&command)?])
        })?;
        row("verify and commit", &format!("{count} new files"), time, "ms");
    }
    large.outside(&[], "rm -rf out")
}

fn priority(folder: &Path) -> Result<()> {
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
    row("real pytest", "alone", alone, "ms");
    row("real pytest", "beside four busy speculations", beside, "ms");
    row("real pytest", "beside / alone", beside / alone, "ratio");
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
