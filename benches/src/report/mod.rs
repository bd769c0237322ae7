//! Results as Markdown tables and SVG charts.

mod bars;
mod row;
pub mod stats;
pub mod svg;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

pub use row::{Bound, Row, SUBJECT, Target};
use stats::{Sorted, figure};
use svg::Svg;

/// Rows of measures, with a column for each contender.
pub struct Table {
    title: String,
    chart: Option<&'static str>,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Table {
        Table { title: title.into(), chart: None, rows: Vec::new() }
    }

    /// Also draws the table, into `<name>.svg`.
    pub fn charted(self, name: &'static str) -> Table {
        Table { chart: Some(name), ..self }
    }

    /// The row with this label, which is added if it is new.
    pub fn row(&mut self, label: &str, target: Option<Target>) -> &mut Row {
        let index = self.rows.iter().position(|row| row.label == label).unwrap_or(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(Row { label: label.to_owned(), target, series: Vec::new() });
        }
        &mut self.rows[index]
    }

    fn contenders(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (name, _) in self.rows.iter().flat_map(|row| &row.series) {
            if !names.contains(&name.as_str()) {
                names.push(name.as_str());
            }
        }
        names
    }

    fn markdown(&self) -> String {
        let contenders = self.contenders();
        let judged = if self.rows.iter().any(|row| row.target.is_some()) { 3 } else { 0 };
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let header = [&[""], &contenders[..], &["ratio", "target", "verdict"][..judged]].concat();
        let mut text = format!("## {}\n\n", self.title);
        text += &line(header.iter().map(|name| name.to_string()).collect());
        text += &line(vec!["---".into(); header.len()]);
        for row in &self.rows {
            let cell = |name: &&str| row.rounds(name).map(|rounds| Sorted::new(rounds.to_vec()).summary());
            let mut cells = vec![row.label.clone()];
            cells.extend(contenders.iter().map(|name| cell(name).unwrap_or_default()));
            cells.extend(row.judgement().into_iter().take(judged));
            text += &line(cells);
        }
        text + "\n"
    }

    /// Medians only, as the manual shows them.
    fn brief(&self) -> String {
        let contenders = self.contenders();
        let judged = if self.rows.iter().any(|row| row.target.is_some()) { 2 } else { 0 };
        let header = [&[""], &contenders[..], &["ratio", "target"][..judged]].concat();
        let rows = self.rows.iter().map(|row| {
            let median = |name: &&str| Some(figure(Sorted::new(row.rounds(name)?.to_vec()).median()));
            let [ratio, target, verdict] = row.judgement();
            let target =
                if matches!(&*verdict, "" | "met") { target } else { format!("{target}, {verdict}") };
            let medians = contenders.iter().map(|name| median(name).unwrap_or_default());
            [row.label.clone()]
                .into_iter()
                .chain(medians)
                .chain([ratio, target].into_iter().take(judged))
                .collect()
        });
        format!("{}:\n\n{}\n", self.title, grid(&header, rows))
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
    /// The manual's form of the tables, if it is not just their medians.
    pub brief: Option<String>,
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
        let brief = self.brief.clone().unwrap_or_else(|| tables.iter().map(|table| table.brief()).collect());
        fs::write(out.join(format!("{suite}-brief.md")), brief)?;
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
