fn main() {
    let cuda = std::env::var("CUDA_HOME").expect("CUDA_HOME is not set");
    println!("cargo:rustc-link-search={cuda}/lib64");
    println!("cargo:rustc-link-lib=nvrtc");
}
