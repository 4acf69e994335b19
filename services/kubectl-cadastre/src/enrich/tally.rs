//! The summary at the end.

use std::{fmt::Write, time::Duration};

use cadastre_history::State;

use super::form::Columns;
use crate::output::counted;

pub const INVALID: &str = "invalid";

pub struct Tally {
    pub rows: usize,
    /// For each column of addresses, the invalid rows and then those of each [`State`].
    states: Vec<[usize; 6]>,
    /// The first invalid row, counted from 1, and what is wrong with it.
    pub first_invalid: Option<(usize, String)>,
}

impl Tally {
    pub fn new(columns: &Columns) -> Self {
        Self { rows: 0, states: vec![[0; 6]; columns.addresses().len()], first_invalid: None }
    }

    /// `None` is invalid.
    pub fn count(&mut self, column: usize, state: Option<State>) {
        self.states[column][state.map_or(0, |it| it as usize)] += 1;
    }

    /// Adds the rows that came next.
    pub fn add(&mut self, next: Self) {
        let invalid = next.first_invalid.map(|(row, cause)| (self.rows + row, cause));
        self.first_invalid = self.first_invalid.take().or(invalid);
        self.rows += next.rows;
        let counts = self.states.as_flattened_mut().iter_mut().zip(next.states.as_flattened());
        counts.for_each(|(sum, count)| *sum += count);
    }

    pub fn summary(&self, columns: &Columns, took: Duration) -> String {
        let mut text =
            format!("Enriched {} in {:.1} s.", counted(self.rows, "row"), took.as_secs_f64());
        for (column, counts) in
            columns.addresses().iter().zip(&self.states).filter(|_| self.rows > 0)
        {
            let states = State::ALL.map(|it| (counts[it as usize], it.as_str()));
            let states =
                states.into_iter().chain([(counts[0], INVALID)]).filter(|(count, _)| *count > 0);
            let states = Vec::from_iter(states.map(|(count, state)| format!("{count} {state}")));
            let _ = write!(text, "\n  {column}: {}", states.join(", "));
        }
        if let Some((row, cause)) = &self.first_invalid {
            let _ = write!(text, "\nThe first that is invalid is row {row}: {cause}.");
        }
        text
    }
}
