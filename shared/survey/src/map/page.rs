//! The map as one web page, which loads nothing.

use super::model::AddressMap;

const FRAME: &str = include_str!("page/frame.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/addresses.js"),
    include_str!("page/picture.js"),
    include_str!("page/views.js")
);

/// The HTML of a page that draws `map`.
pub fn render_page(map: &AddressMap) -> serde_json::Result<String> {
    // Without a `<`, no name can end the element that holds the data.
    let data = serde_json::to_string(map)?.replace('<', "\\u003c");
    // The data goes in last, so that nothing in it is taken for a slot.
    let page = FRAME.replace("/* style */", STYLE).replace("/* script */", SCRIPT);
    Ok(page.replacen("\"data\"", &data, 1))
}
