//! JSON edits, which must leave the same bytes as the router's do.

use std::ops::Range;

use super::path::{self, Step};
use super::redact;
use crate::abi::Operation;
use crate::scan::{self, Member};
use crate::{Json, Result};

/// A stretch of the document, and what takes its place.
pub type Splice = (Range<usize>, String);

/// A changed copy of the document, if anything matched.
pub fn edit(doc: &[u8], steps: &[Step], operation: Operation, value: &str) -> Result<Option<Vec<u8>>> {
    let mut splices: Vec<Splice> = match operation {
        Operation::Set | Operation::Replace => path::find(doc, steps).into_iter().map(|found| (found, value.into())).collect(),
        Operation::Delete => {
            let (last, parents) = steps.split_last().ok_or("the whole document cannot be deleted")?;
            let doomed = |position, member: &Member| last.matches(doc, position, member);
            path::find(doc, parents).into_iter().flat_map(|parent| deletions(doc, parent.start, doomed)).collect()
        }
        Operation::Redact => redact::splices(doc, steps, value)?,
    };
    if operation == Operation::Set && splices.is_empty() && !steps.contains(&Step::Every) {
        splices.push(addition(doc, scan::skip_space(doc, 0), steps, value)?);
    }
    let (mut edited, mut copied) = (Vec::new(), 0);
    for (old, new) in &splices {
        edited.extend([&doc[copied..old.start], new.as_bytes()].concat());
        copied = old.end;
    }
    edited.extend(&doc[copied..]);
    Ok((!splices.is_empty()).then_some(edited))
}

/// Each match takes the comma before it, and the first member to stay loses the one before it.
pub fn deletions(doc: &[u8], at: usize, doomed: impl Fn(usize, &Member) -> bool) -> Vec<Splice> {
    let (mut splices, mut previous_end, mut any_stays) = (Vec::new(), None, false);
    for (position, member) in scan::members(doc, at).enumerate() {
        let start = previous_end.replace(member.value.end).unwrap_or(member.key.start);
        if doomed(position, &member) {
            splices.push((start..member.value.end, String::new()));
            continue;
        }
        if !any_stays && position > 0 {
            splices.push((start..member.key.start, String::new()));
        }
        any_stays = true;
    }
    splices
}

/// Follows a path that has no match as far as it goes, and builds the rest.
fn addition(doc: &[u8], at: usize, steps: &[Step], value: &str) -> Result<Splice> {
    if let Some(inner) = path::within(doc, at, &steps[0]).next() {
        return addition(doc, inner.start, &steps[1..], value);
    }
    let mut keys = Vec::new();
    for step in steps {
        if let Step::Key(key, _) = step {
            keys.push(format!("{}:", Json::from(key.as_str())));
        }
    }
    if doc[at] != b'{' {
        return Err(format!("{} cannot be added to a value that is not an object", keys[0].trim_end_matches(':')).into());
    }
    let (end, comma) = scan::members(doc, at).last().map_or((at + 1, ""), |last| (last.value.end, ","));
    Ok((end..end, format!("{comma}{}{value}{}", keys.join("{"), "}".repeat(keys.len() - 1))))
}
