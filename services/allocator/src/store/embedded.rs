//! The embedded store: one redb file, with a row for each record.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use cadastre_api::v1;
use cadastre_ledger::{Change, Ledger, Record};
use prost::Message;
use redb::{Database, ReadableDatabase, ReadableTable, Table, TableDefinition};
use tokio::task::block_in_place;

use super::{Commit, FORMAT, Role, Store, StoreError, check_format, damaged};

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");

/// Reads are served from the ledger, so this only has to hold the pages that writes pass through.
const CACHE_BYTES: usize = 8 << 20;

type Rows<'a> = Table<'a, &'static [u8], &'static [u8]>;

/// A ledger in a folder, for one process at a time.
pub struct Embedded {
    dir: PathBuf,
    path: PathBuf,
    open: Option<Open>,
}

struct Open {
    database: Database,
    inode: u64,
    revision: u64,
    _lock: File,
}

fn failed(error: impl Into<redb::Error>) -> StoreError {
    StoreError::Failed(error.into().to_string())
}

impl Embedded {
    /// The store in `dir`, which is not touched before it is loaded.
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), path: dir.join("ledger.redb"), open: None }
    }

    fn lock(&self) -> Result<File, StoreError> {
        let dir = self.dir.display();
        let unusable =
            |error| StoreError::Unusable(format!("cannot use --data-dir {dir}: {error}"));
        fs::create_dir_all(&self.dir).map_err(unusable)?;
        let lock = File::create(self.dir.join("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::WouldBlock) => Err(unusable(io::Error::other(
                "it is locked by another allocator; several replicas need --store=kubernetes",
            ))),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
        }
    }

    /// Builds an empty store under another name, so that a file with the real one is always whole.
    fn create(&self) -> Result<(), redb::Error> {
        let draft = self.path.with_extension("new");
        File::create(&draft)?;
        let database = Database::create(&draft)?;
        let transaction = database.begin_write()?;
        transaction.open_table(META)?.insert("format", FORMAT)?;
        transaction.open_table(META)?.insert("revision", 0)?;
        transaction.open_table(RECORDS)?;
        transaction.commit()?;
        database.close()?;
        fs::rename(&draft, &self.path)?;
        Ok(File::open(&self.dir)?.sync_all()?)
    }

    fn read(
        &self,
        lock: File,
        ledger: &mut Ledger,
    ) -> Result<Result<Open, StoreError>, redb::Error> {
        let what = self.path.display().to_string();
        let inode = fs::metadata(&self.path)?.ino();
        let database = Database::builder()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .open(&self.path)?;
        let transaction = database.begin_read()?;
        let meta = transaction.open_table(META)?;
        if let Err(error) = check_format(&what, meta.get("format")?.map(|it| it.value())) {
            return Ok(Err(error));
        }
        let corrupt = |cause: &dyn ToString| redb::Error::Corrupted(cause.to_string());
        let revision = meta.get("revision")?.ok_or_else(|| corrupt(&"no revision"))?.value();
        for row in transaction.open_table(RECORDS)?.iter()? {
            let record = v1::Record::decode(row?.1.value()).map_err(|it| corrupt(&it))?;
            ledger.apply(&Change::Put(record.try_into().map_err(|it| corrupt(&it))?));
        }
        Ok(Ok(Open { database, inode, revision, _lock: lock }))
    }

    /// The open file, if it is still the one in the folder: writes to an unlinked file succeed, and
    /// are lost.
    fn in_place(&mut self) -> Result<&mut Open, StoreError> {
        let inode = fs::metadata(&self.path).ok().map(|metadata| metadata.ino());
        self.open.as_mut().filter(|open| Some(open.inode) == inode).ok_or(StoreError::Moved)
    }

    fn write(
        &mut self,
        revision: u64,
        edit: impl FnOnce(&mut Rows) -> Result<(), redb::StorageError>,
    ) -> Result<(), StoreError> {
        let open = self.in_place()?;
        let transaction = open.database.begin_write().map_err(failed)?;
        {
            let mut meta = transaction.open_table(META).map_err(failed)?;
            let before = meta.insert("revision", revision).map_err(failed)?;
            if before.map(|it| it.value()) != Some(open.revision) {
                return Err(StoreError::Moved);
            }
            edit(&mut transaction.open_table(RECORDS).map_err(failed)?).map_err(failed)?;
        }
        transaction.commit().map_err(failed)?;
        self.in_place()?.revision = revision;
        Ok(())
    }
}

fn put(rows: &mut Rows, record: &Record) -> Result<(), redb::StorageError> {
    rows.insert(&*record.key(), &*v1::Record::from(record).encode_to_vec()).map(drop)
}

impl Store for Embedded {
    async fn load(&mut self, _: Role, into: &mut Ledger) -> Result<u64, StoreError> {
        block_in_place(|| {
            self.open = None;
            let lock = self.lock()?;
            // A dangling link is a store that is missing, not one that was never made.
            if self.path.symlink_metadata().is_err_and(|it| it.kind() == io::ErrorKind::NotFound) {
                self.create().map_err(failed)?;
            }
            let what = self.path.display().to_string();
            let open = self.read(lock, into).map_err(|error| match error {
                redb::Error::Io(error) if error.kind() == io::ErrorKind::StorageFull => {
                    failed(error)
                }
                redb::Error::Io(error) if error.raw_os_error().is_some() => {
                    StoreError::Unusable(format!("cannot open {what}: {error}"))
                }
                redb::Error::DatabaseAlreadyOpen => {
                    StoreError::Unusable(format!("{what} is locked by another process"))
                }
                other => damaged(&what, other),
            })??;
            Ok(self.open.insert(open).revision)
        })
    }

    async fn commit(&mut self, commit: &Commit, _: &Ledger) -> Result<(), StoreError> {
        let edit = |rows: &mut Rows| {
            commit.changes.iter().try_for_each(|change| match change {
                Change::Put(record) => put(rows, record),
                Change::Remove(record) => rows.remove(&*record.key()).map(drop),
            })
        };
        block_in_place(|| self.write(commit.revision, edit))
    }

    async fn replace(&mut self, revision: u64, ledger: &Ledger) -> Result<(), StoreError> {
        let edit = |rows: &mut Rows| {
            rows.retain(|_, _| false)?;
            ledger.records().try_for_each(|record| put(rows, &record))
        };
        block_in_place(|| self.write(revision, edit))
    }

    async fn verify(&mut self) -> Result<(), StoreError> {
        self.in_place().map(drop)
    }
}
