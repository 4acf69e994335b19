//! What a call answers with.

use futures::stream::BoxStream;
use tonic::{Response, Status};

pub type Reply<T> = Result<Response<T>, Status>;
pub type Replies<T> = BoxStream<'static, Result<T, Status>>;
