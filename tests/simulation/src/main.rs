//! Runs seeds on every core, and prints what they came to.

use std::{
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread::available_parallelism,
    time::Instant,
};

use cadastre_simulation::{Bug, Tally, run, trace};
use clap::{Parser, ValueEnum};

/// Runs the claims engine and the ledger under simulated faults
#[derive(Parser)]
struct Flags {
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Play this many seeds, whatever they find
    #[arg(long)]
    seeds: Option<u64>,
    /// Otherwise, go on until there have been this many faults
    #[arg(long, default_value_t = 1_000_000)]
    faults: u64,
    /// And this many grants
    #[arg(long, default_value_t = 10_000_000)]
    grants: u64,
    /// Take out one safety rule
    #[arg(long)]
    bug: Option<Bug>,
    /// Take out each rule in turn, and say how many of the seeds find that [default: 100 seeds]
    #[arg(long, conflicts_with = "bug")]
    planted: bool,
    /// Play only the first seed, and print all that happens in it
    #[arg(long, conflicts_with = "planted")]
    trace: bool,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let is_sound = match flags {
        Flags { trace: true, seed, bug, .. } => {
            trace(seed, bug).violation.inspect(|violation| println!("{violation}")).is_none()
        }
        Flags { planted: true, .. } => plant(&flags),
        _ => campaign(&flags),
    };
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Plays seeds, a few at a time, and hands them to `take` in order for as long as it wants more.
fn play(first: u64, seeds: u64, bug: Option<Bug>, mut take: impl FnMut(Tally) -> bool) {
    let (threads, last) =
        (available_parallelism().map_or(1, usize::from), first.saturating_add(seeds));
    for batch in (first..last).step_by(threads * 20) {
        let (next, end) =
            (AtomicU64::new(batch), last.min(batch.saturating_add(threads as u64 * 20)));
        let work = || {
            let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            Vec::from_iter(seeds.take_while(|seed| *seed < end).map(|seed| (seed, run(seed, bug))))
        };
        let mut runs: Vec<_> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|it| it.join().expect("no run to panic")).collect()
        });
        runs.sort_by_key(|(seed, _)| *seed);
        if !runs.into_iter().all(|(_, tally)| take(tally)) {
            return;
        }
    }
}

fn campaign(flags: &Flags) -> bool {
    let (began, mut total) = (Instant::now(), Tally::default());
    let faults = |total: &Tally| total.faults.values().sum::<u64>();
    play(flags.seed, flags.seeds.unwrap_or(u64::MAX), flags.bug, |tally| {
        tally.violation.iter().for_each(|violation| println!("{violation}"));
        total += tally;
        let needs_more = faults(&total) < flags.faults || total.grants < flags.grants;
        flags.seeds.is_some() || needs_more && total.violation.is_none()
    });
    total.faults.iter().for_each(|(fault, count)| println!("{count:>10} {fault:?}"));
    let Tally { seeds, steps, grants, answers: (known, unknown), digest, .. } = total;
    println!("{seeds} seeds, {steps} steps, {} faults, {grants} grants", faults(&total));
    println!("{known} whois answers judged, and {unknown} were unknown");
    println!("{:.0?}, digest {digest:016x}", began.elapsed());
    println!("{}", if total.violation.is_none() { "clean" } else { "NOT clean" });
    total.violation.is_none()
}

fn plant(flags: &Flags) -> bool {
    let (seeds, mut are_all_found) = (flags.seeds.unwrap_or(100), true);
    for bug in Bug::value_variants() {
        let mut found = Vec::new();
        play(flags.seed, seeds, Some(*bug), |tally| {
            found.extend(tally.violation);
            true
        });
        let first = found.first().map_or("not found", String::as_str);
        println!("{bug:?}: {} of {seeds} seeds; {first}", found.len());
        are_all_found &= !found.is_empty();
    }
    are_all_found
}
