//! The network in front of one server, which can hold requests, lose replies and cut connections.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;

pub struct Wire {
    pub address: SocketAddr,
    cuts: watch::Sender<()>,
    losing_replies: Arc<AtomicBool>,
    holding: watch::Sender<bool>,
    _server: AbortOnDropHandle<()>,
}

impl Wire {
    pub async fn start(to: SocketAddr) -> Self {
        let address = cadastre_tests::free_address();
        let listener = TcpListener::bind(address).await.expect("a port");
        let (cuts, losing_replies) = <(watch::Sender<()>, Arc<AtomicBool>)>::default();
        let (cutter, losing) = (cuts.clone(), losing_replies.clone());
        let (holding, held) = watch::channel(false);
        let server = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (mut cuts, losing, held) = (cutter.subscribe(), losing.clone(), held.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        _ = relay(client, to, &losing, held) => {}
                        _ = cuts.changed() => {}
                    }
                });
            }
        });
        Self { address, cuts, losing_replies, holding, _server: AbortOnDropHandle::new(server) }
    }

    /// Requests still arrive, but until the next [`Wire::cut`] no reply does.
    pub fn lose_replies(&self) {
        self.losing_replies.store(true, Ordering::Relaxed);
    }

    /// While they are held, requests wait. They then arrive, even if their sender has given up.
    pub fn hold_requests(&self, held: bool) {
        self.holding.send_replace(held);
    }

    pub fn cut(&self) {
        self.cuts.send_replace(());
        self.losing_replies.store(false, Ordering::Relaxed);
    }
}

async fn relay(
    client: TcpStream,
    to: SocketAddr,
    losing: &AtomicBool,
    mut held: watch::Receiver<bool>,
) -> io::Result<()> {
    let server = TcpStream::connect(to).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (client.into_split(), server.into_split());
    let back = async {
        let (mut buffer, mut has_gap) = (vec![0; 16 << 10], false);
        while let length @ 1.. = replies.read(&mut buffer).await? {
            has_gap |= losing.load(Ordering::Relaxed);
            if !has_gap {
                to_client.write_all(&buffer[..length]).await?;
            }
        }
        Ok(())
    };
    let forth = async {
        let mut buffer = vec![0; 16 << 10];
        while let length @ 1.. = requests.read(&mut buffer).await? {
            held.wait_for(|held| !held).await.map(drop).map_err(io::Error::other)?;
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = forth => ended,
        ended = back => ended,
    }
}
