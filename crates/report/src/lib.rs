//! Run folders as a page, charts, tables and Perfetto traces. Users' text stays text in each.

mod chart;
mod explorer;
mod figures;
mod page;
mod perfetto;
mod summaries;

pub use chart::{Chart, Point, Series};
pub use explorer::Explorer;
pub use figures::{Replayed, figures};
pub use page::page;
pub use perfetto::Trace;
pub use summaries::replay_table;
