//! Presents run folders as a page, charts, tables and Perfetto traces. Each format escapes the text
//! that comes from a log, so that it is never read as markup.

mod axis;
mod chart;
mod cost;
mod explorer;
mod figures;
mod flat_rows;
mod gap;
mod latex;
mod page;
mod perfetto;
mod summaries;

pub use chart::{Chart, Point};
pub use cost::cost_tables;
pub use explorer::Explorer;
pub use figures::{Replayed, figures};
pub use flat_rows::FlatRows;
pub use gap::gap_tables;
pub use latex::to_latex;
pub use page::page;
pub use perfetto::Trace;
pub use summaries::replay_table;
