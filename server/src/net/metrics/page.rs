//! A page in Prometheus's text format, made from numbers that are kept elsewhere.

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4";

#[derive(Default)]
pub struct Page(String);

/// A counter or gauge that is being given its values.
pub struct Series<'a> {
    page: &'a mut String,
    name: &'a str,
    /// It goes before the first value, so a metric with none is left out.
    heading: Option<String>,
}

impl Page {
    /// Starts a counter if the name ends in `_total`, and otherwise a gauge.
    pub fn metric<'a>(&'a mut self, name: &'a str, help: &str) -> Series<'a> {
        self.series(name, help, if name.ends_with("_total") { "counter" } else { "gauge" })
    }

    /// `counts` has one item for each of `bounds`, and one more for the rest.
    pub fn histogram(&mut self, name: &str, help: &str, bounds: &[f64], counts: &[u64], sum: f64) {
        let (mut series, mut total) = (self.series(name, help, "histogram"), 0);
        for (bound, count) in bounds.iter().map(f64::to_string).chain(["+Inf".into()]).zip(counts) {
            total += count;
            series.add(&format!("_bucket{{le=\"{bound}\"}}"), total as f64);
        }
        series.add("_sum", sum);
        series.add("_count", total as f64);
    }

    fn series<'a>(&'a mut self, name: &'a str, help: &str, kind: &str) -> Series<'a> {
        Series {
            page: &mut self.0,
            name,
            heading: Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")),
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

impl Series<'_> {
    /// The only value.
    pub fn set(self, value: u64) {
        self.set_fraction(value as f64);
    }

    pub fn set_fraction(mut self, value: f64) {
        self.add("", value);
    }

    /// A value for each text of one label.
    pub fn by(self, label: &str, values: impl IntoIterator<Item = (impl ToString, u64)>) {
        self.fractions_by(label, values.into_iter().map(|(text, value)| (text, value as f64)));
    }

    pub fn fractions_by(mut self, label: &str, values: impl IntoIterator<Item = (impl ToString, f64)>) {
        for (text, value) in values {
            let text = text.to_string().replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            self.add(&format!("{{{label}=\"{text}\"}}"), value);
        }
    }

    fn add(&mut self, suffix: &str, value: f64) {
        self.page.extend(self.heading.take());
        *self.page += &format!("{}{suffix} {value}\n", self.name);
    }
}
