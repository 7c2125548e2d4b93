//! The Rust guest of the host's tests, on the bare ABI. It is built with the
//! features that Rust may emit: SIMD, bulk memory, saturating conversions and
//! indirect calls. The body's first word says what it does. To rebuild it:
//!
//!     rustc --edition 2021 --target wasm32-unknown-unknown --crate-type cdylib \
//!         -C opt-level=3 -C lto -C strip=symbols -C target-feature=+simd128 probe.rs

use std::collections::BTreeMap;
use std::hint::black_box;

#[link(wasm_import_module = "router_v1")]
extern "C" {
    fn read_body(offset: u32, out: *mut u8, size: u32) -> u32;
}

#[no_mangle]
pub extern "C" fn router_v1_reserve(size: u32) -> *mut u8 {
    vec![0; size as usize].leak().as_mut_ptr()
}

#[no_mangle]
pub extern "C" fn router_v1_start(_size: u32) -> u64 {
    0
}

#[no_mangle]
pub extern "C" fn router_v1_filter(_size: u32) -> u64 {
    let mut body = vec![0; 4096];
    let size = unsafe { read_body(0, body.as_mut_ptr(), 4096) };
    let text = String::from_utf8_lossy(&body[..size as usize]);
    let answer = match text.split(' ').next() {
        Some("spin") => loop {
            black_box(());
        },
        Some("recurse") => recurse(0).to_string(),
        Some("hoard") => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        Some("panic") => panic!(),
        _ => summarize(&text),
    };
    let (body_tag, emit_tag) = (48, 49);
    let mut reply = vec![body_tag];
    reply.extend((answer.len() as u32).to_le_bytes());
    reply.extend(answer.bytes());
    reply.extend([emit_tag, 0, 0, 0, 0]);
    let reply = reply.leak();
    (reply.as_ptr() as u64) << 32 | reply.len() as u64
}

#[allow(unconditional_recursion)]
#[inline(never)]
fn recurse(depth: u32) -> u32 {
    recurse(depth.wrapping_add(1)).rotate_left(depth) / (depth | 1)
}

fn summarize(text: &str) -> String {
    let mut words = BTreeMap::new();
    for word in text.split(' ') {
        *words.entry(word.to_ascii_uppercase()).or_insert(0) += 1;
    }
    let sum: u32 = text.bytes().map(u32::from).sum();
    format!("{words:?} {sum} {}", (sum as f64).sqrt() as i32)
}
