//! Stands for the rest of the workspace, which the CUDA check neither gets nor could build.

#[cfg(not(target_os = "macos"))]
compile_error!("this backend needs macOS");
