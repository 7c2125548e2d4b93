use std::collections::BTreeMap;

use crate::abi::{self, Tag};

const SHORT_RECORDS: usize = 512;
const FEW_LOOKUPS: usize = 16;

/// The latest encoded value of each name, so that a filter which reads them all
/// does not search the records once for each.
#[derive(Default)]
pub(crate) struct Index {
    lookups: usize,
    received_read: usize,
    edits_read: usize,
    values: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Index {
    /// Counts a look-up, and gives the values once searching would cost more.
    pub(crate) fn update(&mut self, tag: Tag, received: &[u8], edits: &[u8]) -> Option<&BTreeMap<Vec<u8>, Vec<u8>>> {
        self.lookups += usize::from(received.len() + edits.len() > SHORT_RECORDS);
        if self.lookups <= FEW_LOOKUPS {
            return None;
        }
        for records in [&received[self.received_read..], &edits[self.edits_read..]] {
            for mut payload in abi::payloads(records, tag) {
                if let Some(name) = abi::cut_name(&mut payload) {
                    self.values.insert(name.to_vec(), payload.to_vec());
                }
            }
        }
        (self.received_read, self.edits_read) = (received.len(), edits.len());
        Some(&self.values)
    }
}
