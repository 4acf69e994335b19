//! Compiles the protos with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

const HISTORY: &str = "cadastre/v1/history.proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=../../proto");
    let mut compiler = protox::Compiler::new(["../../proto"])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_file("cadastre/v1/allocator.proto")?;
    compiler.open_file("cadastre/v1/clusters.proto")?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    // Each server's reflection lists only its own services.
    let mut history = protox::Compiler::new(["../../proto"])?;
    history.include_imports(true).include_source_info(true).open_file(HISTORY)?;
    fs::write(out.join("history.bin"), history.encode_file_descriptor_set())?;
    compiler.open_file(HISTORY)?;
    tonic_prost_build::configure().compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
