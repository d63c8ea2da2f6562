mod builder;
mod comparing;
mod detectors;
mod dialects;
mod trees;
