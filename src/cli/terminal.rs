//! What people see: progress bars, tables and counts.

use indicatif::{ProgressBar, ProgressStyle};
use std::time::{Duration, Instant};

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// A bar on standard error, if that is a terminal. It is gone once dropped.
pub struct Progress {
    unit: &'static str,
    start: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(unit: &'static str) -> Self {
        Self {
            unit,
            start: Instant::now(),
            bar: None,
        }
    }

    pub fn show(&mut self, done: u64, total: u64) {
        if self.start.elapsed() < PATIENCE {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(
                "{elapsed:>4} {wide_bar} {human_pos}/{human_len} {msg}",
            );
            let bar = ProgressBar::new(total).with_style(style.expect("the template is valid"));
            bar.with_elapsed(self.start.elapsed())
                .with_message(self.unit)
        });
        bar.set_position(done);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}

/// Lines of left-aligned columns, indented by two spaces. Cells may hold users' text.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| crate::error::printable(&cell)))
        .collect();

    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            let padding = " ".repeat(width - cell.chars().count());
            line += &format!("  {cell}{padding}");
        }
        text += line.trim_end();
        text += "\n";
    }
    text
}

/// `count` of `noun`, in the right number.
pub fn counted(count: impl Into<u128>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
