//! Keeps concurrent turns in the order of the queue until each has asked the ledger, so that the same
//! tenants and pools always come to the same addresses.

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Default)]
pub struct Line {
    last: Mutex<Option<oneshot::Receiver<()>>>,
}

/// The head of the line. Dropping it lets the next turn go on.
pub struct Head {
    _next: oneshot::Sender<()>,
}

impl Line {
    /// Takes a place now, and resolves when it is the head.
    pub fn join(&self) -> impl Future<Output = Head> + Send + use<> {
        let (next, behind) = oneshot::channel();
        let ahead = self.last.lock().replace(behind);
        async move {
            if let Some(ahead) = ahead {
                // Nothing is ever sent: the sender is dropped.
                ahead.await.ok();
            }
            Head { _next: next }
        }
    }
}
