//! Stands in for the router under `cargo test`.

mod edit;
mod path;
mod redact;
mod valid;

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::UNIX_EPOCH;

use crate::abi::Operation;
use crate::{Level, Result};

/// Has nothing to read: a test's message has its body from the start.
pub fn read_body(_size: usize) -> Vec<u8> {
    Vec::new()
}

fn prepare<'a>(doc: Option<&'a [u8]>, path: &str) -> Result<(&'a [u8], Vec<path::Step>)> {
    let steps = path::parse(path).map_err(|fault| format!("path {path:?}: {fault}"))?;
    Ok((doc.filter(|doc| valid::is_json(doc)).ok_or("the body or document is not valid JSON")?, steps))
}

pub fn json_get(doc: Option<&[u8]>, path: &str) -> Result<Option<Vec<u8>>> {
    let (doc, steps) = prepare(doc, path)?;
    if steps.contains(&path::Step::Every) {
        return Err(r#"a path that is read names one value, so it cannot have a "*""#.into());
    }
    Ok(path::find(doc, &steps).into_iter().next().map(|first| doc[first].into()))
}

pub fn json_edit(operation: Operation, doc: Option<&[u8]>, path: &str, value: &str) -> Result<Option<Vec<u8>>> {
    let (doc, steps) = prepare(doc, path)?;
    edit::edit(doc, &steps, operation, value)
}

pub fn log(level: Level, text: &str) {
    eprintln!("{level:?}: {text}");
}

thread_local! {
    static COUNTERS: RefCell<HashMap<String, u64>> = RefCell::default();
}

pub fn count(name: &str, amount: u32) {
    COUNTERS.with_borrow_mut(|counters| *counters.entry(name.into()).or_default() += u64::from(amount));
}

/// The sum of what this test gave [`count`](crate::count) for a name. It exists only in tests.
pub fn counted(name: &str) -> u64 {
    COUNTERS.with_borrow(|counters| counters.get(name).copied().unwrap_or(0))
}

pub fn declare_units() {}

pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}

pub fn random(out: &mut [u8]) {
    out.fill_with(|| RandomState::new().hash_one(0) as u8);
}
