//! JSON paths, as the router reads them.

use std::ops::Range;

use crate::scan::{self, Member};
use crate::{abi, Result};

const MOST_STEPS: usize = 32;
const MOST_BYTES: usize = 1024;

#[derive(PartialEq)]
pub enum Step {
    Every,
    /// A key, and the array index that it spells.
    Key(String, Option<usize>),
}

impl Step {
    pub fn matches(&self, doc: &[u8], position: usize, member: &Member) -> bool {
        match self {
            Step::Every => true,
            Step::Key(_, index) if member.key.is_empty() => *index == Some(position),
            Step::Key(key, _) => *key == key_of(doc, member),
        }
    }
}

/// The key of an object's member.
pub fn key_of(doc: &[u8], member: &Member) -> String {
    scan::unquote(&abi::text(&doc[member.key.clone()]))
}

pub fn parse(mut text: &str) -> Result<Vec<Step>> {
    if text.is_empty() {
        return Ok(Vec::new());
    } else if text.len() > MOST_BYTES {
        return Err(format!("it is longer than {MOST_BYTES} bytes").into());
    } else if text == "$" || text.starts_with("$.") {
        return Err(r#"leave out the "$.""#.into());
    } else if text.starts_with('/') {
        return Err(r#"join steps with dots, as in "order.id""#.into());
    }
    let mut steps = vec![cut_step(&mut text)?];
    while let Some(rest) = text.strip_prefix('.') {
        text = rest;
        steps.push(cut_step(&mut text)?);
    }
    if steps.len() > MOST_STEPS {
        return Err(format!("it has more than {MOST_STEPS} steps").into());
    }
    Ok(steps)
}

fn cut_step(text: &mut &str) -> Result<Step> {
    let whole = *text;
    if whole == "*" || whole.starts_with("*.") {
        *text = &whole[1..];
        return Ok(Step::Every);
    }
    let (mut key, mut rest) = (String::new(), whole.chars());
    while let Some(next) = rest.next().filter(|&next| next != '.') {
        if "*#[]?|".contains(next) {
            return Err(format!("{next:?} needs a backslash to be part of a key").into());
        }
        key.push(if next == '\\' { rest.next().ok_or("it ends in a backslash")? } else { next });
        *text = rest.as_str();
    }
    let spelt = &whole[..whole.len() - text.len()];
    if spelt.is_empty() {
        return Err("a step is empty".into());
    }
    Ok(Step::Key(key, spelt.parse().ok().filter(|_| !spelt.starts_with('+'))))
}

/// Every match, from left to right.
pub fn find(doc: &[u8], steps: &[Step]) -> Vec<Range<usize>> {
    let root = scan::skip_space(doc, 0);
    let mut found = Vec::from_iter(Some(root..scan::skip_value(doc, root)));
    for step in steps {
        found = found.iter().flat_map(|parent| within(doc, parent.start, step)).collect();
    }
    found
}

/// The matches of one step in the value at `doc[at]`.
pub fn within<'a>(doc: &'a [u8], at: usize, step: &'a Step) -> impl Iterator<Item = Range<usize>> + 'a {
    let members = scan::members(doc, at).enumerate();
    members.filter(|(position, member)| step.matches(doc, *position, member)).map(|(_, member)| member.value)
}
