//! Pods churn through a small range, and thousands of answers are held against what really happened.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use cadastre_tests::{ApiProxy, node_with_cidrs, pod};
use futures::{StreamExt, future::join_all, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::*;

const ADDRESSES: u8 = 28;
const CHURN: Duration = Duration::from_secs(45);
const QUESTIONS: usize = 3000;
/// A kubelet that takes longer than this to report is past what ip-history allows for, with its watch.
const SLOW_REPORT: i64 = 1000;

/// What the network plugin did with one address.
#[derive(Default)]
struct Truth {
    tenures: Vec<(Window, String)>,
    /// When a busy machine kept this test from playing its part in time.
    unfair: Vec<Window>,
}

fn address(number: u8) -> String {
    format!("10.244.0.{}", number + 2)
}

/// Plays the kubelet and the network plugin for one address, which the next Pod gets at once.
async fn play(cluster: &Cluster, number: u8, lives: std::ops::Range<u64>, end: Instant) -> Truth {
    let (mut random, truth) =
        (StdRng::seed_from_u64(number.into()), RefCell::new(Truth::default()));
    let release = |name: &str, from| {
        let until = Time::now();
        truth.borrow_mut().tenures.push((Window { from, until }, name.into()));
        until
    };
    let (mut report_of_last, mut generation) = (None::<futures::future::LocalBoxFuture<()>>, 0);
    loop {
        generation += 1;
        let name = format!("cart-{number}-{generation}");
        let start = async {
            cluster.create(&pod(&name, "node-1")).await;
            let from = Time::now();
            sleep(Duration::from_millis(random.random_range(0..300))).await;
            cluster.report_addresses(&name, &[&address(number)]).await;
            from
        };
        // So the next Pod may show the address before the last one's end is seen.
        let (from, _) =
            tokio::join!(start, futures::future::OptionFuture::from(report_of_last.take()));
        let death = Instant::now() + Duration::from_millis(random.random_range(lives.clone()));
        tokio::time::sleep_until(death.min(end)).await;
        if death >= end {
            truth.borrow_mut().tenures.push((Window { from, ..Window::ALWAYS }, name));
            return truth.take();
        }
        let (way, lag, truth) =
            (random.random_range(0..4), Duration::from_millis(random.random_range(0..500)), &truth);
        match way {
            0 => cluster.delete_pod(&name, 0).await,
            1 => cluster.delete_pod(&name, 30).await,
            _ => {}
        }
        let stopping = Time::now();
        sleep(lag).await;
        let released = release(&name, from);
        report_of_last = Some(Box::pin(async move {
            sleep(lag).await;
            match way {
                0 => {}
                1 => cluster.delete_pod(&name, 0).await,
                2 => cluster.report_pod(&name, json!({"phase": "Succeeded"})).await,
                _ => {
                    cluster
                        .report_addresses(&name, &[&format!("10.245.{number}.{generation}")])
                        .await
                }
            }
            let reported = Time::now();
            if (released.0 - stopping.0).max(reported.0 - released.0) > SLOW_REPORT {
                truth.borrow_mut().unfair.push(Window { from: stopping, until: reported });
            }
        }));
    }
}

/// Gives how many answers had each state. Fails on one that is wrong.
async fn churn(
    cluster: &Cluster,
    history: &IpHistory,
    lives: std::ops::Range<u64>,
    faults: impl AsyncFnOnce(),
) -> BTreeMap<State, usize> {
    cluster.create(&node_with_cidrs("node-1", &["10.244.0.0/27"])).await;
    let (from, end) = (moment_of(history, &address(0), "free").await, Instant::now() + CHURN);
    let players = join_all((0..ADDRESSES).map(|number| play(cluster, number, lives.clone(), end)));
    let (truths, ()) = tokio::join!(players, faults());
    let until = Time::now();
    recorded_past(history, until + Duration::from_secs(3)).await;

    let (mut random, client) = (StdRng::seed_from_u64(1), history.client());
    let question =
        |_| (random.random_range(0..ADDRESSES), Time(random.random_range(from.0..until.0)));
    let questions = Vec::from_iter((0..QUESTIONS).map(question));
    let answers = stream::iter(&questions)
        .map(|(number, at)| client.whois(address(*number).parse().unwrap(), Some(*at), ""));
    let answers: Vec<_> = answers.buffered(4).map(Result::unwrap).collect().await;
    let mut states = BTreeMap::new();
    for ((number, at), answer) in questions.iter().zip(&answers) {
        let (Truth { tenures, unfair }, at) = (&truths[usize::from(*number)], Window::at(*at));
        let holders = Vec::from_iter(tenures.iter().filter(|it| it.0.overlaps(at)).map(|it| &it.1));
        let is_named = |name: &&String| answer.holders.iter().any(|it| it.holder.name == **name);
        let is_right = match answer.state {
            State::Held => answer.holders.len() == 1 && holders.iter().any(is_named),
            State::Uncertain => holders.is_empty() || holders.iter().any(is_named),
            State::Free => holders.is_empty(),
            State::Unknown => !answer.gaps.is_empty(),
            State::Unmanaged => false,
        };
        assert!(
            is_right || unfair.iter().any(|it| it.overlaps(at)),
            "at {at:?} it was {holders:?}, of {tenures:?}: {answer:#?}"
        );
        *states.entry(answer.state).or_default() += 1;
    }
    println!("{} tenures: {states:?}", truths.iter().map(|it| it.tenures.len()).sum::<usize>());

    let rows = questions.iter().map(|(number, at)| format!("{},{}\n", at.0, address(*number)));
    let enrich = history.cli_program().stdin("time,ip\n".to_owned() + &String::from_iter(rows));
    let enriched = run(enrich, "enrich -f - --address ip --time time").await.success();
    assert_eq!(enriched.lines().count(), QUESTIONS + 1);
    for (row, answer) in enriched.lines().skip(1).zip(&answers) {
        let cells = Vec::from_iter(row.split(','));
        assert_eq!(
            format!("{} {}", cells[2], cells[6].replace('|', " ")).trim(),
            gist(answer),
            "{row}"
        );
    }
    states
}

/// Churns while ip-history, its database and its watches fail in turn.
async fn under_faults(postgres: Option<Postgres>) {
    let cluster = Cluster::start().await;
    let proxy = ApiProxy::start(cluster.client()).await;
    let program = IpHistory::program(&cluster)
        .arg(ALONE)
        .flag("--kubeconfig", cluster.kubeconfig_for(&proxy.url(), &cluster.token()));
    let history = IpHistory::spawn(
        program.args(postgres.iter().map(|it| format!("--database={}", it.url()))),
    );
    let faults = async || {
        let outage = || sleep(Duration::from_secs(3));
        for fault in 0..5 {
            recorded_past(&history, Time::now() + Duration::from_secs(3)).await;
            match (fault, &postgres) {
                (1 | 4, Some(postgres)) => {
                    postgres.crash().await;
                    outage().await;
                    postgres.restart().await;
                }
                (2, _) => {
                    history.pause();
                    outage().await;
                    history.resume();
                }
                (3, _) => proxy.expire_watches(),
                _ => {
                    history.kill();
                    outage().await;
                    history.restart();
                }
            }
        }
    };
    let states = churn(&cluster, &history, 500..12_000, faults).await;
    assert!(
        [State::Held, State::Uncertain, State::Unknown].iter().all(|it| states.get(it) > Some(&30)),
        "{states:?}"
    );
}

#[tokio::test]
async fn on_sqlite_every_answer_is_right_or_unsure_whatever_is_killed() {
    under_faults(None).await;
}

#[tokio::test]
async fn on_postgres_every_answer_is_right_or_unsure_whatever_is_killed() {
    under_faults(Some(Postgres::start().await)).await;
}

/// Each handover is uncertain for two or three seconds, so the share depends on how long Pods live.
#[tokio::test]
async fn without_faults_over_95_percent_are_right() {
    let cluster = Cluster::start().await;
    let history = IpHistory::start(&cluster, &[]).await;
    let states = churn(&cluster, &history, 2_000..150_000, async || {}).await;
    let unsure: usize =
        [State::Uncertain, State::Unknown].iter().filter_map(|it| states.get(it)).sum();
    assert!(unsure * 20 < QUESTIONS, "{states:?}");
}
