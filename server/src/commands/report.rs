//! The text of `INFO`.

use std::fmt::{Display, Write};

#[derive(Default)]
pub struct Report(pub String);

impl Report {
    pub fn field(&mut self, name: impl Display, value: impl Display) -> &mut Report {
        write!(self.0, "{name}:{value}\r\n").expect("writing to a string");
        self
    }

    /// Fields, separated by spaces, that count what never happens in herdless.
    pub fn zeros(&mut self, names: &str) -> &mut Report {
        names.split_whitespace().fold(self, |report, name| report.field(name, 0))
    }

    /// A number of bytes, and the same for people.
    pub fn bytes(&mut self, name: &str, bytes: u64) -> &mut Report {
        let unit = (bytes.max(1).ilog2() / 10).min(5);
        let scaled = bytes as f64 / (1u64 << (10 * unit)) as f64;
        let human = if unit == 0 {
            format!("{bytes}B")
        } else {
            format!("{scaled:.2}{}", ["", "K", "M", "G", "T", "P"][unit as usize])
        };
        self.field(name, bytes).field(format_args!("{name}_human"), human)
    }
}
