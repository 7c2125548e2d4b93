//! What the router calls. It makes one call at a time, and none after a panic.

use std::cell::RefCell;
use std::panic::{self, PanicHookInfo};
use std::rc::Rc;

use crate::abi::{self, Tag};
use crate::{host, Filter, Message, Start};

/// Its buffers are reused, so passing a message on allocates nothing.
#[derive(Default)]
struct Instance {
    filter: Option<Filter>,
    /// The router writes to it between calls, when nothing borrows from it.
    inbox: Rc<Vec<u8>>,
    edits: Vec<u8>,
    reply: Vec<u8>,
}

thread_local! {
    static INSTANCE: RefCell<Instance> = RefCell::default();
}

#[no_mangle]
extern "C" fn router_v1_reserve(size: usize) -> *mut u8 {
    let mut inbox = vec![0; size];
    let address = inbox.as_mut_ptr();
    INSTANCE.with_borrow_mut(|instance| instance.inbox = Rc::new(inbox));
    address
}

/// The body of `router_v1_start`, which `register_with_config!` exports.
pub fn start(start: Start, size: usize) -> u64 {
    panic::set_hook(Box::new(report_panic));
    INSTANCE.with_borrow_mut(|instance| {
        match crate::start(start, &abi::text(&instance.inbox[..size])) {
            Ok(filter) => instance.filter = Some(filter),
            Err(error) => abi::push(&mut instance.reply, Tag::Fail, error.to_string().as_bytes()),
        }
        locate(&instance.reply)
    })
}

#[no_mangle]
extern "C" fn router_v1_filter(size: usize) -> u64 {
    INSTANCE.with_borrow_mut(|Instance { filter, inbox, edits, reply }| {
        let mut message = Message {
            inbox: inbox.clone(),
            received: size,
            edits: std::mem::take(edits),
            indexes: Default::default(),
            body: Default::default(),
            body_changed: false,
            discarded: false,
            parts: Vec::new(),
        };
        reply.clear();
        match filter.as_mut().expect("the router starts a filter first")(&mut message) {
            Ok(()) => push_results(reply, &message),
            Err(error) => abi::push(reply, Tag::Fail, error.to_string().as_bytes()),
        }
        *edits = message.edits;
        edits.clear();
        locate(reply)
    })
}

/// Appends nothing for a message that is to go on unchanged.
fn push_results(reply: &mut Vec<u8>, message: &Message) {
    if message.edits.is_empty() && !message.body_changed && !message.discarded && message.parts.is_empty() {
        return;
    }
    message.each_result(&mut |result| {
        reply.extend_from_slice(&result.edits);
        if result.body_changed {
            reply.reserve(result.body_size() + 16); // or what follows would double a large buffer
            abi::push(reply, Tag::Body, result.body());
        }
        abi::push(reply, Tag::Emit, &[]);
    });
    if reply.is_empty() {
        abi::push(reply, Tag::Drop, &[]);
    }
}

fn locate(reply: &[u8]) -> u64 {
    match reply.len() {
        0 => 0,
        size => (reply.as_ptr() as u64) << 32 | size as u64,
    }
}

/// The router takes the first line after "panic: " as the cause of the trap that follows.
fn report_panic(panic: &PanicHookInfo) {
    let payload = panic.payload();
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let place = panic.location().map(|place| format!(" ({place})")).unwrap_or_default();
    host::print_error(&format!("panic: {}{place}", text.unwrap_or("no message").replace('\n', " ")));
}
