//! The one suite that both databases pass, and the golden files of the history's format.

use std::{fs, io::Read, time::Duration};

use cadastre_history::{
    Bounds, Commit, Holder, NEVER, Named, Selection, Subject, Tenure, Use, When,
};
use cadastre_ip_history::store::{Location, Store, StoreError};
use cadastre_ledger::Block;
use cadastre_postgres::Database;
use cadastre_tests::{scratch_dir, workspace};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tempfile::TempDir;

use super::*;

const HOUR: i64 = 3_600_000;
const BLOCKS: [&str; 9] = [
    "10.0.0.0",
    "10.0.0.1",
    "10.0.0.255",
    "10.0.1.0",
    "10.0.0.0/24",
    "10.0.0.0/8",
    "fd00::1",
    "fd00::/64",
    "::/0",
];
const NAMES: [&str; 4] = ["cart", "x'); DROP TABLE y; --", "Tromsø $1 ?", "a%_\\"];

enum Home {
    Sqlite(TempDir),
    Postgres(Box<Postgres>),
}

impl Home {
    async fn both() -> [Self; 2] {
        [Self::Sqlite(scratch_dir()), Self::Postgres(Postgres::start().await.into())]
    }

    fn open(&self) -> Store {
        Store::new(match self {
            Self::Sqlite(dir) => Location::Sqlite(dir.path().join("history.db")),
            Self::Postgres(server) => {
                Location::Postgres(Database::new(&server.url(), None).unwrap())
            }
        })
    }

    async fn sql(&self, sql: &str) {
        match self {
            Self::Sqlite(dir) => rusqlite::Connection::open(dir.path().join("history.db"))
                .unwrap()
                .execute_batch(sql)
                .unwrap(),
            Self::Postgres(server) => drop(server.sql(&format!("SET ROLE cadastre; {sql}")).await),
        }
    }
}

fn tenure(number: usize, cluster: &str, random: &mut StdRng) -> Tenure {
    let block: Block = BLOCKS.choose(random).unwrap().parse().unwrap();
    let earliest = random.random_range(1..100 * HOUR);
    let until = [Time(earliest + random.random_range(0..12 * HOUR)), NEVER]
        [usize::from(random.random_bool(0.2))];
    let ([name, owner], uid) =
        ([(); 2].map(|()| *NAMES.choose(random).unwrap()), number.to_string());
    let workload = format!("Deployment/{owner}");
    Tenure {
        bounds: Bounds { since: Time(earliest + 1), ..Bounds::exact(Time(earliest), until) },
        block,
        used_as: if block.is_address() { Use::Pod } else { Use::PodCidr },
        network: "".into(),
        holder: Holder::from_fields(
            [cluster, "Pod", "web", name, &uid, "n1", &workload, "", ""].map(Into::into),
        ),
    }
}

fn commit(tenures: &[Tenure]) -> Commit {
    let feeds = Feed::KUBERNETES.map(|it| (it, Window { from: Time(1), until: Time(200 * HOUR) }));
    let gaps = vec![(Feed::Pods, Window { from: Time(150 * HOUR), until: Time(151 * HOUR) })];
    Commit {
        tenures: tenures.into(),
        feeds: feeds.into(),
        gaps,
        reach: Some(tenures.iter().map(|it| it.block).collect()),
    }
}

async fn list(store: &Store, selection: &Selection) -> Vec<Tenure> {
    let (selection, mut found) = (selection.clone(), Vec::<Tenure>::new());
    let read = store.read(move |reader| {
        reader.list(&selection, |it| {
            found.push(it.map());
            Ok(())
        })?;
        found.sort();
        Ok(found)
    });
    read.await.unwrap()
}

async fn everything(store: &Store) -> Vec<Tenure> {
    let all = |block: &str| Selection {
        subject: Subject::Block(block.parse().unwrap()),
        window: Window::ALWAYS,
        cluster: "".into(),
    };
    let mut found =
        [list(store, &all("0.0.0.0/0")).await, list(store, &all("::/0")).await].concat();
    found.sort();
    found
}

#[tokio::test]
async fn what_is_stored_is_found_by_every_selection_until_it_is_trimmed() {
    for home in Home::both().await {
        let (store, mut random, mut model) = (home.open(), StdRng::seed_from_u64(1), Vec::new());
        let mut writers = Vec::new();
        for cluster in ["east", "west"] {
            let (mut writer, _) = store.begin(cluster, cluster, None).await.unwrap();
            let tenures =
                Vec::from_iter((0..300).map(|number| tenure(number, cluster, &mut random)));
            let opened = tenures.iter().map(|it| Tenure {
                bounds: Bounds { leaving: NEVER, until: NEVER, latest: NEVER, ..it.bounds },
                ..it.clone()
            });
            writer.commit(commit(&Vec::from_iter(opened))).await.unwrap();
            writer.commit(commit(&tenures)).await.unwrap();
            model.extend(tenures);
            writers.push(writer);
        }
        model.sort();
        assert_eq!(everything(&store).await, model);
        for _ in 0..200 {
            let from = random.random_range(0..110 * HOUR);
            let window = Window {
                from: Time(from),
                until: Time(from + [0, HOUR, 50 * HOUR].choose(&mut random).unwrap()),
            };
            let (kind, name) = (
                *["pod", "Deployment"].choose(&mut random).unwrap(),
                *NAMES.choose(&mut random).unwrap(),
            );
            let subject = match random.random_range(0..6) {
                0 => Subject::Ranges,
                1 | 2 => Subject::Named(Named {
                    kind: kind.into(),
                    namespace: "".into(),
                    name: name.into(),
                }),
                _ => Subject::Block(BLOCKS.choose(&mut random).unwrap().parse().unwrap()),
            };
            let selection = Selection {
                subject,
                window,
                cluster: (*["", "east"].choose(&mut random).unwrap()).into(),
            };
            let expected =
                Vec::from_iter(model.iter().filter(|it| selection.matches(*it)).cloned());
            assert_eq!(list(&store, &selection).await, expected, "{selection:?}");
        }

        let horizon = Time(50 * HOUR);
        writers[0].raise_horizon(horizon).await.unwrap();
        while writers[0].trim().await.unwrap() > 0 {}
        model.retain(|it| it.holder.cluster != "east" || it.bounds.latest >= horizon);
        assert_eq!(everything(&home.open()).await, model);
        let coverage = store.read(|it| it.coverage(Window::ALWAYS, "east")).await.unwrap();
        assert_eq!(coverage.known_since(), Some(horizon));
        let (_, recorder) = store.begin("east", "east", None).await.unwrap();
        let open =
            model.iter().filter(|it| it.holder.cluster == "east" && it.bounds.is_open()).count();
        assert_eq!(recorder.open(Feed::Pods) + recorder.open(Feed::Nodes), open);
    }
}

#[tokio::test]
async fn a_cluster_has_one_writer_and_a_later_format_is_left_alone() {
    for home in Home::both().await {
        let (store, tenures) = (home.open(), [tenure(0, "east", &mut StdRng::seed_from_u64(1))]);
        let (mut deposed, _) = store.begin("east", "uid-1", None).await.unwrap();
        let (mut writer, _) = store.begin("east", "uid-1", None).await.unwrap();
        assert!(matches!(deposed.commit(commit(&tenures)).await, Err(StoreError::Superseded)));
        assert_eq!(everything(&store).await, []);
        writer.commit(commit(&tenures)).await.unwrap();

        let refusal =
            async |name, uid| store.begin(name, uid, None).await.err().unwrap().to_string();
        assert_has(&refusal("east", "uid-2").await, &["--rebind-from=uid-1"]);
        assert_has(&refusal("west", "uid-1").await, &["--cluster-name=east"]);
        let (mut writer, _) = store.begin("east", "uid-2", Some("uid-1")).await.unwrap();

        home.sql("UPDATE cadastre_history_format SET version = 2").await;
        assert!(writer.raise_horizon(NEVER - Duration::from_secs(1)).await.is_err());
        assert_has(&refusal("east", "uid-2").await, &["format 2", "newer ip-history"]);
        assert!(matches!(store.read(|_| Ok(())).await, Err(StoreError::Unusable(_))));
        home.sql("UPDATE cadastre_history_format SET version = 1").await;
        assert_eq!(everything(&store).await, tenures);
    }
}

#[tokio::test]
async fn times_that_a_clock_shows_twice_are_a_gap() {
    for home in Home::both().await {
        let (store, now) = (home.open(), Time::now());
        let (mut writer, _) = store.begin("east", "uid", None).await.unwrap();
        let ahead = Window { from: Time(1), until: Time(now.0 + HOUR) };
        writer
            .commit(Commit { feeds: vec![(Feed::Pods, ahead)], ..Commit::default() })
            .await
            .unwrap();
        store.begin("east", "uid", None).await.unwrap();
        let coverage = store.read(|it| it.coverage(Window::ALWAYS, "")).await.unwrap();
        let gaps = coverage.clusters()[0].feeds[0].as_ref().unwrap().gaps();
        assert!(matches!(gaps, [gap] if gap.from >= now && gap.until == ahead.until), "{gaps:?}");
    }
}

/// What the golden files hold: a tenure of each use, on each shelf.
fn golden() -> Vec<Tenure> {
    let of_use = |number: i64| {
        let (used_as, start) = (Use::from_number(number).unwrap(), number * 10 * HOUR);
        let (block, uid) =
            (BLOCKS[number as usize % BLOCKS.len()].parse().unwrap(), format!("uid-{number}"));
        let end = [
            [NEVER; 3],
            [1, 2, 3].map(|it| Time(start + it * HOUR)),
            [7, 8, 9].map(|it| Time(start + it * HOUR)),
        ][number as usize % 3];
        let fields = [
            "prod",
            "Pod",
            "web",
            "Tromsø",
            &uid,
            "n1",
            "Deployment/cart",
            "prod/node-ipam",
            "podCIDR",
        ];
        let bounds = Bounds::from_times([Time(start), Time(start + 1000), end[0], end[1], end[2]]);
        Tenure {
            bounds,
            block,
            used_as,
            network: "net".into(),
            holder: Holder::from_fields(fields.map(Into::into)),
        }
    };
    (1..=11).map(of_use).collect()
}

#[tokio::test]
async fn format_1_opens_whole_and_takes_more() {
    let files = workspace().join("tests/formats/history/1");
    for home in Home::both().await {
        match &home {
            Home::Sqlite(dir) => {
                let mut bytes = Vec::new();
                flate2::read::GzDecoder::new(fs::File::open(files.join("history.db.gz")).unwrap())
                    .read_to_end(&mut bytes)
                    .unwrap();
                fs::write(dir.path().join("history.db"), bytes).unwrap();
            }
            Home::Postgres(_) => {
                home.sql(&fs::read_to_string(files.join("postgres.sql")).unwrap()).await
            }
        }
        let (store, mut expected) = (home.open(), golden());
        assert_eq!(everything(&store).await, expected);
        let in_gap = When::Past(Window::at(Time(150 * HOUR + 1)));
        let answer =
            store.read(move |it| it.whois("10.0.0.9".parse().unwrap(), in_gap, "")).await.unwrap();
        assert_eq!((answer.gaps.len(), answer.known_since), (1, Some(Time(1))));

        // Its end must find the row that an earlier release wrote.
        let (mut writer, _) = store.begin("prod", "uid", None).await.unwrap();
        let open = expected.iter_mut().find(|it| it.bounds.is_open()).unwrap();
        open.bounds = Bounds {
            leaving: Time(199 * HOUR),
            until: Time(199 * HOUR),
            latest: Time(199 * HOUR),
            ..open.bounds
        };
        writer.commit(commit(std::slice::from_ref(open))).await.unwrap();
        assert_eq!(everything(&store).await, expected);
    }
}
