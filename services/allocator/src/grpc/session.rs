//! Opening a controller's session.

use cadastre_api::{
    Refusal,
    v1::{self, Reason},
};
use cadastre_ledger::{Cluster, cluster_of, limits::check_name};
use futures::{StreamExt, stream};

use super::Replies;
use crate::{
    access::Caller,
    keeper::{Desk, expired},
};

pub async fn open(
    desk: &Desk,
    caller: Caller,
    ask: v1::OpenSessionRequest,
) -> Result<Replies<v1::OpenSessionResponse>, Refusal> {
    let manager = caller.writes_as(&ask.manager, false)?;
    check_name("the manager", &manager)?;
    check_name("the holder", &ask.holder)?;
    let Some(name) = cluster_of(&manager) else {
        let message = format!("a session's manager is <cluster name>/<service>, not {manager:?}");
        return Err(Refusal::new(Reason::Invalid, message));
    };
    let cluster = Cluster { name: name.into(), uid: ask.cluster_uid.into() };
    let opener = manager.clone();
    let ((opened, ended), header) = desk
        .write(1, move |books| {
            books.ledger.pin(cluster)?;
            let (session, ended) = books.sessions.open(&opener, &ask.holder, ask.observe)?;
            let (ledger_id, loaded_revision) =
                (books.ledger.origin().id.to_string(), books.loaded_revision);
            Ok((
                v1::OpenSessionResponse { header: None, session, ledger_id, loaded_revision },
                ended,
            ))
        })
        .await?;
    tracing::info!(%caller, %manager, observe = ask.observe, "opened a session");
    let opened = v1::OpenSessionResponse { header: Some(header), ..opened };
    let end = async { Err(ended.await.unwrap_or_else(|_| expired()).into()) };
    Ok(stream::iter([Ok(opened)]).chain(stream::once(end)).boxed())
}
