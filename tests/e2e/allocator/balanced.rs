//! A client that has only one address, which balances over the replicas.

use std::net::SocketAddr;

use cadastre_tests::{Postgres, free_address};
use tokio::net::{TcpListener, TcpStream};

use super::{replicas::roles, *};

/// Hands connections to `replicas` in turn.
async fn balance(listener: TcpListener, replicas: Vec<SocketAddr>) {
    for replica in replicas.into_iter().cycle() {
        let (mut client, _) = listener.accept().await.unwrap();
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(replica).await?)
                .await
        });
    }
}

#[tokio::test]
async fn the_leader_is_found_behind_one_address_when_its_own_is_out_of_reach() {
    let postgres = Postgres::start().await;
    // Nothing is ever accepted here, as behind a firewall that drops packets.
    let silent = TcpListener::bind(free_address()).await.unwrap();
    for (database, advertised) in
        [("silent", silent.local_addr().unwrap()), ("refusing", free_address())]
    {
        let url = postgres.create_database(database).await;
        let flag = format!("--advertise-address={advertised}");
        let all = [(); 2].map(|()| Allocator::on_postgres(&url, &[&flag]));
        let (leader, follower) = roles(&all.each_ref()).await;
        let named = async || follower.client().status().await.unwrap().leader;
        cadastre_tests::eventually_eq("a referral", advertised.to_string(), named).await;

        let listener = TcpListener::bind(free_address()).await.unwrap();
        let client = Client::plain(&listener.local_addr().unwrap().to_string()).unwrap();
        let turns = [follower, follower, leader].map(Allocator::address);
        let (writer, pools) = (writer("m"), [pool("10.0.0.0/24")]);
        tokio::select! {
            () = balance(listener, turns.into()) => unreachable!(),
            put = client.put_pools(&writer, &pools) => drop(put.unwrap()),
        }
    }
}
