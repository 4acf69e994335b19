//! A model cluster, heard late and with outages, against the recorder and the verdict.

use std::collections::BTreeMap;

use cadastre_ledger::{Block, Time};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::*;

const STEP: i64 = 50;
const ADDRESSES: u8 = 6;

fn address(number: u8) -> Block {
    std::net::IpAddr::from([10, 0, 0, number]).into()
}

#[derive(Default)]
struct Stored {
    tenures: BTreeMap<(Block, Time, u32), Tenure>,
    watched: Watched,
    gaps: Vec<(Feed, Window)>,
}

impl Stored {
    fn put(&mut self, commit: Commit) {
        self.tenures.extend(
            commit.tenures.into_iter().map(|it| ((it.block, it.bounds.earliest, it.id()), it)),
        );
        self.gaps.extend(commit.gaps);
        self.watched.reach = commit.reach.unwrap_or_else(|| self.watched.reach.clone());
        for (feed, window) in commit.feeds {
            let gaps = self.gaps.iter().filter(|it| it.0 == feed).map(|it| it.1).collect();
            self.watched.feeds[feed.index()] = Some(Kept::new(window, gaps));
        }
    }

    /// A recorder that starts from this, and lists `pods`.
    fn resume<'a>(&self, pods: impl Iterator<Item = &'a Sighting>, now: Time) -> Recorder {
        let mut recorder = Recorder::new(self.watched.clone());
        self.tenures
            .values()
            .filter(|it| it.bounds.is_open())
            .for_each(|it| recorder.restore(it.clone()));
        Feed::KUBERNETES.iter().for_each(|feed| recorder.listing(*feed, now));
        pods.for_each(|pod| recorder.see(Feed::Pods, pod.clone(), now));
        for feed in Feed::KUBERNETES {
            recorder.listed(feed, now);
            recorder.set_connected(feed, true, now);
        }
        recorder
    }
}

/// Who really had which address when, and what was stored of it. The last `Time` is the end.
fn run(seed: u64, crash_chance: f64) -> (Vec<(Block, Window, String)>, Stored, Time) {
    let (mut random, mut stored, mut truth) =
        (StdRng::seed_from_u64(seed), Stored::default(), Vec::new());
    stored.watched.cluster = "prod".into();
    // What the API server will show and when; `None` is a deletion.
    let mut reports = BTreeMap::<(i64, String), Option<Sighting>>::new();
    for number in 0..ADDRESSES {
        let mut now = 10_000;
        while now < 200_000 {
            let (name, life) = (format!("pod-{number}-{now}"), random.random_range(2_000..60_000));
            let holder = Holder {
                kind: "Pod".into(),
                name: name.as_str().into(),
                uid: name.as_str().into(),
                ..Holder::default()
            };
            let holds = vec![Hold::new(address(number), Use::Pod)];
            let pod = Sighting {
                holder,
                holds,
                not_before: Time(now / 1000 * 1000),
                ..Sighting::default()
            };
            let (shown, end) = (now + random.random_range(0..900), now + life);
            reports.insert((shown, name.clone()), Some(pod.clone()));
            let gone = match random.random_range(0..3) {
                // By force, so that it runs on for a moment.
                0 => end - random.random_range(0..1000),
                way => {
                    let notice = end - random.random_range(1..1000);
                    let last = if way == 1 {
                        (notice, Sighting { leaving: Some(Time(notice)), ..pod })
                    } else {
                        (end + random.random_range(0..1000), Sighting { holds: Vec::new(), ..pod })
                    };
                    reports.insert((last.0, name.clone()), Some(last.1));
                    end + random.random_range(1000..1900)
                }
            };
            reports.insert((gone, name.clone()), None);
            truth.push((address(number), Window { from: Time(now), until: Time(end) }, name));
            now = end + 1 + random.random_range(0..2) * random.random_range(0..10_000);
        }
    }
    let (mut pods, mut recorder, end) = (BTreeMap::new(), None::<Recorder>, 280_000);
    for now in (0..end).step_by(STEP as usize) {
        while let Some(report) = reports.first_entry().filter(|it| it.key().0 <= now) {
            match (report.remove_entry(), recorder.as_mut()) {
                (((_, name), Some(pod)), recorder) => {
                    recorder.into_iter().for_each(|it| it.see(Feed::Pods, pod.clone(), Time(now)));
                    pods.insert(name, pod);
                }
                (((_, name), None), recorder) => {
                    let last = pods.remove(&name).unwrap();
                    recorder
                        .into_iter()
                        .for_each(|it| it.gone(Feed::Pods, last.clone(), None, Time(now)));
                }
            }
        }
        match &mut recorder {
            Some(_) if random.random_bool(crash_chance) => recorder = None,
            Some(recorder) => {
                recorder.tick(Time(now), false);
                if now % (5 * STEP) == 0 {
                    stored.put(recorder.take());
                }
            }
            None if now == 0 || random.random_bool(0.01) => {
                recorder = Some(stored.resume(pods.values(), Time(now)))
            }
            None => {}
        }
    }
    (truth, stored, Time(end))
}

/// Checks random questions, asked directly and through an extract, and counts their states.
fn states(crash_chance: f64) -> [usize; 6] {
    let mut states = [0; 6];
    for seed in 0..40 {
        let (truth, stored, end) = run(seed, crash_chance);
        let (coverage, mut random) =
            (Coverage::from_iter([stored.watched]), StdRng::seed_from_u64(seed));
        let (mut packer, mut extract) = (Packer::default(), Extract::default());
        let mut unpacker = Unpacker::new((0..ADDRESSES).map(address).collect());
        let place = |it: &Tenure| {
            (0..ADDRESSES).position(|number| address(number) == it.block).unwrap() as u32
        };
        let mut messages = Vec::from_iter(
            stored.tenures.values().filter_map(|it| packer.push(place(it), &it.map())),
        );
        messages.push(packer.finish(Vec::new()));
        for mut message in messages {
            unpacker
                .learn(&mut message, &mut extract)
                .and_then(|()| unpacker.read(&message))
                .unwrap();
        }
        unpacker.finish(&mut extract);

        for _ in 0..500 {
            let (block, at) = (
                address(random.random_range(0..ADDRESSES)),
                Window::at(Time(random.random_range(0..end.0 - 5000))),
            );
            let own =
                Vec::from_iter(stored.tenures.values().filter(|it| it.block == block).cloned());
            let answer = Answer::new(&coverage, block, When::Past(at), true, own);
            let holder =
                truth.iter().find(|it| it.0 == block && it.1.overlaps(at)).map(|it| it.2.as_str());
            let named = Vec::from_iter(answer.holders.iter().map(|it| it.holder.name.as_str()));
            let is_right = match answer.state {
                State::Held => named == Vec::from_iter(holder),
                State::Uncertain => holder.is_none_or(|it| named.contains(&it)),
                State::Unknown => !answer.gaps.is_empty(),
                State::Free | State::Unmanaged => holder.is_none(),
            };
            assert!(is_right, "seed {seed}: at {at:?} it was {holder:?}: {answer:#?}");
            states[answer.state as usize] += 1;

            let mut found = Vec::new();
            extract.find(block, at, &mut found);
            assert_eq!(judge(&coverage, block, When::Past(at), true, &mut found), answer.state);
            assert_eq!(Vec::from_iter(found.iter().map(|it| it.holder.name)), named);
        }
    }
    states
}

#[test]
fn with_no_outage_nothing_is_unknown_or_wrong() {
    let [_, held, uncertain, unknown, free, _] = states(0.0);
    assert!(
        unknown == 0 && free > 0 && held > 5 * uncertain,
        "{held} {uncertain} {unknown} {free}"
    );
}

#[test]
fn with_outages_every_answer_is_right_or_unsure() {
    let [_, held, _, unknown, ..] = states(0.002);
    assert!(unknown > 0 && held > unknown, "{held} {unknown}");
}

#[test]
fn a_pods_own_word_for_its_end_outweighs_a_late_watch() {
    let pod = |name: &str, not_before| Sighting {
        holder: Holder { name: name.into(), uid: name.into(), ..Holder::default() },
        holds: vec![Hold::new(address(1), Use::Pod)],
        not_before: Time(not_before),
        ..Sighting::default()
    };
    let (mut stored, first) = (Stored::default(), pod("first", 0));
    let mut recorder = stored.resume([&first].into_iter(), Time(1000));
    recorder.tick(Time(30_000), false);
    let finished = Sighting {
        holds: Vec::new(),
        former: first.holds.clone(),
        leaving: Some(Time(10_000)),
        ..first
    };
    for sighting in [finished.clone(), pod("second", 12_000), finished] {
        recorder.see(Feed::Pods, sighting, Time(30_000));
    }
    stored.put(recorder.take());
    assert_eq!(stored.tenures.len(), 2);
    let (coverage, when) =
        (Coverage::from_iter([stored.watched]), When::Past(Window::at(Time(20_000))));
    let answer =
        Answer::new(&coverage, address(1), when, true, stored.tenures.into_values().collect());
    assert_eq!((answer.state, answer.holders.len()), (State::Uncertain, 2));
}

#[test]
fn a_pod_that_a_list_no_longer_has_may_run_on() {
    let holder = Holder { name: "forced".into(), uid: "1".into(), ..Holder::default() };
    let holds = vec![Hold::new(address(1), Use::Pod)];
    let (pod, mut stored) = (Sighting { holder, holds, ..Sighting::default() }, Stored::default());
    stored.put(stored.resume([&pod].into_iter(), Time(1000)).take());
    let mut recorder = stored.resume([].into_iter(), Time(10_000));
    recorder.tick(Time(30_000), false);
    stored.put(recorder.take());
    assert!(stored.tenures.values().map(|it| it.bounds.latest).eq([Time(12_000)]));
    let coverage = Coverage::from_iter([stored.watched]);
    for (at, state) in [(11_000, State::Unknown), (13_000, State::Free)] {
        let when = When::Past(Window::at(Time(at)));
        assert_eq!(Answer::new(&coverage, address(2), when, true, Vec::new()).state, state);
    }
}
