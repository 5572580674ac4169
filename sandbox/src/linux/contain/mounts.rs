//! Makes the few kinds of mount that the sandbox is built from.

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive};

use crate::linux::files::Context;

pub(crate) struct Overlay<'a> {
    /// The lower directories, topmost first.
    pub(crate) lowers: &'a [PathBuf],
    /// A folder with `upper` and `work` in it, or `None` for a read-only overlay.
    pub(crate) writes: Option<&'a Path>,
    pub(crate) privileged: bool,
}

impl Overlay<'_> {
    pub(crate) fn mount(&self, at: &Path) -> io::Result<()> {
        // With metacopy or redirects, an upper would not hold whole files under their own names.
        let mut options = b"index=off,metacopy=off,redirect_dir=nofollow".to_vec();
        if !self.privileged {
            options.extend(b",userxattr");
        }
        options.extend(b",lowerdir=");
        options
            .extend(self.lowers.iter().map(|lower| escape(lower)).collect::<Vec<_>>().join(&b':'));
        let mut flags = MountFlags::NOATIME | MountFlags::NODEV;
        match self.writes {
            Some(folder) => {
                // Without `xino`, files in layers on two filesystems would seem to lie on another
                // device than their directory, and `du -x` would skip them.
                options.extend(b",xino=on");
                // Without `volatile`, unmounting syncs the whole scratch filesystem.
                options.extend(b",volatile,upperdir=");
                options.extend(escape(&folder.join("upper")));
                options.extend(b",workdir=");
                options.extend(escape(&folder.join("work")));
            }
            None => {
                options.extend(b",xino=off");
                flags |= MountFlags::RDONLY;
            }
        }
        // The kernel would cut longer options short without saying so.
        if options.len() >= 4096 {
            return Err(io::Error::other("too many layers for one overlay"));
        }
        mount("overlay", at, "overlay", flags, CString::new(options)?.as_c_str())
            .context(format_args!("cannot mount an overlay on {}", at.display()))
    }
}

fn escape(path: &Path) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        if b"\\,:".contains(&byte) {
            escaped.push(b'\\');
        }
        escaped.push(byte);
    }
    escaped
}

pub(super) fn tmpfs(at: &Path) -> io::Result<()> {
    fs::create_dir_all(at)?;
    mount("tmpfs", at, "tmpfs", MountFlags::NOATIME | MountFlags::NODEV, c"mode=755")
        .context(format_args!("cannot mount a tmpfs on {}", at.display()))
}

pub(crate) fn bind(from: &Path, at: &Path) -> io::Result<()> {
    mount_bind(from, at).context(format_args!("cannot bind {}", from.display()))
}

/// Binds `from` read-only, together with the mounts beneath it.
pub(crate) fn bind_read_only(from: &Path, at: &Path) -> io::Result<()> {
    mount_bind_recursive(from, at).context(format_args!("cannot bind {}", from.display()))?;
    make_read_only(at)
}

/// Makes a mount read-only, together with the mounts beneath it, which a remount would leave
/// writable.
pub(super) fn make_read_only(at: &Path) -> io::Result<()> {
    let path = CString::new(at.as_os_str().as_bytes())?;
    // The fields of `struct mount_attr`: set, clear, propagation, user namespace.
    let attributes: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    // SAFETY: the path is a C string and the attributes have the size passed; both outlive the call.
    let status = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            attributes.as_ptr(),
            size_of_val(&attributes),
        )
    };
    let result = if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    result.context(format_args!("cannot make {} read-only", at.display()))
}

/// Lists every mount point of this namespace.
pub(super) fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo").context("/proc/self/mountinfo")?;
    let unescape = |field: &str| {
        let field = field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n");
        PathBuf::from(field.replace("\\134", "\\"))
    };
    let table = String::from_utf8_lossy(&table);
    Ok(table.lines().filter_map(|line| line.split(' ').nth(4)).map(unescape).collect())
}

pub(super) fn has_mounts_beneath(folder: &Path, mounts: &[PathBuf]) -> bool {
    mounts.iter().any(|mount| mount != folder && mount.starts_with(folder))
}
