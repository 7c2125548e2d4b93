//! A guest for Bento's wasm processor: it copies the "id" of a JSON body to the metadata.
//!
//! It favours Bento. It is in Rust, whose modules are the smallest and fastest, and it
//! stops at the ID without checking the rest of the body.

#[link(wasm_import_module = "bento_wasm")]
extern "C" {
    /// Returns the body's address in the high half, and its length in the low.
    fn v0_msg_as_bytes() -> u64;
    fn v0_msg_set_meta(key: *const u8, key_len: usize, value: *const u8, value_len: usize);
}

/// The host calls this for room to put the body in.
#[no_mangle]
pub extern "C" fn allocate(len: usize) -> *mut u8 {
    std::mem::ManuallyDrop::new(Vec::with_capacity(len)).as_mut_ptr()
}

#[no_mangle]
pub extern "C" fn process() {
    let body = unsafe {
        let place = v0_msg_as_bytes();
        let len = place as u32 as usize;
        Vec::from_raw_parts((place >> 32) as *mut u8, len, len)
    };
    if let Some(id) = find_id(&body) {
        unsafe { v0_msg_set_meta(b"id".as_ptr(), 2, id.as_ptr(), id.len()) }
    }
}

fn find_id(body: &[u8]) -> Option<&[u8]> {
    const KEY: &[u8] = br#""id":""#;
    let start = body.windows(KEY.len()).position(|text| text == KEY)? + KEY.len();
    body[start..].split(|&byte| byte == b'"').next()
}
