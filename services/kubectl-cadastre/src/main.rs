#[tokio::main]
async fn main() -> std::process::ExitCode {
    cadastre_kubectl::main().await
}
