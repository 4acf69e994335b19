//! Just enough of etcd's `KV.Txn` to claim a key if nobody has, and to write many.

use http::uri::PathAndQuery;
use prost::Message;
use tonic::{Request, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

#[derive(Message)]
struct Txn {
    #[prost(message, repeated, tag = "1")]
    compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    success: Vec<Operation>,
}

#[derive(Message)]
struct Compare {
    /// 1 compares the revision that created the key.
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(int64, optional, tag = "5")]
    create_revision: Option<i64>,
}

#[derive(Message)]
struct Operation {
    #[prost(message, optional, tag = "2")]
    put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    delete: Option<Delete>,
}

#[derive(Message)]
struct Delete {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Message)]
struct Put {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Outcome {
    #[prost(bool, tag = "2")]
    succeeded: bool,
}

pub async fn claim(channel: Channel, key: String, value: String) {
    let compare = vec![Compare { target: 1, key: key.clone(), create_revision: Some(0) }];
    commit(channel, Txn { compare, success: vec![put((key, value))] }).await;
}

/// Deletes some keys and puts others, up to 128 in all.
pub async fn write(
    channel: Channel,
    puts: impl Iterator<Item = (String, String)>,
    deletes: impl IntoIterator<Item = String>,
) {
    let deletes =
        deletes.into_iter().map(|key| Operation { put: None, delete: Some(Delete { key }) });
    commit(channel, Txn { compare: Vec::new(), success: deletes.chain(puts.map(put)).collect() })
        .await;
}

fn put((key, value): (String, String)) -> Operation {
    Operation { put: Some(Put { key, value }), delete: None }
}

async fn commit(channel: Channel, txn: Txn) {
    let (mut grpc, path) = (Grpc::new(channel), PathAndQuery::from_static("/etcdserverpb.KV/Txn"));
    grpc.ready().await.expect("a connection");
    let outcome = grpc.unary(Request::new(txn), path, ProstCodec::<Txn, Outcome>::default()).await;
    assert!(outcome.expect("a transaction").into_inner().succeeded);
}
