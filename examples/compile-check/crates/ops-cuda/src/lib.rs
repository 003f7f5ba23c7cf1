//! Kernels are text until NVRTC compiles them, so neither cargo nor the linker ever checks them.

use std::ptr::{null, null_mut};

type Program = *mut u8;

pub const LEAKY_RELU: &str = concat!(include_str!("../kernels/leaky_relu.cu"), "\0");

extern "C" {
    fn nvrtcCreateProgram(
        program: &mut Program,
        source: *const u8,
        name: *const u8,
        header_count: i32,
        headers: *const u8,
        header_names: *const u8,
    ) -> i32;
    fn nvrtcCompileProgram(program: Program, option_count: i32, options: *const u8) -> i32;
    fn nvrtcDestroyProgram(program: &mut Program) -> i32;
}

pub fn kernel_compiles() -> bool {
    let mut program = null_mut();
    unsafe {
        nvrtcCreateProgram(&mut program, LEAKY_RELU.as_ptr(), null(), 0, null(), null());
        let compiled = nvrtcCompileProgram(program, 0, null()) == 0;
        nvrtcDestroyProgram(&mut program);
        compiled
    }
}

#[test]
fn the_kernel_compiles() {
    assert!(kernel_compiles());
}
