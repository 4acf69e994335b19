//! The history database. The same SQL runs on SQLite and on PostgreSQL.

mod engine;
mod postgres;
mod reader;
mod rows;
mod schema;
mod sqlite;
mod writer;

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use cadastre_history::Recorder;
use cadastre_postgres::Database;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

use self::engine::{Engine, Result, blocking};
pub use self::{engine::StoreError, reader::Reader, schema::FORMAT, writer::Writer};

/// How many short reads run at once, and how many long ones beside them.
const READERS: usize = 4;
/// How long a read waits for its turn.
const QUEUE_TIME: Duration = Duration::from_secs(20);

/// Where the history is.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Database),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(database) => database.fmt(f),
        }
    }
}

/// A history database. It connects when it is used, and makes its tables if they are missing.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    location: Location,
    idle: Mutex<Vec<Box<dyn Engine>>>,
    short: Arc<Semaphore>,
    long: Arc<Semaphore>,
}

impl Shared {
    /// A connection to tables of our format. A newer replica may have changed that since the last look.
    fn connect(&self, idle: Option<Box<dyn Engine>>) -> Result<Box<dyn Engine>> {
        let prepare = |mut engine: Box<dyn Engine>| schema::prepare(&mut *engine).map(|()| engine);
        // One that has been idle may have lost its server since.
        if let Some(Ok(engine)) = idle.map(prepare) {
            return Ok(engine);
        }
        let opened: Result<Box<dyn Engine>> = match &self.location {
            Location::Sqlite(path) => sqlite::Sqlite::open(path).map(|it| Box::new(it) as _),
            Location::Postgres(database) => Ok(Box::new(postgres::Postgres::new(database))),
        };
        opened.and_then(prepare).map_err(|error| error.about(&self.location))
    }
}

impl Store {
    pub fn new(location: Location) -> Self {
        let [short, long] = [(); 2].map(|()| Semaphore::new(READERS).into());
        Self(Shared { location, idle: Mutex::default(), short, long }.into())
    }

    /// Runs a read that takes milliseconds.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_in(&self.0.short, read).await
    }

    /// Runs a read that may take minutes. No short one waits for it.
    pub async fn read_long<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_in(&self.0.long, read).await
    }

    async fn read_in<T: Send + 'static>(
        &self,
        lane: &Arc<Semaphore>,
        read: impl FnOnce(&mut Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = timeout(QUEUE_TIME, lane.clone().acquire_owned()).await;
        let (turn, shared) = (turn.map_err(|_| StoreError::Overloaded)?, self.0.clone());
        blocking(move || {
            let (_turn, idle) = (turn, shared.idle.lock().pop());
            let mut reader = Reader(shared.connect(idle)?);
            let outcome = read(&mut reader)?;
            shared.idle.lock().push(reader.0);
            Ok(outcome)
        })
        .await
    }

    /// Becomes the one writer of a cluster's history, and reads where that left off. A name stays with the
    /// `uid` that first had it, unless that is `rebind_from`.
    pub async fn begin(
        &self,
        cluster: &str,
        uid: &str,
        rebind_from: Option<&str>,
    ) -> Result<(Writer, Recorder)> {
        let ([cluster, uid, former], shared) =
            ([cluster, uid, rebind_from.unwrap_or(uid)].map(String::from), self.0.clone());
        blocking(move || Writer::begin(shared.connect(None)?, &cluster, &uid, &former)).await
    }
}
