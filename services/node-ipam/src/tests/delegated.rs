//! `--delegated`.

use cadastre_claims::Delegated;

use super::*;

#[test]
fn nodes_get_each_family_that_is_delegated_within_the_flags_range() {
    let lack = "nothing is delegated";
    for (flags, delegated, expected) in [
        ("", "", lack),
        ("", "10.4.0.0/16", "[Prefix(V4, 24)] from [10.4.0.0/16]"),
        (
            "",
            "10.4.0.0/16,fd00::/48",
            "[Prefix(V4, 24), Prefix(V6, 64)] from [10.4.0.0/16, fd00::/48]",
        ),
        (
            "--cluster-cidr=10.4.128.0/17",
            "10.4.0.0/16,fd00::/48",
            "[Prefix(V4, 24)] from [10.4.128.0/17]",
        ),
        (
            "--cluster-cidr=10.0.0.0/8,fd00::/8",
            "10.4.0.0/16",
            "nothing of --cluster-cidr fd00::/8 is delegated to this cluster",
        ),
    ] {
        let settings = flags::tests::settings(&format!("--delegated {flags}")).unwrap();
        let addresses = parse_list::<Block>(delegated).unwrap().into_iter().collect();
        let delegated = Delegated { addresses, lack: delegated.is_empty().then(|| lack.into()) };
        let key = PoolKey::new("s", "m", "cluster-cidr");
        let catalog =
            Catalog::new(&settings, &delegated, true, &key, [].into_iter(), [].into_iter());
        let [pool] = &*catalog.pools else { panic!("{:?}", catalog.pools) };
        let offered = catalog
            .offers("a", &Default::default())
            .first()
            .map(|it| format!("{:?} from {:?}", it.wants(), pool.ranges));
        assert_eq!(
            (offered.or(catalog.lack.clone()).unwrap(), pool.delegated),
            (expected.into(), true),
            "{flags}"
        );
    }
}
