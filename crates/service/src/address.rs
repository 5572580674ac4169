//! Decides where a workspace's service listens, and who may connect to it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::net::sockopt::socket_peercred;
use rustix::process::{Pid, geteuid};

/// Returns the folder of the sockets. It depends on no variable, since an agent may give its
/// commands any environment.
fn folder() -> PathBuf {
    format!("/tmp/runahead-{}", geteuid().as_raw()).into()
}

/// Returns the name by which a workspace's files are known.
pub(crate) fn digest(workspace: &Path) -> String {
    blake3::hash(workspace.as_os_str().as_bytes()).to_hex()[..24].into()
}

fn socket_of(workspace: &Path) -> PathBuf {
    folder().join(format!("{}.sock", digest(workspace)))
}

/// Connects to the service of the innermost workspace that holds the directory.
pub(crate) fn connect(directory: &Path) -> Option<UnixStream> {
    let stream =
        directory.ancestors().find_map(|folder| UnixStream::connect(socket_of(folder)).ok())?;
    own_peer(&stream).map(|_| stream)
}

/// Returns the process at the other end of the stream, if it belongs to this user.
pub(crate) fn own_peer(stream: &UnixStream) -> Option<Pid> {
    socket_peercred(stream).ok().filter(|peer| peer.uid == geteuid()).map(|peer| peer.pid)
}

/// A bound socket, with the lock that keeps a second service out of its workspace.
pub(crate) struct Address {
    pub(crate) socket: PathBuf,
    _lock: File,
}

impl Address {
    pub(crate) fn bind(workspace: &Path) -> io::Result<(Self, UnixListener)> {
        let (folder, socket) = (folder(), socket_of(workspace));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let found = folder.symlink_metadata()?;
        if !found.is_dir() || found.uid() != geteuid().as_raw() || found.mode() & 0o077 != 0 {
            return Err(io::Error::other(format!("{} is not yours alone", folder.display())));
        }
        let lock = File::create(socket.with_extension("lock"))?;
        if lock.try_lock().is_err() {
            return Err(io::Error::new(ErrorKind::AddrInUse, "another service has it already"));
        }
        // A service that was killed has left its socket behind.
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket)?;
        fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
        Ok((Self { socket, _lock: lock }, listener))
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket);
    }
}
