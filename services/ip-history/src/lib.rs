//! ip-history records which Pod, Node or Service had which address, and when.
//!
//! The leader's watches (`observe`) feed a recorder, whose commits `record` writes to the [`store`].
//! Every replica answers from the store, through `grpc`.

mod flags;
mod grpc;
mod metrics;
mod observe;
mod record;
pub mod store;

use anyhow::Context;
use cadastre_runtime::Service;
use cadastre_server::tls::Credentials;
use tokio::net::TcpListener;

pub use self::flags::Flags;
use self::store::{Store, StoreError};

/// Serves until the process is asked to stop.
pub async fn run(flags: Flags, service: Service) -> anyhow::Result<()> {
    let readable = service.health().condition("the database");
    flags.check()?;
    let store = Store::new(flags.location()?);
    if let Err(StoreError::Unusable(cause)) = store.read(|_| Ok(())).await {
        anyhow::bail!(cause);
    }
    let credentials = flags.controller.tls_dir.clone().map(Credentials::load).transpose()?;
    let listener = TcpListener::bind(flags.listen)
        .await
        .with_context(|| format!("cannot listen on {}; choose another --listen", flags.listen))?;
    metrics::register();
    tracing::info!(address = %listener.local_addr()?, tls = credentials.is_some(), "serving gRPC");
    service.spawn_vital(
        "the gRPC server",
        grpc::serve(store.clone(), readable, listener, credentials),
    );

    let settings = flags.settings();
    cadastre_controller::run(service, flags.into_controller(), async |context| {
        record::run(&context, &store, &settings).await
    })
    .await
}
