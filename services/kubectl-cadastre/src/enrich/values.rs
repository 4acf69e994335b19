//! Addresses and times as logs spell them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cadastre_history::Window;
use cadastre_ledger::{Block, Time};
use jiff::{
    Timestamp,
    fmt::temporal::{DateTimeParser, Pieces},
    tz::{Offset, TimeZone},
};

/// The seconds of the years 2000 to 2199. They are so few that a number can be in only one unit.
const EPOCHS: std::ops::Range<u128> = 946_684_800..7_258_118_400;

/// Reads an address, which may have a port, a zone or its full prefix length.
pub fn address(text: &[u8]) -> Option<Block> {
    let text = str::from_utf8(text).ok()?.trim();
    let address = text.parse::<IpAddr>().ok().or_else(|| {
        let is_port = |port: &str| port.parse::<u16>().is_ok();
        let v6 = |host: &str| host.split('%').next()?.parse::<Ipv6Addr>().ok().map(IpAddr::from);
        if let Some((host, port)) = text.strip_prefix('[').and_then(|it| it.split_once(']')) {
            let is_whole = port.is_empty() || port.strip_prefix(':').is_some_and(is_port);
            return host.parse().ok().or_else(|| v6(host)).filter(|_| is_whole);
        }
        match text.rsplit_once([':', '#', '/']).or_else(|| text.rsplit_once('.')) {
            Some(_) if text.contains('/') => {
                text.parse::<Block>().ok().filter(|it| it.is_address()).map(|it| it.first())
            }
            _ if text.contains('%') => v6(text),
            Some((host, port)) if is_port(port) => {
                host.trim_start_matches("::ffff:").parse::<Ipv4Addr>().ok().map(IpAddr::from)
            }
            _ => None,
        }
    })?;
    Some(address.to_canonical().into())
}

/// Reads the value of `--time-zone`.
pub fn zone(text: &str) -> Result<TimeZone, String> {
    match text {
        "local" => TimeZone::try_system().map_err(|it| it.to_string()),
        "UTC" | "utc" | "Z" => Ok(TimeZone::UTC),
        _ => (DateTimeParser::new().parse_time_zone(text))
            .map_err(|_| "write it as in UTC, Europe/Oslo, +05:30 or local".into()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadTime {
    Unreadable,
    NoZone,
}

/// Reads a time as all the moments that it may stand for: `03:00:00` is a whole second.
pub fn time(text: &[u8], zone: Option<&TimeZone>) -> Result<Window, BadTime> {
    let text = str::from_utf8(text).map_err(|_| BadTime::Unreadable)?.trim();
    if let Some(window) = since_epoch(text) {
        return Ok(window);
    }
    match calendar(text, zone) {
        Err(BadTime::Unreadable) => {}
        read => return read,
    }
    // As in 2026/03/01 03:00:00 +0000 UTC.
    let (text, is_utc) = text
        .strip_suffix(" UTC")
        .or(text.strip_suffix(" GMT"))
        .map_or((text, false), |it| (it, true));
    let text = text.replacen('/', "-", 2).replace(" +", "+").replace(" -", "-");
    calendar(&text, is_utc.then_some(TimeZone::UTC).as_ref().or(zone))
}

fn since_epoch(text: &str) -> Option<Window> {
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<u8>().ok()?.into()),
        None => (text, 0),
    };
    let (whole, fraction) = number.split_once(['.', ',']).unwrap_or((number, ""));
    let digit = |sum: u128, it: u8| {
        it.is_ascii_digit().then(|| sum.checked_mul(10)?.checked_add((it - b'0').into()))?
    };
    let digits = whole.bytes().chain(fraction.bytes()).try_fold(0, digit)?;
    // A spreadsheet's 1.77E+09 has lost what would tell Pods apart.
    let decimals =
        u32::try_from(fraction.len()).ok()?.checked_sub(exponent).filter(|it| *it <= 15)?;
    let steps = [0, 3, 6, 9].map(|unit| 10_u128.pow(unit + decimals));
    let a_second =
        steps.into_iter().find(|it| (EPOCHS.start * it..EPOCHS.end * it).contains(&digits))?;
    let (from, length) = (digits * 1000 / a_second, (1000 / a_second).max(1));
    Some(Window { from: Time(from as i64), until: Time((from + length - 1) as i64) })
}

fn calendar(text: &str, zone: Option<&TimeZone>) -> Result<Window, BadTime> {
    let pieces = Pieces::parse(text).map_err(|_| BadTime::Unreadable)?;
    let civil = pieces.date().to_datetime(pieces.time().ok_or(BadTime::Unreadable)?);
    let named = || pieces.to_time_zone().ok().flatten();
    let ends = match pieces.to_numeric_offset() {
        Some(offset) => Offset::to_timestamp(offset, civil).map(|it| [it; 2]),
        None => {
            // When the clocks go back, it is either of two moments.
            let moment =
                named().as_ref().or(zone).ok_or(BadTime::NoZone)?.to_ambiguous_timestamp(civil);
            moment.earlier().and_then(|earlier| Ok([earlier, moment.later()?]))
        }
    };
    let [from, last] = ends.map_err(|_| BadTime::Unreadable)?.map(Timestamp::as_millisecond);
    let clock = text.bytes().skip_while(|it| !matches!(it, b'T' | b't' | b' ')).skip(1);
    let clock = clock.take_while(|it| matches!(it, b'0'..=b'9' | b':' | b'.' | b','));
    let length = match clock.filter(u8::is_ascii_digit).count() {
        ..4 => return Err(BadTime::Unreadable),
        4 => 60_000,
        digits => 1000 / 10_i64.pow((digits as u32).clamp(6, 9) - 6),
    };
    Ok(Window { from: Time(from), until: Time(last + length - 1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_carry_a_port() {
        for text in [
            "10.0.0.5",
            " 10.0.0.5 ",
            "10.0.0.5:443",
            "10.0.0.5#53",
            "10.0.0.5.443",
            "10.0.0.5/32",
            "::ffff:10.0.0.5",
            "[::ffff:a00:5]:80",
            "::ffff:10.0.0.5:80",
        ] {
            assert_eq!(address(text.as_bytes()), "10.0.0.5".parse().ok(), "{text}");
        }
        for text in [
            "fd00::5",
            "FD00:0::5",
            "[fd00::5]",
            "[fd00::5]:443",
            "fd00::5%eth0",
            "[fd00::5%2]:80",
            "fd00::5/128",
        ] {
            assert_eq!(address(text.as_bytes()), "fd00::5".parse().ok(), "{text}");
        }
        for text in [
            "",
            "-",
            "10.0.0",
            "010.0.0.5",
            "10.0.0.0/24",
            "10.0.0.5:99999",
            "10.0.0.5:",
            "[fd00::5]x",
            "167772165",
            "db:5432",
        ] {
            assert_eq!(address(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_time_is_as_wide_as_its_last_digit() {
        const AT: i64 = 1_772_334_000_000;
        let oslo = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (text, after, length) in [
            ("2026-03-01T03:00:00Z", 0, 1000),
            ("2026-03-01t03:00:00.25z", 250, 10),
            ("2026-03-01T08:30:00.123456789+05:30", 123, 1),
            ("2026-03-01 04:00:00", 0, 1000),
            ("2026-03-01 04:00", 0, 60_000),
            ("2026/03/01 04:00:00,5", 500, 100),
            ("2026-03-01 03:00:00 UTC", 0, 1000),
            ("2026-02-28 22:00:00 -0500", 0, 1000),
            ("2026-03-01 03:00:00 +0000 UTC", 0, 1000),
            ("1772334000", 0, 1000),
            ("1772334000.5", 500, 100),
            ("1.772334000123e+09", 123, 1),
            ("1772334000123", 123, 1),
            ("1772334000123456", 123, 1),
            ("1772334000123456789", 123, 1),
        ] {
            let window = Window { from: Time(AT + after), until: Time(AT + after + length - 1) };
            assert_eq!(time(text.as_bytes(), Some(&oslo)), Ok(window), "{text}");
        }
        let twice = time(b"2026-10-25 02:30:00", Some(&oslo)).unwrap();
        assert_eq!(twice.until.0 - twice.from.0, 3_600_999);
        assert_eq!(time(b"2026-03-01 04:00:00", None), Err(BadTime::NoZone));
        for text in [
            "",
            "-",
            "0",
            "443",
            "-1772334000",
            "1.77E+09",
            "20260301030000",
            "2026-03-01",
            "01/03/2026 03:00",
            "03:00:00",
            &"9".repeat(60),
        ] {
            assert_eq!(time(text.as_bytes(), Some(&oslo)), Err(BadTime::Unreadable), "{text}");
        }
    }
}
