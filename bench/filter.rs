//! What builtin:jsonid does, in Rust, as Bento's guest is.

use wasmrouter::{Message, Result};

wasmrouter::register!(extract_id);

fn extract_id(m: &mut Message) -> Result {
    m.set_id(m.json("id")?.ok_or("the body has no id")?.text());
    Ok(())
}
