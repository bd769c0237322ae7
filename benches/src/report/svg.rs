//! A canvas with no background, in mid-tones that read on light and dark pages alike.

pub const INK: &str = "#737d89";
const FOOTER_LINE: f64 = 15.0;

/// The colour of a contender, by the server that its name starts with.
pub fn colour(contender: &str) -> &'static str {
    match contender.split([' ', ',']).next() {
        Some("herdless") => "#1a9e77",
        Some("Redis") => "#d9603b",
        Some("Valkey") => "#5b84e0",
        Some("memcached") => "#b08d2a",
        _ => INK,
    }
}

/// A chart being drawn.
pub struct Svg {
    width: f64,
    height: f64,
    body: String,
}

impl Svg {
    pub fn new(title: &str, width: f64, height: f64) -> Svg {
        let mut svg = Svg { width, height, body: format!("<title>{}</title>\n", escape(title)) };
        svg.text(10.0, 22.0, r#"font-size="15" font-weight="bold""#, title);
        svg
    }

    pub fn text(&mut self, x: f64, y: f64, attributes: &str, text: &str) {
        self.body += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{}</text>\n", escape(text));
    }

    pub fn path(&mut self, outline: &str, attributes: &str) {
        self.body += &format!("<path d=\"{outline}\" {attributes}/>\n");
    }

    /// The whole file, with `footer` in small print under the chart.
    pub fn finish(&self, footer: &[String]) -> String {
        let (width, height) = (self.width, self.height + FOOTER_LINE * (footer.len() + 1) as f64);
        let mut whole = Svg { width, height, body: self.body.clone() };
        for (index, line) in footer.iter().enumerate() {
            whole.text(10.0, self.height + FOOTER_LINE * (index + 1) as f64, r#"font-size="11""#, line);
        }
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" \
             fill=\"{INK}\">\n{}</svg>\n",
            whole.body
        )
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
