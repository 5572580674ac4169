//! Lists the reasons for which a speculation is not served.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Aspect;

/// The rejection of a speculation. The caller then runs the command natively.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Miss {
    pub reason: Reason,
    /// The path, system call or figure that caused the miss.
    pub evidence: String,
}

impl Miss {
    pub(crate) fn new(reason: Reason, evidence: impl Display) -> Self {
        Self { reason, evidence: evidence.to_string() }
    }

    pub(crate) fn at(reason: Reason, path: &Path) -> Self {
        Self::new(reason, path.display())
    }

    /// Converts the error of a commit that failed before its first lasting change, so that the call
    /// can still run natively.
    pub(crate) fn of_commit(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::new(Reason::DiskFull, error)
            }
            _ => error.into(),
        }
    }
}

/// Returns a miss with this reason and evidence if the condition holds.
pub(crate) fn miss_if(condition: bool, reason: Reason, evidence: impl Display) -> Result<(), Miss> {
    if condition { Err(Miss::new(reason, evidence)) } else { Ok(()) }
}

/// A speculation during which the sandbox itself failed is never served. The command runs natively
/// instead.
impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        Self::new(Reason::SandboxFailure, error)
    }
}

impl From<rustix::io::Errno> for Miss {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

/// The cause of a [`Miss`]. docs/sandbox.md explains each one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    Stale(Aspect),
    StateChanged,
    ChangedDuringRun,
    StampOrder,
    StampRecorded,
    SameSecond,
    BackgroundProcess,
    OutsideLock,
    OutsideWriter,
    Cancelled,
    Network,
    Waits,
    Survivor,
    WriteOutside,
    DirectoryRename,
    HardLink,
    InodeFlags,
    FileBlocks,
    OpenFile,
    ForeignOwner,
    SpecialFile,
    GitIndex,
    OverlayAttribute,
    ProcessState,
    UnknownSyscall,
    ForeignAbi,
    NestedTracer,
    Interrupted,
    UnlikeHost,
    Policy,
    GaveWay,
    TimeLimit,
    MemoryLimit,
    DiskLimit,
    ProcessLimit,
    OutputLimit,
    ScratchFull,
    DiskFull,
    IncompleteRecord,
    SandboxFailure,
}

impl Reason {
    /// Returns the name that audit logs use for this reason.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stale(Aspect::Lookup) => "stale_lookup",
            Self::Stale(Aspect::Target) => "stale_link_target",
            Self::Stale(Aspect::Attributes) => "stale_attributes",
            Self::Stale(Aspect::Content) => "stale_content",
            Self::Stale(Aspect::Metadata) => "stale_metadata",
            Self::Stale(Aspect::Entries) => "stale_entries",
            Self::StateChanged => "state_changed",
            Self::ChangedDuringRun => "changed_during_run",
            Self::StampOrder => "stamp_order",
            Self::StampRecorded => "stamp_recorded",
            Self::SameSecond => "same_second",
            Self::BackgroundProcess => "background_process",
            Self::OutsideLock => "outside_lock",
            Self::OutsideWriter => "outside_writer",
            Self::Cancelled => "cancelled",
            Self::Network => "network",
            Self::Waits => "waits",
            Self::Survivor => "survivor",
            Self::WriteOutside => "write_outside",
            Self::DirectoryRename => "directory_rename",
            Self::HardLink => "hard_link",
            Self::InodeFlags => "inode_flags",
            Self::FileBlocks => "file_blocks",
            Self::OpenFile => "open_file",
            Self::ForeignOwner => "foreign_owner",
            Self::SpecialFile => "special_file",
            Self::GitIndex => "git_index",
            Self::OverlayAttribute => "overlay_attribute",
            Self::ProcessState => "process_state",
            Self::UnknownSyscall => "unknown_syscall",
            Self::ForeignAbi => "foreign_abi",
            Self::NestedTracer => "nested_tracer",
            Self::Interrupted => "interrupted",
            Self::UnlikeHost => "unlike_host",
            Self::Policy => "policy",
            Self::GaveWay => "gave_way",
            Self::TimeLimit => "time_limit",
            Self::MemoryLimit => "memory_limit",
            Self::DiskLimit => "disk_limit",
            Self::ProcessLimit => "process_limit",
            Self::OutputLimit => "output_limit",
            Self::ScratchFull => "scratch_full",
            Self::DiskFull => "disk_full",
            Self::IncompleteRecord => "incomplete_record",
            Self::SandboxFailure => "sandbox_failure",
        }
    }

    /// Whether the cause is temporary, so that the same command may well succeed on a fresh fork.
    pub fn is_passing(self) -> bool {
        matches!(
            self,
            Self::Stale(_)
                | Self::StateChanged
                | Self::ChangedDuringRun
                | Self::StampOrder
                | Self::StampRecorded
                | Self::SameSecond
                | Self::BackgroundProcess
                | Self::OutsideLock
                | Self::OutsideWriter
                | Self::Cancelled
                | Self::GaveWay
        )
    }
}
