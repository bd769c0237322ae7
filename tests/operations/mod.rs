//! Running herdless in production: metrics, alerts, the health check, the exporter and a soak.

mod alerts;
mod dashboard;
mod exporter;
mod http;
mod metrics;
pub mod scrape;
mod soak;
