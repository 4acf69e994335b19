//! The lab: real servers for the end-to-end tests, the benchmarks and the demo.
