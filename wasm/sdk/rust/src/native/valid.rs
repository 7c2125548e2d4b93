//! Checks JSON's grammar. Each function takes what it names off the front of the text.

use crate::scan;

pub fn is_json(mut text: &[u8]) -> bool {
    document(&mut text).is_some() && text.is_empty()
}

/// Keeps its own stack, since a test's thread has a small one.
fn document(text: &mut &[u8]) -> Option<()> {
    const DEEPEST: usize = 10_000;
    let mut closings = Vec::new();
    loop {
        if closings.last() == Some(&b'}') {
            space(text);
            string(text)?;
            space(text);
            one_of(text, b":")?;
        }
        space(text);
        if let Some(opening) = one_of(text, b"{[") {
            closings.push(if opening == b'{' { b'}' } else { b']' });
            (closings.len() <= DEEPEST).then_some(())?;
            space(text);
            if text.first() != closings.last() {
                continue;
            }
        } else {
            scalar(text)?;
        }
        loop {
            space(text);
            let Some(&closing) = closings.last() else { return Some(()) };
            if one_of(text, &[b',', closing])? == b',' {
                break;
            }
            closings.pop();
        }
    }
}

fn scalar(text: &mut &[u8]) -> Option<()> {
    if let Some(rest) = ["true", "false", "null"].iter().find_map(|word| text.strip_prefix(word.as_bytes())) {
        *text = rest;
        return Some(());
    }
    if text.starts_with(b"\"") {
        return string(text);
    }
    one_of(text, b"-");
    if one_of(text, b"0").is_none() {
        digits(text)?;
    }
    if one_of(text, b".").is_some() {
        digits(text)?;
    }
    if one_of(text, b"eE").is_some() {
        one_of(text, b"+-");
        digits(text)?;
    }
    Some(())
}

fn string(text: &mut &[u8]) -> Option<()> {
    one_of(text, b"\"")?;
    loop {
        match byte(text, |next| next >= b' ')? {
            b'"' => return Some(()),
            b'\\' if one_of(text, b"\"\\/bfnrtu")? == b'u' => {
                for _ in 0..4 {
                    byte(text, |digit| digit.is_ascii_hexdigit())?;
                }
            }
            _ => {}
        }
    }
}

fn digits(text: &mut &[u8]) -> Option<u8> {
    std::iter::from_fn(|| byte(text, |next| next.is_ascii_digit())).last()
}

fn space(text: &mut &[u8]) {
    *text = &text[scan::skip_space(text, 0)..];
}

fn one_of(text: &mut &[u8], wanted: &[u8]) -> Option<u8> {
    byte(text, |next| wanted.contains(&next))
}

fn byte(text: &mut &[u8], wanted: impl Fn(u8) -> bool) -> Option<u8> {
    let (&first, rest) = text.split_first().filter(|(&first, _)| wanted(first))?;
    *text = rest;
    Some(first)
}
