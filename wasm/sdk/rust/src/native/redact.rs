//! The loose matching of [`Message::redact_json`](crate::Message::redact_json).

use super::edit::{deletions, Splice};
use super::path::{key_of, Step};
use crate::scan::{self, Member};
use crate::Result;

/// Has bit i set where step i is the next. The bit past the last step is a match.
type Due = u64;

struct Redactor<'a> {
    doc: &'a [u8],
    steps: &'a [Step],
    /// Empty, to remove.
    mask: &'a str,
}

/// The changes that hide every match, from left to right.
pub fn splices(doc: &[u8], steps: &[Step], mask: &str) -> Result<Vec<Splice>> {
    let root = scan::skip_space(doc, 0);
    if steps.is_empty() {
        return Err("the whole document cannot be redacted".into());
    } else if !matches!(doc[root], b'{' | b'[') {
        return Err("the body is a JSON string, number or literal, in which no path can find anything".into());
    }
    let redactor = Redactor { doc, steps, mask };
    let mut splices = redactor.within(root, redactor.skip_lists(1, root));
    splices.sort_by_key(|(old, _)| old.start);
    Ok(splices)
}

impl Redactor<'_> {
    fn within(&self, at: usize, due: Due) -> Vec<Splice> {
        let is_match = |due: Due| due >> self.steps.len() != 0;
        let mut splices =
            deletions(self.doc, at, |position, member| self.mask.is_empty() && is_match(self.follow(due, position, member)));
        for (position, member) in scan::members(self.doc, at).enumerate() {
            match self.follow(due, position, &member) {
                0 => {}
                next if !is_match(next) => splices.extend(self.within(member.value.start, next)),
                _ if self.mask.is_empty() => {}
                _ => splices.push((member.value, self.mask.into())),
            }
        }
        splices
    }

    /// The steps that are due at a member's value.
    fn follow(&self, due: Due, position: usize, member: &Member) -> Due {
        let mut next = 0;
        for (i, step) in self.steps.iter().enumerate().filter(|(i, _)| due & (1 << i) != 0) {
            match step {
                Step::Key(_, None) if member.key.is_empty() => next |= 1 << i,
                Step::Key(key, None) if fold(key) == fold(&key_of(self.doc, member)) => next |= 2 << i,
                _ if step.matches(self.doc, position, member) => next |= 2 << i,
                _ => {}
            }
        }
        self.skip_lists(next, member.value.start)
    }

    /// Takes a value that is no array for the only item of one. Where the last
    /// step is `*`, an object still has its members matched one by one.
    fn skip_lists(&self, mut due: Due, at: usize) -> Due {
        for (i, step) in self.steps.iter().enumerate() {
            let takes_only_item = match step {
                Step::Every => i + 1 < self.steps.len() || self.doc[at] != b'{',
                Step::Key(_, index) => *index == Some(0),
            };
            if takes_only_item && self.doc[at] != b'[' {
                due |= (due & (1 << i)) << 1;
            }
        }
        due
    }
}

/// Puts a key in one case, letter for letter, so that "ß" is not "ss".
fn fold(key: &str) -> Vec<String> {
    key.chars().map(|letter| letter.to_lowercase().to_string().to_uppercase()).collect()
}
