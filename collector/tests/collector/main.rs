mod corpus;
mod importing;
mod redacting;
mod support;
mod transcripts;
