//! Builds the root that commands see.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::layout::{Layout, Mount};
use super::mounts::{self, Overlay, bind, bind_read_only, has_mounts_beneath};
use super::namespaces::Owners;
use super::scratch::Scratch;
use crate::linux::files::{self, Context, Stat};
use crate::{Config, Workspace};

/// The temporary folders, which start empty. Each pair gives the path that commands see, and the
/// folder's name in the private volume.
pub(super) const TEMPORARY: [(&str, &str); 3] =
    [("/tmp", "tmp"), ("/var/tmp", "var-tmp"), ("/dev/shm", "shm")];

/// These folders are never taken from the host. `/run` is among them because the host's services
/// listen there.
const REPLACED: [&str; 5] = ["/dev", "/proc", "/run", "/sys", "/tmp"];

pub(super) fn build(config: &Config, scratch: &Scratch, owners: Owners) -> io::Result<Layout> {
    let host_mounts = mounts::mount_points()?;
    if let Workspace::InPlace(workspace) | Workspace::OnHost(workspace) = &config.workspace {
        let workspace = folder(workspace)?;
        if has_mounts_beneath(&workspace, &host_mounts) {
            let cause =
                format!("{} has a mount inside, which an overlay hides", workspace.display());
            return Err(io::Error::other(cause));
        }
        if matches!(config.workspace, Workspace::OnHost(_)) {
            return super::host::build(config, workspace, &scratch.path, owners, &host_mounts);
        }
    }
    let rootfs = config.rootfs.canonicalize().context(config.rootfs.display())?;
    let mut layout = plan(config, &scratch.path, owners == Owners::All)?;
    // An overlay would hide the mounts beneath the home folder, so such a home stays read-only.
    if let Some((at, host)) = home(config, &rootfs, &layout)
        && !has_mounts_beneath(&host, &host_mounts)
    {
        add_home(&mut layout, at, host)?;
    }
    layout.mounts.sort_by(|a, b| a.at.cmp(&b.at));

    mounts::tmpfs(&layout.root)?;
    let skeleton = scratch.path.join("skeleton");
    mounts::tmpfs(&skeleton)?;
    Mirror { layout: &layout, host_mounts: &host_mounts, skeleton: &skeleton }
        .folder(&rootfs, Path::new("/"))?;
    for replaced in REPLACED {
        fs::create_dir(layout.seen(replaced.as_ref()))?;
    }
    populate_dev(&layout.seen("/dev".as_ref()))?;
    // Programs manage without /sys, and some containers do not let it be bound.
    let _ = bind_read_only("/sys".as_ref(), &layout.seen("/sys".as_ref()));
    for mount in &layout.mounts {
        make_mount_point(&layout, &mount.at)?;
        if mount.writable.is_none() {
            bind_read_only(&mount.real, &layout.seen(&mount.at))?;
        } else {
            bind(&mount.real, &layout.seen(&mount.at))?;
        }
    }
    if rootfs == Path::new("/") && layout.seen(&scratch.path).exists() {
        mounts::tmpfs(&layout.seen(&scratch.path))?;
        mounts::make_read_only(&layout.seen(&scratch.path))?;
    }
    rustix::mount::mount_remount(&layout.root, MountFlags::BIND | MountFlags::RDONLY, "")
        .context("cannot make the root read-only")?;
    Ok(layout)
}

/// Makes the private volume, and places it, the workspace and the extra read-only folders.
fn plan(config: &Config, scratch: &Path, privileged: bool) -> io::Result<Layout> {
    let at = config.mount_point.clone();
    let is_plain = at.components().skip(1).all(|part| matches!(part, Component::Normal(_)));
    let is_taken = ["/dev", "/proc", "/sys"].iter().any(|taken| at.starts_with(taken));
    if !at.is_absolute() || at.parent().is_none() || !is_plain || is_taken {
        return Err(io::Error::other(format!("a workspace cannot be shown at {}", at.display())));
    }
    let store = make_store(config, scratch, privileged)?;
    let private = store.join("private");
    fs::create_dir(&private)?;
    let mut volumes = vec![vec![private.clone()]];
    let mut workspace = Mount { at, real: private.join("ws"), writable: Some((0, "ws")) };
    match &config.workspace {
        Workspace::Empty => fs::create_dir(&workspace.real)?,
        Workspace::CopyOf(source) => files::copy_tree(&folder(source)?, &workspace.real)?,
        Workspace::InPlace(source) | Workspace::OnHost(source) => {
            (workspace.real, workspace.writable) = (folder(source)?, Some((1, "")));
            volumes.push(vec![workspace.real.clone()]);
        }
    }
    let mut mounts = vec![workspace.clone()];
    for (at, name) in
        TEMPORARY.into_iter().filter(|(at, _)| !Path::new(at).starts_with(&workspace.at))
    {
        let real = private.join(name);
        fs::create_dir(&real)?;
        fs::set_permissions(&real, Permissions::from_mode(0o1777))?;
        mounts.push(Mount { at: at.into(), real, writable: Some((0, name)) });
    }
    for at in &config.read_only {
        mounts.push(Mount { at: std::path::absolute(at)?, real: folder(at)?, writable: None });
    }
    Ok(Layout {
        root: scratch.join("root"),
        scratch: scratch.into(),
        store,
        volumes,
        mounts,
        workspace,
        in_place: matches!(config.workspace, Workspace::InPlace(_)),
        on_host: false,
        privileged,
        hides_owners: false,
        public_folders: Default::default(),
    })
}

fn folder(path: &Path) -> io::Result<PathBuf> {
    fs::read_dir(path).and_then(|_| path.canonicalize()).context(path.display())
}

/// Makes the store. It is a tmpfs where the scratch folder cannot hold upper directories, which is
/// so on overlayfs, as in a container, and inside a lower directory.
fn make_store(config: &Config, scratch: &Path, privileged: bool) -> io::Result<PathBuf> {
    let store = scratch.join("store");
    let [lower, upper, work] = ["lower", "upper", "work"].map(|name| store.join(name));
    [&lower, &upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
    let lowers = std::slice::from_ref(&lower);
    let takes_uppers = Overlay { lowers, writes: Some(&store), privileged }.mount(&lower).is_ok()
        && unmount(&lower, UnmountFlags::DETACH).is_ok()
        && rustix::fs::setxattr(&upper, "user.probe", b"", rustix::fs::XattrFlags::empty()).is_ok();
    let mut lowers: Vec<PathBuf> =
        config.variables.get("HOME").map(Into::into).into_iter().collect();
    if let Workspace::InPlace(workspace) = &config.workspace {
        lowers.push(workspace.clone());
    }
    let is_in_lower =
        lowers.iter().flat_map(|lower| lower.canonicalize()).any(|lower| store.starts_with(lower));
    if !takes_uppers || is_in_lower {
        mounts::tmpfs(&store)?;
    }
    Ok(store)
}

/// Returns where commands see the home folder and where it really lies, unless another mount takes
/// its place.
fn home(config: &Config, rootfs: &Path, layout: &Layout) -> Option<(PathBuf, PathBuf)> {
    let named = Path::new(config.variables.get("HOME")?).strip_prefix("/").ok()?;
    let host = folder(&rootfs.join(named)).ok()?;
    let at = Path::new("/").join(host.strip_prefix(rootfs).ok()?);
    let is_taken =
        at.starts_with(&layout.workspace.at) || layout.mounts.iter().any(|mount| mount.at == at);
    let is_mappable = layout.privileged || Stat::of(&host).ok()??.shape.is_ours();
    (at.parent().is_some() && !is_taken && is_mappable).then_some((at, host))
}

fn add_home(layout: &mut Layout, at: PathBuf, host: PathBuf) -> io::Result<()> {
    let writes = layout.store.join("home");
    let [upper, work, real] = ["upper", "work", "merged"].map(|name| writes.join(name));
    [&upper, &work, &real].into_iter().try_for_each(fs::create_dir_all)?;
    files::copy_attributes(&host, &upper, &files::xattrs(&host)?)?;
    let lowers = std::slice::from_ref(&host);
    Overlay { lowers, writes: Some(&writes), privileged: layout.privileged }.mount(&real)?;
    layout.mounts.push(Mount { at, real, writable: Some((layout.volumes.len(), "")) });
    layout.volumes.push(vec![upper, host]);
    Ok(())
}

/// Makes a mount point and its ancestors. It refuses to follow a symlink, which in an image would
/// point into the host's files.
fn make_mount_point(layout: &Layout, at: &Path) -> io::Result<()> {
    for path in at.ancestors().collect::<Vec<_>>().into_iter().rev() {
        match Stat::of(&layout.seen(path))? {
            Some(stat) if stat.is_dir() => Ok(()),
            Some(_) => Err(io::Error::other("it is a file or a symlink")),
            None => fs::create_dir(layout.seen(path)),
        }
        .context(path.display())
        .context(format_args!("cannot show a folder at {}", at.display()))?;
    }
    Ok(())
}

/// Shows the host's or the image's files read-only.
struct Mirror<'a> {
    layout: &'a Layout,
    host_mounts: &'a [PathBuf],
    /// Empty folders that lie under the overlays, to supply mount points that the host lacks.
    skeleton: &'a Path,
}

impl Mirror<'_> {
    fn folder(&self, host: &Path, at: &Path) -> io::Result<()> {
        for entry in fs::read_dir(host).context(host.display())? {
            let entry = entry?;
            let (host, at, kind) = (entry.path(), at.join(entry.file_name()), entry.file_type()?);
            let target = self.layout.seen(&at);
            let is_mount_point = self.layout.mounts.iter().any(|mount| mount.at == at);
            if is_mount_point || REPLACED.iter().any(|replaced| at == Path::new(replaced)) {
                continue;
            } else if kind.is_symlink() {
                symlink(fs::read_link(&host)?, &target)?;
            } else if kind.is_file() {
                File::create(&target)?;
                bind_read_only(&host, &target)?;
            } else if kind.is_dir() {
                fs::create_dir(&target)?;
                self.subfolder(&host, &at, &target)?;
            }
        }
        Ok(())
    }

    /// An overlay is the first choice, because the host's sockets and FIFOs are dead behind one.
    fn subfolder(&self, host: &Path, at: &Path, target: &Path) -> io::Result<()> {
        let skeleton = self.skeleton.join(at.strip_prefix("/").unwrap_or(at));
        fs::create_dir_all(&skeleton)?;
        let beneath: Vec<_> =
            self.layout.mounts.iter().flat_map(|mount| mount.at.strip_prefix(at)).collect();
        beneath.iter().try_for_each(|point| fs::create_dir_all(skeleton.join(point)))?;
        let lowers = &[host.to_owned(), skeleton];
        let overlay = Overlay { lowers, writes: None, privileged: self.layout.privileged };
        if !has_mounts_beneath(host, self.host_mounts) && overlay.mount(target).is_ok() {
            Ok(())
        } else if beneath.iter().all(|point| host.join(point).is_dir()) {
            bind_read_only(host, target)
        } else {
            self.folder(host, at)
        }
    }
}

pub(super) fn populate_dev(dev: &Path) -> io::Result<()> {
    for name in ["null", "zero", "full", "random", "urandom", "tty"] {
        File::create(dev.join(name))?;
        // A device on a read-only mount can be written to, but its mode and owner cannot change.
        bind_read_only(&Path::new("/dev").join(name), &dev.join(name))?;
    }
    symlink("/proc/self/fd", dev.join("fd"))?;
    for (number, name) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
        symlink(format!("/proc/self/fd/{number}"), dev.join(name))?;
    }
    symlink("pts/ptmx", dev.join("ptmx"))?;
    fs::create_dir(dev.join("pts"))?;
    mount("devpts", dev.join("pts"), "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=666")
        .context("cannot mount /dev/pts")
}
