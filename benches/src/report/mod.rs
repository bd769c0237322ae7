//! Results as Markdown tables and SVG charts.

mod bars;
mod row;
pub mod stats;
pub mod svg;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;

pub use row::Bound::{self, *};
pub use row::Target::{self, *};
pub use row::{Row, SUBJECT};
use stats::Sorted;
use svg::Svg;

/// Rows of measures, with a column for each contender.
pub struct Table {
    title: String,
    chart: Option<&'static str>,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Table {
        Table { title: title.into(), chart: None, rows: Vec::new() }
    }

    /// Also draws the table, into `<name>.svg`.
    pub fn charted(self, name: &'static str) -> Table {
        Table { chart: Some(name), ..self }
    }

    /// Adds a contender's figure for its next round to the row with this label, and shows it.
    pub fn record(&mut self, label: &str, target: impl Into<Option<Target>>, contender: &str, figure: f64) {
        eprintln!("{}: {label}: {contender}: {}", self.title, stats::figure(figure));
        if self.rows.iter().all(|row| row.label != label) {
            self.rows.push(Row { label: label.to_owned(), target: target.into(), series: Vec::new() });
        }
        self.rows.iter_mut().filter(|row| row.label == label).for_each(|row| row.record(contender, figure));
    }

    fn markdown(&self) -> String {
        let series = self.rows.iter().flat_map(|row| &row.series);
        let contenders = series.map(|(name, _)| name.as_str()).unique().collect_vec();
        let judged = if self.rows.iter().any(|row| row.target.is_some()) { 3 } else { 0 };
        let header = [&[""], &contenders[..], &["ratio", "target", "verdict"][..judged]].concat();
        let rows = self.rows.iter().map(|row| {
            let cell = |name: &&str| row.rounds(name).map(|rounds| Sorted::new(rounds.to_vec()).summary());
            let mut cells = vec![row.label.clone()];
            cells.extend(contenders.iter().map(|name| cell(name).unwrap_or_default()));
            cells.extend(row.judgement().into_iter().take(judged));
            cells
        });
        format!("## {}\n\n{}\n", self.title, grid(&header, rows))
    }
}

/// A Markdown table.
pub fn grid(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    format!("| {} |\n{}|\n{rows}", header.join(" | "), "|---".repeat(header.len()))
}

/// All that a suite found.
#[derive(Default)]
pub struct Report {
    pub rounds: usize,
    /// How it was measured, in a few sentences.
    pub method: String,
    pub tables: Vec<Table>,
    /// Charts that are not drawn from a table, by file name.
    pub drawings: Vec<(String, Svg)>,
    /// Markdown after the tables.
    pub closing: String,
    /// Any of these fails the run.
    pub missed_checks: usize,
}

impl Report {
    pub fn new(rounds: usize, method: impl Into<String>, tables: impl Into<Vec<Table>>) -> Report {
        Report { rounds, method: method.into(), tables: tables.into(), ..Report::default() }
    }

    /// Prints the tables, and writes them and the charts into `out`.
    pub fn publish(&self, suite: &str, setting: &[String; 2], out: &Path) -> Result<()> {
        let tables: Vec<_> = self.tables.iter().filter(|table| !table.rows.is_empty()).collect();
        ensure!(!tables.is_empty(), "none of --servers takes part in the chosen cases");
        let spread = match self.rounds {
            1 => "One round".to_owned(),
            rounds => format!("Median (min to max) of {rounds} interleaved rounds"),
        };
        let [versions, hardware] = setting;
        let footer = [format!("{versions}. {spread}."), format!("{hardware}.")];
        let draw = |name: &str, svg: &Svg| -> Result<String> {
            fs::write(out.join(format!("{name}.svg")), svg.finish(&footer))?;
            Ok(format!("![{name}]({name}.svg)\n\n"))
        };
        let mut text = format!("# {suite}\n\n{}\n\n{}\n\n", footer.join("\n"), self.method);
        for (name, svg) in &self.drawings {
            text += &draw(name, svg)?;
        }

        for table in tables {
            text += &table.markdown();
            if let Some(name) = table.chart {
                text += &draw(name, &bars::draw(table))?;
            }
        }
        text += &self.closing;
        let file = out.join(format!("{suite}.md"));
        fs::write(&file, &text)?;
        print!("\n{text}");
        eprintln!("wrote {}", file.display());
        Ok(())
    }
}
