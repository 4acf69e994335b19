//! The allocator, from a gRPC client that has none of our files.

use cadastre_tests::{Allocator, Authority, Program, workspace};
use serde_json::{Value, json};

#[tokio::test]
async fn grpcurl_needs_no_files() {
    let allocator = Allocator::start().await;
    let address = allocator.address().to_string();
    let grpcurl = || Program::tool("grpcurl").arg("-plaintext");
    let call = |method: &str, request: Value| {
        grpcurl().args(["-d", &request.to_string(), &address, method]).run()
    };
    let ours = |method, request| call(&format!("cadastre.v1.AllocatorService/{method}"), request);

    let services = grpcurl().args([&address, "list"]).run().await.success();
    for service in
        ["cadastre.v1.AllocatorService", "cadastre.v1.ClusterService", "grpc.health.v1.Health"]
    {
        assert!(services.lines().any(|line| line == service), "{services}");
    }
    let described = grpcurl().args([&address, "describe"]).run().await.success();
    assert!(described.contains("// Says what is at an address or prefix"), "{described}");
    for service in ["", "cadastre.v1.AllocatorService"] {
        let health = call("grpc.health.v1.Health/Check", json!({"service": service})).await;
        assert_eq!(health.json(), json!({"status": "SERVING"}));
    }

    ours("PutPools", json!({"pools": [{"name": "p", "ranges": ["10.0.0.0/24"]}]})).await.success();
    let item = |uid| {
        let wants = json!([{"family": "FAMILY_IPV4", "prefixLength": 24}]);
        json!({"owner": {"uid": uid}, "pools": ["p"], "wants": wants})
    };
    let reply = ours("Allocate", json!({"items": [item("a"), item("b")]})).await.json();
    assert_eq!(reply["results"][0]["claim"]["holdings"][0]["block"], "10.0.0.0/24");
    assert_eq!(reply["results"][1]["error"]["reason"], "REASON_POOL_EXHAUSTED");
    let reply = ours("Lookup", json!({"block": "10.0.0.9"})).await.json();
    assert_eq!(reply["paths"][0]["claims"][0]["owner"]["uid"], "a");

    let refusal = ours("Lookup", json!({"block": "10.0.0.9/24"})).await.failure();
    for part in ["InvalidArgument", "write 10.0.0.0/24", r#""reason": "INVALID""#] {
        assert!(refusal.contains(part), "{refusal}");
    }
}

/// The shell examples of the manual's page, with the allocator's address in place of the default.
fn examples(allocator: &Allocator) -> Vec<String> {
    let page = std::fs::read_to_string(workspace().join("docs/api.md")).unwrap();
    let page = page.replace("127.0.0.1:7420", &allocator.address().to_string());
    page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

#[tokio::test]
async fn the_manuals_examples_run_as_written() {
    let authority = Authority::generate();
    let tls = format!("--tls-dir={}", authority.server().display());
    let folder = authority.client("vpn", "cadastre:managers");
    for (example, flags) in [&[][..], &[&*tls]].into_iter().enumerate() {
        let allocator = Allocator::start_with(flags).await;
        let script = format!(
            "cd \"$1\"; grpcurl() {{ \"$GRPCURL\" \"$@\"; }}; {}",
            examples(&allocator)[example]
        );
        let bash = Program::new("bash").args(["-ec", &script, "-"]).arg(&folder);
        let output = bash.env("GRPCURL", cadastre_tests::tool("grpcurl")).run().await.success();
        assert!(output.contains("10.8.0.0/16"), "{output}");
    }
}
