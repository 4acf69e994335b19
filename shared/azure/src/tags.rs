//! The tags that azure.json asks for.

use std::collections::BTreeMap;

use crate::file::File;

/// `tags`, `tagsMap` and `systemTags`. Keys and values compare without case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tags {
    /// Key and value as written, by the key in lower case.
    wanted: BTreeMap<String, (String, String)>,
    /// With any of these prefixes set, a tag that is not wanted and has none of them is removed.
    system: Vec<String>,
}

impl Tags {
    pub(crate) fn read(file: &File) -> Self {
        let list = |key| file.verbatim(key).unwrap_or_default();
        let (pairs, system) = (list("tags"), list("systemTags").to_lowercase());
        let pairs = pairs.split(',').filter(|pair| !pair.trim().is_empty()).filter_map(|pair| {
            let parts = pair.split_once('=').filter(|(_, value)| !value.contains('='));
            if parts.is_none() {
                tracing::warn!(pair, "skipping an entry of tags that is not key=value");
            }
            parts
        });
        let mapped = file.tags_map.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let wanted = pairs.chain(mapped).filter(|(key, _)| !key.trim().is_empty());
        let wanted = wanted.map(|(key, value)| {
            // ARM reserves the bare word, so space is how people write it.
            let reserved = value.trim().eq_ignore_ascii_case("null");
            let value = if reserved { value } else { value.trim() };
            (key.trim().to_lowercase(), (key.trim().to_owned(), value.to_owned()))
        });
        let system = system.split(',').map(str::trim).filter(|prefix| !prefix.is_empty());
        Self { wanted: wanted.collect(), system: system.map(String::from).collect() }
    }

    /// What a resource's tags should become, or `None` if they are right as they are.
    pub fn corrected(
        &self,
        current: &BTreeMap<String, String>,
    ) -> Option<BTreeMap<String, String>> {
        if self.wanted.is_empty() {
            return None;
        }
        let mut missing = self.wanted.clone();
        let mut tags = BTreeMap::new();
        for (key, value) in current {
            let lower = key.to_lowercase();
            let value = match missing.remove(&lower) {
                Some((_, wanted)) if wanted.to_lowercase() != value.to_lowercase() => wanted,
                None if !self.spares(&lower) => continue,
                _ => value.clone(),
            };
            tags.insert(key.clone(), value);
        }
        tags.extend(missing.into_values());
        (tags != *current).then_some(tags)
    }

    fn spares(&self, key: &str) -> bool {
        self.system.is_empty() || self.system.iter().any(|prefix| key.starts_with(prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &str) -> BTreeMap<String, String> {
        let pairs = pairs.split(',').filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn tags_are_corrected_once() {
        for (file, current, expected) in [
            ("tags: ' a = b ,bad,=x,c=d=e,'", "z=1", Some("a=b,z=1")),
            ("tags: a=b", "A=B", None),
            ("tags: a=b", "A=c", Some("A=b")),
            ("{tags: 'a=b', tagsMap: {A: 'c=d'}}", "", Some("A=c=d")),
            ("tags: 'a= null '", "", Some("a= null ")),
            ("{tags: a=b, systemTags: 'AKS-, keep'}", "aks-x=1,z=1", Some("a=b,aks-x=1")),
            ("systemTags: keep", "z=1", None),
        ] {
            let tags = Tags::read(&File::parse(file.as_bytes()).unwrap());
            assert_eq!(tags.corrected(&map(current)), expected.map(map), "{file}");
            assert_eq!(tags.corrected(&map(expected.unwrap_or(current))), None, "{file}");
        }
    }
}
