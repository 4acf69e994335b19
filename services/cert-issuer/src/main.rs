//! cert-issuer: keeps the Secrets of Cadastre's mutual TLS present and current.

mod flags;
mod from_hub;
mod rounds;
mod secrets;

fn main() -> std::process::ExitCode {
    cadastre_runtime::main("cert-issuer", 7428, rounds::keep)
}
