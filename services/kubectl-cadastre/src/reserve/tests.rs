use std::collections::BTreeSet;

use cadastre_ledger::{Adoption, Block, ClaimKey, Ledger, Owner, Pool, PoolKey};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    plan::{Action, plan},
    sheet::{self, Sheet, Skip},
};

const CLEAN: &str = "Name,Prefix,Description\nlan,10.0.0.0/24,Tromsø office\nvpn,fd00::/48,\n";

fn read(text: impl AsRef<[u8]>, vrfs: &[(String, String)]) -> Result<Sheet, String> {
    let home = PoolKey::new("home", "admin", "");
    sheet::read(text.as_ref(), &home, vrfs).map_err(|error| format!("{error:#}"))
}

fn summary(sheet: &Sheet) -> Vec<String> {
    let line = |it: &Pool| format!("{} {} {:?}", it.key.space, it.key.name, it.ranges);
    sheet.pools.iter().map(line).collect()
}

#[test]
fn a_file_as_spreadsheets_save_it_reads_like_a_clean_one() {
    let clean = read(CLEAN, &[]).unwrap();
    assert_eq!(summary(&clean), ["home lan [10.0.0.0/24]", "home vpn [fd00::/48]"]);
    assert_eq!(clean.pools[0].description, "Tromsø office");
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , ").replace(' ', "\u{a0}"),
        format!("Networks,,\nSupernet:,10.0.0.0/8\n,,\n{CLEAN}"),
        format!("Networks, subnets and so on\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace('\n', ",,\n\n,,,,\n"),
        CLEAN.replace("Name,Prefix,Description", " NAME ,\"CIDR block\",notes"),
        CLEAN.replace("Tromsø office", "\"Tromsø\noffice\"").replace("fd00::", "FD00:0::"),
        format!("{CLEAN}Branches,,\n# old,10.9.0.0/24,\n{CLEAN}"),
        "\n,Description,Prefix,Name\n#1,,fd00::/48,vpn\n#2,Tromsø office,10.0.0.0/24,lan".into(),
        "Name,Network,Mask,Note\nlan,10.0.0.0,255.255.255.0,Tromsø office\nvpn,fd00::,/48".into(),
        "Name,IPv4,IPv6 prefix,Note\nlan,10.0.0.0/24,-,Tromsø office\nvpn,,fd00::/48".into(),
    ] {
        assert_eq!(read(&text, &[]).map(|it| it.pools).as_ref(), Ok(&clean.pools), "{text:?}");
    }
}

#[test]
fn netbox_containers_are_skipped_and_vrfs_are_spaces() {
    let prefixes = "Prefix,Status,Children,VRF,Utilization,Tenant,Description,Prefix (Flat)\n\
        10.0.0.0/8,Container,2,,1,,,10.0.0.0/8\n\
        10.1.0.0/24,Active,0,Global,0,,,10.1.0.0/24\n\
        10.1.0.0/24,Deprecated,0,lab,0,,,10.1.0.0/24\n\
        10.2.0.0/24,Reserved,0,prod,0,,,10.2.0.0/24\n";
    let sheet = read(prefixes, &[("prod".into(), "home".into())]).unwrap();
    assert_eq!(
        summary(&sheet),
        [
            "home 10.1.0.0/24 [10.1.0.0/24]",
            "home 10.2.0.0/24 [10.2.0.0/24]",
            "lab 10.1.0.0/24 [10.1.0.0/24]"
        ]
    );
    assert_eq!(sheet.skipped, [sheet::Skipped { row: 2, reason: Skip::Container }]);
    assert!(read(prefixes, &[("prd".into(), "home".into())]).unwrap_err().contains("no row has"));

    let ranges = "Start address,End address,Size,VRF\n10.0.0.10/24,10.0.0.20/24,11,\n";
    assert_eq!(
        format!("{:?}", read(ranges, &[]).unwrap().pools[0].ranges),
        "[10.0.0.10-10.0.0.20]"
    );
}

#[test]
fn rows_and_cells_can_add_up_to_one_reservation() {
    let text = "name,range\na,\"fd00::1, 10.0.0.5 – 10.0.0.9\"\na,10.0.0.0 / 30\n";
    let sheet = read(text, &[]).unwrap();
    assert_eq!(summary(&sheet), ["home a [10.0.0.0/30, 10.0.0.5-10.0.0.9, fd00::1/128]"]);
}

#[test]
fn a_mistake_is_named_by_the_row_that_a_spreadsheet_shows() {
    let after_gaps =
        "Plan\r\n\r\nprefix,note\r\n10.0.0.0/24,\"a\r\nb\"\r\n\r\n,\r\n10.0.1.7/24\r\nx\r\n";
    for (text, cause) in [
        (after_gaps, "2 rows cannot be used:\n  row 7: \"10.0.1.7/24\" has host bits set; write"),
        (after_gaps, "row 8: \"x\" is not an IP address"),
        ("network,bits\n10.0.0.0,24", "row 2: 10.0.0.0 has no prefix length"),
        ("network,mask\n10.0.0.0,255.0.255.0", "row 2: \"255.0.255.0\" is not a mask"),
        ("network,mask\n10.0.0.0/24,16", "row 2: 10.0.0.0/24 disagrees with the mask 16"),
        ("start address,end address\n10.0.0.1/24,", "row 2: it has no end address"),
        ("Start IP,To\n10.0.0.1,10.0.0.9", "none named \"End address\""),
        ("Start IP,Last IP\n10.0.0.1,", "row 2: it has no end address"),
        ("prefix\n010.0.0.0/24", "row 2: \"010.0.0.0/24\" has leading zeros"),
        ("prefix\n10.0.0.0/24,10.1.0.0/24", "row 2: it has more cells than the header"),
        ("name,prefix\n10.0.0.0/24,", "row 2: it has an address, but none under \"prefix\""),
        ("prefix,note\n10.0.0.0/24,\"a\n10.1.0.0/24,b\n", "row 2 opens a quote"),
        (
            "prefix,note\n10.0.0.0/24,\x1b[2J",
            "row 2: the description \"\\u{1b}[2J\" holds a control",
        ),
        ("prefix,Prefix\n10.0.0.0/24,10.1.0.0/24", "two columns named"),
        ("prefix,status\n10.0.0.0/8,container", "no network to reserve"),
        ("10.0.0.0/24,lan", "no header row"),
        ("", "no header row"),
    ] {
        let error = read(text, &[]).unwrap_err();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
    assert!(read(b"prefix,name\n10.0.0.0/24,Troms\xf8", &[]).unwrap_err().contains("CSV UTF-8"));
    assert!(read(vec![b'\n'; 17 << 20], &[]).unwrap_err().contains("limit of 16 MiB"));
    let many: String = (0..=20_000).map(|n| format!("fd00:{n:x}::/32\n")).collect();
    assert!(read(format!("prefix\n{many}"), &[]).unwrap_err().contains("limit of 20000"));
}

#[test]
fn the_preview_names_just_the_claims_that_the_ledger_then_finds_in_conflict() {
    let mut named_in_all = 0;
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut block = |shortest| {
            let address = [10, 0, 0, random.random::<u8>()].into();
            Block::containing(address, random.random_range(shortest..=32)).unwrap()
        };
        let mut ledger = Ledger::default();
        let ranges = [block(24), block(24), block(24)];
        ledger.put_pool(Pool::drawing(PoolKey::new("s", "draws", "p"), ranges)).unwrap();
        for n in 0..24 {
            let key = ClaimKey::new(["draws", "mirrors"][n % 2], n.to_string(), "p");
            let (space, blocks) = (["s", "s", "t"][n % 3].into(), vec![block(25), block(28)]);
            ledger.adopt(&Adoption { key, space, owner: Owner::default(), blocks }).unwrap();
        }
        let wanted =
            ["a", "b"].map(|it| Pool::reserved(PoolKey::new("s", "admin", it), [block(25)]));
        let preview = |ledger: &Ledger| {
            let pools: Vec<_> = ledger.pools().map(|pool| Pool::clone(pool)).collect();
            plan(wanted.to_vec(), &pools, &ledger.claims().cloned().collect::<Vec<_>>()).unwrap()
        };
        let named = preview(&ledger).into_iter().flat_map(|step| step.affected);
        let named: BTreeSet<_> = named.map(|claim| claim.key.clone()).collect();

        ledger.replace_pools("admin", &wanted).unwrap();
        let conflicts = ledger.conflicts().into_iter().filter(|it| !it.reservations.is_empty());
        let found = conflicts.flat_map(|it| it.claims).map(|claim| claim.key.clone()).collect();
        assert_eq!(named, found, "seed {seed}");
        named_in_all += named.len();
        for step in preview(&ledger) {
            assert!(step.action == Action::Keep && step.affected.is_empty(), "seed {seed}");
        }
    }
    assert!(named_in_all > 50);
}
