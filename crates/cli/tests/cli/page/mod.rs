//! The page that `runahead report` writes, in a real browser.

mod browser;
mod content;
mod navigation;
