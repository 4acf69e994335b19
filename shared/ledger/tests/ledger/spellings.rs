//! Text as addresses.

use cadastre_ledger::{Block, Count, Family, Range, parse_list};
use ipnet::IpNet;

#[test]
fn any_spelling_with_one_meaning_is_taken() {
    for (text, canonical) in [
        (" 10.0.0.0/8 ", "10.0.0.0/8"),
        ("10.0.0.1", "10.0.0.1/32"),
        ("0.0.0.0/0", "0.0.0.0/0"),
        ("FD00:0:0:1::/64", "fd00:0:0:1::/64"),
        ("fd00:0000:0000:0000:0000:0000:0000:000A", "fd00::a/128"),
        ("10.0.0.1 - 10.0.0.6", "10.0.0.1-10.0.0.6"),
        ("10.0.0.0-10.0.0.255", "10.0.0.0/24"),
        ("::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "::/0"),
    ] {
        assert_eq!(text.parse::<Range>().unwrap().to_string(), canonical);
    }
    assert_eq!(parse_list::<Block>("10.0.0.0/8 , fd00::/8,").unwrap().len(), 2);
}

#[test]
fn an_ambiguous_spelling_is_refused_with_its_fix() {
    for (text, problem) in [
        ("10.1.2.3/24", "host bits set; write 10.1.2.0/24"),
        ("010.001.002.000/24", "octal; write 10.1.2.0/24"),
        ("10.1.2.0/024", "octal; write 10.1.2.0/24"),
        ("::ffff:10.2.0.0/120", "IPv4-mapped IPv6 address; write 10.2.0.0/24"),
        ("::ffff:a02:1", "IPv4-mapped IPv6 address; write 10.2.0.1"),
        ("10.0.0.0/33", "from 0 to 32"),
        ("10.0.0.0/+8", "from 0 to 32"),
        ("fd00::/", "from 0 to 128"),
        ("10.0.0.9-10.0.0.1", "write 10.0.0.1-10.0.0.9"),
        ("10.0.0.1-fd00::1", "mixes IPv4 and IPv6"),
        ("10.0.0.0/24-10.0.1.0/24", "mixes a range and a CIDR"),
        ("fe80::1%eth0", "is not an IP address"),
        ("10.0.0", "is not an IP address"),
        ("", "is not an IP address"),
    ] {
        let error = text.parse::<Range>().unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
    assert!("é".repeat(100_000).parse::<Block>().unwrap_err().to_string().len() < 400);
}

#[test]
fn other_peoples_values_are_read_as_kubernetes_reads_them() {
    for (text, meaning) in [
        ("10.1.2.3/24", "10.1.2.0/24"),
        ("010.001.002.000/24", "10.1.2.0/24"),
        ("010.096.009.001", "10.96.9.1/32"),
        ("FD00:0:0:1::/64", "fd00:0:0:1::/64"),
        ("::ffff:10.2.0.0/120", "10.2.0.0/24"),
        ("::ffff:010.2.0.1", "10.2.0.1/32"),
        ("::ffff:10.2.0.0/64", "::/64"),
    ] {
        assert_eq!(Block::from_kubernetes(text).unwrap().to_string(), meaning);
    }
}

#[test]
fn whatever_is_printed_reads_back() {
    for text in ["::ffff:0.0.0.0/96", "::/0", "255.255.255.255/32"] {
        assert_eq!(Block::from_printed(text).unwrap().to_string(), text);
    }
    let all = Block::all(Family::V6).size();
    assert_eq!(all.to_string().parse::<Count>(), Ok(all));
    assert_eq!(all - Count::from(1), Count::from(u128::MAX));
}

#[test]
fn a_block_converts_to_and_from_ipnet_and_stays_small() {
    for text in ["10.1.2.3/24", "0.0.0.0/0", "fd00::1/64", "::ffff:10.0.0.1/128"] {
        let net: IpNet = text.parse().unwrap();
        assert_eq!(IpNet::from(Block::from(net)), net.trunc());
    }
    assert_eq!(format!("{:>11}|", Block::all(Family::V4)), "  0.0.0.0/0|");
    assert_eq!(size_of::<Block>(), 18);
}
