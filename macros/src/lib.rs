//! Macros: short sequences of tools that agents repeat, after Speculative Macro Commit.

mod library;
mod mining;
mod score;

pub use library::Library;
