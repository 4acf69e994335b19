//! Getting into the database: privileges, passwords and TLS.

use std::{fs, os::unix::fs::PermissionsExt};

use cadastre_allocator::store::{self, Database, Role};
use cadastre_tests::{Authority, Postgres, Program, scratch_dir};

use super::{replicas::roles, stores::Loaded, *};

/// Why the store at `url` cannot be loaded, or nothing.
async fn problem(url: &str) -> String {
    let store = match Database::new(url, None) {
        Ok(database) => store::Postgres::new(&database),
        Err(error) => return format!("{error:#}"),
    };
    Loaded::load(store, Role::Follower).await.err().map(|it| it.to_string()).unwrap_or_default()
}

/// What an allocator that does not start says.
async fn last_words(allocator: Allocator) -> String {
    assert!(!allocator.exited().await.success());
    allocator.log()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_privilege_or_a_newer_format_is_named_and_no_password_is_ever_shown() {
    let postgres = Postgres::start().await;
    let (address, dir) = (postgres.address(), scratch_dir());
    postgres.sql("CREATE ROLE guest LOGIN PASSWORD 'hush:hush'").await;
    let guest = format!("postgres://guest:hush%3Ahush@{address}/cadastre");
    let mut logs = last_words(Allocator::on_postgres(&guest, &[])).await;
    assert!(logs.contains("the role guest lacks CREATE on the schema public"), "{logs}");

    let owner = Allocator::on_postgres(&postgres.url(), &[]);
    roles(&[&owner]).await;
    owner.terminate().await;
    postgres.sql("GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO guest").await;
    assert!(problem(&guest).await.contains("lacks UPDATE, DELETE on the table cadastre_head"));
    postgres.sql("GRANT UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO guest").await;

    let program = || {
        let program = Program::binary("allocator").arg("--store=postgres").env("RUST_LOG", "trace");
        program.env("CADASTRE_DATABASE", format!("postgres://guest@{address}/cadastre"))
    };
    let (file, passfile) = (dir.path().join("password"), dir.path().join(".pgpass"));
    fs::write(&file, "hush-but-wrong\n").unwrap();
    let rotated = Allocator::spawn_program(program().flag("--database-password-file", &file));
    rotated.wait_for_log("password authentication failed").await;
    fs::write(&file, "hush:hush\n").unwrap();
    roles(&[&rotated]).await;
    fs::write(&passfile, format!("127.0.0.1:{}:*:guest:hush\\:hush\n", address.port())).unwrap();
    fs::set_permissions(&passfile, fs::Permissions::from_mode(0o600)).unwrap();
    for program in [
        program().env("CADASTRE_DATABASE", &guest),
        program().env("PGPASSWORD", "hush:hush"),
        program().env("PGPASSFILE", &passfile),
        program().env("HOME", dir.path()),
    ] {
        logs += &program.clone().arg("--help").run().await.success();
        let follower = Allocator::spawn_program(program);
        follower.ready().await;
        logs += &follower.log();
    }
    rotated.terminate().await;
    logs += &rotated.log();

    postgres.sql("UPDATE cadastre_head SET format = 99").await;
    for (url, cause) in [
        (guest.clone(), "has format 99"),
        (format!("postgres://guest:hush/hush@{address}"), "write @ as %40"),
        (format!("{guest}?target_session_attrs=standby"), "only a primary"),
    ] {
        let log = last_words(Allocator::on_postgres(&url, &[])).await;
        assert!(log.contains(cause), "{log}");
        logs += &log;
    }
    logs += &last_words(Allocator::spawn(&[&format!("--database={guest}")])).await;
    assert!(logs.contains("set --store=postgres"));
    assert!(!logs.contains("hush"));
    assert!(problem(&format!("{guest}?sslmode=require")).await.contains("does not support TLS"));
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_is_as_the_url_says() {
    let (authority, stranger) = (Authority::generate(), Authority::generate());
    let served = authority.server_named("localhost");
    let postgres = Postgres::start_with_tls(&served).await;
    let password = Postgres::PASSWORD;
    let roles = format!(
        "CREATE ROLE certified LOGIN PASSWORD '{password}' IN ROLE cadastre;
        CREATE ROLE plain LOGIN PASSWORD '{password}' IN ROLE cadastre"
    );
    postgres.sql(&roles).await;
    let file = |dir: &std::path::Path, name| dir.join(name).display().to_string();
    let ours = format!("sslrootcert={}", file(&served, "ca.crt"));
    let itself = format!("sslrootcert={}", file(&served, "tls.crt"));
    let theirs = format!("sslrootcert={}", file(&stranger.server(), "ca.crt"));
    let own = authority.client("certified", "lab");
    let own = format!("sslcert={}&sslkey={}", file(&own, "tls.crt"), file(&own, "tls.key"));

    // `plain` gets in only without TLS. With it, `certified` must show a certificate.
    for (login, mode, more, expected) in [
        ("plain@localhost", "disable", "", ""),
        ("plain@localhost", "allow", "", ""),
        ("plain@localhost", "prefer", "", ""),
        ("plain@localhost", "require", "", "rejects connection"),
        ("cadastre@localhost", "prefer", "channel_binding=require", ""),
        ("cadastre@localhost", "disable", "channel_binding=require", "channel binding"),
        ("cadastre@localhost", "require", "", ""),
        ("cadastre@localhost", "require", &theirs, "UnknownIssuer"),
        ("cadastre@127.0.0.1", "verify-ca", &ours, ""),
        ("cadastre@127.0.0.1", "verify-ca", &theirs, "UnknownIssuer"),
        ("cadastre@localhost", "verify-ca", "sslrootcert=system", "needs sslmode=verify-full"),
        ("cadastre@localhost", "verify-full", &ours, ""),
        ("cadastre@localhost", "verify-full", &itself, ""),
        ("cadastre@127.0.0.1", "verify-full", &ours, "not valid for name"),
        ("cadastre@localhost", "verify-full", "sslrootcert=system", "UnknownIssuer"),
        ("cadastre@localhost", "verify-full", "sslrootcert=/absent", "cannot read /absent"),
        ("cadastre@localhost", "strict", "", "sslmode must be"),
        ("certified@localhost", "require", "", "requires a valid client certificate"),
        ("certified@localhost", "require", &own, ""),
    ] {
        let port = postgres.address().port();
        let url =
            format!("postgres://{login}:{port}/cadastre?password={password}&sslmode={mode}&{more}");
        let problem = problem(&url).await;
        let is_expected = problem.contains(expected) && problem.is_empty() == expected.is_empty();
        assert!(is_expected, "{url}: {problem}");
    }
}
