//! cert-issuer: keeps the Secrets of Cadastre's mutual TLS present and current.

mod certificates;
mod flags;
mod secrets;

fn main() -> std::process::ExitCode {
    cadastre_runtime::main("cert-issuer", 7428, secrets::keep)
}
