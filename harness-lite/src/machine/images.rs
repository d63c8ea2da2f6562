//! Images in the results of MCP tools.
//!
//! A result is text, with each block that is not text as a line of JSON. So the journal, the hooks
//! and the trace have an image like any other output, and only the model is given it apart.

use backtrail_domain::{Part, json};

/// Every provider takes these.
const MEDIA_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// Anthropic's limit, which is the lowest.
const MAX_ENCODED_BYTES: usize = 5 << 20;

const SHOWN: &str = "[An image, which follows the results.]";
const LEFT_OUT: &str =
    "[An image that cannot be shown: only PNG, JPEG, GIF and WebP up to 5 MB can.]";

/// The output with a note in place of each image, which is added to `images`.
pub(super) fn take_out(output: &str, images: &mut Vec<Part>) -> String {
    let mut lines = Vec::new();
    for line in output.split('\n') {
        let block = json::decode(line);
        let data = block["data"].as_str().filter(|_| block["type"] == "image");
        let (Some(data), Some(media_type)) = (data, block["mimeType"].as_str()) else {
            lines.push(line);
            continue;
        };

        // An image that the provider refuses would fail this request and every later one.
        if MEDIA_TYPES.contains(&media_type) && data.len() <= MAX_ENCODED_BYTES && is_base64(data) {
            lines.push(SHOWN);
            images.push(Part::Blob {
                mime_type: media_type.to_owned(),
                content: data.to_owned(),
            });
        } else {
            lines.push(LEFT_OUT);
        }
    }
    lines.join("\n")
}

fn is_base64(data: &str) -> bool {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let digits = data.trim_end_matches('=');
    !digits.is_empty() && data.len().is_multiple_of(4) && digits.bytes().all(is_digit)
}
