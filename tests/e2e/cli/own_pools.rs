//! Pools and claims made by hand, and the commands that show them.

use cadastre_client::Writer;
use cadastre_ledger::{Adoption, ClaimKey, Owner};
use cadastre_tests::Authority;
use jiff::Timestamp;

use super::*;

#[tokio::test]
async fn pools_are_created_drawn_from_and_deleted() {
    let cli = Cli::start().await;
    for list in ["pools", "claims", "conflicts"] {
        assert_eq!(cli.ok(list).await, "");
        assert_eq!(cli.json(list).await, json!({"items": []}));
    }
    let create = "pools create vpn 10.8.0.0/22,FD00:8::/48 --exclude 10.8.0.0/24 --reuse-delay 90m";
    cli.prints(create, "pool vpn created").await;
    cli.prints(create, "pool vpn unchanged").await;
    cli.refuses("pools create vpn 10.9.0.0/24", "pass --replace").await;

    for _ in 0..2 {
        let granted = cli.ok("allocate oslo --pool vpn --ipv4 /26 --ipv6 /64 --kind Site").await;
        assert_has(&granted, "10.8.1.0/26 Site oslo default\nfd00:8::/64 Site oslo default\n");
    }
    cli.prints("allocate db --pool vpn", "10.8.1.64/32 db default\nfd00:8:0:1::/128 db").await;
    cli.prints("allocate gw --pool vpn --ipv4 10.8.3.1", "10.8.3.1/32 gw").await;
    cli.prints("pools", "admin vpn drawing 10.8.0.0/22 768 66 702 8%\n").await;
    cli.prints("claims", "default 10.8.1.0/26,fd00:8::/64 Site oslo default admin vpn held").await;
    assert_eq!(cli.each("claims --pool vpn", "/owner/name").await, json!(["oslo", "db", "gw"]));
    for filter in ["claims --pool x", "claims --space x", "claims --manager x", "pools --space x"] {
        assert_eq!(cli.json(filter).await, json!({"items": []}));
    }

    // The whole shape, since scripts rely on it.
    let (pool, claim) = (cli.json("pools").await, cli.json("claims").await);
    let (pool, claim) = (&pool["items"][0], &claim["items"][2]);
    let (size, used) = (1u128 << 80, (1u128 << 64) + 1);
    let usage = |family, size: u128, used: u128| {
        let [size, used, free] = [size, used, size - used].map(|count| count.to_string());
        json!({"family": family, "size": size, "used": used, "reserved": "0", "resting": "0", "free": free})
    };
    let expected = json!({
        "space": "default", "manager": "admin", "name": "vpn", "reserved": false,
        "ranges": ["10.8.0.0/22", "fd00:8::/48"], "exclusions": ["10.8.0.0/24"],
        "reuseDelay": "1h30m", "description": "", "since": pool["since"],
        "usage": [usage("IPv4", 768, 66), usage("IPv6", size, used)],
    });
    assert_eq!(*pool, expected);
    let since: Timestamp = claim["holdings"][0]["since"].as_str().unwrap().parse().unwrap();
    let expected = json!({
        "space": "default", "manager": "admin", "purpose": "default",
        "owner": {"uid": "gw", "kind": "", "namespace": "", "name": "gw"},
        "holdings": [{"block": "10.8.3.1/32", "since": since}], "pools": ["vpn"], "contested": false,
    });
    assert_eq!(*claim, expected);
    let yaml = cli.cli(&["pools", "-o", "yaml"]).await.success();
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), cli.json("pools").await);

    for (line, cause) in [
        ("allocate x --pool vpn --ipv4 10.8.1.5", "is held by Site oslo (admin)"),
        ("allocate x --pool vpn --ipv4 /22", "no room for an IPv4 /22 in pool vpn"),
        ("allocate x --pool vpn --ipv4 10.8.0.5", "outside or excluded"),
        ("allocate x --pool vpn --ipv4 /33", "from /0 to /32"),
        ("allocate x --pool vpn --ipv4 0", "at least 1"),
        ("allocate x --pool vpn --ipv6 10.8.2.1", "that is IPv4"),
        ("allocate x --pool vnp", "there is no pool vnp"),
        ("pools create p 10.0.0.7/24", "write 10.0.0.0/24"),
        ("pools create p 10.8.2.0/24 --manager other", "overlaps pool vpn (admin)"),
        ("pools delete vpn vnp", "nothing was deleted"),
        ("whois 010.8.0.1", "write 10.8.0.1"),
        ("whois 10.8.0.1 --at soon", "write a time"),
        ("pools -o wide", "table, json, yaml"),
    ] {
        cli.refuses(line, cause).await;
    }

    cli.prints("pools create vpn 10.8.1.0/24 --replace", "pool vpn replaced").await;
    assert_eq!(cli.each("claims", "/pools").await, json!([["vpn"], ["vpn"], []]));
    cli.prints("pools delete vpn vnp --ignore-not-found", "vpn 10.8.1.0/24").await;
    assert_eq!(cli.each("claims", "/pools").await, json!([[], [], []]));
}

#[tokio::test]
async fn whois_follows_an_address_through_its_life() {
    let cli = Cli::start().await;
    cli.ok("pools create p 10.0.0.0/24 --exclude 10.0.0.0/28").await;
    cli.ok("reserve printers 10.0.0.240/28").await;
    let granted = cli.json("allocate a --pool p --ipv4 /28").await;
    let since: Timestamp = granted["holdings"][0]["since"].as_str().unwrap().parse().unwrap();
    cli.prints("whois 10.0.0.17", "10.0.0.17 is held by a (admin).").await;
    cli.prints("whois 10.0.0.0/24", "10.0.0.0/24 is in part held by a (admin).").await;
    cli.refuses("release 10.0.0.17", "as in `release a 10.0.0.17`").await;
    cli.refuses("release a 10.0.0.99", "holds 10.0.0.16/28, not 10.0.0.99").await;
    let outcome = cli.json("release a 10.0.0.24/29").await;
    assert_eq!(outcome["released"], json!(["10.0.0.24/29"]));
    assert_eq!(outcome["claim"]["holdings"][0]["block"], "10.0.0.16/29");
    cli.prints("release a", "10.0.0.16/29 a default").await;
    cli.refuses("release a", "has no such claim").await;
    let nothing = json!({"released": [], "claim": null});
    assert_eq!(cli.json("release a --ignore-not-found").await, nothing);

    for (asked, state, words) in [
        ("10.0.0.17", "resting", "is released, and resting"),
        (&format!("10.0.0.17 --at {since}"), "held", "was held by a (admin)"),
        ("10.0.0.17 --at 30d", "unknown", "History only goes back to"),
        ("10.0.0.1", "excluded", "is excluded"),
        ("10.0.0.99", "free", "is free"),
        ("10.0.0.241", "reserved", "10.0.0.240/28 reserved printers admin"),
        ("10.0.0.99 --space other", "unmanaged", "in no pool"),
        ("::1", "unmanaged", "in no pool"),
    ] {
        assert_eq!(cli.json(&format!("whois {asked}")).await["state"], state, "{asked}");
        cli.prints(&format!("whois {asked}"), words).await;
    }
}

#[tokio::test]
async fn conflicts_are_shown_and_release_never_guesses() {
    let cli = Cli::start().await;
    let writer = Writer { manager: "vms".into(), ..Writer::default() };
    let adoption = |uid, namespace, name| Adoption {
        key: ClaimKey::new("", uid, "nic"),
        space: "default".into(),
        owner: Owner::new("VM", namespace, name),
        blocks: vec!["10.0.0.1".parse().unwrap()],
    };
    let all = [("1", "red", "web"), ("2", "blue", "web"), ("3", "", "\u{202e}bew")];
    let all = all.map(|(uid, namespace, name)| adoption(uid, namespace, name));
    cli.client().adopt(&writer, &all).await.unwrap().all().unwrap();

    cli.prints("conflicts", "default 10.0.0.1/32 held by 3 claims VM blue/web vms").await;
    cli.prints("whois 10.0.0.1", "is held by 3 claims").await;
    assert_eq!(cli.each("claims", "/contested").await, json!([true, true, true]));
    assert_eq!(cli.each("conflicts", "/claims/2/owner/name").await, json!(["\u{202e}bew"]));
    for command in ["claims", "conflicts", "whois 10.0.0.1", "export"] {
        for format in ["table", "json", "yaml"] {
            let text = cli.ok(&format!("{command} -o {format}")).await;
            assert!(text.is_ascii() && text.contains("bew"), "{text:?}");
        }
    }
    cli.refuses("pools delete \x1b[2J", r"\u{1b}[2J").await;

    cli.refuses("release red/web", "is not yours").await;
    cli.refuses("release web --force", "several claims match").await;
    cli.refuses("release red/web --force --purpose disk", "no such claim").await;
    cli.prints("release red/web --force", "10.0.0.1/32 VM red/web nic").await;
    cli.ok("release 3 --manager vms").await;
    assert_eq!(cli.each("claims", "/owner/uid").await, json!(["2"]));
    assert_eq!(cli.json("conflicts").await, json!({"items": []}));
}

#[tokio::test]
async fn a_certificate_decides_what_may_be_done() {
    let authority = Authority::generate();
    let server = format!("--tls-dir={}", authority.server().display());
    let cli = Cli(Allocator::start_with(&[&server]).await);
    let [admin, reader] = ["cadastre:admins", "cadastre:readers"]
        .map(|group| authority.client(&group.replace(':', "-"), group));
    cli.ok(&format!("--tls-dir {} reserve lan 10.0.0.0/24", admin.display())).await;
    let pools = cli.cli_program().env("CADASTRE_TLS_DIR", &reader).env("CADASTRE_OUTPUT", "json");
    assert_eq!(pools.arg("pools").run().await.json()["items"][0]["name"], "lan");
    cli.refuses(&format!("pools delete lan --tls-dir {}", reader.display()), "may only read").await;
    cli.refuses("pools", "set --tls-dir").await;
    cli.refuses("pools --tls-dir /nonexistent", "cannot read /nonexistent/ca.crt").await;
    cli.refuses("pools --allocator nonsense", "not an allocator's URL").await;
    cli.kill();
    cli.refuses("pools", "cannot reach the allocator").await;
}
