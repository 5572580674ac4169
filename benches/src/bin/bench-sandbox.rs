//! Measures what the sandbox costs to launch, to trace and to commit, and how much it slows a real
//! command beside it.
//!
//! The arguments are the folder that `experiments/sandbox/run` prepares, the folder for the
//! results, and optionally the name of the only part to run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use runahead_benches::{Results, medians, milliseconds};
use runahead_sandbox::{Config, Event, Sandbox, Workspace};

/// Without `--rootdir`, pytest would keep its cache in the checkout that holds the inputs.
const PYTEST: &str = "cd toolz && python -m pytest -q --rootdir . toolz";

const COMMANDS: [(&str, &str); 4] = [
    ("pytest", PYTEST),
    ("grep", "grep -rl 'def get_queryset' django"),
    ("git status", "git status --short"),
    ("compile", "cc -O2 -c -o /dev/null -I$PYTHON_INCLUDE markupsafe/src/markupsafe/_speedups.c"),
];

/// These workspaces are forked. Each is a git repository, and has a folder's name and a label.
const SIZES: [(&str, &str); 3] =
    [("small", "10 files"), ("projects", "10000 files"), ("large", "100000 files")];

fn main() -> Result<()> {
    runahead_sandbox::supervise_if_asked();
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [folder, out, only @ ..] = &arguments[..] else {
        bail!("usage: bench-sandbox FOLDER RESULTS [PART]");
    };
    let folder = std::fs::canonicalize(folder)?;
    let mut results = Results::new("bench-sandbox", &["bwrap", "strace", "git", "cp"])?;
    // Copying comes last, since the disk stays busy after it.
    let parts = [
        ("trace", trace as fn(&Path, &mut Results) -> _),
        ("commit", commit),
        ("priority", priority),
        ("launch", launch),
    ];
    for (name, measure) in parts {
        if only.first().is_none_or(|wanted| wanted == name) {
            measure(&folder, &mut results)?;
        }
    }
    results.write(out.as_ref())
}

/// Each way makes a private view of a workspace, runs `true` in it, and throws it away.
fn launch(folder: &Path, results: &mut Results) -> Result<()> {
    let fixtures = SIZES.iter().map(|(name, _)| Fixture::new(folder, name));
    let mut fixtures = fixtures.collect::<Result<Vec<_>>>()?;
    let overlays = overlays(folder, &mut fixtures)?;
    for (((_, size), fixture), &[ours, bubblewrap]) in SIZES.iter().zip(&fixtures).zip(&overlays) {
        let [worktree, copy] = copies(fixture)?;
        let ways = ["runahead", "bubblewrap", "git worktree", "cp -a"];
        let times = Vec::from_iter(ways.into_iter().zip([ours, bubblewrap, worktree, copy]));
        for &(way, time) in &times {
            results.row("launch", &format!("{way} on {size}"), time, "ms");
            results.bar("launch", "ms to fork, run `true` and discard", size, way, time);
        }
        for (way, time) in &times[1..] {
            results.row("launch", &format!("runahead / {way} on {size}"), ours / time, "ratio");
        }
    }
    results.row("launch", "100000 files / 10 files", overlays[2][0] / overlays[0][0], "ratio");
    Ok(())
}

/// Times runahead and bubblewrap on each workspace. Launches follow each other at once, so that a
/// teardown in the background is paid for too.
fn overlays(folder: &Path, fixtures: &mut [Fixture]) -> Result<Vec<[f64; 2]>> {
    const BATCH: u32 = 20;
    let batch = |once: &mut dyn FnMut() -> Result<()>| {
        let total = milliseconds(|| (0..BATCH).try_for_each(|_| once()))?;
        std::thread::sleep(Duration::from_millis(100));
        Ok::<_, anyhow::Error>(total / f64::from(BATCH))
    };
    let times: [f64; 2 * SIZES.len()] = medians(15, || {
        let mut times = Vec::new();
        for fixture in &mut *fixtures {
            let mut theirs = bubblewrap(folder, &fixture.config)?;
            times.push(batch(&mut || fixture.try_out("true"))?);
            times.push(batch(&mut || succeed(&mut theirs))?);
        }
        Ok(times[..].try_into()?)
    })?;
    Ok(times.as_chunks().0.into())
}

/// Times a git worktree and a plain copy. Neither confines the command, and a worktree lacks
/// whatever is not committed.
fn copies(fixture: &Fixture) -> Result<[f64; 2]> {
    let worktree = "git worktree add -q --detach ../fork && (cd ../fork && true) \
        && git worktree remove --force ../fork";
    let copy = "cp -a . ../fork && (cd ../fork && true) && rm -rf ../fork";
    fixture.outside(&[], "rm -rf ../fork && git worktree prune")?;
    let time = |command| milliseconds(|| fixture.outside(&[], command));
    medians(3, || Ok([time(worktree)?, time(copy)?]))
}

/// Returns a bubblewrap command with the mounts that a speculation sees: a read-only root with its
/// own /proc, /dev and /run, and overlays on the workspace, the home and the temporary folders.
fn bubblewrap(folder: &Path, config: &Config) -> Result<Command> {
    let mut command = Command::new("bwrap");
    command.args("--ro-bind / / --unshare-pid --proc /proc --dev /dev --tmpfs /run".split(' '));
    let (home, empty) = (PathBuf::from(&config.variables["HOME"]), folder.join("empty"));
    std::fs::create_dir_all(&empty)?;
    let temporary = ["/tmp", "/var/tmp", "/dev/shm"].map(|at| (&empty, Path::new(at)));
    let in_place = [&home, &config.mount_point].map(|path| (path, path.as_path()));
    for (from, at) in temporary.into_iter().chain(in_place) {
        command.arg("--overlay-src").arg(from).arg("--tmp-overlay").arg(at);
    }
    command.args(["bash", "-c", "true"]).env_clear().envs(&config.variables);
    Ok(command)
}

/// Compares tracing with strace. The traced time covers a whole speculation, with its launch and
/// overlay.
fn trace(folder: &Path, results: &mut Results) -> Result<()> {
    let mut fixture = Fixture::new(folder, "projects")?;
    let strace = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null"];
    let strace_files = [&strace[..], &["-e", "trace=%file"]].concat();
    for (name, command) in COMMANDS {
        let [bare, traced, straced, straced_files] = medians(7, || {
            Ok([
                milliseconds(|| fixture.outside(&[], command))?,
                milliseconds(|| fixture.try_out(command))?,
                milliseconds(|| fixture.outside(&strace, command))?,
                milliseconds(|| fixture.outside(&strace_files, command))?,
            ])
        })?;
        let times =
            [("traced", traced), ("strace", straced), ("strace of file calls", straced_files)];
        results.row(name, "bare", bare, "ms");
        for (way, time) in times {
            results.row(name, way, time, "ms");
            let label = "time, as a multiple of the bare command's";
            results.bar("trace", label, name, way, time / bare);
        }
        results.row(name, "traced / bare", traced / bare, "ratio");
        results.row(name, "traced / strace", traced / straced, "ratio");
        results.row(name, "traced / strace of file calls", traced / straced_files, "ratio");
    }
    Ok(())
}

fn commit(folder: &Path, results: &mut Results) -> Result<()> {
    let mut small = Fixture::new(folder, "projects")?;
    let mut large = Fixture::new(folder, "large")?;
    let [small_time, large_time] =
        medians(11, || Ok([small.commit(PYTEST)?, large.commit(PYTEST)?]))?;
    results.row("verify and commit", "pytest among 10000 files", small_time, "ms");
    results.row("verify and commit", "pytest among 100000 files", large_time, "ms");
    for count in [10, 100, 1000] {
        let command = format!("mkdir -p out; for n in {{1..{count}}}; do echo >out/$n; done");
        let [time] = medians(7, || {
            large.outside(&[], "rm -rf out")?;
            Ok([large.commit(&command)?])
        })?;
        results.row("verify and commit", &format!("{count} new files"), time, "ms");
    }
    large.outside(&[], "rm -rf out")
}

fn priority(folder: &Path, results: &mut Results) -> Result<()> {
    let mut fixture = Fixture::new(folder, "projects")?;
    let [alone, beside] = medians(11, || {
        let alone = milliseconds(|| fixture.run(PYTEST))?;
        let busy: Vec<_> =
            (0..4).map(|_| fixture.start("while :; do :; done")).collect::<Result<_>>()?;
        std::thread::sleep(Duration::from_millis(500));
        let beside = milliseconds(|| fixture.run(PYTEST))?;
        busy.into_iter().try_for_each(|id| fixture.sandbox.discard(id))?;
        std::thread::sleep(Duration::from_millis(100));
        Ok([alone, beside])
    })?;
    results.row("real pytest", "alone", alone, "ms");
    results.row("real pytest", "beside four busy speculations", beside, "ms");
    results.row("real pytest", "beside / alone", beside / alone, "ratio");
    Ok(())
}

/// A fixture is a sandbox that works on a workspace in place. Commands see it at its own path.
struct Fixture {
    sandbox: Sandbox,
    events: Receiver<Event>,
    config: Config,
    last_id: u64,
}

impl Fixture {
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
