//! What a filter imports from the router. The linker leaves out what it never uses.
//!
//! Each call is safe because the router reads and writes only within the sizes
//! that it is given, and keeps no address.

use crate::abi::{self, Operation};
use crate::{Level, Result};

mod raw {
    #[link(wasm_import_module = "router_v1")]
    extern "C" {
        pub fn read_body(offset: usize, out: *mut u8, size: usize) -> usize;
        pub fn json_get(doc: *const u8, doc_size: usize, path: *const u8, path_size: usize, out: *mut u8, room: usize) -> u64;
        pub fn json_edit(
            operation: u32,
            doc: *const u8,
            doc_size: usize,
            path: *const u8,
            path_size: usize,
            value: *const u8,
            value_size: usize,
            out: *mut u8,
            room: usize,
        ) -> u64;
        pub fn read_result(out: *mut u8);
        pub fn log(level: u32, text: *const u8, size: usize);
        pub fn count(name: *const u8, size: usize, amount: u32);
        pub fn names_units();
    }

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    extern "C" {
        pub fn clock_time_get(clock: u32, precision: u64, nanoseconds: *mut u64) -> u32;
        pub fn random_get(out: *mut u8, size: usize) -> u32;
        pub fn fd_write(fd: u32, vectors: *const [usize; 2], count: usize, written: *mut usize) -> u32;
    }
}

pub fn read_body(size: usize) -> Vec<u8> {
    let mut body = Vec::with_capacity(size);
    unsafe {
        let copied = raw::read_body(0, body.as_mut_ptr(), size);
        body.set_len(copied);
    }
    body
}

fn locate(doc: Option<&[u8]>) -> (*const u8, usize) {
    const THE_BODY: usize = 0xffff_ffff;
    doc.map_or((std::ptr::null(), THE_BODY), |text| (text.as_ptr(), text.len()))
}

/// Gives a JSON function room for a short result, and fetches a longer one.
fn take_result(call: impl FnOnce(*mut u8, usize) -> u64) -> Result<Option<Vec<u8>>> {
    const ROOM: usize = 128;
    const DONE: u64 = 0;
    const NO_MATCH: u64 = 1;
    let mut result = Vec::with_capacity(ROOM);
    let outcome = call(result.as_mut_ptr(), ROOM);
    let size = outcome as u32 as usize;
    if size > ROOM {
        result = Vec::with_capacity(size);
        unsafe { raw::read_result(result.as_mut_ptr()) }
    }
    unsafe { result.set_len(size) }
    match outcome >> 32 {
        DONE => Ok(Some(result)),
        NO_MATCH => Ok(None),
        _ => Err(abi::text(&result).into()),
    }
}

pub fn json_get(doc: Option<&[u8]>, path: &str) -> Result<Option<Vec<u8>>> {
    let (doc, size) = locate(doc);
    take_result(|out, room| unsafe { raw::json_get(doc, size, path.as_ptr(), path.len(), out, room) })
}

pub fn json_edit(operation: Operation, doc: Option<&[u8]>, path: &str, value: &str) -> Result<Option<Vec<u8>>> {
    let (doc, size) = locate(doc);
    take_result(|out, room| unsafe {
        raw::json_edit(operation as u32, doc, size, path.as_ptr(), path.len(), value.as_ptr(), value.len(), out, room)
    })
}

pub fn log(level: Level, text: &str) {
    unsafe { raw::log(level as u32, text.as_ptr(), text.len()) }
}

pub fn count(name: &str, amount: u32) {
    unsafe { raw::count(name.as_ptr(), name.len(), amount) }
}

pub fn declare_units() {
    unsafe { raw::names_units() }
}

pub fn now() -> i64 {
    const REAL_TIME: u32 = 0;
    let mut nanoseconds = 0;
    unsafe { raw::clock_time_get(REAL_TIME, 0, &mut nanoseconds) };
    (nanoseconds / 1_000_000) as i64
}

pub fn random(out: &mut [u8]) {
    unsafe { raw::random_get(out.as_mut_ptr(), out.len()) };
}

pub fn print_error(text: &str) {
    const STDERR: u32 = 2;
    unsafe { raw::fd_write(STDERR, &[text.as_ptr() as usize, text.len()], 1, &mut 0) };
}
