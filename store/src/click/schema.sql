-- What was sent: see `blocks`. A sweep writes what is left of a block as a later edition, and then
-- erases the earlier. Either serves a reader. First editions are partitioned by day, and all later
-- ones are in partition 0, so that a day can be dropped whole: see `days`.
CREATE TABLE blocks (
    number UInt64 CODEC(Delta, ZSTD),
    edition UInt64,
    is_text Bool,
    text_blocks Array(UInt64) CODEC(Delta, ZSTD), -- those that its chunks name pieces in
    directory String CODEC(NONE),
    filter String CODEC(NONE),
    body String CODEC(NONE)
) ENGINE = MergeTree()
PARTITION BY if(edition = 0, intDiv(number, 86400000000000), 0)
ORDER BY number
SETTINGS index_granularity = 64, index_granularity_bytes = 262144;

-- A row for each chunk. A chunk counts as stored once it is here.
CREATE TABLE placements (
    id UInt128 CODEC(ZSTD),
    key UInt64 CODEC(ZSTD),
    block UInt64 CODEC(Delta, ZSTD),
    bytes UInt64 CODEC(T64, ZSTD),
    INDEX by_age block TYPE minmax GRANULARITY 1
) ENGINE = MergeTree()
ORDER BY (id, key, block)
SETTINGS index_granularity = 256, min_compress_block_size = 8192;

-- Streams that were deleted, until a sweep has erased them.
CREATE TABLE deleted (id UInt128, key UInt64) ENGINE = MergeTree()
ORDER BY id
SETTINGS index_granularity = 256;

-- How far each stream has been written and analysed: see `stale`.
CREATE TABLE progress (
    id UInt128,
    key UInt64,
    mark UInt64,
    node UInt64,
    at DateTime64(3) DEFAULT now64(3),
    INDEX by_time at TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree(mark)
ORDER BY (key, id)
SETTINGS index_granularity = 8192;

-- Derived from the records. The row that describes the most chunks wins, whenever it was saved.
CREATE TABLE runs (
    key UInt64 CODEC(Delta, ZSTD),
    id UInt128,
    revision UInt64 CODEC(ZSTD),
    is_gone Bool,
    version UInt64 CODEC(Delta, ZSTD),
    analyser LowCardinality(String),
    review_at Nullable(UInt64) CODEC(ZSTD),
    is_agent_run Bool,
    start_ms Int64 CODEC(Delta, ZSTD),
    duration_ms Int64 CODEC(T64, ZSTD),
    spans UInt64 CODEC(T64, ZSTD),
    tokens Int64 CODEC(T64, ZSTD),
    turns Int64 CODEC(T64, ZSTD),
    cost_nano_usd Int64 CODEC(T64, ZSTD), -- -1 when unknown
    stall_nano_usd Int64 CODEC(T64, ZSTD),
    stalled Bool,
    parent UInt128, -- 0 when it has none
    -- The run's names for each facet.
    outcomes Array(LowCardinality(String)),
    findings Array(LowCardinality(String)),
    problems Array(LowCardinality(String)),
    failures Array(String) CODEC(ZSTD),
    agents Array(LowCardinality(String)),
    models Array(LowCardinality(String)),
    tools Array(LowCardinality(String)),
    failed_tools Array(LowCardinality(String)),
    services Array(LowCardinality(String)),
    agent_versions Array(LowCardinality(String)),
    environments Array(LowCardinality(String)),
    user_ids Array(String) CODEC(ZSTD),
    conversations Array(String) CODEC(ZSTD),
    origins Array(LowCardinality(String)),
    wastes Array(Int64) CODEC(ZSTD), -- for each of `problems`, in billionths of a dollar
    -- For each name: its calls, errors, tokens, unpriced calls, and billionths of a dollar.
    model_calls Array(Tuple(String, UInt64, UInt64, UInt64, UInt64, Int64)) CODEC(ZSTD),
    tool_calls Array(Tuple(String, UInt64, UInt64, UInt64, UInt64, Int64)) CODEC(ZSTD),
    weight_bytes UInt64 CODEC(T64, ZSTD),
    summary String CODEC(ZSTD), -- JSON
    outline_steps String, -- these two are empty when it has no outline
    outline_spans String,
    INDEX by_start start_ms TYPE minmax GRANULARITY 1,
    INDEX by_review review_at TYPE minmax GRANULARITY 1,
    INDEX by_analyser analyser TYPE set(8) GRANULARITY 1,
    INDEX by_parent parent TYPE bloom_filter GRANULARITY 1,
    INDEX by_conversation conversations TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY intDiv(key, 86400000000000)
ORDER BY key
SETTINGS index_granularity = 1024, index_granularity_bytes = 1048576;

-- Notes and pins, and under id 0 the shelves' entries. The latest row wins.
CREATE TABLE labels (
    kind LowCardinality(String),
    id UInt128,
    name String,
    value Nullable(String) -- null once removed
) ENGINE = ReplacingMergeTree()
ORDER BY (kind, id, name)
SETTINGS index_granularity = 1024;

-- A post that was delivered stays, without its body, and wins over any attempt to add it again.
CREATE TABLE outbox (
    id UInt128,
    name String,
    is_delivered UInt8,
    channel LowCardinality(String),
    number UInt64,
    body String CODEC(ZSTD)
) ENGINE = ReplacingMergeTree(is_delivered)
ORDER BY (id, name)
SETTINGS index_granularity = 1024;

-- Each node's latest sign of life: see `nodes`.
CREATE TABLE nodes (
    node UInt64,
    beat UInt64,
    slot UInt64,
    roles Array(String),
    latest_sweep UInt64,
    heeded_sweep UInt64,
    has_left Bool,
    at DateTime64(3) DEFAULT now64(3)
) ENGINE = ReplacingMergeTree(beat)
ORDER BY node
TTL toDateTime(at) + INTERVAL 1 DAY
SETTINGS merge_with_ttl_timeout = 3600
