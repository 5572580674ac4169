//! Gives the test targets a blocking handle on a sandbox, and checks what this machine can run.

use std::collections::HashMap;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, io, thread};

use runahead_sandbox::{Config, Error, Event, Finished, Miss, Output, Sandbox, Workspace};

/// Turns a hang into a failure. Nothing is expected to come near it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);

/// Names another supervisor than the one that cargo built, for a test binary that has been moved.
const SUPERVISOR: &str = "RUNAHEAD_TEST_SUPERVISOR";

pub(crate) struct Driver {
    sandbox: Sandbox,
    events: Receiver<Event>,
    ended: HashMap<u64, Result<Finished, Miss>>,
    last_id: u64,
    /// No model's latency separates the next step from the last.
    pub(crate) is_ahead: bool,
}

impl Driver {
    pub(crate) fn start(config: Config) -> Result<Self, Error> {
        let (sender, events) = mpsc::channel();
        let sandbox = Sandbox::start(config, move |event| drop(sender.send(event)))?;
        Ok(Self { sandbox, events, ended: HashMap::new(), last_id: 0, is_ahead: false })
    }

    pub(crate) fn run(&mut self, command: &str) -> Output {
        self.sandbox.run(command, self.is_ahead).unwrap();
        loop {
            if let Some(output) = self.next_event() {
                return output;
            }
        }
    }

    /// Starts a speculation, and returns its id.
    pub(crate) fn launch(&mut self, command: &str, parents: &[u64]) -> u64 {
        self.last_id += 1;
        self.sandbox.speculate(self.last_id, command, parents).unwrap();
        self.last_id
    }

    pub(crate) fn wait(&mut self, id: u64) -> Result<Finished, Miss> {
        while !self.ended.contains_key(&id) {
            self.next_event();
        }
        self.ended[&id].clone()
    }

    /// Waits for a speculation, verifies it and commits it.
    pub(crate) fn serve(&mut self, id: u64) -> Result<Output, Miss> {
        let finished = self.wait(id)?;
        self.sandbox.commit(self.sandbox.verify(id).unwrap()?, self.is_ahead).unwrap()?;
        Ok(finished.output)
    }

    fn next_event(&mut self) -> Option<Output> {
        match self.events.recv_timeout(PATIENCE).expect("the sandbox hangs") {
            Event::Ran(output) => return Some(output),
            Event::Speculated(id, outcome) => self.ended.insert(id, outcome),
            Event::Failed(cause) => panic!("{cause}"),
        };
        None
    }
}

impl Deref for Driver {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub(crate) fn config(workspace: Workspace, scratch: &Path) -> Config {
    let mut config = Config::new(workspace);
    config.scratch = scratch.into();
    config.supervisor = supervisor();
    config.pace_writes = false;
    config
}

fn supervisor() -> PathBuf {
    env::var_os(SUPERVISOR).unwrap_or(env!("CARGO_BIN_EXE_runahead-supervisor").into()).into()
}

/// Runs a command with plain bash, outside any sandbox. Returns its output and exit code.
pub(crate) fn bash(directory: &Path, command: &str) -> (String, i32) {
    let (reader, writer) = io::pipe().unwrap();
    let mut shell = Command::new("/bin/bash")
        .arg0("bash")
        .args(["-c", command])
        .current_dir(directory)
        .env_clear()
        .envs(Config::new(Workspace::Empty).variables)
        .stdin(std::process::Stdio::null())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    (io::read_to_string(reader).unwrap(), shell.wait().unwrap().code().unwrap())
}

/// Says why the calling test cannot run on this machine. In CI that is a failure.
pub(crate) fn skip(why: &str) {
    let test = thread::current().name().unwrap_or_default().to_owned();
    assert!(env::var("CI").as_deref() != Ok("true"), "{test} cannot run: {why}");
    // This avoids `eprintln!`, whose output the test harness would capture.
    io::Write::write_all(&mut io::stderr(), format!("{test} skipped: {why}\n").as_bytes()).unwrap();
}

/// Whether this machine lets us speculate at all. If not, the calling test is skipped.
pub(crate) fn can_speculate() -> bool {
    static OBSTACLE: OnceLock<Option<String>> = OnceLock::new();
    let obstacle = OBSTACLE.get_or_init(|| {
        let scratch = tempfile::tempdir().unwrap();
        let mut driver = match Driver::start(config(Workspace::Empty, scratch.path())) {
            Ok(driver) => driver,
            Err(error) => return Some(error.to_string()),
        };
        let id = driver.launch("true", &[]);
        driver.wait(id).err().map(|miss| miss.evidence)
    });
    obstacle.as_deref().map(skip).is_none()
}

/// As root, runs this binary's tests again as `nobody`. Anyone else is an ordinary user already.
pub(crate) fn rerun_as_ordinary_user(variables: &[(&str, &str)]) {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    if Command::new("setpriv").arg("--version").output().is_err() {
        return skip("setpriv is not installed");
    }
    // The build folder may be closed to that user.
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let [tests, copy] = ["tests", "supervisor"].map(|name| folder.path().join(name));
    // Not `fs::copy`: another thread's child could inherit the open file, and make it unrunnable.
    for (from, to) in [(env::current_exe().unwrap(), &tests), (supervisor(), &copy)] {
        assert!(Command::new("install").args([&from, to]).status().unwrap().success());
    }
    let output = Command::new("setpriv")
        .args(["--reuid=65534", "--regid=65534", "--clear-groups"])
        .arg(tests)
        .current_dir(&folder)
        .env(SUPERVISOR, copy)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    io::Write::write_all(&mut io::stderr(), &output.stderr).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
