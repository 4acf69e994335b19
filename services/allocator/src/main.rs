fn main() -> std::process::ExitCode {
    cadastre_runtime::main("allocator", 7421, cadastre_allocator::run)
}
