//! Just enough of etcd's `KV.Txn` to claim a key if nobody has.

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
    let txn = Txn { compare, success: vec![Operation { put: Some(Put { key, value }) }] };
    let (mut grpc, path) = (Grpc::new(channel), PathAndQuery::from_static("/etcdserverpb.KV/Txn"));
    grpc.ready().await.expect("a connection");
    let outcome = grpc.unary(Request::new(txn), path, ProstCodec::<Txn, Outcome>::default()).await;
    assert!(outcome.expect("a transaction").into_inner().succeeded);
}
