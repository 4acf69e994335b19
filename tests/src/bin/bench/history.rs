//! Asking ip-history among ten million tenures: `whois`, and `enrich` beside DuckDB's ASOF join.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    time::Instant,
};

use cadastre_history::{Bounds, Commit, Feed, Holder, State, Tenure, Use, Window};
use cadastre_ip_history::store::{Location, Store};
use cadastre_ledger::{Block, Time};
use cadastre_tests::{Cluster, IpHistory, Program, disk_dir};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::frame::{Bench, megabytes, percentile, ratio, row, time};

const EACH: usize = 80;
const SPAN: i64 = 30 * 86_400_000;

struct Past {
    addresses: usize,
    start: i64,
}

fn address(number: usize) -> std::net::IpAddr {
    std::net::Ipv4Addr::from_bits(0x0a00_0000 + number as u32).into()
}

impl Past {
    /// An address is held for nine tenths of the time, by Pods of 2,000 workloads.
    fn tenures(&self, number: usize) -> Vec<Tenure> {
        let mut random = StdRng::seed_from_u64(number as u64);
        let mut cuts =
            Vec::from_iter((1..EACH).map(|_| random.random_range(0..SPAN)).chain([0, SPAN]));
        cuts.sort_unstable();
        let tenure = |pair: &[i64]| {
            let (since, until) =
                (self.start + pair[0], self.start + pair[0] + (pair[1] - pair[0]) * 9 / 10);
            let (app, [a, b]) = (random.random_range(0..2000), random.random::<[u64; 2]>());
            let (namespace, workload) =
                (format!("team-{}", app % 200), format!("Deployment/service-{app}"));
            let name = format!("service-{app}-7c9d8f6b5d-{:05x}", a % (1 << 20));
            let (uid, node) =
                (format!("{a:018x}{b:018x}"), format!("node-pool-1-{:06}", number / 32));
            Tenure {
                bounds: Bounds::from_times(
                    [since - 1500, since, until, until, until + 2500].map(Time),
                ),
                block: address(number).into(),
                used_as: Use::Pod,
                network: "".into(),
                holder: Holder::from_fields(
                    ["prod", "Pod", &namespace, &name, &uid, &node, &workload, "", ""]
                        .map(Into::into),
                ),
            }
        };
        cuts.windows(2).map(tenure).collect()
    }

    /// Writes them through the product's own store, and as CSV for DuckDB.
    async fn store(&self, database: &Path, csv: &Path) -> anyhow::Result<()> {
        let (mut writer, _) =
            Store::new(Location::Sqlite(database.into())).begin("prod", "prod", None).await?;
        // Filling the other indexes afterwards saves an hour.
        let sqlite = rusqlite::Connection::open(database)?;
        let mut indexes = sqlite
            .prepare("SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL")?;
        let indexes: Vec<(String, String)> =
            indexes.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        indexes
            .iter()
            .try_for_each(|(name, _)| sqlite.execute_batch(&format!("DROP INDEX {name}")))?;
        let mut csv = BufWriter::new(File::create(csv)?);
        for some in Vec::from_iter(0..self.addresses).chunks(1000) {
            let tenures = Vec::from_iter(some.iter().flat_map(|it| self.tenures(*it)));
            for Tenure {
                bounds,
                block,
                holder: Holder { cluster, kind, namespace, name, workload, node, .. },
                ..
            } in &tenures
            {
                let (ip, since, until) = (block.first(), bounds.since.0, bounds.until.0);
                writeln!(
                    csv,
                    "{ip},{since},{until},{cluster},{kind},{namespace},{name},{workload},{node}"
                )?;
            }
            let feeds = Feed::KUBERNETES
                .map(|it| (it, Window { from: Time(self.start), until: Time(self.start + SPAN) }));
            let reach = Some(["10.0.0.0/8".parse::<Block>()?].into_iter().collect());
            writer.commit(Commit { tenures, feeds: feeds.into(), gaps: Vec::new(), reach }).await?;
        }
        indexes.iter().try_for_each(|(_, sql)| sqlite.execute_batch(sql))?;
        sqlite.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(csv.flush()?)
    }

    fn write_log(&self, path: &Path, lines: usize, is_sorted: bool) -> std::io::Result<()> {
        let (mut log, mut random) = (BufWriter::new(File::create(path)?), StdRng::seed_from_u64(1));
        writeln!(log, "id,time,src,dst,port,bytes")?;
        for line in 0..lines as i64 {
            let at = self.start
                + if is_sorted { line * SPAN / lines as i64 } else { random.random_range(0..SPAN) };
            let [src, dst] = [(); 2].map(|()| address(random.random_range(0..self.addresses)));
            writeln!(log, "{line},{at},{src},{dst},443,{}", random.random::<u16>())?;
        }
        log.flush()
    }
}

fn duckdb(database: &Path, sql: &str) -> Program {
    let script = "import duckdb, sys; print(*duckdb.connect(sys.argv[1]).execute(sys.argv[2]).fetchone() or [])";
    Program::tool("lab-python")
        .args(["-c", script])
        .arg(database)
        .arg(format!("SET enable_progress_bar = false; {sql}"))
}

/// Its seconds and peak memory, with its output going to `out`.
async fn measure(program: Program, out: &Path) -> [f64; 2] {
    let wrapper =
        ["/usr/bin/time", "-f", "%e %M", "sh", "-c", "exec \"$@\" >\"$0\"", &out.to_string_lossy()];
    let output = program.under(&wrapper).run().await;
    let figures = Vec::from_iter(
        output.stderr.lines().last().unwrap_or_default().split(' ').flat_map(str::parse::<f64>),
    );
    output.success();
    [figures[0], figures[1] * 1024.0]
}

pub async fn run(bench: &Bench) {
    let (dir, count) = (disk_dir(), bench.size(10_000_000).max(EACH));
    let path = |name: &str| dir.path().join(name);
    let past = Past { addresses: count / EACH, start: Time::now().0 - SPAN - 60_000 };
    past.store(&path("history.db"), &path("tenures.csv")).await.expect("the tenures");
    let bytes = fs::metadata(path("history.db")).expect("the database").len();
    row(
        format!("SQLite's file, for each of {count} tenures"),
        format!("{} bytes", bytes / count as u64),
    );

    let cluster = Cluster::start().await;
    let history =
        IpHistory::start(&cluster, &[&format!("--database={}", path("history.db").display())])
            .await;
    let (client, mut random, mut waits) = (history.client(), StdRng::seed_from_u64(2), Vec::new());
    for _ in 0..bench.size(10_000) {
        let wanted = past
            .tenures(random.random_range(0..past.addresses))
            .swap_remove(random.random_range(0..EACH));
        let (at, began) =
            (Time(wanted.bounds.since.0.midpoint(wanted.bounds.until.0)), Instant::now());
        let answer = client.whois(wanted.block, Some(at), "").await.expect("an answer");
        waits.push(began.elapsed().as_secs_f64());
        assert!(answer.state == State::Uncertain || answer.holders == [wanted], "{answer:?}");
    }
    let [median, p99] = [50.0, 99.0].map(|it| time(percentile(waits.clone(), it)));
    row("One whois, median and p99", format!("{median}, {p99}"));

    let names =
        "['ip', 'since', 'until', 'cluster', 'kind', 'namespace', 'name', 'workload', 'node']";
    let load = format!(
        "CREATE TABLE tenures AS FROM read_csv('{}', header = false, names = {names})",
        path("tenures.csv").display()
    );
    duckdb(&path("duck.db"), &load).run().await.success();
    for (order, is_sorted) in [("in order of time", true), ("in no order", false)] {
        let lines = bench.size(5_000_000);
        past.write_log(&path("log.csv"), lines, is_sorted).expect("the log");
        row(format!("{lines} lines with two addresses each, {order}"), "");
        enrich(bench, &history, dir.path()).await;
    }
}

async fn enrich(bench: &Bench, history: &IpHistory, dir: &Path) {
    let [log, ours, theirs] =
        ["log.csv", "ours.csv", "theirs.csv"].map(|it| dir.join(it).display().to_string());
    let added = ["src", "dst"].map(|side| {
        let fields = ["cluster", "kind", "namespace", "name", "workload", "node"];
        let fields = fields
            .map(|it| format!("if(time <= {side}_of.until, {side}_of.{it}, NULL) AS {side}_{it}"));
        format!(
            "if(time <= {side}_of.until, 'held', 'free') AS {side}_state, {}",
            fields.join(", ")
        )
    });
    let joins = ["src", "dst"].map(|it| {
        format!("ASOF LEFT JOIN tenures {it}_of ON {it} = {it}_of.ip AND time >= {it}_of.since")
    });
    let join = format!(
        "COPY (SELECT log.*, {} FROM '{log}' log {}) TO '{theirs}'",
        added.join(", "),
        joins.join(" ")
    );
    let side = async |is_ours: bool| {
        if !is_ours {
            return measure(duckdb(&dir.join("duck.db"), &join), Path::new("/dev/null")).await;
        }
        let program = history.cli_program().args([
            "enrich",
            "-f",
            &log,
            "--address=src",
            "--address=dst",
            "--time=time",
        ]);
        let [seconds, memory] = measure(program, Path::new(&ours)).await;
        [seconds, memory + history.peak_memory()]
    };
    let [[seconds, memory], [their_seconds, their_memory]] =
        bench.alternate([true, false], side).await;
    row("enrich, with ip-history's memory", format!("{} in {}", time(seconds), megabytes(memory)));
    row("DuckDB", format!("{} in {}", time(their_seconds), megabytes(their_memory)));
    row(
        "Time and memory, against DuckDB's",
        format!("{}, {}", ratio(seconds, their_seconds), ratio(memory, their_memory)),
    );

    // Near an edge, DuckDB's holder must be among the candidates.
    let agrees = ["src", "dst"].map(|it| {
        format!("if(a.{it}_state = 'uncertain', b.{it}_name IS NULL OR contains(a.{it}_name, b.{it}_name), \
                 a.{it}_state = b.{it}_state AND a.{it}_name IS NOT DISTINCT FROM b.{it}_name)")
    });
    let compare = format!(
        "SELECT count(*) FILTER (NOT coalesce({}, false)), count(*) FILTER ('uncertain' IN (a.src_state, a.dst_state)) \
         FROM '{ours}' a FULL JOIN '{theirs}' b USING (id)",
        agrees.join(" AND ")
    );
    let counts = duckdb(&dir.join("duck.db"), &compare).run().await.success();
    let (differing, uncertain) = counts.trim().split_once(' ').expect("two counts");
    row(
        "Lines whose answers differ, and lines with an uncertain one",
        format!("{differing}, {uncertain}"),
    );
    assert_eq!(differing, "0");
}
