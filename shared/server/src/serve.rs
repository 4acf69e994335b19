//! Serving gRPC on a socket.

use std::{convert::Infallible, time::Duration};

use futures::{Stream, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tonic::{service::Routes, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::tls::Credentials;

/// Serves `routes`, and reflection on their `descriptors`, with mutual TLS if there are `credentials`.
pub async fn serve(
    routes: Routes,
    descriptors: &[u8],
    listener: TcpListener,
    credentials: Option<Credentials>,
) -> anyhow::Result<()> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(descriptors)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let server = Server::builder()
        // Pings end the sessions and watches of clients that vanished.
        .http2_keepalive_interval(Some(Duration::from_secs(10)))
        .http2_keepalive_timeout(Some(Duration::from_secs(10)))
        .add_routes(routes)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    let connections = connections(listener);
    match credentials {
        Some(credentials) => server.serve_with_incoming(credentials.accept(connections)).await?,
        None => server.serve_with_incoming(connections.map(Ok::<_, Infallible>)).await?,
    }
    Ok(())
}

/// Sets the health of the server as a whole, and of each of its `services`.
pub async fn report_health(reporter: &HealthReporter, services: &[&str], serving: bool) {
    let status = if serving { ServingStatus::Serving } else { ServingStatus::NotServing };
    for service in [""].iter().chain(services) {
        reporter.set_service_status(service, status).await;
    }
}

fn connections(listener: TcpListener) -> impl Stream<Item = TcpStream> {
    futures::stream::unfold(listener, async |listener| {
        loop {
            match listener.accept().await.and_then(|(tcp, _)| tcp.set_nodelay(true).map(|()| tcp)) {
                Ok(tcp) => return Some((tcp, listener)),
                Err(error) => {
                    // Usually for want of file descriptors, which only time brings back.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    })
}
