//! The map as one web page, which loads nothing.

use super::atlas::Atlas;
use crate::terminal::escape_json;

const FRAME: &str = include_str!("page/frame.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/addresses.js"),
    include_str!("page/picture.js"),
    include_str!("page/views.js")
);

pub fn render(atlas: &Atlas) -> serde_json::Result<String> {
    // Without a `<`, no name can end the element that holds the data.
    let data = escape_json(&serde_json::to_string(atlas)?).replace('<', "\\u003c");
    // The data goes in last, so that nothing in it is taken for a slot.
    let page = FRAME.replace("/* style */", STYLE).replace("/* script */", SCRIPT);
    Ok(page.replacen("\"data\"", &data, 1))
}
