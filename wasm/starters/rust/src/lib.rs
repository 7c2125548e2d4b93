//! This filter drops heartbeats, takes each order's ID from its JSON body, and
//! marks the large orders.
//!
//! `config = { large_above = 500 }`

use wasmrouter::{Config, Filter, Message, Result};

wasmrouter::register_with_config!(start);

fn start(config: &mut Config) -> Result<Filter> {
    let large_above = config.get("large_above")?.unwrap_or(100.0);
    Ok(Box::new(move |m| filter(m, large_above)))
}

fn filter(m: &mut Message, large_above: f64) -> Result {
    if m.message_type() == "heartbeat" {
        m.discard();
        return Ok(());
    }

    match m.json("order.id")? {
        Some(id) if id.is_string() || id.is_number() => m.set_id(id.text()),
        _ => return Err("the order has no ID".into()), // fails the message
    }

    let total = m.json("order.total")?.and_then(|total| total.as_f64());
    if total.is_some_and(|total| total > large_above) {
        m.set_property("large", true);
        wasmrouter::count("large_orders", 1);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_order_is_marked() -> Result {
        let mut filter = wasmrouter::start(start, r#"{"large_above": 200}"#)?;
        let mut m = Message::new(r#"{"order": {"id": "A-1", "total": 250}}"#);
        filter(&mut m)?;
        assert_eq!(m.id(), "A-1");
        assert_eq!(m.property("large"), Some(true.into()));
        Ok(())
    }

    #[test]
    fn order_with_no_id_fails() {
        assert!(filter(&mut Message::new(r#"{"order": {}}"#), 100.0).is_err());
    }
}
