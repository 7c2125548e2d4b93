//! The Rust guest of the host's tests. A message's type says what it does, which
//! is what the Go guest does wherever both have that action.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use wasmrouter::{count, log, Config, Filter, Json, Message, Result};

wasmrouter::register_with_config!(start);

fn start(config: &mut Config) -> Result<Filter> {
    if let Some(action) = config.get::<String>("at_start")? {
        act(&action, &mut Message::new(""))?;
    }
    let tags: Vec<String> = config.get("tags")?.unwrap_or_default();
    Ok(Box::new(move |m| {
        match m.message_type().as_str() {
            "" => {}
            "config" => m.set_id(tags.join("+")),
            action => act(action, m)?,
        }
        Ok(())
    }))
}

static CALLS: AtomicU32 = AtomicU32::new(0);

fn act(action: &str, m: &mut Message) -> Result {
    match action {
        "drop" => m.discard(),
        "fail" => return Err("no\nthanks".into()),
        "same" => copy_message(&saved(m), m),
        "id" => m.set_id("new"),
        "unit" => m.set_unit("u1"),
        "choose" => m.set_destinations([m.destinations(), vec!["b".into()]].concat()),
        "calls" => m.set_id((CALLS.fetch_add(1, Relaxed) + 1).to_string()),
        "upper" => m.set_body(m.body().to_ascii_uppercase()),
        "size" => m.set_id(m.body_size().to_string()),
        "rewrite" => rewrite(m),
        "read" => read_values(m),
        "tally" => {
            for _ in 0..40 {
                let Some(wasmrouter::Value::Long(tally)) = m.property("tally") else { return Err("no tally".into()) };
                m.set_property("tally", tally + 1);
            }
            m.delete_property("long");
            m.set_id([m.property("long"), m.annotation("tally")].iter().flatten().map(ToString::to_string).collect::<String>());
        }
        "split" => {
            m.set_property("shared", true);
            let text = String::from_utf8(m.body().into())?;
            for (index, word) in (0i64..).zip(text.split_whitespace()) {
                m.add_part(word).set_property("index", index);
            }
        }
        "json" => {
            let value = m.json("a.b")?.ok_or("no a.b")?;
            m.set_json("copy.of", value)?;
            m.delete_json("a")?;
            m.set_json("name", "x\"y")?;
        }
        "json id" => m.set_id(m.json("order.id")?.ok_or("no ID")?.text()),
        "path" => follow(&m.id(), &m.correlation_id(), m)?,
        "hash" => {
            let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100000001b3);
            m.set_id(format!("{:x}", m.body().iter().fold(0xcbf29ce484222325, step)));
        }
        "summarize" => m.set_body(summarize(std::str::from_utf8(m.body())?)),
        "report" => {
            log!(Warn, "seen {}", 1);
            count("seen", 2);
        }
        "world" => {
            let mut random = [0; 16];
            wasmrouter::random(&mut random);
            m.set_id(format!("{random:x?}"));
            m.set_timestamp(wasmrouter::now());
            m.set_property("files", std::fs::read_dir("/").is_ok());
            m.set_property("environment", i64::from(std::env::var("SECRET").is_ok()));
        }
        "panic" => {
            CALLS.fetch_add(100, Relaxed);
            panic!("out of {}", black_box("cheese"))
        }
        "nest" => _ = recurse::<1>(10_000),
        "recurse" => _ = recurse::<1>(u32::MAX),
        "large frames" => _ = recurse::<4096>(u32::MAX),
        "spin" => loop {
            black_box(());
        },
        "hoard" => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        "scan" => loop {
            m.json("missing")?;
        },
        "log flood" => loop {
            log!(Info, "{:9999}", 1);
        },
        "count flood" => {
            count("bad name", 1);
            (0..1000).for_each(|i| count(&format!("n{i}"), 1));
        }
        "inflate" => m.replace_json("*", "x".repeat(100_000))?,
        _ => panic!("there is no action {action:?}"),
    }
    Ok(())
}

#[inline(never)]
fn recurse<const FRAME: usize>(depth: u32) -> u8 {
    let frame = [0; FRAME];
    if depth == 0 {
        return 0;
    }
    recurse::<FRAME>(depth - 1) ^ black_box(&frame)[0]
}

/// Makes a message of its own from what the SDK reads, so that only what survives
/// both directions is right.
fn rewrite(m: &mut Message) {
    let (saved, unit, redeliveries) = (saved(m), m.unit(), m.redeliveries());
    let blank = m.add_part("");
    copy_message(&Message::new(""), blank);
    blank.property_names().iter().for_each(|name| blank.delete_property(name));
    blank.annotation_names().iter().for_each(|name| blank.delete_annotation(name));
    assert!(blank.property_names().is_empty() && blank.property("long").is_none());
    let restored = blank.add_part("");
    copy_message(&saved, restored);
    restored.set_unit(unit);
    blank.add_part("").set_group_seq(redeliveries);
}

fn saved(m: &Message) -> Message {
    let mut saved = Message::new("");
    copy_message(m, &mut saved);
    saved
}

fn copy_message(from: &Message, to: &mut Message) {
    to.set_id(from.id());
    to.set_correlation_id(from.correlation_id());
    to.set_message_type(from.message_type());
    to.set_reply_to(from.reply_to());
    to.set_user_id(from.user_id());
    to.set_content_type(from.content_type());
    to.set_content_encoding(from.content_encoding());
    to.set_group_seq(from.group_seq());
    to.set_priority(from.priority());
    to.set_persistent(from.persistent());
    to.set_timestamp(from.timestamp());
    to.set_expiration(from.expiration());
    to.set_delivery_time(from.delivery_time());
    to.set_kind(from.kind());
    to.set_body(from.body());
    for name in from.property_names() {
        to.set_property(&name, from.property(&name).unwrap());
    }
    for name in from.annotation_names() {
        to.set_annotation(&name, from.annotation(&name).unwrap());
    }
}

fn read_values(m: &mut Message) {
    let value = m.property("value").unwrap();
    m.delete_property("value");
    m.set_property("text", value.to_string());
    if let Some(number) = value.as_i64() {
        m.set_property("int", number);
    }
    if let Some(number) = value.as_f64() {
        m.set_property("float", number);
    }
    if let Some(truth) = value.as_bool() {
        m.set_property("bool", truth);
    }
}

fn follow(operation: &str, path: &str, m: &mut Message) -> Result {
    match operation {
        "set" => m.set_json(path, Json::parse("[7]")?),
        "replace" => m.replace_json(path, vec![7]),
        "delete" => m.delete_json(path),
        "mask" => m.redact_json(path, Some(vec![7].into())),
        "remove" => m.redact_json(path, None),
        _ => {
            m.set_body(m.json(path)?.map(|found| found.text()).unwrap_or_default());
            Ok(())
        }
    }
}

/// Gives the compiler cause for SIMD, bulk memory, saturating conversions, indirect
/// calls, and a function of its own that is named "log", as an import is.
fn summarize(text: &str) -> String {
    let mut words = BTreeMap::new();
    for word in text.split(' ') {
        *words.entry(word.to_ascii_uppercase()).or_insert(0) += 1;
    }
    let sum: u32 = text.bytes().map(u32::from).sum();
    format!("{words:?} {sum} {}", f64::from(sum).ln() as i32)
}

/// Each line is what the router made of one "path" message, in hex.
#[test]
fn agrees_with_the_router() {
    let decode = |hex: &str| (0..hex.len()).step_by(2).map(|i| u8::from_str_radix(&hex[i..i + 2], 16).unwrap()).collect();
    for line in std::fs::read_to_string("cases.txt").unwrap().lines() {
        let fields: Vec<String> = line.split(',').map(|hex| String::from_utf8(decode(hex)).unwrap()).collect();
        let mut m = Message::new(fields[2].as_str());
        let got = follow(&fields[0], &fields[1], &mut m).map_or("error".into(), |()| String::from_utf8_lossy(m.body()));
        assert_eq!(got, fields[3], "{fields:?}");
    }
}
