//! Compresses blocks and summaries with zstd.

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::get_frame_content_size;

use crate::error::{OrFailed, Result, StoreError};

const LEVEL: i32 = 1;

/// A summary is mostly field names, and too short to compress by itself. So it is compressed as a
/// sequel to this text.
///
/// Invariant: stored summaries refer to these very bytes, counting from the end. So text may be added
/// only at the start. New fields work without that, but take more space.
const SUMMARY_DICTIONARY: &[u8] = include_bytes!("summary_dictionary.txt");

// A context is costly to set up, so each thread keeps its own.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(LEVEL).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    static SUMMARY_COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(
        Compressor::with_dictionary(LEVEL, SUMMARY_DICTIONARY).expect("any text is a dictionary"),
    );
    static SUMMARY_DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::new(
        Decompressor::with_dictionary(SUMMARY_DICTIONARY).expect("any text is a dictionary"),
    );
}

pub(crate) fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes).or_failed())
}

pub(crate) fn decompress(stored: &[u8]) -> Result<Vec<u8>> {
    DECOMPRESSOR.with_borrow_mut(|decompressor| decompress_with(decompressor, stored))
}

pub(crate) fn compress_summary(json: &[u8]) -> Result<Vec<u8>> {
    SUMMARY_COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(json).or_failed())
}

/// Also reads the summaries of format 1, which were compressed without the dictionary.
pub(crate) fn decompress_summary(stored: &[u8]) -> Result<Vec<u8>> {
    SUMMARY_DECOMPRESSOR.with_borrow_mut(|decompressor| decompress_with(decompressor, stored))
}

fn decompress_with(decompressor: &mut Decompressor, stored: &[u8]) -> Result<Vec<u8>> {
    let Ok(Some(size)) = get_frame_content_size(stored) else {
        return Err(StoreError::Damaged);
    };
    let size = u32::try_from(size).map_err(|_| StoreError::Damaged)?;
    let decompressed = decompressor.decompress(stored, size as usize);
    decompressed.map_err(|_| StoreError::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_that_was_compressed_with_only_the_dictionarys_end_still_reads() {
        let end = &SUMMARY_DICTIONARY[SUMMARY_DICTIONARY.len() / 2..];
        let summary = &end[100..900];
        let mut compressor = Compressor::with_dictionary(LEVEL, end).unwrap();
        let stored = compressor.compress(summary).unwrap();

        assert!(stored.len() < 100, "it should lean on the dictionary");
        assert_eq!(decompress_summary(&stored).unwrap(), summary);
    }
}
