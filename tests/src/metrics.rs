//! Reading Prometheus' text format.

/// One scrape of `/metrics`.
#[derive(Clone, Debug)]
pub struct Metrics {
    /// The page as it was served.
    pub text: String,
}

impl Metrics {
    /// The sum of the series called `name` that have all of `labels`, or `None` if there is none.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.text
            .lines()
            .filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '))
            .filter(|(set, _)| set.is_empty() || set.starts_with('{'))
            .filter(|(set, _)| {
                labels.iter().all(|(key, value)| {
                    ['{', ','].iter().any(|c| set.contains(&format!("{c}{key}={value:?}")))
                })
            })
            .map(|(_, value)| value.parse::<f64>().expect("a sample's value"))
            .reduce(|a, b| a + b)
    }

    /// [`Metrics::get`], with zero for a counter that has not appeared yet.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.get(name, labels).unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_matched_by_whole_name_and_whole_label() {
        let text =
            "# TYPE a counter\na{pool=\"x y\",family=\"4\"} 1\na{subpool=\"x y\"} 2\na_total 4\n";
        let metrics = Metrics { text: text.into() };
        assert_eq!(metrics.get("a", &[]), Some(3.0));
        assert_eq!(metrics.get("a", &[("family", "4"), ("pool", "x y")]), Some(1.0));
        assert_eq!(metrics.get("a", &[("pool", "x")]), None);
        assert_eq!(metrics.get("a_total", &[]), Some(4.0));
    }
}
