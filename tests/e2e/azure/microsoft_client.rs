//! The stand-in, as seen by a client that we did not write.

use std::time::Duration;

use cadastre_tests::{
    Program,
    arm::{Arm, Fault, GROUP, SUBSCRIPTION, Vm},
    workspace,
};

use super::token;

#[tokio::test]
async fn microsofts_python_client_understands_the_stand_in() {
    let arm = Arm::start();
    arm.set(|settings| {
        settings.page_size = 1;
        settings.operation_time = Duration::from_millis(300);
    });
    arm.put_vm(&Vm::standalone("solo", &["10.0.0.4"]));
    for instance in 0..2 {
        arm.put_vm(&Vm::uniform("pool", instance, &[&format!("10.0.1.{instance}")]));
    }
    let token = token(&arm).await;
    arm.inject(Fault::throttle(1).on("GET"));
    arm.inject(Fault::failed_operation("InternalServerError").at("doomed"));

    let python = Program::tool("lab-python")
        .arg(workspace().join("tests/e2e/azure/microsoft_client.py"))
        .arg(arm.url())
        .arg(arm.authority_file())
        .args([&token, SUBSCRIPTION, GROUP]);
    python.run().await.success();
    assert_eq!(Vec::from_iter(arm.next_hops().keys()), ["10.244.0.0/24", "10.244.1.0/24"]);
}
