//! Finds the simple commands of a bash command line, and the [`parts()`] that can be served early,
//! without running it.
//!
//! ```
//! let line = runahead_bash::parse("cd src && grep 'a; b' *.rs | head").unwrap();
//! assert_eq!(line.commands[1].words, ["grep", "a; b", "*.rs"]);
//! assert!(line.is_plain);
//! ```

mod filters;
mod leading;
mod parts;
mod reading;
mod syntax;
mod tokens;
mod words;

pub use leading::{Ending, LeadingPart, leading_parts, without_parts};
pub use parts::{Part, Stream, from_workspace, in_directory, parts, writes_only_in};
pub use reading::{READING_PROGRAMS, only_reads};
pub use syntax::{CommandLine, SimpleCommand, parse};
pub use words::is_among;
