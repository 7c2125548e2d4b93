//! For writing the router's filters in Rust.
//!
//! ```
//! use wasmrouter::{Message, Result};
//!
//! wasmrouter::register!(filter);
//!
//! fn filter(m: &mut Message) -> Result {
//!     if m.property("region").is_none_or(|region| region.as_str() != Some("EU")) {
//!         m.discard();
//!     }
//!     Ok(())
//! }
//! # fn main() {}
//! ```
//!
//! Under plain `cargo test` the same code runs with no router: give the filter a
//! [`Message::new`], and look at what it did.
//!
//! The router runs several instances of a filter, starts new ones at any time,
//! and may show it a message twice. So the ID, the unit and the parts of a split
//! must depend only on the message and the config.

#![warn(missing_docs)]

mod abi;
mod config;
mod headers;
mod index;
mod json;
mod message;
mod scan;
mod value;

#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod exports;
#[cfg_attr(target_family = "wasm", path = "imports.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native/mod.rs")]
mod host;

pub use config::{Config, FromJson};
pub use headers::Kind;
#[cfg(not(target_family = "wasm"))]
pub use host::counted;
pub use json::{check_edit_path, check_read_path, Json};
pub use message::Message;
pub use value::Value;

/// Any error, so `?` works on all of them, and `Err("reason".into())` makes one.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Looks at a message, and may change, discard or split it. An error fails the
/// message, which the router then tries again, dead-letters or holds.
pub type Filter = Box<dyn FnMut(&mut Message) -> Result>;

/// Makes a filter from its config. An error stops the router's start.
pub type Start = fn(&mut Config) -> Result<Filter>;

/// Names the filter of a module that takes no config: a `fn(&mut Message) -> Result`.
#[macro_export]
macro_rules! register {
    ($filter:expr) => {
        $crate::register_with_config!(|_| Ok(Box::new($filter)));
    };
}

/// Names the function that makes the module's filter: a [`Start`].
#[macro_export]
macro_rules! register_with_config {
    ($start:expr) => {
        const _: () = {
            #[allow(dead_code)] // under "cargo test", nothing exports it
            const START_OF_FILTER: $crate::Start = $start;

            #[cfg(target_family = "wasm")]
            #[no_mangle]
            extern "C" fn router_v1_start(size: usize) -> u64 {
                $crate::exports::start(START_OF_FILTER, size)
            }
        };
    };
}

/// Makes a filter from a config in JSON, as the router does. It is public for tests.
pub fn start(start: Start, config: &str) -> Result<Filter> {
    let mut config = Config::parse(config)?;
    let filter = start(&mut config)?;
    config.finish()?;
    Ok(filter)
}

/// How much a log entry matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes to the router's log, which cuts long entries and thins out floods.
/// What `println!` prints goes nowhere.
pub fn log(level: Level, text: &str) {
    host::log(level, text)
}

/// [`log()`] with a format, as in `log!(Warn, "no price in {id}")`.
#[macro_export]
macro_rules! log {
    ($level:ident, $($format:tt)+) => {
        $crate::log($crate::Level::$level, &format!($($format)+))
    };
}

/// Adds to one of the filter's counters. A name is up to 64 letters, digits and
/// underscores, and a filter has up to 64 names.
pub fn count(name: &str, amount: u32) {
    host::count(name, amount)
}

/// The real time, in epoch milliseconds. `SystemTime::now` panics in a filter.
pub fn now() -> i64 {
    host::now()
}

/// Fills `out` with the system's randomness.
pub fn random(out: &mut [u8]) {
    host::random(out)
}
