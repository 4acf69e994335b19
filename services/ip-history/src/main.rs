//! ip-history records which Pod, Node or Service had which address, and when.

use std::process::ExitCode;

fn main() -> ExitCode {
    cadastre_runtime::main("ip-history", 7431, cadastre_ip_history::run)
}
