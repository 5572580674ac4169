//! Sends a live run's events to stderr, and its spans to an OTLP collector.

use std::fmt::Debug;
use std::time::Instant;

use anyhow::{Context as _, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::text::warn;

/// This guard sends the last spans when it is dropped.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

/// Installs the global subscriber. A model client must exist already, since making one sets up TLS.
pub(crate) fn start(is_quiet: bool, otlp: Option<&str>) -> Result<Telemetry> {
    let provider = otlp.map(|url| {
        let exporter = SpanExporter::builder().with_http().with_endpoint(url).build()?;
        let resource = Resource::builder().with_service_name("runahead").build();
        let builder = SdkTracerProvider::builder().with_resource(resource);
        anyhow::Ok(builder.with_batch_exporter(exporter).build())
    });
    let provider = provider.transpose().context("--otlp")?;
    // Events quote commands and the user, so only spans leave the machine.
    let spans = provider.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("runahead"));
        layer.with_filter(filter_fn(|metadata| metadata.is_span()))
    });
    let ours = Targets::new().with_target("runahead", Level::INFO);
    let log = (!is_quiet).then(|| LiveLog(Instant::now()));
    let subscriber = tracing_subscriber::registry().with(spans).with(log).with(ours);
    tracing::subscriber::set_global_default(subscriber)?;
    Ok(Telemetry(provider))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.force_flush()) {
            warn(format_args!("warning: the spans were not exported: {error}"));
        }
    }
}

/// This layer prints each event with the seconds since the given start.
struct LiveLog(Instant);

impl<S: Subscriber> Layer<S> for LiveLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, message: &dyn Debug| {
            warn(format_args!("[{:7.2} s] {message:?}", self.0.elapsed().as_secs_f64()));
        });
    }
}
