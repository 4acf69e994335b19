//! What benchmarks share: sizes, rounds, statistics and the rows that they print.

use std::{fmt::Display, time::Duration};

#[derive(clap::Args)]
pub struct Bench {
    /// Multiplies every size; 0.01 only shows that a benchmark runs
    #[arg(long, default_value_t = 1.0)]
    scale: f64,

    /// How often each side is measured
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

impl Bench {
    /// `full`, scaled.
    pub fn size(&self, full: usize) -> usize {
        ((full as f64 * self.scale) as usize).max(2)
    }

    /// Measures each of `sides` once a round, starting each round with another, and gives the median
    /// of each of the `M` figures for each side.
    pub async fn alternate<Side: Copy, const N: usize, const M: usize>(
        &self,
        sides: [Side; N],
        mut measure: impl AsyncFnMut(Side) -> [f64; M],
    ) -> [[f64; M]; N] {
        let mut samples = [(); N].map(|()| Vec::new());
        for round in 0..usize::from(self.rounds) {
            for side in (0..N).map(|turn| (turn + round) % N) {
                samples[side].push(measure(sides[side]).await);
            }
        }
        samples.map(|rounds| {
            std::array::from_fn(|at| percentile(rounds.iter().map(|it| it[at]), 50.0))
        })
    }
}

/// By nearest rank.
pub fn percentile(samples: impl IntoIterator<Item = f64>, percent: f64) -> f64 {
    let mut sorted: Vec<f64> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * percent / 100.0).ceil() as usize).max(1) - 1]
}

/// Prints one row of the current benchmark's table.
pub fn row(measure: impl Display, result: impl Display) {
    println!("| {measure} | {result} |");
}

/// Seconds, in a unit that suits them.
pub fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::from_secs_f64(seconds))
}

pub fn megabytes(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}

/// `ours / theirs`.
pub fn ratio(ours: f64, theirs: f64) -> String {
    format!("{:.2}×", ours / theirs)
}
