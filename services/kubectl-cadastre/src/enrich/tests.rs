//! Logs in, and logs out.

use std::{
    io::{Cursor, Read, Write},
    sync::Arc,
};

use cadastre_history::{Bounds, Coverage, Holder, Kept, Tenure, Use, Watched, Window};
use cadastre_ledger::{Block, Time};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{Batch, Columns, Log, Lookup, Reading, Tally};
use crate::sources::Past;

const HEADINGS: &str = "ip_state,ip_cluster,ip_kind,ip_namespace,ip_name,ip_workload,ip_node";
const CART: &str = "held,prod,Pod,web,cart-1,Deployment/cart,n1";
const INVALID: &str = "invalid,,,,,,";

fn at(second: i64) -> Time {
    Time((1_700_000_000 + second) * 1000)
}

/// cart-1 has 10.0.0.5 until second 100, and cart-2 from about then. Nobody watches from 300 to 400.
fn past() -> Past {
    let pod =
        |block: &str, used_as, name: &str, [earliest, since, until, latest]: [i64; 4]| Tenure {
            bounds: Bounds::from_times([earliest, since, until, until, latest].map(at)),
            block: block.parse().unwrap(),
            used_as,
            network: "".into(),
            holder: Holder::from_fields(
                ["prod", "Pod", "web", name, name, "n1", "Deployment/cart", "", ""].map(Into::into),
            ),
        };
    let tenures = vec![
        pod("10.0.0.5", Use::Pod, "cart-1", [0, 1, 100, 104]),
        pod("10.0.0.5", Use::Pod, "cart-2", [99, 103, 200, 202]),
        pod("10.0.0.6", Use::Pod, "=cmd|' /C calc'!A0,\"\n", [0, 1, 100, 104]),
        pod("10.0.0.0/24", Use::PodCidr, "n1", [0, 0, 900, 900]),
    ];
    let kept = || {
        Some(Kept::new(
            Window { from: at(0), until: at(900) },
            vec![Window { from: at(300), until: at(400) }],
        ))
    };
    let reach = ["10.0.0.0/16".parse::<Block>().unwrap()].into_iter().collect();
    let watched = Watched { cluster: "prod".into(), reach, feeds: [kept(), kept(), kept(), None] };
    Past::of((Coverage::from_iter([watched]), tenures))
}

/// Gives so many bytes at a time, as a pipe may.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        (&mut self.0).take(self.1 as u64).read(buffer)
    }
}

async fn enrich_by(log: &[u8], address: &str, step: usize) -> anyhow::Result<(Vec<u8>, Tally)> {
    let (columns, log) =
        (Columns::new(vec![address.into()], "ts".into())?, Trickle(Cursor::new(log.into()), step));
    let mut log = Log::start(|| Ok(log), columns.clone()).await?.unwrap();
    let (mut lookup, mut tally, mut out) =
        (Lookup::new(past(), String::new()), Tally::new(&columns), log.head.clone());
    let reading = Arc::new(Reading { columns, zone: None });
    while let Some(piece) = log.pieces.recv().await {
        let batch = Batch::read(reading.clone(), vec![piece]);
        let (text, counts) = batch.write(&lookup.prepare(&batch.needs()).await?);
        out.extend(text);
        tally.add(counts);
    }
    log.finish().map(|()| (out, tally))
}

async fn enrich(log: impl AsRef<[u8]>, address: &str) -> String {
    let (whole, _) = enrich_by(log.as_ref(), address, 1 << 20).await.unwrap();
    let (trickled, _) = enrich_by(log.as_ref(), address, 3).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&whole), String::from_utf8_lossy(&trickled));
    String::from_utf8_lossy(&whole).into()
}

#[tokio::test]
async fn each_row_gets_its_state() {
    for (row, added) in [
        ("1700000050,10.0.0.5:443", CART),
        ("1700000101,10.0.0.5", "uncertain,prod,Pod,web,cart-1|cart-2,Deployment/cart,n1"),
        ("1700000250,10.0.0.5", "free,,,,,,"),
        ("1700000250,10.0.0.77", "free,,,,,,"),
        ("1700000350,10.0.0.5", "unknown,,,,,,"),
        ("1600000000,10.0.0.5", "unknown,,,,,,"),
        ("1700000050,8.8.8.8", "unmanaged,,,,,,"),
        ("1700000050,-", INVALID),
        ("noon,10.0.0.5", INVALID),
        (
            "1700000050,10.0.0.6",
            r#"held,prod,Pod,web,"'=cmd|' /C calc'!A0,""\n",Deployment/cart,n1"#,
        ),
    ] {
        assert_eq!(
            enrich(format!("ts,ip\n{row}\n"), "ip").await,
            format!("ts,ip,{HEADINGS}\n{row},{added}\n")
        );
    }
}

#[tokio::test]
async fn a_log_keeps_its_form() {
    // @ stands for the added headings, % for cart-1's cells and ! for those of an invalid row.
    for (delimiter, log) in [
        (",", "ts,ip@\r\n1700000050,10.0.0.5%\r\n\r\n1700000050,10.0.0.5%"),
        (",", "ts,ip@\r1700000050,10.0.0.5%\r"),
        (",", "\u{feff}\"TS\", \"IP\"@\n\"1700000050\", \"10.0.0.5\" %\n"),
        (";", "sep=;\nFirewall, March\n\nts;ip@\n1700000050;10.0.0.5%\nts;ip@\n"),
        ("\t", "#path\tconn\n#fields\tts\tip@\n#types\ttime\taddr\n1700000050.5\t10.0.0.5%\n"),
        (
            ",",
            "ts,ip,to@\n1700000050,10.0.0.5,10.0.0.6%\nts,to,ip@\n1700000050,10.0.0.6,10.0.0.5%\n",
        ),
        (
            ",",
            "ts,ip,note@\n1700000050,10.0.0.5,\"GET /a%\n1700000050,10.0.0.5,b%\n1700000050,10.0.0.5,5\"%\n",
        ),
        (" ", "version ts ip status@\n2 1700000050   10.0.0.5 OK%\n"),
        (",", "note,ts,ip@\n\"a,\"\"b\"\"\nc\",1700000050,10.0.0.5%\n"),
        (",", "note,ts,ip@\n\"stray,1700000050,10.0.0.5%\n5\" disk,1700000050,10.0.0.5%\n"),
        (",", "ts,ip@\n1700000050,10.0.0.5%,\n1700000050,10.0.0.5!,shifted\n"),
    ] {
        let with = |cells: &str| format!(",{cells}").replace(',', delimiter);
        let expected = log
            .replace('@', &with(HEADINGS))
            .replace('%', &with(CART))
            .replace('!', &with(INVALID));
        assert_eq!(enrich(log.replace(['@', '%', '!'], ""), "ip").await, expected);
    }
    let cut_off = enrich("ts,ip,a,b\n1700000050,10.0.0.5,x\n1700000050,10.0.0.5", "ip").await;
    assert_eq!(
        cut_off,
        format!(
            "ts,ip,a,b,{HEADINGS}\n1700000050,10.0.0.5,x,,{INVALID}\n1700000050,10.0.0.5,,,{INVALID}"
        )
    );
    assert!(
        enrich("ts ip\n1700000050 -\n", "ip")
            .await
            .ends_with("\n1700000050 - invalid - - - - - -\n")
    );
}

#[tokio::test]
async fn gzip_and_utf_16_give_the_same() {
    let log = "ts,ip\n1700000050,10.0.0.5\n";
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let utf_16 = Vec::from_iter(format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [gzip(log), [gzip(&log[..9]), gzip(&log[9..])].concat(), utf_16] {
        assert_eq!(
            enrich(bytes, "ip").await.trim_start_matches('\u{feff}'),
            enrich(log, "ip").await
        );
    }
    let whole = gzip(log);
    assert!(enrich_by(&whole[..whole.len() - 4], "ip", 1 << 20).await.is_err());
}

#[tokio::test]
async fn json_lines_gain_fields() {
    let log = "{\"ts\":1700000050,\"a\":{\"b.c\":[\"10.0.0.5\"]}} \r\nnot JSON\n\n{}\n{\"a.b\":{\"c.0\":\"10.0.0.6\"},\"ts\":\"1700000050\"}";
    let out = enrich(log, "a.b.c.0").await;
    let lines = Vec::from_iter(out.split('\n'));
    let field = |line: usize, name| {
        serde_json::from_str::<serde_json::Value>(lines[line]).unwrap()[format!("a.b.c.0_{name}")]
            .clone()
    };
    assert!(lines[0].starts_with(&log[..40]) && lines[0].ends_with("\"n1\"} \r"), "{out}");
    assert_eq!((field(0, "name"), &lines[1..3]), ("cart-1".into(), &["not JSON", ""][..]));
    assert_eq!((field(3, "state"), field(3, "name")), ("invalid".into(), serde_json::Value::Null));
    assert_eq!(field(4, "name"), "=cmd|' /C calc'!A0,\"\n");
    let (_, tally) = enrich_by(log.as_bytes(), "a.b.c.0", 7).await.unwrap();
    assert_eq!((tally.rows, tally.first_invalid), (4, Some((2, "it is not a JSON object".into()))));
}

#[tokio::test]
async fn what_cannot_be_read_is_named() {
    for (log, cause) in [
        ("ts,src\n1,2\n", "no header with the column \"ip\"; the nearest line has: ts, src"),
        ("ts,ip,ip\n", "2 columns named \"ip\""),
        ("ts,ip,ip_state\n", "\"ip_state\" already"),
        (
            "{\"ts\":1,\"src\":\"see ip ts now\"}\n",
            "none of its first lines has \"ip\"; the first has: src, ts",
        ),
        ("[\n{\"ts\":1,\"ip\":2},\n{\"ts\":1,\"ip\":2}\n]", "JSON list"),
        ("{\n  \"ts\": 1\n}\n", "jq -c"),
        ("PK\x03\x04\0\0", "not text"),
        (&format!("ts,ip\n{}", "x".repeat(17 << 20)), "16 MiB"),
    ] {
        let error = enrich_by(log.as_bytes(), "ip", 1 << 20).await.err().map(|it| it.to_string());
        assert!(error.as_ref().is_some_and(|it| it.contains(cause)), "{cause}: {error:?}");
    }
}

#[tokio::test]
async fn no_byte_of_any_log_is_lost() {
    let words: [&[u8]; 9] =
        [b",", b",", b"\"", b"\n", b"\r\n", b" ", b"\xe5", b"1700000050", b"10.0.0.5"];
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut log = b"ts,ip\n".to_vec();
        (0..random.random_range(0..40))
            .for_each(|_| log.extend(*words.choose(&mut random).unwrap()));
        let (out, _) = enrich_by(&log, "ip", random.random_range(1..20)).await.unwrap();
        assert_eq!(out, enrich_by(&log, "ip", 1 << 20).await.unwrap().0, "seed {seed}");
        let mut rest = out.iter();
        assert!(log.iter().all(|byte| rest.any(|it| it == byte)), "seed {seed}");
    }
}
