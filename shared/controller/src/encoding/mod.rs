//! Reading lists and watches, in either of the API server's encodings.

mod decoded;
mod json;
mod protobuf;

use std::io;

use futures::{TryStreamExt, stream::BoxStream};
use http::{HeaderValue, Request, header::ACCEPT};
use http_body_util::BodyExt;
use kube::{Client, client::Body, core::Status};
use tokio_util::{
    bytes::BytesMut,
    codec::{AnyDelimiterCodec, FramedRead, LengthDelimitedCodec},
    io::StreamReader,
};

pub use self::decoded::FromProtobuf;
pub(crate) use self::decoded::{Event, Page};
use crate::{ApiError, Lean};

pub(crate) enum Encoding<T> {
    Json,
    Protobuf(FromProtobuf<T>),
}

impl<T> Clone for Encoding<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Encoding<T> {}

fn broke_off(error: impl std::fmt::Display) -> ApiError {
    ApiError::NoAnswer(format!("the watch broke off: {error}"))
}

impl<T: Lean> Encoding<T> {
    pub async fn page(self, client: &Client, list: Request<Vec<u8>>) -> Result<Page<T>, ApiError> {
        let bytes = self.send(client, list).await?.collect_bytes().await?;
        match self {
            Self::Json => json::page(&bytes),
            Self::Protobuf(reduce) => protobuf::page(bytes, reduce),
        }
    }

    /// An `ERROR` event becomes the stream's error.
    pub async fn events(
        self,
        client: &Client,
        watch: Request<Vec<u8>>,
    ) -> Result<BoxStream<'static, Result<Event<T>, ApiError>>, ApiError> {
        let body = self.send(client, watch).await?.into_data_stream();
        let body = StreamReader::new(body.map_err(io::Error::other));
        Ok(match self {
            Self::Json => {
                let lines = FramedRead::new(body, AnyDelimiterCodec::new(b"\n".into(), Vec::new()));
                Box::pin(lines.map_err(broke_off).and_then(async |line| json::event(&line)))
            }
            Self::Protobuf(reduce) => {
                let frames = FramedRead::new(body, LengthDelimitedCodec::new()).map_err(broke_off);
                let event = move |frame: BytesMut| protobuf::event(frame.freeze(), reduce);
                Box::pin(frames.and_then(move |frame| std::future::ready(event(frame))))
            }
        })
    }

    async fn send(self, client: &Client, mut request: Request<Vec<u8>>) -> Result<Body, ApiError> {
        if let Self::Protobuf(_) = self {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(protobuf::MEDIA_TYPE));
        }
        let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        // A refusal may come from a proxy, or from before the API server looked at `Accept`.
        let bytes = body.collect_bytes().await?;
        let status = serde_json::from_slice(&bytes)
            .or_else(|_| protobuf::status(bytes.clone()))
            .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&bytes).trim(), ""));
        Err(ApiError::Status(status.with_code(head.status.as_u16()).boxed()))
    }
}
