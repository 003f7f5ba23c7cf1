//! A toy inference engine: one kernel is built in, and one is compiled at its first use.

use std::ffi::{CStr, CString};
use std::os::{raw::c_char, unix::ffi::OsStrExt};
use std::path::{Path, PathBuf};
use std::{env, error::Error, fs};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;
pub const VERSION: &str = env!("TOKENS_VERSION");
const SAMPLE: &str = concat!(include_str!("sample.cu"), "\0");

extern "C" {
    fn compile_kernel(source: *const u8, headers: *const c_char, file: *const c_char) -> bool;
    fn generate_on_gpu(ptx: *const c_char, count: i32, weight: u32, out: *mut u32)
        -> *const c_char;
}

fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// `current_exe` reads /proc/self/exe, which is right however the program was launched.
fn header_folder() -> Result<PathBuf> {
    Ok(match env::var_os("TOKENS_CCCL") {
        Some(folder) => folder.into(),
        None => env::current_exe()?.with_file_name("../include/cccl"),
    })
}

/// The cache knows a kernel only by its name, so each version has a cache of its own.
pub fn prepare_kernel() -> Result<CString> {
    let cache = Path::new(&env::var("HOME")?).join(format!(".cache/tokens-{VERSION}"));
    let file = cache.join("sample.ptx");
    let (ptx, headers) = (c_path(&file)?, c_path(&header_folder()?)?);
    fs::create_dir_all(cache)?;
    if file.exists() {
        eprintln!("the kernel came from the cache");
    } else if !unsafe { compile_kernel(SAMPLE.as_ptr(), headers.as_ptr(), ptx.as_ptr()) } {
        return Err("cannot compile the kernel".into());
    }
    Ok(ptx)
}

/// A model is a file that holds one number.
pub fn generate(model: &str) -> Result<String> {
    let weight = fs::read_to_string(model)?.trim().parse()?;
    let mut tokens = [0; 10];
    let ptx = prepare_kernel()?;
    let error = unsafe { generate_on_gpu(ptx.as_ptr(), 10, weight, tokens.as_mut_ptr()) };
    if !error.is_null() {
        return Err(unsafe { CStr::from_ptr(error) }.to_string_lossy().into());
    }
    Ok(format!("{tokens:?}"))
}
