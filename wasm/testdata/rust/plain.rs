//! A guest that takes no config, and never sets a unit.

wasmrouter::register!(filter);

fn filter(m: &mut wasmrouter::Message) -> wasmrouter::Result {
    m.set_id(m.unit());
    Ok(())
}
