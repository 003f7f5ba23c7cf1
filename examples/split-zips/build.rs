//! Has CMake build native/, and links it.

use std::{env, process::Command};

fn cmake(arguments: &[&str]) {
    let status = Command::new("cmake").args(arguments).status();
    assert!(status.expect("cannot start cmake").success());
}

fn main() {
    let out = env::var("OUT_DIR").unwrap();
    let cuda = env::var("CUDA_HOME").expect("CUDA_HOME is not set");
    cmake(&["-S", "native", "-B", &out, "-DCMAKE_BUILD_TYPE=Release"]);
    cmake(&["--build", &out, "-j", &env::var("NUM_JOBS").unwrap()]);

    println!("cargo:rerun-if-changed=native");
    println!("cargo:rustc-link-search={out}");
    println!("cargo:rustc-link-search={cuda}/lib64");
    for library in ["static=native", "cudart", "nvrtc", "stdc++"] {
        println!("cargo:rustc-link-lib={library}");
    }
}
