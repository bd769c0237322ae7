//! A page in Prometheus's text format, made from numbers that are kept elsewhere.

use prometheus::TextEncoder;
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

#[derive(Default)]
pub struct Page(Vec<MetricFamily>);

/// A counter or gauge that is being given its values.
pub struct Series<'a>(&'a mut MetricFamily);

impl Page {
    /// Starts a counter if the name ends in `_total`, and otherwise a gauge.
    pub fn metric(&mut self, name: &str, help: &str) -> Series<'_> {
        let kind = if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE };
        Series(self.family(name, help, kind))
    }

    /// `counts` has one item for each of `bounds`, and one more for the rest.
    pub fn histogram(&mut self, name: &str, help: &str, bounds: &[f64], counts: &[u64], sum: f64) {
        let buckets = bounds.iter().enumerate().map(|(index, bound)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(*bound);
            bucket.set_cumulative_count(counts[..=index].iter().sum());
            bucket
        });
        let (mut metric, mut histogram) = (Metric::default(), Histogram::default());
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(counts.iter().sum());
        histogram.set_sample_sum(sum);
        metric.set_histogram(histogram);
        self.family(name, help, MetricType::HISTOGRAM).set_metric(vec![metric]);
    }

    fn family(&mut self, name: &str, help: &str, kind: MetricType) -> &mut MetricFamily {
        let mut family = MetricFamily::default();
        family.set_name(name.into());
        family.set_help(help.into());
        family.set_field_type(kind);
        self.0.push_mut(family)
    }

    pub fn into_text(mut self) -> String {
        self.0.retain(|family| !family.get_metric().is_empty());
        TextEncoder::new().encode_to_string(&self.0).expect("every family has a name and a value")
    }
}

impl Series<'_> {
    /// The only value.
    pub fn set(self, value: u64) {
        self.set_fraction(value as f64);
    }

    pub fn set_fraction(mut self, value: f64) {
        self.add(Vec::new(), value);
    }

    /// A value for each text of one label.
    pub fn by(self, label: &str, values: impl IntoIterator<Item = (impl ToString, u64)>) {
        self.fractions_by(label, values.into_iter().map(|(text, value)| (text, value as f64)));
    }

    pub fn fractions_by(mut self, label: &str, values: impl IntoIterator<Item = (impl ToString, f64)>) {
        for (text, value) in values {
            let mut pair = LabelPair::default();
            pair.set_name(label.into());
            pair.set_value(text.to_string());
            self.add(vec![pair], value);
        }
    }

    fn add(&mut self, labels: Vec<LabelPair>, value: f64) {
        let mut metric = Metric::from_label(labels);
        if self.0.get_field_type() == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        self.0.mut_metric().push(metric);
    }
}
