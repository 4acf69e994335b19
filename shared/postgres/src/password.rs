//! Reading passwords from files.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Context;

pub fn from_file(path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path)
        .with_context(|| format!("cannot read --database-password-file {}", path.display()))?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}

/// The password that a file like `~/.pgpass` has for a host, port, database and user.
pub fn from_passfile(path: &Path, wanted: [&str; 4]) -> Option<String> {
    if fs::metadata(path).ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!(path = %path.display(), "ignoring a password file that others may read");
        return None;
    }
    find(&fs::read_to_string(path).ok()?, wanted)
}

fn find(passfile: &str, wanted: [&str; 4]) -> Option<String> {
    passfile.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            let (field, rest) = first_field(line);
            (line.starts_with("*:") || field == wanted).then_some(())?;
            line = rest?;
        }
        Some(first_field(line).0)
    })
}

/// A field without its backslashes, and what follows its colon.
fn first_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_has_the_password() {
        let file = "#*:*:*:*:no\n*:*:*:me\n\\:\\:1:1:*:me:a\\:b\\\\\r\n\\*:*:*:*:no\n*:*:db:*:c";
        assert_eq!(find(file, ["::1", "1", "db", "me"]).unwrap(), "a:b\\");
        assert_eq!(find(file, ["::1", "2", "db", "me"]).unwrap(), "c");
        assert_eq!(find(file, ["host", "1", "other", "me"]), None);
    }
}
