//! Making text from a cluster, a ledger or a file harmless on a terminal.

use std::fmt::Display;

/// Whether a terminal would obey `c`, or let it reorder or hide what is around it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// `text` on one line, with each unsafe character spelled out, as in `\n` or `\u{1b}`.
pub fn escape(text: impl Display) -> String {
    replace(&text.to_string(), |_| false, |c| c.escape_default().collect())
}

/// [`escape`], for a message that has line breaks of its own.
pub fn escape_lines(text: impl Display) -> String {
    replace(&text.to_string(), |c| c == '\n', |c| c.escape_default().collect())
}

/// JSON with the same meaning and no unsafe character. Outside strings, it has none but line breaks.
pub fn escape_json(json: &str) -> String {
    replace(json, |c| c == '\n', |c| format!("\\u{:04x}", u32::from(c)))
}

fn replace(text: &str, keep: fn(char) -> bool, spell: fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) && !keep(c) { safe += &spell(c) } else { safe.push(c) }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_obey_is_spelled_out() {
        for (text, safe) in [
            ("Tromsø 東京 a\\b \"c\"", "Tromsø 東京 a\\b \"c\""),
            ("\x1b[2J\x07", r"\u{1b}[2J\u{7}"),
            ("a\r\nb\tc", r"a\r\nb\tc"),
            ("\u{9b}31m\x7f", r"\u{9b}31m\u{7f}"),
            ("\u{202e}live\u{2066}", r"\u{202e}live\u{2066}"),
        ] {
            assert_eq!(escape(text), safe);
            let json = escape_json(&serde_json::to_string(text).unwrap());
            assert!(!json.contains(is_unsafe));
            assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
        assert_eq!(escape_lines("a\r\nb"), "a\\r\nb");
    }
}
